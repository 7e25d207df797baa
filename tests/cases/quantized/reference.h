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

Array QuantizedMatMul(const QuantizedInputs& inputs);

}  // namespace ref
