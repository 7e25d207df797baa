// What a warm call must not do: allocate, or wait for another thread.

#include <cstdlib>
#include <latch>
#include <optional>
#include <thread>

#include "opdev/op_executor.h"
#include "opdev/process/process_lock.h"
#include "tests/harness/harness.h"

namespace {
thread_local int64_t allocations = 0;
}  // namespace

// Everything that allocates, operator new and OpenMP included, comes through these.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): glibc's names.
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  ++allocations;
  return __libc_malloc(bytes);
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  ++allocations;
  return __libc_memalign(alignment, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-*)

namespace harness {
namespace {

using CostTest = DeviceTest;

// A call whose descriptors and workspace exist, so that only its two phases are left.
class WarmCall {
 public:
  WarmCall(const Operator& op, const Arguments& arguments) : op_(op), call_(op, arguments) {
    Succeed(call_.Plan());
    call_.MakeRepeatable();
    workspace_.emplace(Bytes(call_.workspace_size()));
    RunBothPhases();
    Relaunch();
  }

  void RunBothPhases() {
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    Succeed(op_.plan(call_.handles(), &size, &executor));
    Succeed(op_.launch(workspace_->data(), size, executor, stream_.get()));
  }

  void Relaunch() {
    Succeed(op_.launch(workspace_->data(), workspace_->size(), call_.executor(), stream_.get()));
  }

 private:
  Operator op_;
  Call call_;
  Stream stream_;
  std::optional<DeviceBuffer> workspace_;
};

void ExpectNoAllocation(const Operator& op, const Arguments& arguments) {
  const int64_t at_first = allocations;
  WarmCall call(op, arguments);
  ASSERT_GT(allocations, at_first) << "the count does not work";
  const int64_t before = allocations;
  for (int round = 0; round < 100; ++round) {
    call.RunBothPhases();
    call.Relaunch();
  }
  const int64_t during = allocations - before;
  EXPECT_EQ(during, 0) << op.name;
}

TEST_F(CostTest, WarmCallsDoNotAllocate) {
  const Array tiny = Random(ACL_FLOAT, {16});
  const Array matrix = Random(ACL_FLOAT16, {300, 500});
  const Tensor same = Blank(ACL_FLOAT16, {300, 500});
  const Array index = RandomWhole(ACL_INT64, {300}, 0, 299);
  ExpectNoAllocation(OP(aclnnAdd), {tiny, tiny, 1, Blank(ACL_FLOAT, {16})});
  ExpectNoAllocation(OP(aclnnAdd), {In(matrix, kPermuted), matrix, 2, same});
  ExpectNoAllocation(OP(aclnnSoftmax), {matrix, 1, same});
  ExpectNoAllocation(OP(aclnnIndexSelect), {matrix, 0, index, same});
  ExpectNoAllocation(OP(aclnnConstantPadNd), {tiny, Dims{1, 2}, 0, Blank(ACL_FLOAT, {19})});
  ExpectNoAllocation(OP(aclnnCat), {TensorList{In(tiny), In(tiny)}, 0, Blank(ACL_FLOAT, {32})});
  ExpectNoAllocation(OP(aclnnCumsum), {matrix, 1, ACL_FLOAT16, same});
  ExpectNoAllocation(OP(aclnnIndexAdd), {matrix, 0, index, matrix, 2, same});
  ExpectNoAllocation(OP(aclnnArgsort), {tiny, 0, false, Blank(ACL_INT64, {16})});
}

std::latch entered(1);
std::latch released(1);

[[maybe_unused]] const bool kRegistered =
    op::RegisterKernel("Minimum", "host", {.run = [](const auto&, const auto&) {
                         entered.count_down();
                         released.wait();
                       }});

// If the warm calls took any lock that the others hold, this would never end.
TEST_F(CostTest, AWarmCallWaitsForNoOtherThread) {
  const Array x = Random(ACL_FLOAT, {16});
  WarmCall add(OP(aclnnAdd), {x, x, 1, Blank(ACL_FLOAT, {16})});
  const std::jthread stuck([&] {
    Call call(OP(aclnnMinimum), {x, x, Blank(ACL_FLOAT, {16})});
    const Stream stream;
    Succeed(call.Plan());
    EXPECT_EQ(call.Launch(stream), ACL_SUCCESS);
    if (!Computes()) entered.count_down();
  });
  entered.wait();
  {
    const auto lock = opzero::LockProcessTables();
    EXPECT_NO_THROW(add.RunBothPhases());
    EXPECT_NO_THROW(add.Relaunch());
  }
  released.count_down();
}

}  // namespace
}  // namespace harness
