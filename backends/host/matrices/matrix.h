// Matrices of float16, bfloat16 or float32 with any strides, and their way to and from rows of
// float32.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "backends/host/loops/loop.h"
#include "opdev/data_type.h"

namespace opzero::host {

struct Extent {
  int64_t rows;
  int64_t cols;
};

struct Matrix {
  std::byte* data;
  op::DataType dtype;
  int64_t row_stride;
  int64_t col_stride;

  Matrix From(int64_t row, int64_t col) const {
    return {data + (row * row_stride + col * col_stride) * op::SizeOf(dtype), dtype, row_stride,
            col_stride};
  }
  Matrix Transposed() const { return {data, dtype, col_stride, row_stride}; }
};

struct FloatRows {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
  FloatRows From(int64_t row, int64_t col) const { return {(*this)[row] + col, stride}; }
  void Clear(int64_t rows) const { std::fill_n(data, rows * stride, 0.0F); }
  Matrix AsMatrix() const {
    return {reinterpret_cast<std::byte*>(data), op::DataType::kFloat32, stride, 1};
  }
};

// Whole granules, and an odd number of them, so that the rows spread over the cache's sets.
constexpr int64_t StrideFor(int64_t cols) { return RoundUp(cols, kGranule) | kGranule; }

// These touch exactly the elements of `extent`.
void LoadMatrix(const FloatRows& to, const Matrix& from, Extent extent);
void StoreMatrix(const Matrix& to, const FloatRows& from, Extent extent);
void AddMatrix(const FloatRows& to, const FloatRows& from, Extent extent);

// For rows that come from far apart in memory. Each is followed by zeros up to a whole granule,
// which the next row may overwrite.
void LoadPadded(const FloatRows& to, const Matrix& from, Extent extent);

// `extent` is that of `from`.
inline void TransposeRows(const FloatRows& to, const FloatRows& from, Extent extent) {
  Transpose({.out = to.AsMatrix().data,
             .out_stride = to.stride,
             .in = from.AsMatrix().data,
             .in_stride = from.stride,
             .rows = extent.cols,
             .cols = extent.rows},
            sizeof(float));
}

}  // namespace opzero::host
