#include "backends/host/fused/flat_kernel.h"

#include <algorithm>
#include <array>
#include <bit>

#include "backends/host/loops/bits.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

// Most cores read memory fastest from several distant places in turn, about 2 KiB at a time.
constexpr int kStreams = 4;
constexpr int64_t kChunk = 512;

// AMD's from Zen 4 on are a quarter faster if they read straight through.
bool ReadsBestInOrder() { return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f"); }

bool IsFlat(const Schedule& schedule, const Geometry& geometry) {
  const int rank = geometry.extents.size();
  if (geometry.reduced_axes != 0 || rank > 2) return false;
  if (rank == 2 && geometry.extents.back() < kChunk / 2) return false;
  const std::vector<Step>& steps = schedule.stages[0].element_steps;
  const auto is_scalar = [](const Step& step) { return step.action == Action::kScalar; };
  const auto is_load = [](const Step& step) { return step.action == Action::kLoad; };
  const auto is_contiguous = [](const Access& access) {
    return access.strides.back() == 1 && access.pads[0].mode == PadMode::kNone &&
           access.pads[1].mode == PadMode::kNone && !access.outside;
  };
  return steps.back().action == Action::kLoop &&
         std::ranges::all_of(schedule.uniform_steps, is_scalar) &&
         std::all_of(steps.begin(), steps.end() - 1, is_load) &&
         std::ranges::all_of(geometry.accesses, is_contiguous);
}

class FlatKernel final : public BoundKernel {
 public:
  FlatKernel(const Schedule& schedule, std::span<const Use> uses, const Geometry& geometry)
      : cols_(geometry.extents.back()),
        count_(op::NumElements(geometry.extents)),
        shares_(SharesFor(static_cast<double>(count_) * schedule.cost)) {
    const std::vector<Step>& steps = schedule.stages[0].element_steps;
    const Step& store = steps.back();
    const auto tensor = [&](const Step& step) {
      const Access& access = geometry.accesses[step.slot];
      return Operand{step.slot, step.size, access.offset, access.strides[0], false};
    };
    loop_ = store.loop;
    out_ = tensor(store);
    int large_inputs = 0;
    for (int i = 0; i < loop_.arity; ++i) {
      if (const auto load = std::ranges::find(steps, store.args[i], &Step::value);
          load != steps.end()) {
        in_[i] = tensor(*load);
        if (in_[i].row_stride != 0 && ExceedsCache(static_cast<double>(count_) * load->size)) {
          ++large_inputs;
        }
      } else {
        const auto scalar = std::ranges::find(schedule.uniform_steps, store.args[i], &Step::value);
        in_[i] = {scalar->slot, scalar->size, 0, 0, true};
      }
    }
    streams_ =
        !uses[store.slot].in_place && IsWorthStreaming(static_cast<double>(count_) * store.size);
    parts_ = large_inputs == 0 || ReadsBestInOrder() ? 1 : kStreams / large_inputs;
  }

  void Run(const KernelArguments& arguments) const override {
    if (shares_ == 1 && count_ == cols_ && !streams_) {
      Scalars scalars;
      Operands operands = Prepare(arguments, scalars);
      RunAt(arguments, operands, 0, 0, count_);
    } else {
      RunShares(shares_, [&](int share) { RunShare(arguments, share); });
    }
  }

 private:
  using Scalars = std::array<std::array<std::byte, kGranule * kMaxElementSize>, 3>;

  struct Operand {
    int32_t slot;
    int32_t size;
    int64_t offset;
    int64_t row_stride;
    bool is_scalar;

    std::byte* At(const KernelArguments& arguments, int64_t row, int64_t col) const {
      return static_cast<std::byte*>(arguments.addresses[slot]) +
             (offset + row * row_stride + col) * size;
    }
  };

  // What is left of a range of the domain.
  struct Part {
    int64_t row;
    int64_t col;
    int64_t count;
  };

  [[gnu::always_inline]] Operands Prepare(const KernelArguments& arguments,
                                          Scalars& scalars) const {
    Operands operands{.ahead = {scalars[0].data(), 0}, .stream = streams_};
    for (int i = 0; i < loop_.arity; ++i) {
      const Operand& in = in_[i];
      operands.in[i] = {scalars[i].data(), in.is_scalar ? 0 : kGranule * in.size};
      if (!in.is_scalar) continue;
      Fill(scalars[i].data(), reinterpret_cast<const std::byte*>(&arguments.scalars[in.slot]),
           kGranule, in.size);
    }
    return operands;
  }

  [[gnu::always_inline]] void RunAt(const KernelArguments& arguments, Operands& operands,
                                    int64_t row, int64_t col, int64_t count) const {
    operands.out = out_.At(arguments, row, col);
    for (int i = 0; i < loop_.arity; ++i) {
      if (!in_[i].is_scalar) operands.in[i].data = in_[i].At(arguments, row, col);
    }
    loop_.Run(operands, count);
  }

  void RunShare(const KernelArguments& arguments, int share) const {
    Scalars scalars;
    Operands operands = Prepare(arguments, scalars);
    std::array<Part, kStreams> parts{};
    int64_t left = 0;
    for (int i = 0; i < parts_; ++i) {
      // No two parts write to one line of an aligned output.
      const Range lines =
          ShareOf(DivideUp(count_, kCacheLine), share * parts_ + i, shares_ * parts_);
      const int64_t first = lines.first * kCacheLine;
      parts[i] = {first / cols_, first % cols_, std::min(lines.count * kCacheLine, count_ - first)};
      left += std::max<int64_t>(parts[i].count, 0);
    }
    const int size_bits = std::countr_zero(static_cast<uint32_t>(out_.size));
    while (left > 0) {
      for (Part& part : parts) {
        if (part.count <= 0) continue;
        int64_t count = std::min(part.count, cols_ - part.col);
        if (parts_ > 1 && count > kChunk + kCacheLine) {
          // The next chunk then starts on a line.
          const auto out = reinterpret_cast<uintptr_t>(out_.At(arguments, part.row, part.col));
          count = kChunk - static_cast<int64_t>(out % kCacheLine >> size_bits);
        }
        RunAt(arguments, operands, part.row, part.col, count);
        left -= count;
        part.count -= count;
        part.col += count;
        if (part.col == cols_) part = {part.row + 1, 0, part.count};
      }
    }
    if (streams_) FinishStreaming();
  }

  int64_t cols_;
  int64_t count_;
  int shares_;
  int parts_;  // That a thread works on in turns.
  bool streams_;
  Loop loop_;
  Operand out_;
  std::array<Operand, 3> in_{};
};

}  // namespace

std::unique_ptr<BoundKernel> BindFlat(const Schedule& schedule, std::span<const Use> uses,
                                      const Geometry& geometry) {
  if (!IsFlat(schedule, geometry)) return nullptr;
  return std::make_unique<FlatKernel>(schedule, uses, geometry);
}

}  // namespace opzero::host
