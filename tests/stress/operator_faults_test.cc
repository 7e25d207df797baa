// Whichever allocation, compilation or launch fails, the call says so and the next one works.
#include <array>

#include "opzero/fused_ops.h"
#include "tests/merge/calls.h"
#include "tests/stress/faults.h"

namespace harness {
namespace {

using enum DeviceCall;

void Launch(Fault& fault, aclOpExecutor* repeatable) {
  uint64_t size = 0;
  Succeed(opzGetWorkspaceSize(repeatable, &size));
  const DeviceBuffer workspace(Bytes(size, kPoison));
  fault.Retry([&] {
    const aclError status = opzExecute(workspace.data(), size, repeatable, nullptr);
    return status != ACL_SUCCESS ? status : aclrtSynchronizeStream(nullptr);
  });
  EXPECT_TRUE(workspace.GuardsAreIntact());
}

Scenario BothPhases(const Operator& op, const Arguments& arguments) {
  return [=](Fault& fault) {
    const Call call(op, arguments);
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    fault.Retry([&] { return op.plan(call.handles(), &size, &executor); });
    Succeed(aclSetAclOpExecutorRepeatable(executor));
    Launch(fault, executor);
    EXPECT_TRUE(call.HasResults());
    Succeed(aclDestroyAclOpExecutor(executor));
  };
}

TEST(FaultDeathTest, AFusedMap) {
  const Array x = Iota(ACL_FLOAT, {67});
  ExpectSurvives(BothPhases(OP(aclnnAdd), {x, x, 2, Out(ref::Add(x, x, 2))}),
                 {kCompilation, kLoad, kLaunch});
}

TEST(FaultDeathTest, ASplitReduction) {
  ExpectSurvives(BothPhases(OP(aclnnReduceSum), {Array(ACL_FLOAT, {70000}, {1, 2}), Dims{0}, false,
                                                 ACL_FLOAT, Out(Array(ACL_FLOAT, {}, {105000}))}),
                 {kCompilation, kLaunch});
}

TEST(FaultDeathTest, ASortOfSeveralLaunches) {
  const Array rising = Iota(ACL_FLOAT, {4100});
  ExpectSurvives(BothPhases(OP(aclnnSort), {rising, true, 0, true, Out(ref::Flip(rising, {0})),
                                            Out(ref::Flip(Iota(ACL_INT64, {4100}), {0}))}),
                 {kCompilation, kLaunch});
}

TEST(FaultDeathTest, AScatter) {
  ExpectSurvives(BothPhases(OP(aclnnIndexAdd),
                            {Iota(ACL_FLOAT, {5}), 0, Vector(ACL_INT64, {4, 0, 4}),
                             Iota(ACL_FLOAT, {3}, 1), 1, Out(Vector(ACL_FLOAT, {2, 1, 2, 3, 8}))}),
                 {kCompilation, kLaunch});
}

TEST(FaultDeathTest, AMatmul) {
  ExpectSurvives(BothPhases(OP(aclnnMatmul),
                            {Array(ACL_FLOAT, {16, 8}, {3}), Array(ACL_FLOAT, {8, 16}, {1, 2}),
                             Out(Array(ACL_FLOAT, {16, 16}, {24, 48})), 0}),
                 {kLibrary, kLaunch});
}

// It binds both the grouped kernel and the library.
TEST(FaultDeathTest, AProductOfInt8) {
  ExpectSurvives(
      BothPhases(OP(aclnnQuantMatmulV5),
                 {Array(ACL_INT8, {16, 8}, {3}), In(Array(ACL_INT8, {8, 16}, {1, 2}), kPermuted),
                  nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, false, false, 0,
                  Out(Array(ACL_INT32, {16, 16}, {24, 48}))}),
      {kCompilation, kLibrary, kLaunch});
}

TEST(FaultDeathTest, AConvolution) {
  const Dims ones = {1, 1};
  const Dims zeros = {0, 0};
  ExpectSurvives(BothPhases(OP(aclnnConvolution),
                            {Array(ACL_FLOAT, {1, 2, 4, 4}, {1, 2}),
                             Array(ACL_FLOAT, {2, 2, 3, 3}, {1}), nullptr, ones, zeros, ones, false,
                             zeros, 1, Out(Array(ACL_FLOAT, {1, 2, 2, 2}, {24, 30})), 0}),
                 {kLibrary, kLaunch}, HostLeaks::kInOneDnn);
}

TEST(FaultDeathTest, AttentionOverSplitKeys) {
  // Equal scores, so the result is the mean of the values.
  const Dims shape = {1, 1, 1, 8};
  const Dims cached = {1, 1, 512, 8};
  Arguments arguments = {Array(ACL_FLOAT, shape), TensorList{In(Array(ACL_FLOAT, cached, {1}))},
                         TensorList{In(Array(ACL_FLOAT, cached, {1, 2}))}};
  constexpr size_t kOptionalInputs = 21;
  arguments.insert(arguments.end(), kOptionalInputs, nullptr);
  arguments.insert(arguments.end(), {1, 1.0, INT32_MAX, INT32_MAX, "BNSD", 1, 0, 0, 0, 0, false, 0,
                                     0, Out(Array(ACL_FLOAT, shape, {1, 2})), nullptr});
  ExpectSurvives(BothPhases(OP(aclnnFusedInferAttentionScoreV2), arguments),
                 {kCompilation, kLaunch});
}

TEST(FaultDeathTest, AMergeAndARebindThatPlansAgain) {
  const auto scenario = [](Fault& fault) {
    Calls tensors(/*merges=*/true);
    const DeviceBuffer& line = tensors.Buffer(Iota(ACL_FLOAT, {9}).bytes());
    aclTensor* x = tensors.View(line.data(), ACL_FLOAT, {8});
    aclTensor* square = tensors.Inferred(ACL_FLOAT, {8});
    aclTensor* out = tensors.Poisoned(ACL_FLOAT, {8});
    const aclScalar* one = tensors.Number(1);
    uint64_t size = 0;
    std::array<aclOpExecutor*, 2> parts{};
    aclOpExecutor* merged = nullptr;
    fault.Retry([&] { return aclnnMulGetWorkspaceSize(x, x, square, &size, parts.data()); });
    fault.Retry([&] { return aclnnAddGetWorkspaceSize(square, x, one, out, &size, &parts[1]); });
    fault.Retry([&] { return opzMergeExecutors(parts.data(), parts.size(), &size, &merged); });
    Succeed(aclSetAclOpExecutorRepeatable(merged));
    Launch(fault, merged);
    EXPECT_EQ(tensors.Read(out), Vector(ACL_FLOAT, {0, 2, 6, 12, 20, 30, 42, 56}).bytes());

    const auto overlap = [&] {
      return opzRebindTensor(merged, out, static_cast<float*>(line.data()) + 1);
    };
    const Bytes first = line.Read();
    const Bytes shifted = Vector(ACL_FLOAT, {0, 0, 2, 6, 12, 20, 30, 42, 56}).bytes();
    const bool failed = fault.Breaks(overlap);
    Launch(fault, merged);
    EXPECT_EQ(line.Read(), failed ? first : shifted);
    line.Write(first);
    Succeed(overlap());
    Launch(fault, merged);
    EXPECT_EQ(line.Read(), shifted);
    Succeed(aclDestroyAclOpExecutor(merged));
  };
  ExpectSurvives(scenario, {kCompilation, kLaunch});
}

TEST(FaultDeathTest, AFusedOpsPlan) {
  const auto scenario = [](Fault& fault) {
    const opzFusedOpConfig config = {.op = OPZ_FUSED_SCALE_BIAS_ADD_ACTIVATION_GEN_BITMASK,
                                     .stages = OPZ_STAGE(OPZ_PTR_ZDATA),
                                     .activation = OPZ_ACTIVATION_RELU,
                                     .dataType = ACL_FLOAT,
                                     .eqType = ACL_FLOAT,
                                     .format = ACL_FORMAT_NHWC,
                                     .xShape = {1, 8, 1, 1}};
    const DeviceBuffer x(Array(ACL_FLOAT, {8}, {1, -3}).bytes());
    const DeviceBuffer z(Array(ACL_FLOAT, {8}, {2}).bytes());
    const DeviceBuffer y(Bytes(x.size(), kPoison));
    opzFusedPlan* plan = nullptr;
    opzVariantPack* pack = nullptr;
    fault.Retry([&] { return opzCreateFusedPlan(&config, &plan); });
    fault.Retry([&] { return opzCreateVariantPack(config.op, &pack); });
    fault.Retry([&] { return opzSetVariantParam(pack, OPZ_PTR_XDATA, x.data()); });
    fault.Retry([&] { return opzSetVariantParam(pack, OPZ_PTR_ZDATA, z.data()); });
    fault.Retry([&] { return opzSetVariantParam(pack, OPZ_PTR_YDATA, y.data()); });
    fault.Retry([&] { return opzExecuteFusedPlan(plan, pack, nullptr); });
    fault.Retry([] { return aclrtSynchronizeStream(nullptr); });
    EXPECT_EQ(y.Read(), Array(ACL_FLOAT, {8}, {3, 0}).bytes());
    Succeed(opzDestroyVariantPack(pack));
    Succeed(opzDestroyFusedPlan(plan));
  };
  ExpectSurvives(scenario, {kCompilation, kLaunch});
}

TEST(FaultDeathTest, CopiesThroughStaging) {
  const auto scenario = [](Fault& fault) {
    const Stream stream;
    Calls tensors(/*merges=*/true);
    Bytes source = Iota(ACL_FLOAT, {5, 6}).bytes();
    Bytes back(source.size(), kPoison);
    const aclTensor* from = tensors.View(source.data(), ACL_FLOAT, {6, 5}, {1, 6});
    const aclTensor* halves = tensors.Poisoned(ACL_FLOAT16, {6, 5});
    const aclTensor* to = tensors.View(back.data(), ACL_FLOAT, {6, 5}, {1, 6});
    fault.Retry([&] { return opzCopyAsync(halves, from, stream.get()); });
    fault.Retry([&] { return opzCopyAsync(to, halves, stream.get()); });
    fault.Retry([&] { return aclrtSynchronizeStream(stream.get()); });
    EXPECT_EQ(tensors.Read(halves), ref::Permute(Iota(ACL_FLOAT16, {5, 6}), {1, 0}).bytes());
    EXPECT_EQ(back, source);
  };
  ExpectSurvives(scenario, {kAllocation, kCompilation, kLaunch, kQueueing});
}

}  // namespace
}  // namespace harness
