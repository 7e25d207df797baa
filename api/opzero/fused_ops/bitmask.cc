#include "api/opzero/fused_ops/bitmask.h"

#include "aclnn_kernels/pad.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/transpose.h"
#include "aclnn_kernels/view.h"
#include "level0/broadcast_to.h"
#include "level0/reduce_sum_op.h"

namespace opzero::fused {
namespace {

using op::Expr;

constexpr op::DataType kByte = op::DataType::kUInt8;

const op::Elementwise kIsPositive("IsPositive", [](const Expr& x) { return (x > 0).To(kByte); });
// These two take rows of eight.
const op::Elementwise kToPlace("BitToPlace", [](const Expr& bit) {
  return op::ShiftLeft(bit, Expr::Index(-1).To(kByte));
});
const op::Elementwise kFromPlace("BitFromPlace", [](const Expr& byte) {
  return (op::ShiftRight(byte, Expr::Index(-1).To(kByte)) & 1) != 0;
});
const op::Elementwise kMasked("Masked",
                              [](const Expr& x, const Expr& bit) { return op::Select(bit, x, 0); });

}  // namespace

const aclTensor* PackPositive(const aclTensor* x, const op::Shape& shape, aclOpExecutor* executor) {
  const aclTensor* bits = kIsPositive(executor, {x});
  bits = l0op::Transpose(bits, executor->AllocIntArray({0, 2, 3, 1}), executor);
  if (const int64_t spare = -op::NumElements(shape) & 7; spare != 0) {
    bits = l0op::Pad(l0op::Reshape(bits, {-1}, executor), executor->MakeConstant({0, spare}),
                     executor);
  }
  bits = kToPlace(executor, {l0op::Reshape(bits, {-1, 8}, executor)});
  return l0op::ReduceSumOp(bits, executor->AllocIntArray({1}), /*keep_dims=*/false, executor);
}

const aclTensor* Masked(const aclTensor* x, const aclTensor* bitmask, aclOpExecutor* executor) {
  const op::Shape& shape = x->shape();
  const op::Shape rows = {bitmask->num_elements(), 8};
  const aclTensor* bytes = l0op::BroadcastTo(l0op::View(bitmask, {-1, 1}, executor),
                                             executor->AllocIntArray(rows), executor);
  const aclTensor* bits = l0op::Reshape(kFromPlace(executor, {bytes}), {-1}, executor);
  bits = l0op::Narrow(bits, 0, 0, x->num_elements(), executor);
  bits = l0op::View(bits, {shape[0], shape[2], shape[3], shape[1]}, executor);
  bits = l0op::Transpose(bits, executor->AllocIntArray({0, 3, 1, 2}), executor);
  return kMasked(executor, {x, bits});
}

}  // namespace opzero::fused
