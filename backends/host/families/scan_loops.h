// The loops of scan.cc. Totals are in the dtype's compute type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/host/families/family.h"
#include "opdev/data_type.h"

namespace opzero::host {

inline constexpr int64_t kScanBlock = 1024;

struct ScanLoops {
  // Scans `length` elements of one line, which follow `earlier` blocks that have these `totals`.
  void (*along)(const Strided& out, const Strided& in, int64_t length, const std::byte* totals,
                int64_t earlier);
  // Scans `lines` lines in step. `out` and `in` are their first elements.
  void (*across)(const Strided& out, int64_t out_along, const Strided& in, int64_t in_along,
                 int64_t lines, int64_t length);
  // Sums each of `blocks` whole blocks.
  void (*totals)(std::byte* totals, const Strided& in, int64_t blocks);
};

ScanLoops FindScanLoops(op::DataType dtype);

}  // namespace opzero::host
