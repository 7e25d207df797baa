// Matrices of any of kLibraryTypes with any strides, and their way to and from rows of float32.
#pragma once

#include <cstddef>
#include <cstdint>

#include "opdev/backend/library.h"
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
  Matrix AsMatrix() const {
    return {reinterpret_cast<std::byte*>(data), op::DataType::kFloat32, stride, 1};
  }
};

// These touch exactly the elements of `extent`.
void LoadMatrix(const FloatRows& to, const Matrix& from, Extent extent);
void StoreMatrix(const Matrix& to, const FloatRows& from, Extent extent);

// The operand is float32 with a column stride of 0 or 1; kRelu ignores it.
void ApplyStep(EpilogueStep step, const FloatRows& sums, const Matrix& operand, Extent extent);

}  // namespace opzero::host
