#include "backends/host/flat_kernel.h"

#include <algorithm>
#include <array>

#include "backends/host/loops/bits.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

bool IsFlat(const Schedule& schedule, const Geometry& geometry) {
  if (geometry.extents.size() != 1 || geometry.reduced_axes != 0) return false;
  const std::vector<Step>& steps = schedule.stages[0].element_steps;
  const auto is_scalar = [](const Step& step) { return step.action == Action::kScalar; };
  const auto is_load = [](const Step& step) { return step.action == Action::kLoad; };
  const auto is_contiguous = [](const Access& access) {
    return access.strides[0] == 1 && access.pads[0].mode == PadMode::kNone && !access.outside;
  };
  return std::ranges::all_of(schedule.uniform_steps, is_scalar) &&
         std::all_of(steps.begin(), steps.end() - 1, is_load) &&
         std::ranges::all_of(geometry.accesses, is_contiguous);
}

class FlatKernel final : public BoundKernel {
 public:
  FlatKernel(const Schedule& schedule, std::span<const Use> uses, const Geometry& geometry)
      : count_(geometry.extents[0]),
        shares_(SharesFor(static_cast<double>(count_) * schedule.cost)) {
    const std::vector<Step>& steps = schedule.stages[0].element_steps;
    const Step& store = steps.back();
    const auto tensor = [&](const Step& step) {
      return Operand{step.slot, step.size, geometry.accesses[step.slot].offset, false};
    };
    loop_ = store.loop;
    out_ = tensor(store);
    streams_ = !uses[store.slot].in_place && ShouldStream(static_cast<double>(count_) * store.size);
    for (int i = 0; i < loop_.arity; ++i) {
      if (const auto load = std::ranges::find(steps, store.args[i], &Step::value);
          load != steps.end()) {
        in_[i] = tensor(*load);
      } else {
        const auto scalar = std::ranges::find(schedule.uniform_steps, store.args[i], &Step::value);
        in_[i] = {scalar->slot, scalar->size, 0, true};
      }
    }
  }

  void Run(const KernelArguments& arguments) const override {
    if (shares_ == 1) {
      RunPart(arguments, 0, count_);
      return;
    }
    RunShares(shares_, [&](int share) {
      // No two threads write to one line of an aligned output.
      const Range lines = ShareOf(DivideUp(count_, kCacheLine), share, shares_);
      const int64_t first = lines.first * kCacheLine;
      RunPart(arguments, first, std::min(lines.count * kCacheLine, count_ - first));
    });
  }

 private:
  struct Operand {
    int32_t slot;
    int32_t size;
    int64_t offset;
    bool is_scalar;

    std::byte* At(const KernelArguments& arguments, int64_t index) const {
      return static_cast<std::byte*>(arguments.addresses[slot]) + (offset + index) * size;
    }
  };

  void RunPart(const KernelArguments& arguments, int64_t first, int64_t count) const {
    std::array<std::array<std::byte, kGranule * kMaxElementSize>, 3> scalars;
    Operands operands{.out = out_.At(arguments, first),
                      .ahead = {reinterpret_cast<const std::byte*>(this), 0},
                      .stream = streams_};
    for (int i = 0; i < loop_.arity; ++i) {
      const Operand& in = in_[i];
      if (in.is_scalar) {
        Fill(scalars[i].data(), reinterpret_cast<const std::byte*>(&arguments.scalars[in.slot]),
             kGranule, in.size);
        operands.in[i] = {scalars[i].data(), 0};
      } else {
        operands.in[i] = {in.At(arguments, first), kGranule * in.size};
      }
    }
    loop_.Run(operands, count);
    if (streams_) FinishStreaming();
  }

  int64_t count_;
  int shares_;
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
