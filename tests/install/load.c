/* Loads libraries in the order given, each in a scope of its own, as Python does. Then prints what
 * the one that is opzero says to a bad call, which takes an exception and a formatted float. */
#include <dlfcn.h>
#include <stdio.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_add.h"

#define CALL(name) (__extension__(__typeof__(&(name))) dlsym(opzero, #name))

static int Refuse(void* opzero) {
  const int64_t length = 0;
  const double half = 0.5;
  uint64_t size = 0;
  aclOpExecutor* executor = NULL;
  aclTensor* x =
      CALL(aclCreateTensor)(&length, 1, ACL_INT32, NULL, 0, ACL_FORMAT_ND, &length, 1, NULL);
  aclScalar* alpha = CALL(aclCreateScalar)(&half, ACL_DOUBLE);
  if (CALL(aclnnAddGetWorkspaceSize)(x, x, alpha, x, &size, &executor) == ACL_SUCCESS) return 1;
  puts(CALL(aclGetRecentErrMsg)());
  return 0;
}

int main(int argc, char** argv) {
  void* opzero = NULL;
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
      puts(dlerror());
      return 1;
    }
    if (dlsym(library, "opzGetFlavor") != NULL) opzero = library;
  }
  return opzero == NULL ? 1 : Refuse(opzero);
}
