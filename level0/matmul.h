#pragma once

#include "opdev/op_executor.h"

namespace op {

// What matmuls and convolutions read and write, in any mix. They accumulate in float32.
inline constexpr DataTypeSet kProductTypes = kHalfTypes | DataTypeSet{DataType::kFloat32};

// What float32 operands may be rounded to, but never have to be: 0 nothing; 1 TF32, or the other
// operand's 16-bit dtype; 2 float16; 3 TF32.
void ExpectMathMode(Named<int8_t> mode);

// The shape that torch.matmul gives, or why it refuses.
Shape MatMulShape(NamedTensor a, NamedTensor b);

}  // namespace op

namespace l0op {

// torch.matmul, rounded once to `dtype`. Elementwise ops on the result run in the library's
// epilogue where it takes them.
const aclTensor* MatMul(const aclTensor* a, const aclTensor* b, op::DataType dtype,
                        int8_t math_mode, aclOpExecutor* executor);

}  // namespace l0op
