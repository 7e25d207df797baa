// The random kernel family.
#pragma once

#include <cstdint>
#include <cstring>

#include "level0/family_arguments.h"
#include "opdev/backend/backend.h"
#include "opdev/graph/element.h"

namespace opzero {
namespace element {

#include "level0/philox/philox.inc"

}  // namespace element

// Input: the bytes of a Draw. A call that has no input, and so needs no workspace to upload one to,
// has them as its launch's scalars. Output: a dense tensor of floats.
struct RandomCall {
  static constexpr const char* kName = "random";

  element::Distribution distribution;
};

// What a call fills, and with what.
struct RandomFill {
  static RandomFill Of(const op::KernelCall& call) {
    return {ArgumentsOf<RandomCall>(call).distribution, call.outputs[0].dtype,
            op::NumElements(call.outputs[0].shape), !call.inputs.empty()};
  }

  // Enough wherever in a block the draw starts.
  int64_t blocks() const {
    const bool wide = dtype == op::DataType::kFloat64;
    const int each = wide ? element::kValuesPerBlock<double> : element::kValuesPerBlock<float>;
    return (count + each - 2) / each + 1;
  }

  element::Distribution distribution;
  op::DataType dtype;
  int64_t count;
  bool has_input;
};

inline element::Draw DrawAt(const void* bytes) {
  element::Draw draw;
  std::memcpy(&draw, bytes, sizeof draw);
  return draw;
}

// These fail for arguments that describe no distribution in `dtype`, which is a float.
element::Draw UniformDraw(op::DataType dtype, double low, double high, uint64_t seed,
                          uint64_t offset);
element::Draw NormalDraw(op::DataType dtype, double mean, double stddev, uint64_t seed,
                         uint64_t offset);

}  // namespace opzero
