#include "aclnn_kernels/pad.h"

#include <algorithm>

#include "aclnn_kernels/borders.h"

namespace l0op {
namespace {

const op::Op kPad("Pad", op::kAllTypes);

PadMode ModeOf(std::string_view mode) {
  if (mode == "edge") return PadMode::kEdge;
  if (mode == "reflect") return PadMode::kReflect;
  if (mode == "symmetric") return PadMode::kSymmetric;
  return mode == "circular" ? PadMode::kCircular : PadMode::kConstant;
}

}  // namespace

Amounts ReadAmounts(std::span<const int64_t> flat, int rank, bool paired, const char* name) {
  Require(std::ssize(flat) == int64_t{2} * rank, name, " is ", op::ListOf{flat}, ", but must have ",
          2 * rank, " entries");
  Amounts amounts;
  for (int axis = 0; axis < rank; ++axis) {
    amounts.before.push_back(flat[paired ? 2 * axis : axis]);
    amounts.after.push_back(flat[paired ? 2 * axis + 1 : rank + axis]);
  }
  return amounts;
}

Amounts ReadGrowth(std::span<const int64_t> flat, int rank, const char* name) {
  Require(std::ranges::all_of(flat, [](int64_t amount) { return amount >= 0; }), name, " ",
          op::ListOf{flat}, " has a negative amount");
  return ReadAmounts(flat, rank, /*paired=*/true, name);
}

const aclTensor* Padded(Recorder& recorder, const aclTensor* self, const Amounts& amounts,
                        std::string_view mode, const aclTensor* constant) {
  Graph& graph = recorder.graph();
  const op::Shape shape =
      op::PaddedShape(self->shape(), amounts.before, amounts.after, mode, "paddings");
  const Value fill =
      constant == nullptr || mode != "constant"
          ? graph.Zeros({}, self->dtype())
          : graph.Cast(ReadSingle(recorder, {constant, "constant_values"}), self->dtype());
  return recorder.Result(graph.Pad(recorder.Read(self), amounts.before, shape, ModeOf(mode), fill),
                         self);
}

const aclTensor* Pad(const aclTensor* self, const aclTensor* paddings, aclOpExecutor* executor) {
  return Record(kPad, executor, {{"self", self}, {"paddings", paddings, kTensor}},
                [&](Recorder& recorder, Graph&) {
                  const auto flat = recorder.ConstantIntegers(paddings, "paddings");
                  Require(paddings->rank() == 1 || paddings->shape() == op::Shape{self->rank(), 2},
                          "paddings has shape ", paddings->shape(), ", not [", self->rank(),
                          ", 2] or [", 2 * self->rank(), "]");
                  return Padded(recorder, self, ReadGrowth(flat, self->rank(), "paddings"),
                                "constant", nullptr);
                });
}

}  // namespace l0op
