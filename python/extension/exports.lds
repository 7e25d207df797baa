{
  global:
    PyInit_core;
  local:
    *;
};
