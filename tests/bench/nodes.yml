# What a node of a cluster needs, and no more, since each of Ray's workers imports what it finds.
dependencies:
  - python=3.12
  - ipython
  - jupyter_client
  - pip
  - ray-core
