// The whole numbers that quantisation rounds to.
#pragma once

#include <cstdint>

#include "operators/common.h"

namespace op {

struct Levels {
  // Halves go to the even level, and NaN to 0.
  Tensor Nearest(const Tensor& steps) const {
    const auto nearest = [](const Expr& v, const Param& low, const Param& high) {
      return Select(v == v, Min(Max(Round(v), low), high), 0);  // NOLINT(misc-redundant-expression)
    };
    // float32 cannot hold the highest int32.
    const Tensor wide = highest > INT16_MAX ? Cast(steps, DataType::kFloat64) : steps;
    return Cast(Map("NearestLevel", nearest, wide, lowest, highest), dtype);
  }

  DataType dtype;
  int64_t lowest;
  int64_t highest;
};

inline constexpr Levels kInt8Levels = {DataType::kInt8, INT8_MIN, INT8_MAX};

}  // namespace op
