// The operands of a kernel, seen as lines along one axis.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "backends/host/families/family.h"
#include "backends/host/threads.h"
#include "opdev/kernel.h"

namespace opzero::host {

class Lines {
 public:
  // Operands are numbered as a launch's addresses are.
  static constexpr size_t kMostOperands = 3;
  using PerOperand = std::array<int64_t, kMostOperands>;

  // Lines that lie side by side, equally spaced in every operand.
  struct Bundle {
    const Lines& lines;
    std::array<std::byte*, kMostOperands> starts;
    int64_t count;

    // The elements of one line.
    Strided Along(size_t operand, int64_t line) const {
      return {Across(operand, 0).At(line), lines.along_[operand], lines.sizes_[operand]};
    }
    // Every line's element at one position.
    Strided Across(size_t operand, int64_t position) const {
      const int64_t size = lines.sizes_[operand];
      return {starts[operand] + position * lines.along_[operand] * size,
              lines.stride_across(operand), size};
    }
  };

  // The lines along `axis` within the first input's shape, in the last output's memory order.
  static Lines Along(const op::KernelCall& call, int axis);
  // Each element of the first input's shape as a line, in row-major order. An operand of another
  // shape stays at its first element.
  static Lines OfOneElement(const op::KernelCall& call);

  int64_t count() const { return count_; }
  int64_t length() const { return length_; }
  int64_t widest_bundle() const { return axes_.front().length; }
  int64_t stride_along(size_t operand) const { return along_[operand]; }
  int64_t stride_across(size_t operand) const { return axes_.front().strides[operand]; }
  // Whether the operand's memory is better walked across a bundle than along each line.
  bool RunsAcross(size_t operand) const;

  void ForEachBundle(const op::KernelLaunch& launch, Range range,
                     absl::FunctionRef<void(const Bundle&)> visit) const;

 private:
  struct Axis {
    int64_t length;
    PerOperand strides;
  };
  using Axes = absl::InlinedVector<Axis, op::kMaxRank>;

  Lines(const op::KernelCall& call, const Axis& along, const Axes& others);

  static Axes AxesOf(const op::KernelCall& call, bool skips_other_shapes);

  Axes axes_;  // Innermost first, and never empty.
  PerOperand along_;
  PerOperand sizes_{};
  int64_t length_;
  int64_t count_ = 1;
};

}  // namespace opzero::host
