#include "backends/host/fused/pad_kernel.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "backends/host/fused/tiling.h"
#include "backends/host/loops/avx2.h"
#include "backends/host/loops/bits.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

constexpr int64_t kMoveBytes = 32;
constexpr int64_t kLongestStreamedRow = 2048;

// Streams rows to dense memory, a little behind their making, so that the two overlap.
class RowStream {
 public:
  explicit RowStream(std::byte* out)
      : first_(static_cast<int64_t>(reinterpret_cast<uintptr_t>(out) % kCacheLine)),
        filled_(first_),
        out_(out) {}

  // Where to put the next.
  std::byte* Next(int64_t bytes) {
    constexpr int64_t kLag = 4 * kCacheLine;
    if (first_ % kCacheLine != 0 && filled_ >= kCacheLine) Copy(kCacheLine - first_);
    for (; first_ + kCacheLine + kLag <= filled_; first_ += kCacheLine, out_ += kCacheLine) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < kCacheLine; at += sizeof(__m128i)) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(out_ + at),
                         *reinterpret_cast<__m128i*>(&bytes_[first_ + at]));
      }
    }
    if (filled_ + bytes > std::ssize(bytes_)) {
      filled_ -= first_;
      std::memcpy(bytes_.data(), &bytes_[std::exchange(first_, 0)], filled_);
    }
    return &bytes_[std::exchange(filled_, filled_ + bytes)];
  }

  void Finish() {
    Copy(filled_ - first_);
    FinishStreaming();
  }

 private:
  void Copy(int64_t count) {
    std::memcpy(out_, &bytes_[first_], count);
    out_ += count;
    first_ += count;
  }

  alignas(kCacheLine) std::array<std::byte, 4 * kLongestStreamedRow> bytes_;
  int64_t first_;  // Of those that have not been written.
  int64_t filled_;
  std::byte* out_;
};

class PadKernel final : public BoundKernel {
 public:
  PadKernel(const Instruction& load, int32_t store_slot, int32_t fill_slot,
            const Geometry& geometry, Interval middle, bool streams)
      : extents_(geometry.extents),
        in_(geometry.accesses[load.slot]),
        out_(geometry.accesses[store_slot]),
        slots_{load.slot, store_slot, fill_slot},
        middle_(middle),
        streams_(streams),
        run_(VisitSize(op::SizeOf(load.dtype),
                       []<int64_t kSize> { return ForThisProcessor<RunRows<kSize>>(); })),
        rows_(op::NumElements(extents_) / extents_.back()),
        shares_(SharesFor(static_cast<double>(op::NumElements(extents_)) * 2)) {
    const AxisPad& pad = in_.pads[extents_.size() - 1];
    for (const Interval edge : {Interval{0, middle.begin}, Interval{middle.end, extents_.back()}}) {
      for (int64_t col = edge.begin; col < edge.end; ++col)
        edges_.push_back({col, pad.Resolve(pad.start + col)});
    }
  }

  void Run(const KernelArguments& arguments) const override {
    RunShares(shares_, [&](int share) { run_(this, &arguments, ShareOf(rows_, share, shares_)); });
  }

 private:
  struct Slots {
    int32_t in;
    int32_t out;
    int32_t fill;
  };
  struct Edge {
    int64_t to;
    int64_t from;
  };
  // Of a row, or of the rows whose coordinates are equal so far.
  struct Start {
    int64_t in;
    int64_t out;
    bool inside;
  };

  Start Moved(Start start, int axis, int64_t coordinate) const {
    const AxisPad& pad = in_.pads[axis];
    const int64_t j = pad.start + pad.step * coordinate;
    const bool pads = pad.mode != PadMode::kNone;
    return {start.in + in_.strides[axis] * (pads ? pad.Resolve(j) : coordinate),
            start.out + out_.strides[axis] * coordinate,
            start.inside && (pad.mode != PadMode::kConstant || pad.InRange(j))};
  }

