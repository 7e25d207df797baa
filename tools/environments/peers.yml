# The PyTorch that tests and examples are compared with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pip
  - pytest=9
  - python=3.12
  - pytorch-cpu=2.13.0=*mkl*
  # PyTorch's operator samples import it.
  - pip:
      - expecttest==0.3.0
