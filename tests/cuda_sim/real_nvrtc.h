// Puts kernel text through NVIDIA's own NVRTC, if OPZERO_SIM_NVRTC names the library.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/cuda_sim/compile_cache.h"
#include "tests/cuda_sim/occupancy.h"
#include "tests/cuda_sim/source.h"

namespace opzero::cuda_sim {

// Whether every kernel is checked.
bool ChecksWithRealNvrtc();

// With OPZERO_SIM_NVRTC_SAMPLE=N, only one text in N is. So is a process's first with each set of
// headers, so that no family of kernels is left out, and any that asks for several blocks to a
// multiprocessor, which may make it spill.
bool IsChosenForRealNvrtc(const Source& source);

// Throws CompileError unless the source compiles for every simulated device, with no register
// spill, room for the blocks that its launch bounds ask for, and nothing that ptxas is known to get
// wrong.
void CheckWithRealNvrtc(const Source& source, const CompileCache& cache);

struct MachineCode {
  std::string ptx;
  std::string report;  // From ptxas.
  std::vector<Occupancy> kernels;
};

// From now on the check takes nothing from its cache, and hands its result for each device to
// `watcher`. An empty one ends that. No compilation may be under way.
void WatchMachineCode(std::function<void(const MachineCode&)> watcher);

}  // namespace opzero::cuda_sim
