// How the families make and launch their kernels.
#pragma once

#include <cstdint>
#include <string_view>

#include "backends/cuda/families/arguments.h"
#include "backends/cuda/jit/device_kernel.h"
#include "opdev/backend/backend.h"
#include "opdev/data_type.h"

namespace opzero::cuda {

// A function in one of this folder's .cuh files, and the struct that it takes.
struct KernelFunction {
  std::string_view header;
  std::string_view name;
  std::string_view arguments;
  int resident_blocks = 1;  // How many must fit a multiprocessor together, which bounds registers.
};

// `types` are the function's template arguments, if it has any.
DeviceKernel LoadKernel(const KernelFunction& function, std::string_view types = {});

// Kernel text's name for a type that adds and multiplies as `dtype` does. Signed integers share
// the kernels of unsigned ones.
std::string_view ArithmeticName(op::DataType dtype);
// The same for a type that only has the size and alignment of `dtype`.
std::string_view StorageName(op::DataType dtype);

Grid GridOfBlocks(int64_t blocks);
// A thread for each item.
Grid GridOfItems(int64_t items);

inline int ScanLaunchCount(const ScanSchedule& schedule) { return schedule.parts > 1 ? 2 : 1; }

inline uint64_t ScanWorkspaceSize(const ScanSchedule& schedule, uint64_t sum_size) {
  return schedule.parts > 1 ? schedule.lines * schedule.parts * sum_size : 0;
}

// For a kernel built on ScanLines.
template <typename Arguments>
void LaunchScan(const DeviceKernel& kernel, Arguments& p, const op::KernelLaunch& launch) {
  Grid grid = GridOfBlocks(p.schedule.blocks);
  p.schedule.part_sums = launch.workspace;
  if (p.schedule.parts > 1) {
    // Nothing follows the last part, so nothing needs its sum.
    grid.blocks_y = p.schedule.parts - 1;
    p.schedule.only_sums = true;
    kernel.Launch(grid, &p, launch.stream);
  }
  grid.blocks_y = p.schedule.parts;
  p.schedule.only_sums = false;
  kernel.Launch(grid, &p, launch.stream);
}

}  // namespace opzero::cuda
