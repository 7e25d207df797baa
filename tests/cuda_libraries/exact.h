// Products, and convolutions that are products, whose every sum is exact.
#pragma once

#include "tests/harness/harness.h"

namespace harness {

inline constexpr int64_t kSide = 5;
inline constexpr int64_t kChannels = 8;
inline constexpr int8_t kAllowTf32 = 3;

inline Array Whole(const Dims& shape, aclDataType dtype = ACL_FLOAT) {
  return ref::RandomWhole(dtype, shape, -2, 2);
}

inline Array MatMul(const Array& a, const Array& b) {
  const Array rows = a.Reshaped({a.shape()[0], a.shape()[1], 1});
  return ref::Sum(ref::Mul(rows, b), {1});
}

// aclnnQuantMatmulV5's, for the bare sums of int8.
inline Arguments Int8Product(const Tensor& a, const Tensor& b, const Array& sums) {
  return {a,       b,       nullptr, nullptr, nullptr, nullptr,  nullptr,
          nullptr, nullptr, false,   false,   0,       Out(sums)};
}

inline Array Relu(const Array& x) { return ref::Maximum(x, Vector(x.dtype(), {0})); }

// [kSide^2, channels] as an image with its channels last.
inline Tensor AsImage(const Tensor& pixels) {
  const int64_t channels = pixels.values().shape()[1];
  return pixels.View({1, channels, kSide, kSide},
                     {kSide * kSide * channels, 1, kSide * channels, channels});
}

inline Tensor ImageOut(const Array& pixels) {
  return AsImage(Blank(pixels.dtype(), pixels.shape())).Becomes(ref::Permute(pixels, {1, 0}));
}

// The same pixels as an image with its channels first.
inline Array Planes(const Array& pixels) {
  return ref::Permute(pixels, {1, 0}).Reshaped({1, pixels.shape()[1], kSide, kSide});
}

// A window of one pixel makes the convolution a product.
inline Array AsFilter(const Array& weight) {
  return ref::Permute(weight, {1, 0}).Reshaped({weight.shape()[1], weight.shape()[0], 1, 1});
}

}  // namespace harness
