// Pooling, a row of the output at a time, in runs along the channels or the width: whichever lies
// closer together in the input.
#include <algorithm>
#include <cstdint>

#include "backends/common/windows/taps.h"
#include "backends/host/families/family.h"
#include "backends/host/families/pool_loops.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

PoolResult ResultOf(const op::KernelCall& call) {
  if (ArgumentsOf<PoolCall>(call).kind != PoolKind::kMax) return PoolResult::kAverage;
  return call.outputs.size() == 1 ? PoolResult::kMax : PoolResult::kMaxAndIndex;
}

// The windows that no edge clips.
Range WholeWindows(const Sweep& sweep) {
  const int64_t room = sweep.before + sweep.length - sweep.extent;
  if (sweep.adaptive || room < 0) return {};
  const int64_t first = (sweep.before + sweep.stride - 1) / sweep.stride;
  return {first, std::min(room / sweep.stride + 1, sweep.windows) - first};
}

// Of a window along one axis, roughly.
double TapCount(const Sweep& sweep) {
  return static_cast<double>(std::max<int64_t>(TapsOf(sweep, sweep.windows / 2).count, 1));
}

// A distance that leaves the axis is never taken, and might overflow as a stride.
int64_t Within(const Sweep& sweep, int64_t distance) {
  return distance < sweep.length ? distance : 0;
}

class Pool final : public BoundKernel {
 public:
  explicit Pool(const op::KernelCall& call)
      : x_(Batched(call.inputs[0])),
        out_(Batched(call.outputs.front())),
        indices_(Batched(call.outputs.back())),
        down_(SweepOf(call, kHeight)),
        across_(SweepOf(call, kWidth)),
        divisor_(static_cast<double>(ArgumentsOf<PoolCall>(call).divisor)),
        loop_(FindPoolLoop(x_.dtype, ResultOf(call))),
        axis_(RunAxis(x_)),
        whole_(axis_ == kWidth ? WholeWindows(across_) : Range{}),
        planes_(axis_ == kWidth ? x_.shape[kChannel] : 1),
        rows_(x_.shape[kBatch] * planes_ * down_.windows) {
    const double taps =
        static_cast<double>(op::NumElements(out_.shape)) * TapCount(down_) * TapCount(across_);
    shares_ = static_cast<int>(std::min<int64_t>(SharesFor(taps), rows_));
  }

  void Run(const KernelArguments& arguments) const override {
    RunShares(shares_, [&](int share) {
      const auto [first, count] = ShareOf(rows_, share, shares_);
      WindowRun run = EmptyRun();
      for (int64_t row = first; row < first + count;) {
        const int64_t plane = row / down_.windows;
        const int64_t end = std::min(first + count, (plane + 1) * down_.windows);
        const Plane addresses = PlaneAt(arguments, plane / planes_, plane % planes_);
        for (; row < end; ++row) PoolRow(addresses, row - plane * down_.windows, run);
      }
    });
  }

 private:
  struct Plane {
    std::byte* x;
    std::byte* out;
    std::byte* indices;
  };

  Plane PlaneAt(const KernelArguments& arguments, int64_t image, int64_t channel) const {
    const auto at = [&](void* address, const op::KernelTensor& tensor) {
      const int64_t offset = image * tensor.strides[kBatch] + channel * tensor.strides[kChannel];
      return static_cast<std::byte*>(address) + offset * op::SizeOf(tensor.dtype);
    };
    return {at(arguments.addresses[0], x_), at(arguments.addresses[1], out_),
            at(arguments.addresses.back(), indices_)};
  }

  // What all the runs have in common.
  WindowRun EmptyRun() const {
    const int64_t window = axis_ == kWidth ? Within(across_, across_.stride) : 0;
    const int64_t row = Within(down_, down_.dilation);
    const int64_t column = Within(across_, across_.dilation);
    return {.steps = {axis_ == kWidth ? window * x_.strides[kWidth] : x_.strides[kChannel],
                      row * x_.strides[kHeight], column * x_.strides[kWidth]},
            .out = {nullptr, out_.strides[axis_], op::SizeOf(out_.dtype)},
            .position_steps = {window, row * across_.length, column},
            .indices = {nullptr, indices_.strides[axis_], op::SizeOf(indices_.dtype)}};
  }

  void PoolRow(const Plane& plane, int64_t row, WindowRun& run) const {
    const auto offset = [](const op::KernelTensor& tensor, int64_t down, int64_t across) {
      return down * tensor.strides[kHeight] + across * tensor.strides[kWidth];
    };
    const Taps rows = TapsOf(down_, row);
    run.rows = rows.count;
    for (int64_t column = 0; column < across_.windows;) {
      const Taps columns = TapsOf(across_, column);
      const int64_t width = column == whole_.first ? std::max<int64_t>(whole_.count, 1) : 1;
      run.count = axis_ == kWidth ? width : x_.shape[kChannel];
      run.columns = columns.count;
      run.in = plane.x + offset(x_, rows.first, columns.first) * run.out.size;
      run.out.data = plane.out + offset(out_, row, column) * run.out.size;
      run.divisor = divisor_ != 0 ? divisor_ : static_cast<double>(rows.weight * columns.weight);
      run.position = rows.first * across_.length + columns.first;
      run.indices.data = plane.indices + offset(indices_, row, column) * run.indices.size;
      loop_(run);
      column += width;
    }
  }

  op::KernelTensor x_;
  op::KernelTensor out_;
  op::KernelTensor indices_;  // The output again, if there are none.
  Sweep down_;
  Sweep across_;
  double divisor_;
  PoolLoop loop_;
  ImageAxis axis_;
  Range whole_;     // The columns that make one run.
  int64_t planes_;  // Of an image. Runs along the channels take them all at once.
  int64_t rows_;
  int shares_ = 1;
};

[[maybe_unused]] const bool kPoolRegistered = RegisterFamily(PoolCall::kName, BindAs<Pool>);

}  // namespace
}  // namespace opzero::host
