# The headers of Debian 12's Python, whose stable ABI is too old for nanobind.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
