// What the real NVRTC makes of the kernels. No device is needed.
#include <string>
#include <vector>

#include "backends/cuda/fused/source.h"
#include "backends/cuda/testing/samples.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace opzero::cuda {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using enum op::DataType;

constexpr int kAmpere = 80;
constexpr int kHopper = 90;

struct Report {
  std::string ptx;
  std::string log;
};

Report CompileCleanly(const KernelSource& source, int architecture) {
  // An answer from NVRTC's own cache would come without ptxas's report.
  constexpr const char* kOptions[] = {"--ptxas-options=-v", "--no-cache"};
  const Compilation compilation(source, architecture, kOptions);
  Report report = {compilation.Output(nvrtcGetPTXSize, nvrtcGetPTX), compilation.Log()};
  EXPECT_THAT(report.log, HasSubstr(" 0 bytes spill stores")) << source.text;
  EXPECT_THAT(report.log, Not(ContainsRegex("[1-9][0-9]* bytes spill|warning"))) << source.text;
  return report;
}

Report CompileCleanly(const Sample& sample, int architecture) {
  const Layout layout = Classify(sample.program, sample.geometry);
  return CompileCleanly(PrintSource(sample.program, layout, ChoosePacking(sample.program, layout)),
                        architecture);
}

struct Workload {
  Sample sample;
  bool wide_loads = true;
  bool wide_stores = true;
};

void PrintTo(const Workload& workload, std::ostream* out) { *out << workload.sample.name; }

std::vector<Workload> Workloads() {
  constexpr int64_t kSide = 4096;
  return {{AddSample(kFloat32, kSide)},
          {AddSample(kUInt8, int64_t{1} << 33)},
          {AddSample(kComplex128, kSide)},
          {CastSample(kFloat32, kBFloat16, kSide)},
          {BroadcastSample(kSide, kSide)},
          {SwigluSample(kSide)},
          {TransposeSample(kFloat32, 2, kSide, kSide)},
          {TransposeSample(kFloat16, 32, 3136, 64)},
          {MixedTransposeSample(kSide, kSide)},
          {.sample = PadSample(PadMode::kReflect, 56, 56), .wide_loads = false},
          {EmbeddingSample(kSide, 768, kSide, kSide)},
          {.sample = SumSample(kFloat32, {kSide, kSide}, 0b10), .wide_stores = false},
          {SumSample(kBFloat16, {kSide, kSide}, 0b01)},
          {SoftmaxSample({kSide, kSide}, 0b10)},
          {SoftmaxSample({kSide, kSide}, 0b01)},
          {RmsNormSample(kSide, kSide)}};
}

class WorkloadTest : public testing::TestWithParam<Workload> {};

TEST_P(WorkloadTest, MovesSixteenBytesWithoutDivisionOrLocalMemory) {
  const Workload& workload = GetParam();
  for (const int architecture : {kAmpere, kHopper}) {
    const Report report = CompileCleanly(workload.sample, architecture);
    const auto has = [&](const char* pattern) {
      return testing::Value(report.ptx, ContainsRegex(pattern));
    };
    EXPECT_EQ(has(R"(ld\.global[.a-z]*\.(v4\..32|v2\..64))"), workload.wide_loads);
    EXPECT_EQ(has(R"(st\.global\.(v4\..32|v2\..64))"), workload.wide_stores);
    EXPECT_FALSE(has(R"((div|rem)\.[su](16|32|64))"));
    EXPECT_THAT(report.log, HasSubstr(" 0 bytes stack frame"));
  }
}

INSTANTIATE_TEST_SUITE_P(, WorkloadTest, testing::ValuesIn(Workloads()),
                         [](const auto& info) { return info.param.sample.name; });

TEST(MachineCodeTest, MultiplyAndAddRoundSeparately) {
  const std::string ptx = CompileCleanly(AddSample(kFloat32, 100), kHopper).ptx;
  // With a rounding mode spelled out, ptxas may not contract them either.
  EXPECT_THAT(ptx, HasSubstr("mul.rn.f32"));
  EXPECT_THAT(ptx, Not(HasSubstr("fma.")));
}

TEST(MachineCodeTest, CompilesForTheOldestAndNewerArchitectures) {
  for (const int architecture : {75, 120}) CompileCleanly(RmsNormSample(8, 64), architecture);
}

TEST(MachineCodeTest, NarrowWideAndInPlaceFormsDoNotSpill) {
  constexpr int64_t kHuge = int64_t{1} << 20;
  for (const Sample& sample :
       {BroadcastSample(100, 3), SoftmaxSample({100, 3}, 0b10), SoftmaxSample({100, 3}, 0b01),
        MixedTransposeSample(kHuge, kHuge), RunningTotalSample({kHuge, kHuge}, 0b10),
        RunningTotalSample({kHuge, kHuge}, 0b01)}) {
    for (const int architecture : {kAmpere, kHopper}) CompileCleanly(sample, architecture);
  }
}

}  // namespace
}  // namespace opzero::cuda
