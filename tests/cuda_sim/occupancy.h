// How many blocks of a compiled kernel fit a multiprocessor at once.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opzero::cuda_sim {

struct Occupancy {
  std::string kernel;
  int registers;     // Of a thread.
  int shared_bytes;  // Of a block.
  int wanted_blocks;
  int resident_blocks;
};

// Whether some `__launch_bounds__` in the text asks for more than one block.
bool AsksForSeveralBlocks(std::string_view text);

// For each kernel with launch bounds, from its PTX and ptxas's report for sm_80 or sm_90.
std::vector<Occupancy> OccupancyOf(std::string_view ptx, std::string_view report, int architecture);

}  // namespace opzero::cuda_sim
