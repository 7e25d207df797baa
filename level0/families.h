// The kernel families that do not fuse. A back end registers a KernelFamily under each kName, and
// reads the struct with ArgumentsOf. Every tensor may have any strides, and an input's may be 0.
#pragma once

#include <cstdint>

#include "level0/family_arguments.h"
#include "level0/scan.h"
#include "level0/scatter_elements.h"

namespace opzero {

// Input: x, of a real dtype and rank 1 or more. Outputs: values and their positions (int32 or
// int64), shaped like x but with only the first `k` along the axis. The order is stable in both
// directions; NaN ranks above infinity, -0 ties with +0, and values keep their bits.
struct SortCall {
  static constexpr const char* kName = "sort";

  int axis;
  int64_t k;
  bool descending;
};

// Input: x, of rank 1 or more. Output: its running sum, product or extreme, in the same dtype. A
// sum takes any dtype, and on bool is OR. A product takes int64 and inexact dtypes of 32 bits or
// more, and an extreme int32, int64, float32 and float64.
struct ScanCall {
  static constexpr const char* kName = "scan";
  // What the running sum is kept in. It adds term by term, so it needs more digits than its result.
  static op::DataType SumType(op::DataType dtype) {
    if (dtype == op::DataType::kFloat32) return op::DataType::kFloat64;
    return dtype == op::DataType::kComplex64 ? op::DataType::kComplex128 : op::ComputeType(dtype);
  }

  int axis;
  l0op::ScanCombine combine;
};

// Inputs: index (int32 or int64) and source, of one shape that is not empty, which off the axis is
// no larger than the output's. The output holds the initial values and has the source's dtype,
// except that 16-bit floats are added into float32, and never multiplied. Each source element goes
// to its own coordinates with the index for the axis's, in order of position. An index out of range
// is skipped, and reported unless `fault` is 0. For whole slices, the index has stride 0 on every
// other axis.
struct ScatterCall {
  static constexpr const char* kName = "scatter";

  int axis;
  l0op::ScatterCombine combine;  // On bool, OR and AND.
  bool wraps;                    // Whether negative indices count from the end.
  uint32_t fault;
};

// Inputs: mask (one byte each, shaped like the output, whose rank may be 0) and source (rank 1,
// perhaps empty). The output holds the initial values. In row-major order, its k-th selected
// element takes the source's k-th; if there is none it is left alone and the fault is reported.
struct MaskedScatterCall {
  static constexpr const char* kName = "masked_scatter";

  uint32_t fault;
};

}  // namespace opzero
