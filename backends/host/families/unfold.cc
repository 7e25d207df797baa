// Im2col. What one tap sees in a row of windows is a strided run of the input, between zeros.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "backends/common/windows/taps.h"
#include "backends/host/families/family.h"
#include "backends/host/loops/bits.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

enum UnfoldedAxis : uint8_t { kTapRow = kHeight, kTapColumn, kWindowRow, kWindowColumn };

// The windows in which a tap lies inside the input, and where it lies in the first of them.
struct Inside {
  int64_t begin;
  int64_t end;
  int64_t position;
};

Inside FindInside(const l0op::WindowAxis& axis, int64_t tap, int64_t length, int64_t windows) {
  const int64_t start = tap * axis.dilation - axis.before;
  const auto before = [&](int64_t position) {
    return position <= start ? 0 : std::min((position - start - 1) / axis.stride + 1, windows);
  };
  const int64_t begin = before(0);
  return {begin, before(length), start + begin * axis.stride};
}

template <int64_t kSize>
void Zero(const Strided& out, int64_t count) {
  if (out.stride == 1 && count > 1) {
    std::memset(out.data, 0, count * kSize);
    return;
  }
  for (int64_t i = 0; i < count; ++i) std::memset(out.At(i), 0, kSize);
}

template <int64_t kSize>
void Copy(const Strided& out, const std::byte* in, int64_t in_stride, int64_t count) {
  if (out.stride != 1 || in_stride != 2) {
    CopyRun<kSize>(out.data, out.stride, in, in_stride, count);
    return;
  }
  // The compiler vectorises a stride that it knows.
  std::byte* __restrict results = out.data;
  for (int64_t i = 0; i < count; ++i) std::memcpy(results + i * kSize, in + 2 * i * kSize, kSize);
}

class Unfold final : public BoundKernel {
 public:
  explicit Unfold(const op::KernelCall& call)
      : x_(Batched(call.inputs[0])),
        out_(UnfoldedOutput(call)),
        axes_(ArgumentsOf<UnfoldCall>(call).axes),
        taps_(op::NumElements({out_.shape[kBatch], out_.shape[kChannel], out_.shape[kTapRow],
                               out_.shape[kTapColumn]})),
        shares_(static_cast<int>(std::min<int64_t>(
            SharesFor(static_cast<double>(op::NumElements(out_.shape))), taps_))) {}

  void Run(const KernelArguments& arguments) const override {
    RunShares(shares_, [&](int share) {
      const Range taps = ShareOf(taps_, share, shares_);
      VisitSize(op::SizeOf(x_.dtype), [&]<int64_t kSize> {
        for (int64_t i = 0; i < taps.count; ++i) UnfoldTap<kSize>(arguments, taps.first + i);
      });
    });
  }

 private:
  // Writes one row of the output.
  template <int64_t kSize>
  void UnfoldTap(const KernelArguments& arguments, int64_t number) const {
    std::array<int64_t, kWindowRow> at{};
    auto* out = static_cast<std::byte*>(arguments.addresses[1]);
    for (int axis = kTapColumn; axis >= 0; --axis) {
      at[axis] = number % out_.shape[axis];
      number /= out_.shape[axis];
      out += at[axis] * out_.strides[axis] * kSize;
    }
    const int64_t height = out_.shape[kWindowRow];
    const int64_t width = out_.shape[kWindowColumn];
    const Inside rows = FindInside(axes_[0], at[kTapRow], x_.shape[kHeight], height);
    const Inside columns = FindInside(axes_[1], at[kTapColumn], x_.shape[kWidth], width);
    const int64_t count = columns.end - columns.begin;
    const int64_t in_stride = count > 1 ? axes_[1].stride * x_.strides[kWidth] : 1;
    const auto* plane =
        static_cast<const std::byte*>(arguments.addresses[0]) +
        (at[kBatch] * x_.strides[kBatch] + at[kChannel] * x_.strides[kChannel]) * kSize;
    for (int64_t row = 0; row < height; ++row) {
      const Strided line = {out + row * out_.strides[kWindowRow] * kSize,
                            out_.strides[kWindowColumn], kSize};
      if (row < rows.begin || row >= rows.end || count == 0) {
        Zero<kSize>(line, width);
        continue;
      }
      const int64_t down = rows.position + (row - rows.begin) * axes_[0].stride;
      const int64_t offset = down * x_.strides[kHeight] + columns.position * x_.strides[kWidth];
      Zero<kSize>(line, columns.begin);
      Copy<kSize>(line.From(columns.begin), plane + offset * kSize, in_stride, count);
      Zero<kSize>(line.From(columns.end), width - columns.end);
    }
  }

  op::KernelTensor x_;
  op::KernelTensor out_;
  WindowAxes axes_;
  int64_t taps_;  // Of all the planes.
  int shares_;
};

[[maybe_unused]] const bool kUnfoldRegistered = RegisterFamily(UnfoldCall::kName, BindAs<Unfold>);

}  // namespace
}  // namespace opzero::host
