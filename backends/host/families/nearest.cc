// Nearest-neighbour resizing, a row of the output at a time.
#include <algorithm>
#include <cstdint>
#include <cstring>

#include "backends/common/windows/taps.h"
#include "backends/host/families/family.h"
#include "backends/host/loops/bits.h"
#include "backends/host/loops/loop.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

class Nearest final : public BoundKernel {
 public:
  explicit Nearest(const op::KernelCall& call)
      : x_(Batched(call.inputs[0])),
        out_(Batched(call.outputs[0])),
        down_(ResizingOf(call, kHeight)),
        across_(ResizingOf(call, kWidth)),
        copy_(FindLoop({op::Primitive::kCast, x_.dtype, {x_.dtype}})),
        planes_(RunAxis(out_) == kWidth ? out_.shape[kChannel] : 1),
        rows_(out_.shape[kBatch] * planes_ * out_.shape[kHeight]),
        shares_(static_cast<int>(std::min<int64_t>(
            SharesFor(static_cast<double>(op::NumElements(out_.shape))), rows_))) {}

  void Run(const KernelArguments& arguments) const override {
    RunShares(shares_, [&](int share) {
      VisitSize(op::SizeOf(x_.dtype),
                [&]<int64_t kSize> { CopyRows<kSize>(arguments, ShareOf(rows_, share, shares_)); });
    });
  }

 private:
  // How far ahead of the stores their lines are fetched.
  static constexpr int64_t kBytesAhead = 2048;

  template <int64_t kSize>
  void CopyRows(const KernelArguments& arguments, Range rows) const {
    const int64_t width = out_.shape[kWidth];
    const int64_t step = out_.strides[kWidth] * kSize;
    const int64_t channels = out_.shape[kChannel] / planes_;
    auto* sources = reinterpret_cast<int64_t*>(Scratch(op::NumElements({width, sizeof(int64_t)})));
    for (int64_t i = 0; i < width; ++i) {
      sources[i] = NearestOf(across_, i) * x_.strides[kWidth] * kSize;
    }
    for (int64_t number = rows.first; number < rows.first + rows.count; ++number) {
      const int64_t plane = number / out_.shape[kHeight];
      const int64_t row = number % out_.shape[kHeight];
      const auto start = [&](void* address, const op::Strides& strides, int64_t at) {
        const int64_t offset = plane / planes_ * strides[kBatch] +
                               plane % planes_ * strides[kChannel] + at * strides[kHeight];
        return static_cast<std::byte*>(address) + offset * kSize;
      };
      const std::byte* in = start(arguments.addresses[0], x_.strides, NearestOf(down_, row));
      std::byte* out = start(arguments.addresses[1], out_.strides, row);
      if (channels == 1) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < width; ++i) std::memcpy(out + i * step, in + sources[i], kSize);
        continue;
      }
      // The loop prefetches, but has a slow tail.
      const bool whole_granules =
          out_.strides[kChannel] == 1 && x_.strides[kChannel] == 1 && channels % kGranule == 0;
      for (int64_t i = 0; i < width; ++i) {
        if (whole_granules) {
          copy_.Run({.out = out + i * step,
                     .in = {Source{in + sources[i], kGranule * kSize}},
                     .ahead = {out + i * step + kBytesAhead, kGranule * kSize}},
                    channels);
          continue;
        }
        CopyRun<kSize>(out + i * step, out_.strides[kChannel], in + sources[i],
                       x_.strides[kChannel], channels);
      }
    }
  }

  op::KernelTensor x_;
  op::KernelTensor out_;
  Resizing down_;
  Resizing across_;
  Loop copy_;
  int64_t planes_;  // Of an image. Runs along the channels take them all at once.
  int64_t rows_;
  int shares_;
};

[[maybe_unused]] const bool kNearestRegistered =
    RegisterFamily(NearestCall::kName, BindAs<Nearest>);

}  // namespace
}  // namespace opzero::host
