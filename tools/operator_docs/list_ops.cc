// Prints each op that this flavor can run, and marks those that it has registered nothing for.
#include <iostream>

#include "opdev/backend/registry.h"

int main() {
  for (const opzero::RegistryEntry* entry : opzero::DeclaredOps()) {
    bool has_own = entry->pass_through != nullptr;
    for (const auto* kernel = entry->newest_kernel.load(); kernel != nullptr;
         kernel = kernel->older) {
      has_own |= kernel->flavor == opzero::ActiveBackend().name();
    }
    if (!has_own && entry->traits.needs_kernel) continue;
    std::cout << entry->name << ' ' << opzero::FlavorName() << (has_own ? "\n" : " (lowered)\n");
  }
  return std::cout.flush() ? 0 : 1;
}
