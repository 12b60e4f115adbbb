# The tools that install and check the packages.
dependencies:
  - python=3.12
  - auditwheel
  - twine
  - uv
