// Each operation against the reference.
#include <algorithm>
#include <array>

#include "tests/cuda_sim/libraries/control.h"
#include "tests/fused_ops/fixture.h"
#include "tests/harness/simulator.h"
#include "tests/reference/samples.h"

// Weak, so that the other flavors link without them.
// NOLINTBEGIN(readability-redundant-declaration)
namespace opzero::cuda_sim {
[[gnu::weak]] void OfferEngines(VendorLibrary library, Engines engines);
[[gnu::weak]] LibraryRuns LibraryRunCount(VendorLibrary library);
}  // namespace opzero::cuda_sim
// NOLINTEND(readability-redundant-declaration)

namespace harness::fused {
namespace {

using ref::Vector;

class FusedValues : public DeviceTest {
 protected:
  static void ExpectRuns(const Config& config, Scalars scalars = {.count = 50}, Arrays given = {}) {
    const Plan plan(config);
    const Trial trial(config, plan, scalars, std::move(given));
    ASSERT_EQ(trial.Run(), ACL_SUCCESS) << aclGetRecentErrMsg();
    EXPECT_TRUE(trial.HasResults())
        << "with stages " << config.stages << ", " << ref::NameOf(config.dataType) << " and format "
        << config.format << ", in " << plan.description();
  }

  // A convolution with its batch norm, a residual and ReLU.
  static Config LayerConfig(aclDataType dtype) {
    return {.op = kLayer,
            .stages = kEq | kZ,
            .activation = OPZ_ACTIVATION_RELU,
            .dataType = dtype,
            .format = ACL_FORMAT_NHWC,
            .xShape = {2, 8, 5, 6},
            .wShape = {16, 8, 3, 3},
            .padding = {1, 1}};
  }
};

TEST_F(FusedValues, EveryDtypeAndFormat) {
  size_t index = 0;
  for (const opzFusedOp op : kAllOps) {
    for (const aclFormat format : {ACL_FORMAT_NHWC, ACL_FORMAT_NCHW}) {
      for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
        Config config = FullConfig(op);
        config.format = format;
        config.dataType = dtype;
        config.eqType = format == ACL_FORMAT_NHWC ? dtype : ACL_FLOAT;
        if (IsSampled(index++, 5)) ExpectRuns(config);
      }
    }
  }
}

TEST_F(FusedValues, EverySetOfStages) {
  size_t index = 0;
  for (const opzFusedOp op : kAllOps) {
    for (const opzActivation activation : {OPZ_ACTIVATION_RELU, OPZ_ACTIVATION_IDENTITY}) {
      Config config = FullConfig(op);
      config.activation = activation;
      const uint32_t all = config.stages & (activation == OPZ_ACTIVATION_RELU ? ~0U : ~kBitmask);
      config.stages = 0;
      do {
        const bool valid = (config.stages & kZEq) == 0 || (config.stages & kZ) != 0;
        if (valid && IsSampled(index++, 23)) ExpectRuns(config);
        config.stages = (config.stages - all) & all;
      } while (config.stages != 0);
    }
  }
}

TEST_F(FusedValues, GroupsAndDilation) {
  for (const opzFusedOp op : {kConvolve, kWeightGradient, kLayer}) {
    Config config = FullConfig(op);
    config.xShape[1] = 10;
    config.groups = 2;
    config.dilation[1] = 3;
    ExpectRuns(config);
  }
}

TEST_F(FusedValues, BitmasksOfEveryLength) {
  for (const opzFusedOp op : {kAdd, kBackward}) {
    Config config = FullConfig(op);
    // 105 times these leaves every remainder of 8.
    config.xShape[0] = 3;
    for (config.xShape[3] = 2; config.xShape[3] < 10; ++config.xShape[3]) ExpectRuns(config);
    if (!IsSampled(1, 2)) continue;
    for (const auto [channels, side] : {std::array{1, 1}, {3, 1}, {8, 1}, {1, 3}, {24, 37}}) {
      std::ranges::copy(std::array{1, channels, side, side}, config.xShape);
      for (const aclFormat format : {ACL_FORMAT_NHWC, ACL_FORMAT_NCHW}) {
        config.format = format;
        ExpectRuns(config);
      }
    }
  }
}

TEST_F(FusedValues, BitsRunInChannelsLastOrderFromTheLowest) {
  const Config config = {
      .op = kAdd, .stages = kBitmask, .activation = OPZ_ACTIVATION_RELU, .xShape = {1, 2, 1, 5}};
  const Plan plan(config);
  const ref::Array x(ACL_FLOAT, {1, 2, 1, 5}, {1, 0, -1, 1, -1, -1, 2, -0.0, -3, 1});
  const Trial trial(config, plan, {}, {{OPZ_PTR_XDATA, x}});
  ASSERT_EQ(trial.Run(), ACL_SUCCESS);
  if (!Computes()) return;
  EXPECT_EQ(trial.operands().at(OPZ_PTR_ACTIVATION_BITMASK).Read().bytes(),
            (Bytes{std::byte{0b01001001}, std::byte{0b10}}));
}

TEST_F(FusedValues, AMaskedGradientIsZeroEvenIfInfinite) {
  const Config config = FullConfig(kBackward);
  const ref::Dims shape(config.xShape, config.xShape + 4);
  ExpectRuns(config, {},
             {{OPZ_PTR_DYDATA, ref::Array(ACL_FLOAT, shape, {ref::kInf})},
              {OPZ_PTR_ACTIVATION_BITMASK, ref::Array(ACL_UINT8, {(ref::Count(shape) + 7) / 8})}});
}

TEST_F(FusedValues, StatisticsOfOneValueOrWithRoundedSums) {
  const Config config = FullConfig(kTraining);
  const Arrays sums = {{OPZ_PTR_YSUM, Vector(ACL_FLOAT, {3, -2, 0, 1000, 0.1})},
                       {OPZ_PTR_YSQSUM, Vector(ACL_FLOAT, {9, 3.9, 0, 999999, 0.02})}};
  ExpectRuns(config, {.count = 1}, sums);
  ExpectRuns(config, {.count = (int64_t{1} << 40) + 1, .factor = 1, .epsilon = 1e-12}, sums);
}

TEST_F(FusedValues, OutputsMayLieOverInputs) {
  struct Alias {
    opzFusedOp op;
    Label output;
    Label input;
  };
  size_t index = 0;
  for (const auto [op, output, input] :
       std::initializer_list<Alias>{{kLayer, OPZ_PTR_YDATA, OPZ_PTR_ZDATA},
                                    {kAdd, OPZ_PTR_YDATA, OPZ_PTR_XDATA},
                                    {kAdd, OPZ_PTR_YDATA, OPZ_PTR_ZDATA},
                                    {kBackward, OPZ_PTR_DXDATA, OPZ_PTR_DYDATA},
                                    {kBackward, OPZ_PTR_DZDATA, OPZ_PTR_DYDATA},
                                    {kBackward, OPZ_PTR_DXDATA, OPZ_PTR_XDATA},
                                    {kTraining, OPZ_PTR_BN_EQSCALE, OPZ_PTR_YSUM},
                                    {kInference, OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_BIAS}}) {
    if (!IsSampled(index++, 4)) continue;
    const Config config = op == kLayer ? LayerConfig(ACL_FLOAT) : FullConfig(op);
    const Plan plan(config);
    Trial trial(config, plan);
    trial.Alias(output, input);
    if (trial.Run() != ACL_SUCCESS) {
      EXPECT_TRUE(trial.IsUntouched());
      trial.pack().ProvideWorkspace(plan.workspace_size());
      ASSERT_EQ(trial.Run(), ACL_SUCCESS) << aclGetRecentErrMsg();
    }
    EXPECT_TRUE(trial.HasResults()) << plan.description();
  }
}

TEST_F(FusedValues, ALayerIsOneLibraryCall) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
    const Config config = LayerConfig(dtype);
    ExpectRuns(config);
    const Plan plan(config);
    // cuDNN's engines for this epilogue would round float32 to TF32.
    const bool is_split = dtype == ACL_FLOAT && (IsFlavor("cuda") || IsSimulated());
    EXPECT_EQ(plan.launch_count(), Computes() ? 1 + is_split : 0) << plan.description();
  }
}

TEST_F(FusedValues, ALayerIsSplitWhereCudnnHasNoFusedEngine) {
  if (!IsSimulated()) GTEST_SKIP() << "only the stand-in for cuDNN can be told what to offer";
  namespace sim = opzero::cuda_sim;
  constexpr auto kCudnn = sim::VendorLibrary::kCudnn;
  Config config = LayerConfig(ACL_FLOAT16);
  for (const sim::Engines engines : {sim::Engines::kPlainOnly, sim::Engines::kAll}) {
    const bool fuses = engines == sim::Engines::kAll;
    ++config.xShape[0];  // A shape whose answer no cache holds.
    sim::OfferEngines(kCudnn, engines);
    const sim::LibraryRuns before = sim::LibraryRunCount(kCudnn);
    ExpectRuns(config);
    const sim::LibraryRuns after = sim::LibraryRunCount(kCudnn);
    EXPECT_EQ(after.fused - before.fused, fuses ? 1 : 0);
    EXPECT_EQ(after.plain - before.plain, fuses ? 0 : 1);
    EXPECT_EQ(Plan(config).launch_count(), fuses ? 1 : 2);
  }
}

}  // namespace
}  // namespace harness::fused
