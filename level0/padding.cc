// The ops that fill: all of a tensor, its border, or its gaps.
#include <algorithm>
#include <utility>

#include "aclnn_kernels/borders.h"
#include "aclnn_kernels/lowering.h"
#include "level0/dilation.h"
#include "level0/fill.h"
#include "level0/padv3.h"
#include "level0/zero_op.h"

namespace l0op {
namespace {

const op::Op kZerosLike("ZerosLike", op::kAllTypes, {.takes_blocked = true});
const op::Op kFill("Fill", op::kAllTypes);
const op::Op kPadV3("PadV3", op::kAllTypes);
const op::Op kDilation("Dilation", op::kAllTypes);

const aclTensor* Dilated(Recorder& recorder, const aclTensor* x, const op::Dims& steps,
                         const Amounts& amounts, const op::Scalar& fill) {
  op::Shape spread = x->shape();
  for (int axis = 0; axis < x->rank(); ++axis) {
    Require(steps[axis] >= 1, "dilations has ", steps[axis], " for axis ", axis,
            ", but each must be at least 1");
    Require(spread[axis] == 0 ||
                (!__builtin_mul_overflow(spread[axis] - 1, steps[axis], &spread[axis]) &&
                 !__builtin_add_overflow(spread[axis], 1, &spread[axis])),
            "dilations has ", steps[axis], " for axis ", axis, ", which overflows int64");
  }
  const op::Shape shape =
      op::PaddedShape(spread, amounts.before, amounts.after, "constant", "pads");
  const Value value = recorder.Read(x);
  const aclTensor* result = recorder.Result(recorder.graph().Full(shape, fill), x);
  const Layout holes = opzero::SliceLayout(Layout::Dense(shape), amounts.before, steps, x->shape());
  recorder.Write(recorder.View(result, holes), value);
  return result;
}

}  // namespace

const aclTensor* ZerosLike(const aclTensor* self, aclOpExecutor* executor) {
  return Record(kZerosLike, executor, {{"self", self}}, [&](Recorder& recorder, Graph& graph) {
    const op::Shape shape = opzero::DescriptorOf(self).stored_layout().shape;
    return recorder.ResultLaidOutLike(graph.Zeros(shape, self->dtype()), self);
  });
}

const aclTensor* Fill(const aclTensor* dims, const aclTensor* value, const aclIntArray* outShape,
                      aclOpExecutor* executor) {
  return Record(
      kFill, executor, {{"dims", dims, kTensor}, {"value", value}, {"outShape", outShape}},
      [&](Recorder& recorder, Graph& graph) {
        op::ExpectRank({dims, "dims"}, 1, 1);
        const op::Shape shape = DimsOf(outShape->values, "outShape");
        const op::Shape listed = DimsOf(recorder.ConstantIntegers(dims, "dims"), "dims");
        Require(listed == shape, "dims is ", listed, ", but outShape is ", shape);
        Require(std::ranges::all_of(shape, [](int64_t length) { return length >= 0; }),
                "dims and outShape are ", shape, ", with a negative length");
        return recorder.Result(graph.Broadcast(ReadSingle(recorder, {value, "value"}), shape));
      });
}

const aclTensor* PadV3(const aclTensor* self, const aclTensor* paddings,
                       const aclTensor* constant_values, const std::string& mode,
                       bool paddingsContiguous, aclOpExecutor* executor) {
  return Record(kPadV3, executor,
                {{"self", self},
                 {"paddings", paddings, kTensor},
                 {"constant_values", constant_values, kOptional},
                 {"mode", mode},
                 {"paddingsContiguous", paddingsContiguous}},
                [&](Recorder& recorder, Graph&) {
                  const Amounts amounts =
                      ReadAmounts(recorder.ConstantIntegers(paddings, "paddings"), self->rank(),
                                  paddingsContiguous, "paddings");
                  return Padded(recorder, self, amounts, mode, constant_values);
                });
}

const aclTensor* Dilation(const aclTensor* x, const aclIntArray* dilations, const aclIntArray* pads,
                          float paddingValue, aclOpExecutor* executor) {
  const op::Scalar fill(paddingValue);
  return Record(
      kDilation, executor,
      {{"x", x}, {"dilations", dilations}, {"pads", pads, kOptionalArray}, {"paddingValue", fill}},
      [&](Recorder& recorder, Graph&) {
        const op::Dims none = op::Dims::Filled(x->rank(), 0);
        const Amounts amounts = pads == nullptr || pads->values.empty()
                                    ? Amounts{none, none}
                                    : ReadGrowth(pads->values, x->rank(), "pads");
        return Dilated(recorder, x, PerAxis(dilations->values, x->rank(), "dilations"), amounts,
                       fill.To(x->dtype()));
      });
}

}  // namespace l0op
