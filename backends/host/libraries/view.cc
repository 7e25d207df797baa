#include "backends/host/libraries/view.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>

namespace opzero::host {
namespace {

struct Axis {
  int64_t length = 1;
  std::array<int64_t, kMaxProductOperands> strides{};
};

using Axes = absl::InlinedVector<Axis, op::kMaxRank>;

// The last view's fastest comes first.
Axes MergedAxes(const op::Shape& shape, std::span<const View> views) {
  Axes axes;
  for (int i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Axis& axis = axes.emplace_back(Axis{shape[i]});
    std::ranges::transform(views, axis.strides.begin(),
                           [i](const View& view) { return view.strides[i]; });
  }
  std::ranges::sort(axes, {},
                    [&](const Axis& axis) { return std::abs(axis.strides[views.size() - 1]); });
  for (size_t i = axes.size(); i-- > 1;) {
    Axis& inner = axes[i - 1];
    const auto follows = [&](int64_t outer, int64_t stride) {
      return outer == stride * inner.length;
    };
    if (!std::ranges::equal(axes[i].strides, inner.strides, follows)) continue;
    inner.length *= axes[i].length;
    axes.erase(axes.begin() + i);
  }
  return axes;
}

}  // namespace

View View::From(const op::Dims& position) const {
  int64_t offset = 0;
  for (int i = 0; i < position.size(); ++i) offset += position[i] * strides[i];
  return {data + offset * op::SizeOf(dtype), dtype, strides};
}

Views ViewsOf(const op::KernelCall& call) {
  Views views;
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    const op::KernelTensor& tensor = OperandAt(call, slot);
    views.push_back({nullptr, tensor.dtype, SteppedStrides(tensor)});
  }
  return views;
}

Views Placed(const Views& views, const op::KernelLaunch& launch) {
  Views placed = views;
  for (size_t slot = 0; slot < placed.size(); ++slot) {
    placed[slot].data = static_cast<std::byte*>(launch.addresses[slot]);
  }
  return placed;
}

void ForEachPlane(const op::Shape& shape, std::span<const View> views,
                  absl::FunctionRef<void(std::span<const Matrix>, Extent)> visit) {
  Axes axes = MergedAxes(shape, views);
  if (axes.size() < 2) axes.resize(2);
  std::iter_swap(axes.begin() + 1,
                 std::ranges::min_element(axes.begin() + 1, axes.end(), {}, [](const Axis& axis) {
                   return std::abs(axis.strides[0]);
                 }));
  int64_t planes = 1;
  for (size_t i = 2; i < axes.size(); ++i) planes *= axes[i].length;

  Matrices matrices(views.size());
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (size_t v = 0; v < views.size(); ++v) {
      matrices[v] = {views[v].data, views[v].dtype, axes[1].strides[v], axes[0].strides[v]};
    }
    int64_t rest = plane;
    for (size_t i = 2; i < axes.size(); rest /= axes[i++].length) {
      const int64_t at = rest % axes[i].length;
      for (size_t v = 0; v < views.size(); ++v) {
        matrices[v].data += at * axes[i].strides[v] * op::SizeOf(views[v].dtype);
      }
    }
    visit(matrices, {axes[1].length, axes[0].length});
  }
}

void CopyToFloats(const op::Shape& shape, const View& to, const View& from) {
  ForEachPlane(shape, std::array{from, to}, [](std::span<const Matrix> planes, Extent extent) {
    const Matrix& in = planes[0];
    const Matrix& out = planes[1];
    auto* floats = reinterpret_cast<float*>(out.data);
    if (out.col_stride == 1) {
      LoadMatrix({floats, out.row_stride}, in, extent);
      return;
    }
    // Where the shape has one element of the fastest axis, the rows are not contiguous.
    for (int64_t row = 0; row < extent.rows; ++row) {
      LoadMatrix({floats + row * out.row_stride, out.col_stride}, in.From(row, 0).Transposed(),
                 {extent.cols, 1});
    }
  });
}

}  // namespace opzero::host
