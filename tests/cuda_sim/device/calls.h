// What kernel text calls in the simulator. Both sides compile this, so it includes nothing.
#pragma once

namespace opzero::cuda_sim {

struct Index3 {
  unsigned x, y, z;
};

// What a compiled source exports for each kernel, as sim_entry_NAME.
struct KernelEntry {
  void (*run)(const void* parameter);
  unsigned long parameter_size;
  unsigned long max_threads;
};

extern "C" {

// Returns how many threads of the block passed true.
int SimBlockBarrier(bool predicate);
// The value that `lane` passed.
unsigned long SimShuffle(unsigned long value, unsigned lane);
[[gnu::const]] unsigned SimLane();

void SimLoadVector(void* values, const void* address, unsigned long bytes);
void SimStoreVector(void* address, const void* values, unsigned long bytes);

[[gnu::const]] float SimHalfToFloat(unsigned short bits);
[[gnu::const]] unsigned short SimFloatToHalf(float value);

}  // extern "C"

}  // namespace opzero::cuda_sim
