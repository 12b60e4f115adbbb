# conda-forge's current Jupyter stack, for the end-to-end and browser tests, and the Python linters.
dependencies:
  - python=3.12
  - ipython
  - ipykernel
  - ipywidgets
  - jupyter_client
  - jupyter_kernel_test
  - jupyterlab
  - nbclient
  - matplotlib-base
  - pandas
  - polars
  - pyarrow
  - joblib
  - mcp
  - pip
  - ray-core
  - requests
  - scikit-learn
  - rich
  - tqdm
  - selenium
  - pytest
  - pytest-timeout
  - pytest-xdist
  # Pinned, so that a new rule does not fail an unchanged tree.
  - mypy=1.20
  - ruff=0.16
