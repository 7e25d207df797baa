#include "backends/cuda/attention/kept_plans.h"

#include <array>

#include "gtest/gtest.h"

namespace opzero::cuda::attention {
namespace {

class IdlePlan final : public AttentionPlan {
  uint64_t workspace_size() const override { return 0; }
  void Execute(cudnnHandle_t /*handle*/, const PortAddresses& /*addresses*/, float /*scale*/,
               void* /*workspace*/) const override {}
};

class IdlePlanner final : public AttentionPlanner {
  std::unique_ptr<AttentionPlan> Plan(const AttentionGraph& /*graph*/) override {
    return std::make_unique<IdlePlan>();
  }
};

class KeptPlansTest : public testing::Test {
 protected:
  void SetUp() override {
    for (cudaStream_t& stream : streams_) {
      ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    }
    ASSERT_EQ(cudaMalloc(&memory_, 1), cudaSuccess);
  }

  // The simulator runs nothing until it is waited for.
  void Launch(const std::weak_ptr<KeptPlan>& plan, cudaStream_t stream) {
    ASSERT_EQ(cudaMemsetAsync(memory_, 0, 1, stream), cudaSuccess);
    plan.lock()->NoteLaunch(stream);
  }

  std::shared_ptr<KeptPlan> NewPlan() { return plans_.For({.after = next_++}); }

  bool Survives(const std::weak_ptr<KeptPlan>& plan) {
    for (int i = 0; i < 5; ++i) NewPlan();
    return !plan.expired();
  }

  KeptPlans plans_{std::make_unique<IdlePlanner>(), 2};
  std::array<cudaStream_t, 2> streams_ = {};
  void* memory_ = nullptr;
  int64_t next_ = 0;
};

TEST_F(KeptPlansTest, TheirNumberLevelsOffButAHeldOneStays) {
  const std::shared_ptr<KeptPlan> held = NewPlan();
  for (int i = 0; i < 100; ++i) NewPlan();
  EXPECT_EQ(plans_.size(), 4);
  EXPECT_EQ(plans_.For(held->graph()), held);
}

TEST_F(KeptPlansTest, AQueuedOneStaysUntilItHasRun) {
  const std::weak_ptr<KeptPlan> plan = NewPlan();
  Launch(plan, streams_[0]);
  EXPECT_TRUE(plan.lock()->MayRun());
  ASSERT_EQ(cudaStreamSynchronize(streams_[0]), cudaSuccess);
  EXPECT_FALSE(Survives(plan));
}

TEST_F(KeptPlansTest, ACapturedOneStays) {
  const std::weak_ptr<KeptPlan> plan = NewPlan();
  ASSERT_EQ(cudaStreamBeginCapture(streams_[0], cudaStreamCaptureModeGlobal), cudaSuccess);
  Launch(plan, streams_[0]);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(streams_[0], &graph), cudaSuccess);
  ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  EXPECT_TRUE(Survives(plan));
}

TEST_F(KeptPlansTest, OneThatTwoStreamsHaveQueuedOutlastsEither) {
  const std::weak_ptr<KeptPlan> plan = NewPlan();
  for (cudaStream_t stream : streams_) Launch(plan, stream);
  ASSERT_EQ(cudaStreamSynchronize(streams_[1]), cudaSuccess);
  EXPECT_TRUE(Survives(plan));
}

}  // namespace
}  // namespace opzero::cuda::attention
