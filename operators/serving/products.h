// Matrix products within a longer formula.
#pragma once

#include <utility>

#include "level0/matmul.h"
#include "operators/common.h"

namespace op {

// a @ b, in float32.
inline Tensor WideProduct(const Tensor& a, const Tensor& b) {
  return Lower(l0op::MatMul, a, b, DataType::kFloat32, int8_t{0});
}

// x.mT
inline Tensor Mirrored(const Tensor& x) {
  Dims order = AxesFrom(0, x.rank());
  std::swap(order[x.rank() - 2], order[x.rank() - 1]);
  return Permute(x, order);
}

}  // namespace op