  template <int64_t kSize>
  static void RunRows(const PadKernel* kernel, const KernelArguments* arguments, Range rows) {
    const op::Shape& extents = kernel->extents_;
    const int down = extents.size() - 2;
    const int64_t cols = extents.back();
    const auto* in = static_cast<const std::byte*>(arguments->addresses[kernel->slots_.in]);
    auto* out = static_cast<std::byte*>(arguments->addresses[kernel->slots_.out]);
    std::array<std::byte, kSize> fill{};
    if (kernel->slots_.fill != kNoSlot)
      std::memcpy(fill.data(), &arguments->scalars[kernel->slots_.fill], kSize);
    const AxisPad& across = kernel->in_.pads[down + 1];
    const bool fills = across.mode == PadMode::kConstant;
    const int64_t left = kernel->middle_.begin * kSize;
    const int64_t last = kernel->middle_.end * kSize - kMoveBytes;
    const int64_t shift = across.mode == PadMode::kNone ? 0 : across.start * kSize;
    const std::span<const Edge> edges = kernel->edges_;
    const bool streams = kernel->streams_;
    RowStream stream(streams ? out + (kernel->out_.offset + rows.first * cols) * kSize : nullptr);

    for (int64_t row = rows.first, end = rows.first + rows.count; row < end;) {
      Start plane = {kernel->in_.offset, kernel->out_.offset, true};
      int64_t rest = row / extents[down];
      for (int axis = down - 1; axis >= 0; rest /= extents[axis--])
        plane = kernel->Moved(plane, axis, rest % extents[axis]);
      for (int64_t y = row % extents[down]; y < extents[down] && row < end; ++y, ++row) {
        const Start start = kernel->Moved(plane, down, y);
        std::byte* to = streams ? stream.Next(cols * kSize) : out + start.out * kSize;
        if (!start.inside) {
          for (int64_t col = 0; col < cols; ++col)
            std::memcpy(to + col * kSize, fill.data(), kSize);
          continue;
        }
        const std::byte* from = in + start.in * kSize;
        using Move [[gnu::vector_size(kMoveBytes), gnu::aligned(1), gnu::may_alias]] = char;
        const auto move = [&](int64_t at) {
          *reinterpret_cast<Move*>(to + at) = *reinterpret_cast<const Move*>(from + (shift + at));
        };
        for (int64_t at = left; at < last; at += kMoveBytes) {
          // It also keeps the compiler from calling memcpy, which costs a short row more.
          __builtin_prefetch(from + (shift + at) + 2048);
          move(at);
        }
        move(last);
        for (const Edge& edge : edges)
          std::memcpy(to + edge.to * kSize, fills ? fill.data() : from + edge.from * kSize, kSize);
      }
    }
    if (streams) stream.Finish();
  }

  op::Shape extents_;
  Access in_;
  Access out_;
  Slots slots_;
  Interval middle_;  // The columns that are not padding.
  bool streams_;
  void (*run_)(const PadKernel*, const KernelArguments*, Range);
  int64_t rows_;
  int shares_;
  std::vector<Edge> edges_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindPad(const Program& program, const Geometry& geometry) {
  const std::vector<Instruction>& steps = program.instructions;
  const bool has_fill = steps.size() == 3 && steps[0].opcode == Opcode::kScalar;
  const int last = geometry.extents.size() - 1;
  if (steps.size() != (has_fill ? 3 : 2) || last == 0 || geometry.reduced_axes != 0) return nullptr;
  const Instruction& load = steps[steps.size() - 2];
  if (load.opcode != Opcode::kLoad) return nullptr;
  const Access& in = geometry.accesses[load.slot];
  const Access& out = geometry.accesses[steps.back().slot];
  if (!IsPadded(in) || in.outside || in.strides[last] != 1 || in.pads[last].step != 1 ||
      out.strides[last] != 1)
    return nullptr;

  constexpr int64_t kMostEdges = 64;
  const int64_t cols = geometry.extents[last];
  const int64_t size = op::SizeOf(load.dtype);
  const Interval middle = InRange(in.pads[last], cols);
  const int64_t copied = middle.end - middle.begin;
  if (copied * size < kMoveBytes || cols - copied > std::min(copied, kMostEdges)) return nullptr;
  const bool streams = IsWorthStreaming(static_cast<double>(op::NumElements(geometry.extents)) *
                                        static_cast<double>(size));
  // The interpreter streams long rows well.
  if (streams && cols * size > kLongestStreamedRow) return nullptr;
  return std::make_unique<PadKernel>(load, steps.back().slot, has_fill ? steps[0].slot : kNoSlot,
                                     geometry, middle,
                                     streams && out.strides == op::DenseStrides(geometry.extents));
}

}  // namespace opzero::host
