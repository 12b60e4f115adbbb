# The peers of the benchmarks, in one Python.
dependencies:
  - python=3.12
  - ipykernel
  - xeus-python
  - jupyter_client
  - nbformat
  - numpy
  - pandas
  - polars
  - pyarrow
  - scikit-learn
  - matplotlib-base
