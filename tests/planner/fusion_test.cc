// What the planner fuses, copies and leaves out.
#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/transpose.h"
#include "examples/prepare_image.h"
#include "level0/add.h"
#include "level0/math.h"
#include "level0/mul.h"
#include "level0/padv3.h"
#include "level0/reduce_mean.h"
#include "level0/reduce_sum_op.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using FusionTest = DeviceTest;
using l0op::Assign;

const aclTensor* Transposed(const aclTensor* x, aclOpExecutor* e) {
  return l0op::Transpose(x, e->AllocIntArray({1, 0}), e);
}

const aclTensor* SumOf(const aclTensor* x, int64_t axis, aclOpExecutor* e) {
  return l0op::ReduceSumOp(x, e->AllocIntArray({axis}), true, e);
}

TEST_F(FusionTest, TheImageChainUpToThePadIsOneLaunch) {
  const Array image = Random(ACL_UINT8, {41, 53, 3});
  const Array scale = Random(ACL_FLOAT, {3});
  const Array shift = Random(ACL_FLOAT, {3});
  const Array pixels = ref::Cast(ref::Crop(image, {2, 5, 0}, {33, 37, 3}), ACL_FLOAT);
  const Array planes = ref::Permute(ref::Add(ref::Mul(pixels, scale), shift), {2, 0, 1});
  const Array padded = ref::PadLastAxes(planes.Reshaped({1, 3, 33, 37}), {4, 4, 4, 4}, "reflect");
  ExpectRuns(OP(aclnnPrepareImage),
             {image, Dims{2, 5, 33, 37}, scale, shift, 4, Out(padded), nullptr}, kOneLaunch);
}

TEST_F(FusionTest, RowMeansAndTheirSubtractionAreOneLaunch) {
  // Whole numbers and a power of two, so that the means are exact.
  const Array x = RandomWhole(ACL_FLOAT, {37, 256}, -100, 100);
  const Array means = ref::Muls(ref::Sum(x, {1}, true), 1.0 / 256);
  const Body body = [](Operands t, aclOpExecutor* e) {
    const aclTensor* mean = l0op::ReduceMean(t[0], e->AllocIntArray({1}), true, e);
    const aclTensor* centred = l0op::Sub(t[0], mean, e);
    Assign(mean, t[2], e);
    return Assign(centred, t[1], e);
  };
  ExpectWrites(body, {x, Out(ref::Sub(x, means)), Out(means.Reshaped({37}), kGapped)}, kOneLaunch);
  const Tensor in_place = In(x);
  ExpectWrites(body, {in_place, in_place.Becomes(ref::Sub(x, means)), Out(means)}, kOneLaunch);
}

TEST_F(FusionTest, ViewsFoldThroughArithmetic) {
  const Array x = Random(ACL_INT32, {6, 10});
  const Array square = ref::Mul(x, x);
  ExpectResult(L0(l0op::Add(Transposed(l0op::Mul(t[0], t[0], e), e), t[1], e)),
               {x, Iota(ACL_INT32, {6})},
               ref::Add(ref::Permute(square, {1, 0}), Iota(ACL_INT32, {6})), kOneLaunch);
  ExpectResult(L0(SumOf(l0op::Reshape(l0op::Mul(t[0], t[0], e), op::Shape{4, 15}, e), 1, e)), {x},
               ref::Sum(square.Reshaped({4, 15}), {1}, true), kOneLaunch);
  ExpectResult(L0(l0op::PadV3(l0op::Mul(t[0], t[0], e), e->MakeConstant({1, 2, 3, 0}), t[1],
                              "constant", true, e)),
               {x, Vector(ACL_INT32, {7})}, ref::Pad(square, {1, 2, 3, 0}, "constant", 7),
               kOneLaunch);
}

TEST_F(FusionTest, AnOperatorCalledInsideAnotherFuses) {
  const Array x = Random(ACL_INT32, {6, 10});
  const Array turned = ref::Permute(x, {1, 0});
  ExpectResult(
      [](Operands t, aclOpExecutor* e) {
        aclTensor* square = e->AllocTensor({10, 6}, op::DataType::kInt32);
        const aclTensor* y = Transposed(t[0], e);
        op::CallOperator(e, aclnnMulGetWorkspaceSize, y, y, square);
        return SumOf(square, 1, e);
      },
      {x}, ref::Sum(ref::Mul(turned, turned), {1}, true), kOneLaunch);
}

TEST_F(FusionTest, DeadNodesAndIdleStoresLaunchNothing) {
  const Array x = Random(ACL_FLOAT, {5, 7});
  ExpectWrites(L0((SumOf(t[0], 0, e), Assign(Transposed(Transposed(t[0], e), e), t[0], e))), {x},
               kNoLaunch);
}

TEST_F(FusionTest, TwoTensorsSwapInOneLaunch) {
  const Array a = Random(ACL_INT32, {1003});
  const Array b = Random(ACL_INT32, {1003});
  ExpectWrites(
      [](Operands t, aclOpExecutor* e) {
        const aclTensor* old = l0op::Snapshot(t[0], e);
        Assign(t[1], t[0], e);
        return Assign(old, t[1], e);
      },
      {InOut(a, b), InOut(b, a)}, kOneLaunch);
}

// Each step must be written out, since its reshape cannot fold through a transpose.
TEST_F(FusionTest, TemporariesShareTheWorkspaceByLifetime) {
  constexpr uint64_t kBytes = uint64_t{32} * 48 * 4;
  Array expected = Random(ACL_INT32, {32, 48});
  const Array x = expected;
  for (int i = 0; i < 8; ++i) expected = ref::Permute(expected, {1, 0}).Reshaped({32, 48});
  ExpectResult(
      [](Operands t, aclOpExecutor* e) {
        const aclTensor* y = t[0];
        for (int i = 0; i < 8; ++i) y = l0op::Reshape(Transposed(y, e), op::Shape{32, 48}, e);
        return y;
      },
      {x}, expected, {.launches = 8, .workspace = 2 * kBytes + 255});
}

TEST_F(FusionTest, AChainTooLongForOneKernelIsSplit) {
  constexpr int kLength = 1024;
  const Array x = RandomWhole(ACL_INT32, {19}, -9, 9);
  ExpectResult(
      [](Operands t, aclOpExecutor* e) {
        const aclTensor* y = t[0];
        for (int i = 0; i < kLength; ++i) y = l0op::Add(y, t[0], e);
        return y;
      },
      {x}, ref::Muls(x, kLength + 1));
}

}  // namespace
}  // namespace harness
