// This suite's operator new, which counts and can be made to fail.
#pragma once

#include <cstdint>

namespace harness {

// As the simulator's FailNth, for the calling thread's allocations.
uint64_t FailNthNew(uint64_t n);

int64_t LiveHeapBlocks();

}  // namespace harness
