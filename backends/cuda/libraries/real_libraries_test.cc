// What NVIDIA's own libraries make of our descriptors and kernels. No device is needed.
#include <string>
#include <vector>

#include "backends/cuda/libraries/convolution_plan.h"
#include "backends/cuda/libraries/described_device.h"
#include "backends/cuda/libraries/gemm.h"
#include "backends/cuda/libraries/own_kernel.h"
#include "backends/cuda/libraries/samples.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opdev/error.h"

namespace opzero::cuda::libraries {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using enum op::DataType;
using enum ConvolutionCall::Pass;

constexpr op::DataType kTypes[] = {kFloat32, kFloat16, kBFloat16};

Layer ResidualLayer() { return {{8, 64, 16, 16}, {64, 64, 3, 3}, {1, 1}, {1, 1}, {1, 1}}; }

class RealLibrariesTest : public testing::TestWithParam<int> {
 protected:
  ConvolutionPlan Plan(const LibraryCall& form, Alignment alignment = Alignment::kFull) {
    return PlanConvolution(form, alignment, WorkspaceLimit(form), target_, kept_);
  }

  std::vector<CudnnEngine> Engines(const LibraryCall& form) const {
    return SuitableEngines(form, Alignment::kFull, CUDNN_HEUR_MODE_A, target_);
  }

  void ExpectRefused(const LibraryCall& form, const char* reason) {
    EXPECT_THAT([&] { Plan(form); }, testing::ThrowsMessage<op::Error>(HasSubstr(reason)))
        << Describe(form);
  }

