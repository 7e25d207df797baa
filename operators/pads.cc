#include <array>
#include <string>

#include "aclnn_kernels/assign.h"
#include "level0/padv3.h"

namespace {

using Padding = op::Named<const aclIntArray*>;

// `padding` has (before, after) pairs from the last axis back, as in torch.nn.functional.pad.
void Pad(op::NamedTensor x, Padding padding, const std::string& mode, const op::Scalar& value,
         op::NamedTensor out, aclOpExecutor* executor) {
  const std::vector<int64_t>& pairs = padding->values;
  const int rank = x->rank();
  op::Require(pairs.size() % 2 == 0 && std::ssize(pairs) / 2 <= rank, "padding is ",
              op::ListOf{pairs}, ", but must be pairs for at most ", rank, " axes");
  op::Dims before = op::Dims::Filled(rank, 0);
  op::Dims after = before;
  std::array<int64_t, size_t{2} * op::kMaxRank> amounts{};
  for (int axis = rank - 1, next = 0; next < std::ssize(pairs); --axis, next += 2) {
    amounts[axis] = before[axis] = pairs[next];
    amounts[rank + axis] = after[axis] = pairs[next + 1];
  }
  op::ExpectMovedTo(out, op::PaddedShape(x->shape(), before, after, mode, padding.name), x);
  const aclTensor* paddings = executor->MakeConstant(std::span(amounts).first(size_t{2} * rank));
  const aclTensor* fill = executor->ConvertToTensor(value, x->dtype());
  l0op::Assign(l0op::PadV3(x, paddings, fill, mode, false, executor), out, executor);
}

// Pads the last `axes` axes of a tensor that also has channels, and perhaps a batch.
void PadImage(op::NamedTensor x, Padding padding, int axes, const std::string& mode,
              op::NamedTensor out, aclOpExecutor* executor) {
  op::ExpectRank(x, axes + 1, axes + 2);
  op::Require(std::ssize(padding->values) == int64_t{2} * axes, "padding is ",
              op::ListOf{padding->values}, ", but must have ", 2 * axes, " entries");
  Pad(x, padding, mode, 0, out, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnConstantPadNd, "aclnn_constant_pad_nd.h",
                       "torch.nn.functional.pad(x, padding, value=value)", (Input, x),
                       (IntArray, padding), (Scalar, value), (Output, out)) {
  op::ExpectType(x, op::kAllTypes);
  Pad(x, padding, "constant", op::ElementArgument(value, x->dtype()), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnReflectionPad1d, "aclnn_reflection_pad1d.h",
                       "torch.nn.functional.pad in reflect mode: left, right", (Input, x),
                       (IntArray, padding), (Output, out)) {
  PadImage(x, padding, 1, "reflect", out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnReflectionPad2d, "aclnn_reflection_pad2d.h",
                       "torch.nn.functional.pad in reflect mode: left, right, top, bottom",
                       (Input, x), (IntArray, padding), (Output, out)) {
  PadImage(x, padding, 2, "reflect", out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnReplicationPad2d, "aclnn_replication_pad2d.h",
                       "torch.nn.functional.pad in replicate mode: left, right, top, bottom",
                       (Input, x), (IntArray, padding), (Output, out)) {
  PadImage(x, padding, 2, "edge", out, executor);
}
