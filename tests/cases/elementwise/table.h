// The operators whose result at a position depends only on their inputs' elements there.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "tests/cases/elementwise/reference.h"
#include "tests/harness/operator.h"

namespace harness {

struct Kinds {
  bool Contain(aclDataType dtype) const {
    return ref::KindOf(dtype) >= lowest && ref::KindOf(dtype) <= highest;
  }

  ref::Kind lowest;
  ref::Kind highest;
};

struct Pointwise {
  // From the dtype that the tensors and scalars promote to. kInexact makes integers float32.
  enum class Result : uint8_t { kSame, kInexact, kBool };

  Operator op;
  // A letter per parameter: t an input tensor, i one that is also written, o the output, and s the
  // next of `scalars`.
  std::string_view parameters;
  std::vector<ref::Value> scalars;
  Kinds takes;  // When all its inputs have one dtype; it refuses the others.
  Result result;
  ref::Formula formula;
  ref::Tolerance tolerance = {};
};

std::vector<Pointwise> PointwiseOperators();

}  // namespace harness
