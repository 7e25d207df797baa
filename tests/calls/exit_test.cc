// Calls made while a thread or the process is ending.
#include <pthread.h>

#include <cstdlib>
#include <thread>

#include "tests/harness/harness.h"

namespace harness {
namespace {

using ExitTest = DeviceTest;

// Between them, these use every per-thread cache and buffer.
bool OperatorsWork() {
  const Array x(ACL_INT32, {2, 3}, {5, 3, 4, 2, 1, 0});
  const Array index = Vector(ACL_INT64, {1, 0});
  Call sum(OP(aclnnReduceSum), {x, Dims{0}, false, ACL_INT32, Out(Vector(ACL_INT32, {7, 4, 4}))});
  Call scan(OP(aclnnCumsum), {x, 0, ACL_INT32, Out(Array(ACL_INT32, {2, 3}, {5, 3, 4, 7, 4, 4}))});
  Call take(OP(aclnnIndexSelect), {x, 0, index, Out(Array(ACL_INT32, {2, 3}, {2, 1, 0, 5, 3, 4}))});
  const Stream stream;
  bool right = true;
  for (Call* call : {&sum, &scan, &take}) {
    right &= call->Plan() == ACL_SUCCESS && call->Launch(stream) == ACL_SUCCESS &&
             aclrtSynchronizeStream(stream.get()) == ACL_SUCCESS && call->HasResults();
  }
  return right;
}

TEST_F(ExitTest, FromAThreadsDestructor) {
  pthread_key_t key{};
  ASSERT_EQ(
      pthread_key_create(&key, [](void* late) { *static_cast<bool*>(late) = OperatorsWork(); }), 0);
  bool early = false;
  bool late = false;
  std::thread([&] {
    early = OperatorsWork();
    pthread_setspecific(key, &late);
  }).join();
  pthread_key_delete(key);
  EXPECT_TRUE(early);
  EXPECT_TRUE(late);
}

TEST_F(ExitTest, FromAnAtexitHandler) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_and_exit = [] {
    if (OperatorsWork()) std::atexit([] { std::_Exit(OperatorsWork() ? 0 : 1); });
    std::exit(2);
  };
  EXPECT_EXIT(run_and_exit(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace harness
