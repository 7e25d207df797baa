// Prints each op that this flavor has an implementation of its own for: a kernel, or a
// pass-through.
#include <iostream>

#include "opdev/registry.h"

int main() {
  for (const opzero::RegistryEntry* entry : opzero::DeclaredOps()) {
    bool has_own = opzero::OpsPassThrough();
    for (const auto* kernel = entry->newest_kernel.load(); kernel != nullptr;
         kernel = kernel->older) {
      has_own |= kernel->flavor == opzero::ActiveBackend().name();
    }
    if (has_own) std::cout << entry->name << ' ' << opzero::FlavorName() << '\n';
  }
  return std::cout.flush() ? 0 : 1;
}
