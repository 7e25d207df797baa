// The geometry of the calls of level0/pool_families.h.
#pragma once

#include <cstdint>
#include <cstdlib>

#include "level0/pool_families.h"

namespace opzero {

#include "backends/common/windows/taps.inc"

enum ImageAxis : uint8_t { kBatch, kChannel, kHeight, kWidth };

// With a batch axis, if it has none.
inline op::KernelTensor Batched(op::KernelTensor tensor, int rank = 4) {
  if (tensor.shape.size() < rank) {
    tensor.shape.insert(0, 1);
    tensor.strides.insert(0, 0);
  }
  return tensor;
}

// The axis for an inner loop over a batched tensor: the channels or the width.
inline ImageAxis RunAxis(const op::KernelTensor& x) {
  // Fewer would not fill a vector.
  constexpr int64_t kLeastChannels = 8;
  const bool closer =
      x.shape[kWidth] == 1 || std::abs(x.strides[kChannel]) < std::abs(x.strides[kWidth]);
  return x.shape[kChannel] >= kLeastChannels && closer ? kChannel : kWidth;
}

inline Resizing ResizingOf(const op::KernelCall& call, ImageAxis along) {
  const int64_t length = Batched(call.inputs[0]).shape[along];
  return {length,
          static_cast<float>(length) / static_cast<float>(Batched(call.outputs[0]).shape[along])};
}

inline Sweep SweepOf(const op::KernelCall& call, ImageAxis along) {
  const auto pool = ArgumentsOf<PoolCall>(call);
  const l0op::WindowAxis& axis = pool.axes[along - kHeight];
  return {.length = Batched(call.inputs[0]).shape[along],
          .windows = Batched(call.outputs[0]).shape[along],
          .extent = axis.extent(),
          .stride = axis.stride,
          .dilation = axis.dilation,
          .before = axis.before,
          .after = axis.after,
          .adaptive = pool.kind == PoolKind::kAdaptiveAverage,
          .weighs_padding = pool.kind == PoolKind::kAverageWithPadding};
}

// An unfold's output as [N, C, tap row, tap column, window row, window column].
inline op::KernelTensor UnfoldedOutput(const op::KernelCall& call) {
  const auto [axes, windows] = ArgumentsOf<UnfoldCall>(call);
  const op::KernelTensor out = Batched(call.outputs[0], 3);
  const op::Strides& strides = out.strides;
  const int64_t taps = axes[0].kernel * axes[1].kernel;
  return {
      out.dtype,
      {out.shape[0], out.shape[1] / taps, axes[0].kernel, axes[1].kernel, windows[0], windows[1]},
      {strides[0], strides[1] * taps, strides[1] * axes[1].kernel, strides[1],
       strides[2] * windows[1], strides[2]}};
}

}  // namespace opzero
