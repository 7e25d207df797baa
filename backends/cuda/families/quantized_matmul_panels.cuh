// The kernels around cuBLASLt's product with a panel of a quantised weight.
#pragma once

// clang-format off
#include "opzero/quantized_matmul.cuh"
#include "opzero/quantized_matmul_arguments.inc"
// clang-format on

// A thread for each run. Neighbours read neighbouring codes, and each writes 32 bytes together.
template <typename T, int kBits>
__forceinline__ void FillPanel(const PanelArguments& arguments) {
  const QuantizedArguments& p = arguments.call;
  const Division place = Divide(Item(), p.along_depth ? arguments.runs : arguments.columns);
  const uint64_t run = p.along_depth ? place.remainder : place.quotient;
  const uint64_t column = p.along_depth ? place.quotient : place.remainder;
  if (run >= arguments.runs.value || column >= arguments.columns.value) return;
  float weights[kProductRun];
  Dequantize<kBits>(weights, p, run * kProductRun, arguments.first_column + column);
  T rounded[kProductRun];
#pragma unroll
  for (int i = 0; i < kProductRun; ++i) rounded[i] = Cast<T>(weights[i]);
  StoreVector<kProductRun>(
      static_cast<T*>(arguments.panel) + (column * arguments.runs.value + run) * kProductRun,
      rounded);
}

// For a bias or an output that cuBLASLt does not take. A thread for each sum.
template <typename T>
__forceinline__ void WritePanelSums(const PanelArguments& arguments) {
  const auto [row, column] = Divide(Item(), arguments.columns);
  if (row >= arguments.rows) return;
  WriteSum<T>(arguments.call, arguments.first_row + row, arguments.first_column + column,
              arguments.sums[row * arguments.sum_row + column]);
}
