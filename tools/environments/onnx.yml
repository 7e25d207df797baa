# ONNX's own node test cases, for //tests/onnx.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - onnx=1.22.0
  - python=3.11
