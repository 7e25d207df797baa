// The weight-only quantised matmul.
#pragma once

#include <cstdint>
#include <optional>

#include "tests/reference/array.h"

namespace ref {

struct QuantizedInputs {
  Array x;
  Array weight;  // Of int8, whatever it is packed into.
  Array scale;
  int64_t group_size;
  std::optional<Array> offset, bias;
};

// With `may_round_weights`, it also accepts each dequantised weight rounded to x's 16-bit dtype.
Array QuantizedMatMul(const QuantizedInputs& inputs, bool may_round_weights = false);

}  // namespace ref
