#include "tests/stress/faults.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string_view>

#include "tests/harness/device.h"
#include "tests/harness/simulator.h"
#include "tests/stress/children.h"
#include "tests/stress/heap.h"

// Weak, so that the host flavor links without them.
// NOLINTBEGIN(readability-redundant-declaration)
namespace opzero::cuda_sim {
[[gnu::weak]] uint64_t FailNth(Call call, uint64_t n);
[[gnu::weak]] size_t LiveAllocationCount();
[[gnu::weak]] size_t LiveHandleCount();
}  // namespace opzero::cuda_sim
// NOLINTEND(readability-redundant-declaration)

namespace harness {
namespace {

namespace sim = opzero::cuda_sim;

struct Kind {
  const char* name;
  std::optional<DeviceCall> call;
  // Heap blocks that others keep after a failure: on the simulator, its error's text.
  int64_t error_blocks = 3;
  // Whether there can be a way round, such as another engine.
  bool may_go_unreported = false;
};

constexpr int64_t kMostBlocksOneDnnLeaks = 32;
constexpr Kind kHostKind = {"host allocation", std::nullopt, 0, true};
constexpr Kind kDeviceKinds[] = {
    {"allocation", DeviceCall::kAllocation},
    {"compilation", DeviceCall::kCompilation, 0},
    {"load", DeviceCall::kLoad},
    {"creation", DeviceCall::kCreation},
    {"launch", DeviceCall::kLaunch, 5},
    {"queueing", DeviceCall::kQueueing, 5},
    {"library call", DeviceCall::kLibrary, 5, true},
};

struct Outcome {
  uint64_t calls = 0;
  size_t allocations = 0;
  size_t handles = 0;
  int64_t heap_blocks = 0;
  bool was_reported = false;
};

Outcome Play(const Scenario& scenario, const Kind& kind, uint64_t n) {
  // No folder can be made there, so every kernel is compiled.
  setenv("OPZERO_CACHE_DIR", "/dev/null/kernels", 1);
  const int64_t heap_blocks = LiveHeapBlocks();
  Fault fault(kind.call, n);
  fault.Retry([] { return aclrtSetDevice(0); });
  scenario(fault);
  Fault none(kind.call, 0);
  scenario(none);
  return {.calls = n - fault.calls_left(),
          .allocations = IsSimulated() ? sim::LiveAllocationCount() : 0,
          .handles = IsSimulated() ? sim::LiveHandleCount() : 0,
          .heap_blocks = LiveHeapBlocks() - heap_blocks,
          .was_reported = fault.was_reported()};
}

testing::AssertionResult PlayInChild(const Scenario& scenario, const Kind& kind, uint64_t n,
                                     Outcome& outcome) {
  static void* const shared =
      mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::bad_alloc();
  testing::AssertionResult result =
      PassesInChildren([&] { *static_cast<Outcome*>(shared) = Play(scenario, kind, n); });
  outcome = *static_cast<Outcome*>(shared);
  return result;
}

void ExpectSurvivesNth(const Scenario& scenario, const Kind& kind, uint64_t n, const Outcome& usual,
                       uint64_t& reported) {
  SCOPED_TRACE(testing::Message() << kind.name << " " << n << " of " << usual.calls);
  Outcome outcome;
  ASSERT_TRUE(PlayInChild(scenario, kind, n, outcome));
  EXPECT_EQ(outcome.calls, n) << "the failure never came";
  EXPECT_TRUE(outcome.was_reported || kind.may_go_unreported);
  EXPECT_LE(outcome.allocations, usual.allocations);
  EXPECT_LE(outcome.handles, usual.handles);
  EXPECT_LE(outcome.heap_blocks, usual.heap_blocks + kind.error_blocks);
  if (outcome.was_reported) ++reported;
}

void ExpectSurvivesEach(const Scenario& scenario, const Kind& kind, bool is_met) {
  Outcome usual;
  ASSERT_TRUE(PlayInChild(scenario, kind, UINT64_MAX, usual));
  uint64_t reported = 0;
  for (uint64_t n = 1; n <= usual.calls; ++n) ExpectSurvivesNth(scenario, kind, n, usual, reported);
  EXPECT_TRUE(reported > 0 || !is_met) << "no " << kind.name << " failed";
  if (usual.calls == 0) return;
  std::cout << kind.name << ": " << usual.calls << " failed, " << reported << " reported\n";
}

}  // namespace

uint64_t Fault::Arm(uint64_t n) const { return kind_ ? sim::FailNth(*kind_, n) : FailNthNew(n); }

bool Fault::Breaks(absl::FunctionRef<aclError()> call) {
  Arm(calls_left_);
  const aclError status = call();
  const uint64_t before = std::exchange(calls_left_, Arm(0));
  if (status == ACL_SUCCESS) return false;
  const std::string_view message = aclGetRecentErrMsg();
  const bool came = before != 0 && calls_left_ == 0;
  if (!came ||
      message.find(kind_ ? "as the test asked" : "out of host memory") == std::string_view::npos) {
    Succeed(status);
  }
  return was_reported_ = true;
}

void Fault::Retry(absl::FunctionRef<aclError()> call) {
  if (Breaks(call)) Succeed(call());
}

void ExpectSurvives(const Scenario& scenario, std::initializer_list<DeviceCall> met,
                    HostLeaks leaks) {
  if (!IsSimulated()) {
    Kind kind = kHostKind;
    if (leaks == HostLeaks::kInOneDnn) kind.error_blocks = kMostBlocksOneDnnLeaks;
    ExpectSurvivesEach(scenario, kind, true);
    return;
  }
  // So that what is usual does not depend on whether the simulator had seen the kernels.
  Outcome unused;
  ASSERT_TRUE(PlayInChild(scenario, kDeviceKinds[0], 0, unused));
  for (const Kind& kind : kDeviceKinds) {
    ExpectSurvivesEach(scenario, kind, std::ranges::count(met, kind.call) > 0);
  }
}

}  // namespace harness
