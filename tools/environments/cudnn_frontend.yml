# NVIDIA's headers that build cuDNN's attention graphs. Only its Python package is published.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - pip
  - python=3.12
  - pip:
      - nvidia-cudnn-frontend==1.23.0
