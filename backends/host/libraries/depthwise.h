// Convolutions in which each channel has a filter of its own, and no other.
#pragma once

#include <memory>

#include "level0/library_families.h"

namespace opzero::host {

// Each takes such a call if its images lie as the name says and are wide enough for vectors, and
// otherwise gives null.
std::unique_ptr<BoundKernel> BindDepthwiseWithChannelsLast(const LibraryCall& call);
std::unique_ptr<BoundKernel> BindDepthwiseOfPlanes(const LibraryCall& call);

inline bool IsDepthwise(const LibraryCall& call) {
  const auto settings = ArgumentsOf<ConvolutionCall>(call);
  const op::Shape& w = OperandAt(call, settings.w_slot(call)).shape;
  // Their weights, or sums for them, are held as float32 for each lane.
  constexpr int64_t kMostTaps = 256;
  return w[0] == settings.groups && w[1] == 1 && op::NumElements(w) / w[0] <= kMostTaps;
}

}  // namespace opzero::host
