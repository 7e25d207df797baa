// What NVIDIA's own libraries make of our descriptors and kernels. No device is needed.
#include <dlfcn.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "backends/cuda/libraries/convolution_plan.h"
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

// cuDNN hides the engines that compile at run time unless something named libcuda.so.1 is loaded.
const bool kHasStubDriver = [] {
  Dl_info nvrtc{};
  if (dladdr(reinterpret_cast<void*>(&nvrtcVersion), &nvrtc) == 0) return false;
  const auto stub = std::filesystem::path(nvrtc.dli_fname).replace_filename("stubs/libcuda.so");
  return dlopen(stub.c_str(), RTLD_NOW) != nullptr;
}();

// cuDNN 9.19's serialisation of an A100 or an H100.
CudnnTarget Described(int architecture) {
  const bool hopper = architecture == 90;
  const std::string json = absl::Substitute(
      R"({"deviceVer": $0, "driverVer": 13000, "deviceName": "described",
          "multiProcessorCount": $1, "maxSharedMemoryPerBlockOptin": $2, "warpSize": 32,
          "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
          "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32,
          "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
          "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85000000000,
          "l2CacheSize": 41943040, "smClockRateKHz": 1410000, "memClockRateKHz": 1593000,
          "supportCoopLaunch": 1, "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0})",
      architecture * 10, hopper ? 132 : 108, hopper ? 232448 : 166912);
  return {.description = CudnnDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                             .SetArray(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                       std::ssize(json), json.data())
                             .Finalize()};
}

Layer ResidualLayer() { return {{8, 64, 16, 16}, {64, 64, 3, 3}, {1, 1}, {1, 1}, {1, 1}}; }

class RealLibrariesTest : public testing::TestWithParam<int> {
 protected:
  ConvolutionPlan Plan(const op::KernelCall& form, Alignment alignment = Alignment::kFull) const {
    return PlanConvolution(form, alignment, WorkspaceLimit(form), target_);
  }

  CudnnTarget target_ = Described(GetParam());
};

TEST_P(RealLibrariesTest, EveryPlainConvolutionGetsAPlan) {
  std::vector<Layer> layers = SmallLayers();
  layers.push_back(ResidualLayer());
  layers.push_back({{32, 3, 224, 224}, {64, 3, 7, 7}, {2, 2}, {3, 3}, {1, 1}});
  for (const Layer& layer : layers) {
    for (const auto pass : kPasses) {
      for (const op::DataType dtype : kTypes) {
        for (const bool channels_last : {false, true}) {
          const op::KernelCall call = ConvolutionOf(layer, pass, dtype, channels_last);
          const op::KernelCall form = CudnnForms(call).at(0);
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
      const op::KernelCall call = ConvolutionOf(ResidualLayer(), pass, dtype, true);
      EXPECT_NO_THROW(Plan(call, Alignment::kElement)) << Describe(call);
    }
  }
}

// cuDNN would give the plan for aligned addresses.
TEST_P(RealLibrariesTest, AddressesAlignedToAnElementGetNoPlanWithABias) {
  const op::KernelCall call =
      WithEpilogue(ConvolutionOf(ResidualLayer(), kForward, kFloat16, true), "b", 1);
  EXPECT_THAT([&] { Plan(call, Alignment::kElement); },
              testing::ThrowsMessage<op::Error>(HasSubstr("needs aligned addresses")));
}

TEST_P(RealLibrariesTest, Float32UsesTensorCoresOnlyWhereTheModeAllows) {
  for (const MathMode mode : {MathMode::kExact, MathMode::kAllowTf32}) {
    const CudnnDescriptor plan =
        Plan(ConvolutionOf(ResidualLayer(), kForward, kFloat32, true, mode)).plan;
    const CudnnDescriptor engine =
        plan.GetParts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                      1)
            .at(0)
            .GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
            .at(0);
    std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    notes.resize(engine.GetArray(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                 std::ssize(notes), notes.data()));
    EXPECT_EQ(testing::Value(notes, testing::Contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)),
              mode != MathMode::kExact);
  }
}

TEST_P(RealLibrariesTest, BiasAndReluGetAPlan) {
  for (const op::DataType dtype : kTypes) {
    for (const bool channels_last : {false, true}) {
      for (const char* letters : {"b", "br", "zbr"}) {
        const op::KernelCall call = WithEpilogue(
            ConvolutionOf(ResidualLayer(), kForward, dtype, channels_last), letters, 1);
        EXPECT_NO_THROW(Plan(call)) << Describe(call);
      }
    }
  }
}

// Only engines that compile at run time take this. They cannot finish a plan without a device.
TEST_P(RealLibrariesTest, ScaleBiasAddAndReluAreOfferedAnEngine) {
  if (!kHasStubDriver) GTEST_SKIP() << "the toolkit has no stubs/libcuda.so";
  const auto is_offered = [&](const op::KernelCall& call) {
    const CudnnDescriptor graph = ConvolutionGraph(call, Alignment::kFull, nullptr);
    return !Configurations(graph, CUDNN_HEUR_MODE_FALLBACK, target_).empty();
  };
  for (const op::DataType dtype : kTypes) {
    op::KernelCall call =
        WithEpilogue(ConvolutionOf(ResidualLayer(), kForward, dtype, true), "sbzr", 1);
    EXPECT_TRUE(is_offered(call)) << Describe(call);
    call.inputs[2].dtype = call.inputs[3].dtype = kFloat32;
    EXPECT_TRUE(is_offered(call)) << Describe(call);
  }
  EXPECT_FALSE(is_offered(WithEpilogue(
      ConvolutionOf(ResidualLayer(), kForward, kFloat16, /*channels_last=*/false), "sbzr", 1)));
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

TEST(RealCudnnTest, EveryFusedGraphIsValid) {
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
          op::KernelCall call =
              WithEpilogue(ConvolutionOf(layer, pass, dtype, channels_last), letters, 1);
          if (turn % 5 == 0) OperandAt(call, turn / 5 % OperandCount(call)).dtype = kFloat32;
          for (const op::KernelCall& form : CudnnForms(call)) {
            EXPECT_NO_THROW(ConvolutionGraph(form, Alignment::kFull, nullptr)) << Describe(form);
          }
        }
      }
    }
  }
}

TEST(RealCudnnTest, AConvolutionWithWrongShapesIsNotValid) {
  op::KernelCall call = ConvolutionOf(ResidualLayer(), kForward, kFloat16, true);
  call.inputs[1] = ChannelsLast(kFloat16, {64, 63, 3, 3});
  EXPECT_THROW(ConvolutionGraph(call, Alignment::kFull, nullptr), op::Error);
}

// It checks each attribute's size and value. Only the heuristic needs a handle, and so a device.
TEST(RealCublasTest, EveryDescriptorIsAccepted) {
  for (const op::DataType dtype : kTypes) {
    for (const char* letters : {"", "r", "b", "bzr"}) {
      const op::KernelCall call = {
          {Dense(dtype, {3, 5, 8}), Dense(dtype, {3, 8, 7})}, {Dense(dtype, {3, 5, 7})}, {0, 0}};
      const Product product = ProductOf(WithEpilogue(call, letters, 2));
      EXPECT_THAT([&] { Gemm(nullptr, product, MathMode::kAllowTf32, Alignment::kElement, 0); },
                  testing::ThrowsMessage<op::Error>(HasSubstr("cublasLtMatmulAlgoGetHeuristic")));
    }
  }
}

}  // namespace
}  // namespace opzero::cuda::libraries
