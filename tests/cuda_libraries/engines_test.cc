// The operators give the same results whether cuBLASLt and cuDNN fuse, do not, or offer nothing.
#include <functional>
#include <thread>

#include "aclnn_kernels/contiguous.h"
#include "level0/add.h"
#include "level0/convolution.h"
#include "level0/mul.h"
#include "level0/relu.h"
#include "tests/cuda_libraries/exact.h"
#include "tests/cuda_sim/libraries/control.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using opzero::cuda_sim::Engines;
using opzero::cuda_sim::LibraryRunCount;
using opzero::cuda_sim::LibraryRuns;
using opzero::cuda_sim::OfferEngines;
using opzero::cuda_sim::VendorLibrary;

class EnginesTest : public DeviceTest, public testing::WithParamInterface<Engines> {
 protected:
  // `run` is given the launches that the call must take. Its thread has no plans yet.
  static void ExpectPath(VendorLibrary library, const std::function<void(const Cost&)>& run) {
    const Engines engines = GetParam();
    const LibraryRuns before = LibraryRunCount(library);
    OfferEngines(library, engines);
    std::thread([&] { run({.launches = engines == Engines::kAll ? 1 : 2}); }).join();
    OfferEngines(library, Engines::kAll);
    const LibraryRuns after = LibraryRunCount(library);
    EXPECT_EQ(after.fused > before.fused, engines == Engines::kAll);
    EXPECT_EQ(after.plain > before.plain, engines == Engines::kPlainOnly);
  }

  Array x_ = Whole({kSide * kSide, kChannels});
  Array weight_ = Whole({kChannels, kChannels});
  Array bias_ = Whole({kChannels});
};

TEST_P(EnginesTest, Addmm) {
  ExpectPath(VendorLibrary::kCublasLt, [&](const Cost& cost) {
    const Array expected = ref::Add(MatMul(x_, weight_), bias_);
    ExpectRuns(OP(aclnnAddmm), {bias_, x_, In(weight_, kPermuted), 1, 1, Out(expected), 0}, cost);
  });
}

// The ReLU is never cuBLASLt's.
TEST_P(EnginesTest, MatMulBiasAndRelu) {
  ExpectPath(VendorLibrary::kCublasLt, [&](const Cost& /*cost*/) {
    ExpectResult(
        L0(l0op::Relu(l0op::Add(l0op::MatMul(t[0], t[1], op::DataType::kFloat32, 0, e), t[2], e),
                      e)),
        {x_, weight_, bias_}, Relu(ref::Add(MatMul(x_, weight_), bias_)), {.launches = 2});
  });
}

TEST_P(EnginesTest, ConvolutionWithBias) {
  ExpectPath(VendorLibrary::kCudnn, [&](const Cost& cost) {
    ExpectRuns(OP(aclnnConvolution),
               {AsImage(In(x_)), AsFilter(weight_), bias_, Dims{1, 1}, Dims{0, 0}, Dims{1, 1},
                false, Dims{0, 0}, 1, ImageOut(ref::Add(MatMul(x_, weight_), bias_)), 0},
               cost);
  });
}

TEST_P(EnginesTest, ConvolutionWithBiasAndChannelsFirst) {
  ExpectPath(VendorLibrary::kCudnn, [&](const Cost& cost) {
    ExpectRuns(OP(aclnnConvolution),
               {Planes(x_), AsFilter(weight_), bias_, Dims{1, 1}, Dims{0, 0}, Dims{1, 1}, false,
                Dims{0, 0}, 1, Out(Planes(ref::Add(MatMul(x_, weight_), bias_))), 0},
               cost);
  });
}

TEST_P(EnginesTest, ConvolutionScaleAddAndRelu) {
  const Body layer = [](Operands t, aclOpExecutor* e) {
    const aclTensor* y = l0op::Convolution(t[0], t[1], nullptr, {.math_mode = kAllowTf32},
                                           op::DataType::kFloat32, e);
    return l0op::ViewCopy(l0op::Relu(l0op::Add(l0op::Mul(y, t[2], e), t[3], e), e), t[4], e);
  };
  ExpectPath(VendorLibrary::kCudnn, [&](const Cost& cost) {
    const Array z = Whole(x_.shape());
    ExpectWrites(
        layer,
        {AsImage(In(x_)), AsFilter(weight_), bias_.Reshaped({kChannels, 1, 1}), AsImage(In(z)),
         ImageOut(Relu(ref::Add(ref::Mul(MatMul(x_, weight_), bias_), z)))},
        cost);
  });
}

// The launches that cuBLASLt ran for a product of int8, on a thread that has no plans yet.
uint64_t Int8Runs(Engines engines, const Dims& sizes, Layout a_layout, Layout b_layout) {
  const Array a = RandomWhole(ACL_INT8, {sizes[0], sizes[1]}, -128, 127);
  const Array b = RandomWhole(ACL_INT8, {sizes[1], sizes[2]}, -128, 127);
  const Array sums = MatMul(ref::Cast(a, ACL_INT32), ref::Cast(b, ACL_INT32));
  const uint64_t before = LibraryRunCount(VendorLibrary::kCublasLt).plain;
  OfferEngines(VendorLibrary::kCublasLt, engines);
  std::thread([&] {
    ExpectRuns(OP(aclnnQuantMatmulV5), Int8Product(In(a, a_layout), In(b, b_layout), sums),
               {.launches = 1});
  }).join();
  OfferEngines(VendorLibrary::kCublasLt, Engines::kAll);
  return LibraryRunCount(VendorLibrary::kCublasLt).plain - before;
}

using Int8EnginesTest = DeviceTest;

TEST_F(Int8EnginesTest, TheLibraryTakesWhatItsRulesAllow) {
  EXPECT_GT(Int8Runs(Engines::kAll, {5, 36, 12}, kDense, kPermuted), 0);
  EXPECT_GT(Int8Runs(Engines::kAll, {1, 16, 16}, kDense, kPermuted), 0);
}

TEST_F(Int8EnginesTest, OurKernelTakesTheRest) {
  const uint64_t refused = LibraryRunCount(VendorLibrary::kCublasLt).refused;
  EXPECT_EQ(Int8Runs(Engines::kAll, {4, 36, 12}, kDense, kDense), 0);
  EXPECT_EQ(Int8Runs(Engines::kAll, {4, 36, 12}, kPermuted, kPermuted), 0);
  EXPECT_EQ(Int8Runs(Engines::kAll, {4, 35, 12}, kDense, kPermuted), 0);
  EXPECT_EQ(Int8Runs(Engines::kAll, {4, 36, 13}, kDense, kPermuted), 0);
  EXPECT_EQ(Int8Runs(Engines::kAll, {5, 36, 12}, kOffset, kPermuted), 0);
  EXPECT_EQ(LibraryRunCount(VendorLibrary::kCublasLt).refused, refused);
  EXPECT_EQ(Int8Runs(Engines::kNone, {4, 36, 12}, kDense, kPermuted), 0);
  EXPECT_EQ(Int8Runs(Engines::kUnrunnable, {4, 36, 12}, kDense, kPermuted), 0);
}

constexpr const char* kPaths[] = {"Fused", "Split", "NoEngine"};

INSTANTIATE_TEST_SUITE_P(, EnginesTest,
                         testing::Values(Engines::kAll, Engines::kPlainOnly, Engines::kNone),
                         [](const auto& info) { return kPaths[info.index]; });

}  // namespace
}  // namespace harness
