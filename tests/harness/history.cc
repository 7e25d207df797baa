#include "tests/harness/history.h"

#include <random>

#include "opzero/opzero.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

// The length keeps changing, since a repeated call is not recorded again.
std::pair<Operator, Arguments> SomeCall(uint64_t choice, int64_t length) {
  const Tensor odd = Blank(ACL_UINT8, {length}, kShifted);
  const Tensor floats = Blank(ACL_FLOAT, {length});
  switch (choice % 6) {
    case 0:
      return {OP(aclnnRepeat), {odd, Dims{2}, Blank(ACL_UINT8, {2 * length}, kShifted)}};
    case 1:
      // Each piece is a view of the output, so there are many.
      return {OP(aclnnCat), {TensorList(length, odd.View({1}, {1})), 0, odd}};
    case 2:
      return {OP(aclnnReduceSum), {floats, Dims{}, false, ACL_FLOAT, Blank(ACL_FLOAT, {})}};
    case 3:
      return {OP(aclnnSort), {odd, true, 0, false, odd, Blank(ACL_INT64, {length})}};
    case 4:  // Fails in its rule.
      return {OP(aclnnAdd), {odd, odd, 1, Blank(ACL_UINT8, {length + 1})}};
    default:  // Fails in a level-0 call.
      const Tensor blocked = Blank(ACL_FLOAT, {1, 1, 1, length, 16})
                                 .View({1, 16, 1, length}, {16 * length, length, length, 1})
                                 .WithFormat(ACL_FORMAT_NC1HWC0)
                                 .WithStorageShape({1, 1, 1, length, 16});
      return {OP(aclnnAbs), {blocked, Blank(ACL_FLOAT, {1, 16, 1, length})}};
  }
}

void LeaveAVirtualCallUnmerged(int64_t length) {
  aclTensor* x = opzCreateVirtualTensor(&length, 1, ACL_FLOAT);
  aclTensor* y = opzCreateInferredTensor();
  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  Succeed(aclnnAbsGetWorkspaceSize(x, y, &size, &executor));
  Succeed(aclDestroyAclOpExecutor(executor));
  aclDestroyTensor(x);
  aclDestroyTensor(y);
}

}  // namespace

void MakeOtherCalls(uint64_t seed) {
  std::mt19937_64 random(seed);
  for (uint64_t count = random() % 4; count > 0; --count) {
    const auto length = static_cast<int64_t>(2 + random() % 60);
    if (random() % 7 == 0) LeaveAVirtualCallUnmerged(length);
    const auto [op, arguments] = SomeCall(random(), length);
    Call call(op, arguments);
    if (call.Plan() != ACL_SUCCESS) continue;
    if (random() % 3 == 0) call.MakeRepeatable();
    if (random() % 3 == 0) continue;
    const Stream stream;
    Succeed(call.Launch(stream));
    Succeed(aclrtSynchronizeStream(stream.get()));
  }
}

}  // namespace harness
