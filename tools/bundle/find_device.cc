// Succeeds if there is a device. The tests cannot tell, since without one they skip and pass.
#include <iostream>

#include "acl/acl.h"

int main() {
  if (aclrtSetDevice(0) != ACL_SUCCESS) {
    std::cout << "no device: " << aclGetRecentErrMsg() << '\n';
    return 1;
  }
  std::cout << "device: " << aclrtGetSocName() << '\n';
  return 0;
}
