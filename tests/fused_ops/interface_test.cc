// Packs, plans and what they refuse.
#include <omp.h>

#include <cstring>
#include <set>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "acl/acl.h"
#include "tests/fused_ops/fixture.h"
#include "tests/harness/expect.h"
#include "tests/harness/simulator.h"
#include "tests/stress/children.h"

namespace harness::fused {
namespace {

using FusedInterface = DeviceTest;

constexpr Label kSize = OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES;
constexpr Label kCount = OPZ_SCALAR_INT64_T_BN_ACCUMULATION_COUNT;
constexpr Label kFactor = OPZ_SCALAR_DOUBLE_BN_EXP_AVG_FACTOR;
constexpr Label kEpsilon = OPZ_SCALAR_DOUBLE_BN_EPSILON;

testing::AssertionResult IsRefused(aclnnStatus status, Mentions mentions,
                                   aclnnStatus expected = ACLNN_ERR_PARAM_INVALID) {
  if (status != expected) return testing::AssertionFailure() << "the status is " << status;
  return LastErrorMentions(mentions);
}

TEST(FusedPack, LabelsHaveTheirNumbersAndNames) {
#define LABEL(label) std::pair<int, std::string_view>(label, #label)
  constexpr std::array kLabels = {LABEL(OPZ_PTR_XDATA),
                                  LABEL(OPZ_PTR_BN_EQSCALE),
                                  LABEL(OPZ_PTR_BN_EQBIAS),
                                  LABEL(OPZ_PTR_WDATA),
                                  LABEL(OPZ_PTR_DWDATA),
                                  LABEL(OPZ_PTR_YDATA),
                                  LABEL(OPZ_PTR_DYDATA),
                                  LABEL(OPZ_PTR_YSUM),
                                  LABEL(OPZ_PTR_YSQSUM),
                                  LABEL(OPZ_PTR_WORKSPACE),
                                  LABEL(OPZ_PTR_BN_SCALE),
                                  LABEL(OPZ_PTR_BN_BIAS),
                                  LABEL(OPZ_PTR_BN_SAVED_MEAN),
                                  LABEL(OPZ_PTR_BN_SAVED_INVSTD),
                                  LABEL(OPZ_PTR_BN_RUNNING_MEAN),
                                  LABEL(OPZ_PTR_BN_RUNNING_VAR),
                                  LABEL(OPZ_PTR_ZDATA),
                                  LABEL(OPZ_PTR_BN_Z_EQSCALE),
                                  LABEL(OPZ_PTR_BN_Z_EQBIAS),
                                  LABEL(OPZ_PTR_ACTIVATION_BITMASK),
                                  LABEL(OPZ_PTR_DXDATA),
                                  LABEL(OPZ_PTR_DZDATA),
                                  LABEL(OPZ_PTR_BN_DSCALE),
                                  LABEL(OPZ_PTR_BN_DBIAS),
                                  LABEL(OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES),
                                  LABEL(OPZ_SCALAR_INT64_T_BN_ACCUMULATION_COUNT),
                                  LABEL(OPZ_SCALAR_DOUBLE_BN_EXP_AVG_FACTOR),
                                  LABEL(OPZ_SCALAR_DOUBLE_BN_EPSILON)};
#undef LABEL
  for (int i = 0; i < 28; ++i) {
    EXPECT_EQ(kLabels[i].first, i < 24 ? i : i + 76);
    EXPECT_EQ(opzVariantParamLabelName(kLabels[i].first), kLabels[i].second);
  }
  for (const int number : {INT32_MIN, -1, 24, 99, 104, INT32_MAX}) {
    EXPECT_TRUE(std::string_view(opzVariantParamLabelName(number)).starts_with("invalid"));
  }
}

TEST(FusedPack, TakesExactlyItsOperationsLabels) {
  const std::set<int> taken[] = {{0, 1, 2, 3, 5, 7, 8, 19},
                                 {0, 1, 2, 4, 6},
                                 {1, 2, 7, 8, 10, 11, 12, 13, 14, 15, 101, 102, 103},
                                 {1, 2, 10, 11, 14, 15, 103},
                                 {0, 1, 2, 3, 5, 16, 17, 18},
                                 {0, 1, 2, 5, 16, 17, 18, 19},
                                 {0, 6, 10, 11, 12, 13, 19, 20, 21, 22, 23, 103}};
  for (const opzFusedOp op : kAllOps) {
    const Pack pack(op);
    for (int number = 0; number < 128; ++number) {
      SCOPED_TRACE(testing::Message() << "operation " << op << ", label " << number);
      const auto label = static_cast<Label>(number);
      uint64_t value = 0x3FB0000000000001;  // Good as any of the scalars.
      uint64_t read = 0;
      const aclnnStatus set = opzSetVariantParam(pack.get(), label, &value);
      if (number == 9 || number == 100 || taken[op].contains(number)) {
        const uint64_t expected = number < 24 ? reinterpret_cast<uintptr_t>(&value) : value;
        value = 0;
        EXPECT_EQ(set, ACL_SUCCESS);
        EXPECT_EQ(opzGetVariantParam(pack.get(), label, &read), ACL_SUCCESS);
        EXPECT_EQ(read, expected);
        continue;
      }
      const std::string_view name = opzVariantParamLabelName(number);
      const std::string_view cause = name.starts_with("OPZ_") ? name : "invalid";
      EXPECT_TRUE(IsRefused(set, {cause}));
      EXPECT_TRUE(IsRefused(opzGetVariantParam(pack.get(), label, &read), {cause}));
    }
  }
}

TEST(FusedPack, RefusesBadValues) {
  const Pack pack(kTraining);
  void* address = pack.get();
  EXPECT_EQ(opzGetVariantParam(pack.get(), OPZ_PTR_YSUM, static_cast<void*>(&address)),
            ACL_SUCCESS);
  EXPECT_EQ(address, nullptr);
  int64_t count = 0;
  const auto set = [&](Label label, void* value) {
    return IsRefused(opzSetVariantParam(pack.get(), label, value),
                     {opzVariantParamLabelName(label)});
  };
  EXPECT_TRUE(set(kCount, &count));
  EXPECT_TRUE(set(kCount, nullptr));
  EXPECT_TRUE(IsRefused(opzGetVariantParam(pack.get(), kCount, &count), {"unset"}));
  for (double number : {-1e-9, ref::kInf, ref::kNan}) {
    EXPECT_TRUE(set(kEpsilon, &number));
    EXPECT_TRUE(set(kFactor, &number));
  }
  opzVariantPack* made = nullptr;
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange)
  EXPECT_TRUE(IsRefused(opzCreateVariantPack(static_cast<opzFusedOp>(7), &made), {"op", "7"}));
  EXPECT_EQ(made, nullptr);
}

TEST_F(FusedInterface, RefusesNulls) {
  const Config config = FullConfig(kInference);
  const Plan plan(config);
  const Pack pack(kInference);
  opzFusedPlan* made = nullptr;
  uint64_t number = 0;
  const char* text = nullptr;
  EXPECT_TRUE(IsRefused(opzCreateVariantPack(kAdd, nullptr), {"pack"}));
  EXPECT_TRUE(IsRefused(opzSetVariantParam(nullptr, kSize, &number), {"pack"}));
  EXPECT_TRUE(IsRefused(opzGetVariantParam(nullptr, kSize, &number), {"pack"}));
  EXPECT_TRUE(IsRefused(opzGetVariantParam(pack.get(), OPZ_PTR_WORKSPACE, nullptr), {"value"}));
  EXPECT_TRUE(IsRefused(opzCreateFusedPlan(nullptr, &made), {"config"}));
  EXPECT_TRUE(IsRefused(opzCreateFusedPlan(&config, nullptr), {"plan"}));
  EXPECT_TRUE(IsRefused(opzGetFusedWorkspaceSize(nullptr, &number), {"plan"}));
  EXPECT_TRUE(IsRefused(opzGetFusedWorkspaceSize(plan.get(), nullptr), {"size"}));
  EXPECT_TRUE(IsRefused(opzGetFusedLaunchCount(plan.get(), nullptr), {"count"}));
  EXPECT_TRUE(IsRefused(opzDescribeFusedPlan(plan.get(), nullptr, &text), {"format"}));
  EXPECT_TRUE(IsRefused(opzDescribeFusedPlan(plan.get(), "text", nullptr), {"description"}));
  EXPECT_TRUE(IsRefused(opzExecuteFusedPlan(nullptr, pack.get(), nullptr), {"plan"}));
  EXPECT_TRUE(IsRefused(opzExecuteFusedPlan(plan.get(), nullptr, nullptr), {"pack"}));
  EXPECT_EQ(opzDestroyVariantPack(nullptr), ACL_SUCCESS);
  EXPECT_EQ(opzDestroyFusedPlan(nullptr), ACL_SUCCESS);
}

TEST_F(FusedInterface, RefusesBadConfigurations) {
  const auto refused = [](opzFusedOp op, void (*spoil)(Config&), Mentions mentions,
                          aclnnStatus status = ACLNN_ERR_PARAM_INVALID) {
    Config config = FullConfig(op);
    spoil(config);
    opzFusedPlan* plan = nullptr;
    const aclnnStatus actual = opzCreateFusedPlan(&config, &plan);
    EXPECT_EQ(plan, nullptr);
    return IsRefused(actual, mentions, status);
  };
  for (const opzFusedOp op : {kConvolve, kWeightGradient, kLayer}) {
    EXPECT_TRUE(refused(op, [](Config& c) { c.wShape[1] = 4; }, {"channels", "5", "4"}));
    EXPECT_TRUE(refused(op, [](Config& c) { c.groups = 4; }, {"groups"}));
    EXPECT_TRUE(refused(op, [](Config& c) { c.wShape[2] = 0; }, {"wShape"}));
    EXPECT_TRUE(refused(op, [](Config& c) { c.wShape[2] = 10; }, {"10"}));
    EXPECT_TRUE(refused(op, [](Config& c) { c.stride[1] = -1; }, {"stride"}));
    EXPECT_TRUE(refused(op, [](Config& c) { c.padding[0] = -1; }, {"padding"}));
    EXPECT_TRUE(refused(op, [](Config& c) { c.dilation[0] = -1; }, {"dilation"}));
    EXPECT_TRUE(refused(op, [](Config& c) { c.mathMode = 9; }, {"mathMode", "9"}));
  }
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.xShape[0] = -2; }, {"xShape"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.xShape[0] = int64_t{1} << 50; }, {"large"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.xShape[0] = INT64_MAX; }, {"int64"}));
  EXPECT_TRUE(refused(kTraining, [](Config& c) { c.xShape[1] = 0; }, {"xShape", "channels"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.format = ACL_FORMAT_ND; }, {"format"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { std::memset(&c.activation, 1, 2); }, {"activation"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { std::memset(&c.op, 0xFF, sizeof c.op); }, {"op"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.stages |= 1U << 31; }, {"stages", "31"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.stages |= kSums; }, {"OPZ_PTR_YSUM"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.stages &= ~kZ; }, {"OPZ_PTR_ZDATA"}));
  EXPECT_TRUE(refused(kAdd, [](Config& c) { c.activation = OPZ_ACTIVATION_IDENTITY; },
                      {"OPZ_PTR_ACTIVATION_BITMASK", "activation"}));
  EXPECT_TRUE(refused(
      kAdd, [](Config& c) { c.dataType = ACL_DOUBLE; }, {"dataType", "float64"},
      ACLNN_ERR_UNSUPPORTED_TYPE));
  EXPECT_TRUE(refused(
      kInference, [](Config& c) { c.eqType = ACL_INT8; }, {"eqType", "int8"},
      ACLNN_ERR_UNSUPPORTED_TYPE));
}

TEST_F(FusedInterface, NamesWhatAPackLacks) {
  for (const opzFusedOp op : kAllOps) {
    const Config config = FullConfig(op);
    const Plan plan(config);
    Trial trial(config, plan);
    for (const auto& [label, operand] : trial.operands()) {
      const char* name = opzVariantParamLabelName(label);
      trial.pack().Set(label, nullptr);
      EXPECT_TRUE(IsRefused(trial.Run(), {name, "null"}));
      trial.pack().Set(label, static_cast<char*>(operand.data()) + 1);
      if (label != OPZ_PTR_ACTIVATION_BITMASK) {
        EXPECT_TRUE(IsRefused(trial.Run(), {name, "aligned"}));
      }
      trial.pack().Set(label, operand.data());
    }
    const Pack other(op == kAdd ? kLayer : kAdd);
    EXPECT_TRUE(IsRefused(opzExecuteFusedPlan(plan.get(), other.get(), nullptr), {"pack", "plan"}));
    EXPECT_TRUE(trial.IsUntouched());
    ASSERT_EQ(trial.Run(), ACL_SUCCESS) << aclGetRecentErrMsg();
    EXPECT_TRUE(trial.HasResults());
  }
}

TEST_F(FusedInterface, NamesAScalarThatIsUnset) {
  const Config config = FullConfig(kTraining);
  const Plan plan(config);
  const Trial trial(config, plan);
  const Pack pack(kTraining);
  for (const auto& [label, operand] : trial.operands()) pack.Set(label, operand.data());
  for (const Label label : {kCount, kFactor, kEpsilon}) {
    EXPECT_TRUE(IsRefused(opzExecuteFusedPlan(plan.get(), pack.get(), nullptr),
                          {opzVariantParamLabelName(label), "unset"}));
    int64_t value = 1;
    pack.Set(label, &value);
  }
  Succeed(aclrtSynchronizeDevice());
  EXPECT_TRUE(trial.IsUntouched());
}

TEST_F(FusedInterface, RefusesAShortWorkspace) {
  const Config config = FullConfig(kConvolve);
  const Plan plan(config);
  const uint64_t needed = plan.workspace_size();
  ASSERT_EQ(needed > 0, Computes());
  if (!Computes()) return;
  Trial trial(config, plan);
  trial.pack().ProvideWorkspace(needed - 1);
  EXPECT_TRUE(IsRefused(trial.Run(), {opzVariantParamLabelName(kSize), std::to_string(needed - 1),
                                      std::to_string(needed)}));
  trial.pack().ProvideWorkspace(needed);
  trial.pack().Set(OPZ_PTR_WORKSPACE, nullptr);
  EXPECT_TRUE(IsRefused(trial.Run(), {"OPZ_PTR_WORKSPACE"}));
  const Pack bare(kConvolve);
  for (const auto& [label, operand] : trial.operands()) bare.Set(label, operand.data());
  EXPECT_TRUE(IsRefused(opzExecuteFusedPlan(plan.get(), bare.get(), nullptr),
                        {opzVariantParamLabelName(kSize), "unset"}));
  Succeed(aclrtSynchronizeDevice());
  EXPECT_TRUE(trial.IsUntouched());
}

TEST_F(FusedInterface, OnePlanServesManyPacksAndPlansNothing) {
  // A helper thread's first share, whenever that comes, makes oneDNN a stream.
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const absl::Cleanup restore = [&] { omp_set_num_threads(threads); };
  const Stream stream;
  for (const opzFusedOp op : kAllOps) {
    const Config config = FullConfig(op);
    const Plan plan(config);
    const std::string description = plan.description();
    EXPECT_TRUE(description.starts_with("OPZ_FUSED_")) << description;
    const Trial first(config, plan);
    const Trial second(config, plan, {.count = 7, .factor = 0.75, .epsilon = 0.5});
    const Trial warm_up(config, plan);
    const uint64_t compilations = SimulatedCompilations();
    // Until malloc's own caches hold the blocks that oneDNN takes and gives back.
    for (int run = 0; run < 8; ++run) ASSERT_EQ(warm_up.Queue(stream), ACL_SUCCESS);
    ASSERT_EQ(first.Queue(stream), ACL_SUCCESS);
    const int64_t heap = LiveHeapBytes();
    ASSERT_EQ(second.Queue(stream), ACL_SUCCESS);
    // A new plan would stay in the caches. The CUDA flavors' queues take memory of their own.
    if (IsFlavor("host") || IsFlavor("legacy")) {
      EXPECT_EQ(LiveHeapBytes(), heap) << description;
    }
    Succeed(aclrtSynchronizeStream(stream.get()));
    EXPECT_EQ(SimulatedCompilations(), compilations);
    EXPECT_EQ(plan.description(), description);
    EXPECT_TRUE(first.HasResults()) << description;
    EXPECT_TRUE(second.HasResults()) << description;
  }
}

TEST_F(FusedInterface, ACaptureKeepsItsPackAndOutlivesThePlan) {
  const Stream stream;
  for (const opzFusedOp op : kAllOps) {
    const Config config = FullConfig(op);
    std::optional<Plan> plan(config);
    const Trial captured(config, *plan, {.count = 9, .factor = 0.5, .epsilon = 0.25});
    const Trial later(config, *plan);
    aclmdlRI graph = nullptr;
    Succeed(aclmdlRICaptureBegin(stream.get(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    EXPECT_EQ(captured.Queue(stream), ACL_SUCCESS);
    Succeed(aclmdlRICaptureEnd(stream.get(), &graph));
    EXPECT_EQ(later.Run(), ACL_SUCCESS);
    plan.reset();
    EXPECT_TRUE(captured.IsUntouched());
    Succeed(aclmdlRIExecuteAsync(graph, stream.get()));
    Succeed(aclrtSynchronizeStream(stream.get()));
    Succeed(aclmdlRIDestroy(graph));
    EXPECT_TRUE(captured.HasResults());
    EXPECT_TRUE(later.HasResults());
  }
}

TEST_F(FusedInterface, ThreadsShareAPlan) {
  const Config config = FullConfig(kLayer);
  const Plan plan(config);
  const auto work = [&] {
    Succeed(aclrtSetDevice(0));
    for (int round = 0; round < 8; ++round) {
      const Trial trial(config, plan);
      EXPECT_EQ(trial.Run(), ACL_SUCCESS);
      EXPECT_TRUE(trial.HasResults());
    }
  };
  const std::jthread other(work);
  work();
}

TEST_F(FusedInterface, AChildNeverWaitsForAPlanOfItsParent) {
  const Config config = FullConfig(kLayer);
  const Plan plan(config);
  const std::jthread busy([&](const std::stop_token& stop) {
    const char* text = nullptr;
    while (!stop.stop_requested()) Succeed(opzDescribeFusedPlan(plan.get(), "text", &text));
  });
  for (int round = 0; round < 20; ++round) {
    EXPECT_TRUE(PassesInChildren(
        [&] {
          uint64_t size = 0;
          if (opzGetFusedWorkspaceSize(plan.get(), &size) == ACL_SUCCESS) return;
          EXPECT_TRUE(LastErrorMentions({"forked", "create it again"}));
        },
        1, /*seconds=*/20));
  }
}

}  // namespace
}  // namespace harness::fused
