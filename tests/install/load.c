/* Loads libraries in the order given, each in a scope of its own, as Python does. Then prints what
 * the one that is opzero says to a bad call, which takes an exception and a formatted number. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int (*set_device)(int) = NULL;
  const char* (*message)(void) = NULL;
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
      puts(dlerror());
      return 1;
    }
    if (set_device != NULL) continue;
    *(void**)&set_device = dlsym(library, "aclrtSetDevice");
    *(void**)&message = dlsym(library, "aclGetRecentErrMsg");
  }
  if (set_device == NULL || set_device(12345) == 0) return 1;
  puts(message());
  return 0;
}
