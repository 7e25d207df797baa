// The one header that an operator's author needs, besides those of the ops that they call.
// docs/adding-an-op.md is the guide.
#pragma once

// IWYU pragma: begin_exports
#include <cstdint>
#include <span>
#include <string>
#include <tuple>

#include "opdev/data_type.h"
#include "opdev/elementwise.h"
#include "opdev/error.h"
#include "opdev/kernel.h"
#include "opdev/op.h"
#include "opdev/operator.h"
#include "opdev/rules.h"
#include "opdev/scalar.h"
#include "opdev/shape.h"
#include "opdev/tensor.h"
// IWYU pragma: end_exports

// Records an operator's level-0 calls. It owns what its methods return, until phase 1 ends. They
// fail with op::Error.
struct aclOpExecutor {
  const aclIntArray* AllocIntArray(std::span<const int64_t> values);
  const aclIntArray* AllocIntArray(std::initializer_list<int64_t> values) {
    return AllocIntArray(std::span(values.begin(), values.size()));
  }
  const aclScalar* AllocScalar(const op::Scalar& value);

  // A dense temporary, to be written before it is read. It takes workspace only if it must.
  aclTensor* AllocTensor(const op::Shape& shape, op::DataType dtype,
                         op::Format format = op::Format::kND);

  // Host constants. The values are copied.
  const aclTensor* MakeConstant(const void* values, const op::Shape& shape, op::DataType dtype);
  // One-dimensional, of int64.
  const aclTensor* MakeConstant(std::span<const int64_t> values);
  const aclTensor* MakeConstant(std::initializer_list<int64_t> values) {
    return MakeConstant(std::span(values.begin(), values.size()));
  }
  // Of rank 0.
  const aclTensor* ConvertToTensor(const op::Scalar& value, op::DataType dtype);

  // How many calls on tensor handles are under way. They are lowered on every flavor, for their
  // shapes.
  int formula_depth = 0;

 protected:
  aclOpExecutor() = default;
  ~aclOpExecutor() = default;
};
