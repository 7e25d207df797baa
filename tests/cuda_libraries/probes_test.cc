// Calls on which cuBLASLt or cuDNN is suspected of faulting or of giving wrong values. The
// simulator assumes the worst of each, and a GPU shows whether the back end's way round is enough.
#include <deque>
#include <thread>

#include "aclnn_kernels/contiguous.h"
#include "level0/add.h"
#include "level0/convolution.h"
#include "level0/matmul.h"
#include "level0/mul.h"
#include "level0/relu.h"
#include "tests/cuda_libraries/exact.h"
#include "tests/harness/level0.h"
#include "tests/harness/simulator.h"

namespace harness {
namespace {

using ProbeTest = DeviceTest;

constexpr aclDataType kTypes[] = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16};

// Of [batches, rows, depth] and [batches, depth, columns].
Array BatchProduct(const Array& a, const Array& b) {
  const Dims& left = a.shape();
  return ref::Sum(ref::Mul(a.Reshaped({left[0], left[1], left[2], 1}),
                           b.Reshaped({left[0], 1, left[2], b.shape()[2]})),
                  {2});
}

TEST_F(ProbeTest, MoreBatchesThanAGridHasLayers) {
  constexpr int64_t kBatches = 65'537;
  const Array a = RandomWhole(ACL_FLOAT, {kBatches, 2, 1}, 1, 99);
  const Array b = RandomWhole(ACL_FLOAT, {kBatches, 1, 2}, 1, 99);
  ExpectRuns(OP(aclnnBatchMatMul), {a, b, Out(ref::Mul(a, b)), 0}, {.launches = 2});
}

// A kernel that scaled its sums as float32 would round these.
TEST_F(ProbeTest, SumsOfInt8BeyondFloat32) {
  constexpr int64_t kDepth = 2064;
  const Array a = RandomWhole(ACL_INT8, {2, 3, kDepth}, 100, 127);
  const Array b = RandomWhole(ACL_INT8, {2, 16, kDepth}, -128, -100);
  const Tensor turned = In(b).View({2, kDepth, 16}, {16 * kDepth, 1, kDepth});
  const Array sums = BatchProduct(ref::Cast(a, ACL_INT32), ref::Cast(turned.values(), ACL_INT32));
  ExpectRuns(OP(aclnnQuantMatmulV5), Int8Product(In(a), turned, sums), {.launches = 1});
}

// Each matrix is aligned in every other way.
TEST_F(ProbeTest, BatchesAnOddStepApart) {
  constexpr int64_t kLength = 16;
  constexpr int64_t kStep = kLength * kLength + 1;
  for (const aclDataType dtype : kTypes) {
    const auto batches = [](const Tensor& storage) {
      return storage.View({3, kLength, kLength}, {kStep, kLength, 1});
    };
    const Tensor a = batches(In(Whole({3 * kStep}, dtype)));
    const Tensor b = batches(In(Whole({3 * kStep}, dtype)));
    const Tensor out =
        batches(Blank(dtype, {3 * kStep})).Becomes(BatchProduct(a.values(), b.values()));
    ExpectRuns(OP(aclnnBatchMatMul), {a, b, out, 0});
  }
}

TEST_F(ProbeTest, ABiasAlignedOnlyToItsElements) {
  for (const aclDataType dtype : kTypes) {
    const Array x = Whole({16, 16}, dtype);
    const Array weight = Whole({16, 16}, dtype);
    const Array bias = Whole({16}, dtype);
    ExpectRuns(OP(aclnnAddmm),
               {In(bias, kShifted), x, weight, 1, 1, Out(ref::Add(MatMul(x, weight), bias)), 0});
  }
}

// The first pixel or row is NaN in one channel, and so in all of the result's.
Array WithNan(const Array& x) {
  Array result = x;
  result.Set(0, kNan);
  return result;
}

TEST_F(ProbeTest, AReluAfterAProductKeepsNan) {
  for (const aclDataType dtype : kTypes) {
    const Array x = WithNan(Whole({16, kChannels}, dtype));
    const Array weight = Whole({kChannels, kChannels}, dtype);
    const Array bias = Whole({kChannels}, dtype);
    ExpectResult(
        L0(l0op::Relu(l0op::Add(l0op::MatMul(t[0], t[1], t[0]->dtype(), 0, e), t[2], e), e)),
        {x, weight, bias}, Relu(ref::Add(MatMul(x, weight), bias)));
  }
}

// These reach engines that are precompiled, with and without a promise about NaN, and compiled.
TEST_F(ProbeTest, AReluAfterAConvolutionKeepsNan) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16}) {
    for (const int64_t channels : {3, 64}) {
      const Array x = WithNan(Whole({kSide * kSide, channels}, dtype));
      const Array weight = Whole({channels, kChannels}, dtype);
      const Array bias = Whole({kChannels}, dtype);
      const Array by_channel = bias.Reshaped({kChannels, 1, 1});
      for (const bool scales : {false, true}) {
        const Body layer = [&](Operands t, aclOpExecutor* e) {
          const aclTensor* y =
              l0op::Convolution(t[0], t[1], nullptr, {.math_mode = kAllowTf32}, t[0]->dtype(), e);
          if (scales) y = l0op::Add(l0op::Mul(y, t[2], e), t[2], e);
          return l0op::ViewCopy(l0op::Relu(l0op::Add(y, t[2], e), e), t[3], e);
        };
        Array sums = MatMul(x, weight);
        if (scales) sums = ref::Add(ref::Mul(sums, bias), bias);
        const Array expected = Relu(ref::Add(sums, bias));
        ExpectWrites(layer, {AsImage(In(x)), AsFilter(weight), by_channel, ImageOut(expected)});
        ExpectWrites(layer, {Planes(x), AsFilter(weight), by_channel, Out(Planes(expected))});
      }
    }
  }
}

