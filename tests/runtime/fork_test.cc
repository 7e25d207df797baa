#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <latch>
#include <thread>

#include "tests/runtime/fixture.h"

namespace opzero::runtime_test {
namespace {

using ForkTest = DeviceTest;

// Whether `body` returned true in a child, in time.
bool PassesInChild(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

TEST_F(ForkTest, AChildWorksOrIsRefusedWhileAnotherThreadHoldsLocks) {
  uint8_t* memory = DeviceMemory(Pattern(8));
  aclrtEvent event = NewEvent();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      EXPECT_OK(aclrtRecordEvent(event, nullptr));
      void* block = nullptr;
      EXPECT_OK(aclrtMalloc(&block, 64, ACL_MEM_MALLOC_HUGE_FIRST));
      EXPECT_OK(aclrtFree(block));
    }
  });
  const auto use_runtime = [&] {
    void* block = nullptr;
    aclmdlRI graph = nullptr;
    const std::vector<aclError> statuses = {
        aclrtMalloc(&block, 64, ACL_MEM_MALLOC_HUGE_FIRST),
        aclrtRecordEvent(event, stream()),
        aclmdlRICaptureBegin(stream(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL),
        Launch(stream(), [](uint32_t* /*fault*/) {}),
        IsCuda() ? aclrtSynchronizeDevice() : aclmdlRICaptureEnd(stream(), &graph),
        aclrtMemset(memory, 8, 0, 8),
        aclrtSynchronizeStream(stream()),
        aclrtFree(memory),
    };
    return std::ranges::all_of(statuses, [](aclError status) {
      if (!IsCuda()) return status == ACL_SUCCESS;
      return static_cast<bool>(Failed(status, ACL_ERROR_RT_NO_DEVICE, "after a fork"));
    });
  };
  for (int round = 0; round < 30; ++round) ASSERT_TRUE(PassesInChild(use_runtime));
  EXPECT_EQ(Read(memory, 8), Pattern(8));
}

TEST_F(ForkTest, AChildInitialisesAStaticThatAnotherThreadHadBegun) {
  std::latch begun(1);
  std::latch forked(1);
  const auto first_of = [&](int value, bool waits) {
    static const int kFirst = [&] {
      if (waits) {
        begun.count_down();
        forked.wait();
      }
      return value;
    }();
    return kFirst;
  };
  const std::jthread slow([&] { EXPECT_EQ(first_of(1, true), 1); });
  begun.wait();
  EXPECT_TRUE(PassesInChild([&] { return first_of(2, false) == 2 && first_of(3, false) == 2; }));
  forked.count_down();
  EXPECT_EQ(first_of(4, false), 1);
}

}  // namespace
}  // namespace opzero::runtime_test
