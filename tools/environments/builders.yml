# The build systems that //tests/install uses an installed copy from.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cmake=4.4
  - ninja=1
  - pkgconf=2.5
