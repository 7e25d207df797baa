// Checks every load and store of a kernel, to the byte. The host compiler's sanitizers put a call
// before each one; the functions that they call are ours, and no sanitizer runtime is involved.
#pragma once

#include <string_view>

#include "tests/cuda_sim/module.h"

namespace opzero::cuda_sim {

void BeginKernelChecks(const Module& module, int device, Span parameter);
void BeginBlockChecks();

// For device work that is not a kernel. Throws a fault that names `what` unless `device` may touch
// all of `span`.
void OpenToRead(int device, Span span, std::string_view what);
void OpenToWrite(int device, Span span, std::string_view what);

// The address of a function or variable that compiled kernel text may use, or null.
const void* ResolveKernelSymbol(const char* name);

}  // namespace opzero::cuda_sim
