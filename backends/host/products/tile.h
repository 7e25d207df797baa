// Tiles of float32 in a thread's scratch memory, and the tensors that they are filled from.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

#include "backends/host/loops/loop.h"
#include "backends/host/threads.h"
#include "opdev/data_type.h"

namespace opzero::host::products {

// With more rows than this, it pays to transpose them so that each has a vector lane.
inline constexpr int64_t kFewRows = 12;

struct Tile {
  float* Row(int64_t row) const { return data + row * stride; }
  Tile From(int64_t row, int64_t column) const { return {Row(row) + column, stride}; }
  void Clear(int64_t rows) const { std::fill_n(data, rows * stride, 0.0F); }

  float* data;
  int64_t stride;
};

// Whole granules, and an odd number of them, so that the rows spread over the cache's sets.
constexpr int64_t StrideFor(int64_t columns) { return RoundUp(columns, kGranule) | kGranule; }

// `out` becomes the transpose of the first `rows` and `columns` of `in`.
inline void TransposeTile(const Tile& out, const Tile& in, int64_t rows, int64_t columns) {
  Transpose({.out = reinterpret_cast<std::byte*>(out.data),
             .out_stride = out.stride,
             .in = reinterpret_cast<const std::byte*>(in.data),
             .in_stride = in.stride,
             .rows = columns,
             .cols = rows},
            sizeof(float));
}

// Float16, bfloat16 or float32 elements of a tensor. Strides count elements.
struct Matrix {
  Matrix From(int64_t row, int64_t column) const {
    Matrix rest = *this;
    rest.data += (row * row_stride + column * column_stride) * op::SizeOf(dtype);
    return rest;
  }
  Matrix Transposed() const { return {data, dtype, column_stride, row_stride}; }

  std::byte* data;
  op::DataType dtype;
  int64_t row_stride;
  int64_t column_stride;
};

// Calls run(task, memory) for each task below `count`, with a dirty Memory of the thread's own.
// Threads take tasks as they come free, so no result may depend on which one does.
template <typename Memory, typename Function>
void RunTasks(int shares, int64_t count, const Function& run) {
  std::atomic<int64_t> next = shares;
  RunShares(shares, [&](int share) {
    Memory& memory = *new (Scratch(sizeof(Memory))) Memory;
    for (int64_t task = share; task < count; task = next.fetch_add(1, std::memory_order_relaxed)) {
      run(task, memory);
    }
  });
}

}  // namespace opzero::host::products
