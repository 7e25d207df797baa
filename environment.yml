# What a build needs. Linters, test oracles and benchmark peers are in tools/environments/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - bazel=7.7.1
  - eigen=5.0.1
  - gxx_linux-64=14
  - gtest=1.18.0
  - libabseil=20260107.1
  - libboost-devel=1.91.0
  - libcurl=8
  - libexif=0.6
  - libhwy=1.4.0
  - libjpeg-turbo=3
  - libpng=1.6
  - onednn=3.13.4=omp*
  - openblas=0.3.34=pthreads*
  - patchelf=0.19
  - spdlog=1.17.0
  - xbyak=7.37
