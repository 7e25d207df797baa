# The host flavor's engine for collectives, of which a prefix carries the parts for CPUs.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ucc=1.8.0
  - ucx=1.22
