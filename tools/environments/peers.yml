# What //bench measures against.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0=*mkl*
