// Both directions go through a byte per bit, in rows of eight. They work on whole columns, since a
// kernel along rows that short is several times slower.
#include "api/opzero/fused_ops/bitmask.h"

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/pad.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/view.h"

namespace opzero::fused {
namespace {

using op::Expr;

const op::Elementwise kIsPositive("IsPositive",
                                  [](const Expr& x) { return (x > 0).To(op::DataType::kUInt8); });
const op::Elementwise kPushBit("PushBit",
                               [](const Expr& byte, const Expr& bit) { return byte + byte + bit; });
const op::Elementwise kTestBit("TestBit", [](const Expr& byte, const op::Param& bit) {
  return (byte & bit) != 0;
});

}  // namespace

const aclTensor* PackPositive(const aclTensor* x, int64_t count, aclOpExecutor* executor) {
  const aclTensor* bits = kIsPositive(executor, {x});
  if (const int64_t spare = -count & 7; spare != 0) {
    bits = l0op::Pad(l0op::Reshape(bits, {-1}, executor), executor->MakeConstant({0, spare}),
                     executor);
  }
  const aclTensor* rows = l0op::Reshape(bits, {-1, 8}, executor);
  const aclTensor* bytes = l0op::Narrow(rows, 1, 7, 1, executor);
  for (int place = 6; place >= 0; --place) {
    bytes = kPushBit(executor, {bytes, l0op::Narrow(rows, 1, place, 1, executor)});
  }
  return bytes;
}

const aclTensor* Unpack(const aclTensor* bitmask, const op::Shape& shape, aclOpExecutor* executor) {
  const aclTensor* bytes = l0op::Snapshot(bitmask, executor);  // One load for all eight.
  const aclTensor* rows = executor->AllocTensor({bitmask->num_elements(), 8}, op::DataType::kBool);
  for (int place = 0; place < 8; ++place) {
    l0op::Assign(kTestBit(executor, {bytes}, {1 << place}),
                 l0op::Narrow(rows, 1, place, 1, executor), executor);
  }
  const aclTensor* bits = l0op::View(rows, {-1}, executor);
  return l0op::View(l0op::Narrow(bits, 0, 0, op::NumElements(shape), executor), shape, executor);
}

}  // namespace opzero::fused
