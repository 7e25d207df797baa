// A convolution call as the host's kernels for it see it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/host/fused/epilogue.h"
#include "backends/host/libraries/view.h"
#include "level0/library_families.h"

namespace opzero::host {

inline constexpr op::DataType kFloat32 = op::DataType::kFloat32;

// Here the tensors have an axis for the group: x is [N, groups, C / groups, space...], w is
// [groups, K / groups, C / groups, window...] and y is [N, groups, K / groups, space...].
enum Tensor : uint8_t { kX, kW, kY };
inline constexpr int kFirstSpatialAxis = 3;

// The axis of a call's tensor that holds the groups.
constexpr int GroupedAxis(Tensor tensor) { return tensor == kW ? 0 : 1; }

constexpr int64_t DivideDown(int64_t n, int64_t unit) { return n / unit - (n % unit < 0 ? 1 : 0); }

// A part of a tensor.
struct Box {
  op::Dims start;
  op::Dims end;

  op::Shape shape() const;
};

// A stride or dilation that is never taken is made small.
struct GroupedCall : ConvolutionCall {
  explicit GroupedCall(const op::KernelCall& call);

  // How many threads its work is worth.
  int Shares() const;

  Tensor result = kY;
  std::array<size_t, 3> slots;
  std::array<op::Shape, 3> shapes;
  Views views;  // With no data.
};

// Dense strides for an image of shape [N, C, space...].
op::Strides ChannelsLast(const op::Shape& shape);
// Leaves an image that another library call reads in the order of its sums, which spares both calls
// a transposition.
void PreferChannelsLast(LibraryCall& call);

// Writes a part of the result, whose sums start at `sums`. `views` are the call's.
void WriteBox(const Epilogue& epilogue, const Box& box, const View& sums, const Views& views,
              std::span<const op::ScalarBits> scalars);

}  // namespace opzero::host
