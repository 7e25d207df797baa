// Products and convolutions in the one form that our own kernels compute. Pure functions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/cuda/fused/parameters.h"
#include "backends/cuda/libraries/product.h"

namespace opzero::cuda::libraries {

#include "backends/cuda/libraries/contraction.inc"

// A Contraction without its addresses or its division among threads.
struct ContractionCall {
  Contraction WithAddresses(std::span<void* const> addresses) const;

  Contraction parameter;
  bool has_windows;
  // Of a, b and out. The epilogue's inputs have theirs in order, from kFactors on.
  size_t slots[3];
};

Divisor DivisorOf(int64_t value);

// The last batch axis is the innermost. It is transposed if it then has few rows.
ContractionCall ContractionOf(const Product& product);
// The batches are the groups.
ContractionCall ContractionOfConvolution(const LibraryCall& call);

// Whether the few-rows kernel takes it.
bool HasFewRows(const ContractionCall& call);

}  // namespace opzero::cuda::libraries
