/* The harness makes descriptors and streams itself. */
{
  global: Bench*; acl*; opz*;
  local: *;
};
