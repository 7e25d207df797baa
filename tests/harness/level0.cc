#include "tests/harness/level0.h"

#include <utility>

#include "aclnn_kernels/contiguous.h"
#include "tests/harness/call.h"

namespace harness {
namespace {

using Steps = std::function<void(Operands, aclOpExecutor*)>;

// A C signature has no room for a closure.
thread_local const Steps* current_steps = nullptr;

}  // namespace
}  // namespace harness

OPZ_OPERATOR(aclnnTestCase, "aclnn_test_case.h", "a case's level-0 calls", (InputList, tensors)) {
  (*harness::current_steps)(tensors->values, executor);
}

namespace harness {
namespace {

Operator Recording(Steps steps) {
  Operator op = OP(aclnnTestCase);
  op.plan = [plan = op.plan, steps = std::move(steps)](std::span<const Handle> handles,
                                                       uint64_t* size, aclOpExecutor** executor) {
    current_steps = &steps;
    return plan(handles, size, executor);
  };
  return op;
}

// Copies the body's result into the last tensor.
Operator CopyingOut(const Body& body, const std::source_location& where) {
  return Recording([&body, where](Operands t, aclOpExecutor* e) {
    const aclTensor* result = body(t.first(t.size() - 1), e);
    if (Computes() && result != nullptr) {
      const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "result");
      EXPECT_EQ(ToDims(result->shape()), ToDims(t.back()->shape()));
      EXPECT_EQ(result->dtype(), t.back()->dtype());
    }
    l0op::ViewCopy(result, t.back(), e);
  });
}

Arguments AsList(const Arguments& tensors, const ref::Array* expected = nullptr) {
  TensorList list;
  for (const Argument& tensor : tensors) list.push_back(std::get<Tensor>(tensor.content()));
  if (expected != nullptr) list.push_back(Out(*expected));
  return {list};
}

}  // namespace

void ExpectResult(const Body& body, const Arguments& tensors, const ref::Array& expected,
                  const Cost& cost, std::source_location where) {
  ExpectRuns(CopyingOut(body, where), AsList(tensors, &expected), cost, where);
}

void ExpectWrites(const Body& body, const Arguments& tensors, const Cost& cost,
                  std::source_location where) {
  ExpectRuns(Recording(body), AsList(tensors), cost, where);
}

void ExpectError(const Body& body, const Arguments& tensors, Mentions mentions,
                 std::source_location where) {
  if (!Computes()) {
    ExpectWrites(body, tensors, kNoLaunch, where);
    return;
  }
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "error");
  testing::AssertionResult recorded = testing::AssertionFailure() << "the body did not return";
  const auto steps = [&](Operands t, aclOpExecutor* e) {
    recorded = body(t, e) == nullptr ? LastErrorMentions(mentions)
                                     : testing::AssertionFailure() << "the result is not null";
  };
  Call call(Recording(steps), AsList(tensors));
  const aclnnStatus status = call.Plan();
  ASSERT_TRUE(recorded) << aclGetRecentErrMsg();
  EXPECT_NE(status, ACL_SUCCESS);
  EXPECT_TRUE(LastErrorMentions(mentions));
  EXPECT_TRUE(call.IsUntouched());
}

void ExpectFaultyResult(const Body& body, const Arguments& tensors, const ref::Array& expected,
                        Mentions mentions, std::source_location where) {
  ExpectFault(CopyingOut(body, where), AsList(tensors, &expected), mentions, where);
}

void Inspect(const Arguments& tensors, const Steps& body) {
  Call call(Recording(body), AsList(tensors));
  Succeed(call.Plan());
}

void ComputingTest::SetUp() {
  if (!Computes()) GTEST_SKIP() << "legacy's ops return their arguments";
  DeviceTest::SetUp();
}

ref::Dims ToDims(const op::Dims& dims) { return {dims.begin(), dims.end()}; }

}  // namespace harness
