# What tools/lint runs. Clang itself precompiles a header, and llvm-openmp has its <omp.h>.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buildifier=8.5.1
  - clang-22=22.1.0
  - clang-tools=22.1.0
  - llvm-openmp=22.1
  - mypy=2.3.0
  - python=3.11
  - ruff=0.16.9
  - shellcheck=0.11.0