// cuDNN compiles its best kernel for such a layer. Its plan is in the cache of the thread that
// ends.
TEST_F(ProbeTest, AThreadEndsWhileItsDepthwiseConvolutionsAreQueued) {
  constexpr int64_t kPlanes = 64;
  const Array x(ACL_FLOAT16, {8, kPlanes, 16, 16}, {1});
  const Array weight(ACL_FLOAT16, {kPlanes, 1, 3, 3}, {2});
  const Stream stream;
  const Arguments arguments = {x,          weight,
                               nullptr,    Dims{1, 1},
                               Dims{0, 0}, Dims{1, 1},
                               false,      Dims{0, 0},
                               kPlanes,    Out(Array(ACL_FLOAT16, {8, kPlanes, 14, 14}, {18})),
                               0};
  // A GPU must be kept busy. The simulator runs nothing until it is waited for.
  std::deque<Call> calls;
  while (calls.size() < (IsSimulated() ? 1 : 200))
    calls.emplace_back(OP(aclnnConvolution), arguments);
  std::thread([&] {
    ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
    for (Call& call : calls) ASSERT_EQ(call.Plan(), ACL_SUCCESS) << aclGetRecentErrMsg();
    for (Call& call : calls) ASSERT_EQ(call.Launch(stream), ACL_SUCCESS) << aclGetRecentErrMsg();
  }).join();
  ASSERT_EQ(aclrtSynchronizeStream(stream.get()), ACL_SUCCESS) << aclGetRecentErrMsg();
  for (const Call& call : calls) ASSERT_TRUE(call.HasResults());
}

// A transform would spread it over a whole tile.
TEST_F(ProbeTest, ANanStaysInItsWindows) {
  const Array x = WithNan(Array(ACL_FLOAT, {8, 64, 16, 16}, {1}));
  Array expected(ACL_FLOAT, {8, 64, 14, 14}, {64 * 9});
  for (int64_t filter = 0; filter < 64; ++filter) expected.Set(filter * 14 * 14, kNan);
  ExpectRuns(OP(aclnnConvolution),
             {x, Array(ACL_FLOAT, {64, 64, 3, 3}, {1}), nullptr, Dims{1, 1}, Dims{0, 0}, Dims{1, 1},
              false, Dims{0, 0}, 1, Out(expected), 0});
}

}  // namespace
}  // namespace harness
