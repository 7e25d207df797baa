// Cutting a copy into pieces that pass through a buffer of fixed size. The buffer holds each source
// element once, however often it is broadcast, and no gaps.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/common/copy/strided_copy.h"

namespace opzero::copy {

// The source elements that a buffer must hold for this copy.
int64_t StagedCount(const StridedCopy& copy);

// Pieces with a StagedCount of at most `capacity`, in row-major order. The first is the largest.
std::vector<StridedCopy> Chunks(const StridedCopy& copy, int64_t capacity);

// Orders the chunks so that none writes what a later one reads. False if neither direction does.
bool OrderForOverlap(std::vector<StridedCopy>& chunks);

// A copy as two, by way of a buffer.
struct Relay {
  StridedCopy in;
  StridedCopy out;
};

Relay Through(const StridedCopy& copy, std::byte* buffer, op::DataType dtype);

}  // namespace opzero::copy
