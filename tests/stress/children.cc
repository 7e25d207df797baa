#include "tests/stress/children.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <exception>
#include <latch>
#include <thread>
#include <vector>

#include "tests/harness/device.h"

namespace harness {
namespace {

void RunCatching(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& failure) {
    ADD_FAILURE() << failure.what();
  }
}

[[noreturn]] void BeChild(const std::function<void()>& body, unsigned seconds) {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  const int inherited = result.total_part_count();
  alarm(seconds);
  RunCatching(body);
  std::fflush(stdout);
  _exit(result.total_part_count() == inherited ? 0 : 1);
}

}  // namespace

testing::AssertionResult PassesInChildren(const std::function<void()>& body, int count,
                                          unsigned seconds) {
  std::fflush(stdout);
  std::vector<pid_t> children(count);
  for (pid_t& child : children) {
    child = fork();
    if (child == 0) BeChild(body, seconds);
  }
  testing::AssertionResult result = testing::AssertionSuccess();
  for (const pid_t child : children) {
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) {
      result = testing::AssertionFailure() << "a child could not be started";
    } else if (WIFSIGNALED(status)) {
      result = testing::AssertionFailure() << "a child ended by signal " << WTERMSIG(status);
    } else if (status != 0) {
      result = testing::AssertionFailure() << "a child failed, as above";
    }
  }
  return result;
}

void OnThreads(int count, const std::function<void(int)>& body) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int t = 0; t < count; ++t) {
    threads.emplace_back([&, t] {
      start.arrive_and_wait();
      RunCatching([&] {
        Succeed(aclrtSetDevice(0));
        body(t);
      });
    });
  }
}

}  // namespace harness
