# What builds the Python package. Python 3.12's stable ABI serves every later version too.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - dlpack=1.3
  - nanobind=2.12.0
  - python=3.12