  CudnnTarget target_ = DescribedDevice(GetParam());
  CompiledPlans kept_;
};

TEST_P(RealLibrariesTest, EveryPlainConvolutionGetsAPlan) {
  std::vector<Layer> layers = SmallLayers();
  layers.push_back(ResidualLayer());
  layers.push_back({{32, 3, 224, 224}, {64, 3, 7, 7}, {2, 2}, {3, 3}, {1, 1}});
  for (const Layer& layer : layers) {
    for (const auto pass : kPasses) {
      for (const op::DataType dtype : kTypes) {
        for (const bool channels_last : {false, true}) {
          const LibraryCall call = ConvolutionOf(layer, pass, dtype, channels_last);
          const LibraryCall form = CudnnForms(call).at(0);
          EXPECT_EQ(KeyOf(form), KeyOf(call)) << "a copy for " << Describe(call);
          EXPECT_NO_THROW(Plan(form)) << Describe(call);
        }
      }
    }
  }
}

TEST_P(RealLibrariesTest, AddressesAlignedToAnElementGetAPlan) {
  for (const auto pass : kPasses) {
    for (const op::DataType dtype : kTypes) {
      const LibraryCall call = ConvolutionOf(ResidualLayer(), pass, dtype, true);
      EXPECT_NO_THROW(Plan(call, Alignment::kElement)) << Describe(call);
    }
  }
}

// cuDNN would give the plan for aligned addresses.
TEST_P(RealLibrariesTest, AddressesAlignedToAnElementGetNoPlanWithABias) {
  const LibraryCall call =
      WithEpilogue(ConvolutionOf(ResidualLayer(), kForward, kFloat16, true), "b", 1);
  EXPECT_THAT([&] { Plan(call, Alignment::kElement); },
              testing::ThrowsMessage<op::Error>(HasSubstr("needs aligned addresses")));
}

TEST_P(RealLibrariesTest, Float32UsesTensorCoresOnlyWhereTheModeAllowsAndNeverATransform) {
  const auto best_notes = [&](MathMode mode) {
    return Engines(ConvolutionOf(ResidualLayer(), kForward, kFloat32, false, mode)).at(0).notes;
  };
  EXPECT_THAT(best_notes(MathMode::kExact), testing::IsEmpty());
  EXPECT_THAT(best_notes(MathMode::kAllowTf32),
              testing::ElementsAre(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
}

TEST_P(RealLibrariesTest, ABiasGetsAPlanInEitherLayoutButAReluAfterItDoesNot) {
  for (const op::DataType dtype : kTypes) {
    for (const bool channels_last : {false, true}) {
      for (const std::string letters : {"b", "zb"}) {
        const LibraryCall plain = ConvolutionOf(ResidualLayer(), kForward, dtype, channels_last);
        EXPECT_NO_THROW(Plan(WithEpilogue(plain, letters, 1))) << Describe(plain);
        ExpectRefused(WithEpilogue(plain, letters + "r", 1), "keeps NaN");
      }
    }
  }
}

TEST_P(RealLibrariesTest, ScaleBiasAddAndReluAreCompiledOnceAndKept) {
  const LibraryCall call =
      WithEpilogue(ConvolutionOf(ResidualLayer(), kForward, kFloat16, true), "sbzr", 1);
  const ConvolutionPlan first = Plan(call);
  EXPECT_EQ(kept_.size(), 1);
  EXPECT_EQ(Plan(call).plan.get(), first.plan.get());
  ExpectRefused(WithEpilogue(ConvolutionOf(ResidualLayer(), kForward, kFloat16, false), "sbzr", 1),
                "no engine");
}

// Only the fallback has an engine.
TEST_P(RealLibrariesTest, ExactFloat32TakesNoCompiledEpilogue) {
  for (const char* letters : {"r", "sbzr"}) {
    ExpectRefused(
        WithEpilogue(ConvolutionOf(ResidualLayer(), kForward, kFloat32, true), letters, 1),
        "imprecise");
  }
}

TEST_P(RealLibrariesTest, ADepthwiseLayerKeepsItsCompiledKernel) {
  Layer layer = ResidualLayer();
  layer.w[1] = 1;
  const LibraryCall plain = ConvolutionOf(layer, kForward, kFloat16, true);
  EXPECT_TRUE(Engines(plain).at(0).is_compiled);
  ExpectRefused(WithEpilogue(plain, "b", 1), "depthwise");
}

TEST_P(RealLibrariesTest, OurOwnKernelsKeepEverythingInRegisters) {
  // An answer from NVRTC's own cache would come without ptxas's report.
  constexpr const char* kOptions[] = {"--ptxas-options=-v", "--no-cache"};
  for (const OwnForm form : {OwnForm::kTiles, OwnForm::kDots, OwnForm::kFewRows}) {
    const Compilation compilation(
        OwnKernelSource(form, /*has_windows=*/GetParam() == 80, Storage::kFloat16), GetParam(),
        kOptions);
    EXPECT_THAT(compilation.Log(), HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"));
    const std::string ptx = compilation.Output(nvrtcGetPTXSize, nvrtcGetPTX);
    EXPECT_THAT(ptx, Not(ContainsRegex(R"((div|rem)\.[su](32|64))")));
    EXPECT_EQ(testing::Value(ptx, ContainsRegex(R"(ld\.global[.a-z]*\.v4\..32)")),
              form == OwnForm::kFewRows);
  }
}

INSTANTIATE_TEST_SUITE_P(, RealLibrariesTest, testing::Values(80, 90),
                         [](const auto& info) { return "sm_" + std::to_string(info.param); });

class RealCudnnTest : public testing::Test {
  // Whichever case comes first must load the driver.
  CudnnTarget unused_ = DescribedDevice(90);
};

TEST_F(RealCudnnTest, EveryFusedGraphIsValid) {
  // The longest, fused operation 4 in full, and then every epilogue of up to three steps.
  std::vector<std::string> epilogues = {"sbzrsbzr", "sbzr", ""};
  for (size_t i = 2; epilogues[i].size() < 3; ++i) {
    for (const char letter : {'s', 'b', 'z', 'r'}) epilogues.push_back(epilogues[i] + letter);
  }
  size_t turn = 0;
  for (const std::string& letters : epilogues) {
    for (const auto pass : kPasses) {
      for (const op::DataType dtype : kTypes) {
        for (const bool channels_last : {false, true}) {
          const Layer layer = SmallLayers()[++turn % 7];
          LibraryCall call =
              WithEpilogue(ConvolutionOf(layer, pass, dtype, channels_last), letters, 1);
          if (turn % 5 == 0) OperandAt(call, turn / 5 % OperandCount(call)).dtype = kFloat32;
          for (const LibraryCall& form : CudnnForms(call)) {
            for (const ReluForm relu : {ReluForm::kBare, ReluForm::kGuarded}) {
              EXPECT_NO_THROW(ConvolutionGraph(form, Alignment::kFull, relu, nullptr))
                  << Describe(form);
            }
          }
        }
      }
    }
  }
}

TEST_F(RealCudnnTest, AConvolutionWithWrongShapesIsNotValid) {
  LibraryCall call = ConvolutionOf(ResidualLayer(), kForward, kFloat16, true);
  call.inputs[1] = ChannelsLast(kFloat16, {64, 63, 3, 3});
  EXPECT_THROW(ConvolutionGraph(call, Alignment::kFull, ReluForm::kBare, nullptr), op::Error);
}

// It checks each attribute's size and value. Only the heuristic needs a handle, and so a device.
TEST(RealCublasTest, EveryDescriptorIsAccepted) {
  for (const op::DataType dtype : kTypes) {
    for (const char* letters : {"", "b", "bz"}) {
      const LibraryCall call = {{{Dense(dtype, {3, 5, 8}), Dense(dtype, {3, 8, 7})},
                                 {Dense(dtype, {3, 5, 7})},
                                 AttributesOf(MatMulCall{})}};
      const Product product = ProductOf(WithEpilogue(call, letters, 2));
      EXPECT_THAT([&] { Gemm(nullptr, product, 3, MathMode::kAllowTf32, Alignment::kFull, 0); },
                  testing::ThrowsMessage<op::Error>(HasSubstr("cublasLtMatmulAlgoGetHeuristic")));
    }
  }
}

TEST(RealCublasTest, TheDescriptorsOfInt8AreAccepted) {
  const LibraryCall call = {{{Dense(kInt8, {3, 5, 8}), {kInt8, {3, 8, 12}, {96, 1, 8}}},
                             {Dense(kInt32, {3, 5, 12})},
                             AttributesOf(MatMulCall{})}};
  EXPECT_THAT([&] { Gemm(nullptr, ProductOf(call), 3, MathMode::kExact, Alignment::kFull, 0); },
              testing::ThrowsMessage<op::Error>(HasSubstr("cublasLtMatmulAlgoGetHeuristic")));
}

}  // namespace
}  // namespace opzero::cuda::libraries
