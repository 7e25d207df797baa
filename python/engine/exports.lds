/* Only cuda_sim defines CUDA's functions, and so stands in for libcudart here too. */
{
  global:
    opzPythonEngine;
    cuda*;
  local:
    *;
};
