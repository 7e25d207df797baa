#include "backends/cuda/families/lines.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>

#include "opdev/graph/layout.h"

namespace opzero::cuda {

op::Dims OtherAxes(const op::Strides& strides, int axis) {
  op::Dims others;
  for (const int64_t other : AxesByStride(strides)) {
    if (other != axis) others.push_back(other);
  }
  return others;
}

Lines MakeLines(const op::Shape& shape, const op::Dims& axes,
                std::initializer_list<op::Strides> strides) {
  Lines lines = {.count = 1};
  int64_t extent = 1;  // Of the outermost axis so far.
  for (const int64_t entry : std::views::reverse(axes)) {
    const auto axis = static_cast<int>(entry);
    if (shape[axis] == 1) continue;
    bool continues = lines.rank > 0;
    for (int tensor = 0; const op::Strides& of_tensor : strides) {
      continues = continues && of_tensor[axis] == extent * lines.strides[lines.rank - 1][tensor];
      lines.strides[lines.rank][tensor++] = of_tensor[axis];
    }
    if (!continues) ++lines.rank;
    extent = (continues ? extent : 1) * shape[axis];
    lines.extents[lines.rank - 1] = WideDivisor(extent);
    lines.count *= shape[axis];
  }
  return lines;
}

int64_t CountNeighbours(const op::Shape& shape, const op::Strides& strides, int axis) {
  int64_t neighbours = 1;
  for (int other = 0; other < shape.size(); ++other) {
    if (std::abs(strides[other]) < std::abs(strides[axis])) neighbours *= shape[other];
  }
  return neighbours;
}

ScanSchedule ScheduleScan(int64_t lines, int64_t length, int64_t neighbours) {
  constexpr int kWarpBits = 5;
  constexpr Tuning kTuning;
  ScanSchedule schedule = {.lines = lines, .length = length};
  schedule.side_bits = std::min(kWarpBits, BitsFor(neighbours));
  schedule.along_bits =
      std::min(kBlockBits - schedule.side_bits, BitsFor(DivideUp(length, kScanItems)));
  schedule.blocks = DivideUp(lines, kBlockThreads >> schedule.along_bits);

  const int64_t step_length = kScanItems << schedule.along_bits;
  const int64_t steps = DivideUp(length, step_length);
  int64_t parts = 1;
  if (steps > kTuning.steps_before_split) {
    // Each part reads the sums of those before it, which should cost no more than its own elements.
    parts = std::min(DivideUp(kTuning.busy_blocks, schedule.blocks),
                     static_cast<int64_t>(std::sqrt(length)));
  }
  schedule.part_length = DivideUp(steps, parts) * step_length;
  schedule.parts = static_cast<int32_t>(DivideUp(length, schedule.part_length));
  return schedule;
}

}  // namespace opzero::cuda
