// Cases for level-0 calls, which run as the body of an operator written like anyone's.
//
//   ExpectResult(L0(l0op::Add(t[0], t[1], e)), {x, y}, ref::Add(x, y));
#pragma once

#include <functional>
#include <source_location>
#include <span>

#include "opdev/op_executor.h"
#include "tests/harness/expect.h"

// A Body that returns an expression of the tensors `t` and the executor `e`.
#define L0(...)                               \
  [&]([[maybe_unused]] ::harness::Operands t, \
      [[maybe_unused]] aclOpExecutor* e) -> const aclTensor* { return __VA_ARGS__; }

namespace harness {

using Operands = std::span<const aclTensor* const>;
using Body = std::function<const aclTensor*(Operands t, aclOpExecutor* e)>;

// The body's result has exactly the shape and dtype of `expected`, and passes ExpectRuns when it is
// copied out.
void ExpectResult(const Body& body, const Arguments& tensors, const ref::Array& expected,
                  const Cost& cost = {},
                  std::source_location where = std::source_location::current());

// For a body that writes its tensors itself: those made with Out, InOut or Becomes.
void ExpectWrites(const Body& body, const Arguments& tensors, const Cost& cost = {},
                  std::source_location where = std::source_location::current());

// The body returns null and has recorded a message, which the operator fails with too. On legacy,
// which checks nothing, the operator succeeds and does nothing.
void ExpectError(const Body& body, const Arguments& tensors, Mentions mentions,
                 std::source_location where = std::source_location::current());

// As ExpectResult, but the run reports a fault as ExpectFault requires.
void ExpectFaultyResult(const Body& body, const Arguments& tensors, const ref::Array& expected,
                        Mentions mentions,
                        std::source_location where = std::source_location::current());

// Records a body that makes its own assertions about descriptors. Phase 1 must succeed.
void Inspect(const Arguments& tensors,
             const std::function<void(Operands t, aclOpExecutor* e)>& body);

// The fixture for what legacy's ops do not do, such as work out a result's descriptor.
class ComputingTest : public DeviceTest {
 protected:
  void SetUp() override;
};

ref::Dims ToDims(const op::Dims& dims);

}  // namespace harness
