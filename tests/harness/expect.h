// What a case can expect of a call. Each function reports at most one failure, at its caller's
// line.
//
//   const ref::Array x = ref::Random(ACL_FLOAT16, {33, 47}), y = ref::Random(ACL_FLOAT, {47});
//   ExpectRuns(OP(aclnnAdd), {In(x, kPermuted), y, 2, Out(ref::Add(x, y, 2), kGapped)},
//   kOneLaunch); ExpectRefused(OP(aclnnAdd), {x, y, 2, Blank(ACL_FLOAT, {33})}, {"out", "[33]",
//   "[33, 47]"});
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <source_location>
#include <string_view>

#include "tests/harness/operator.h"

namespace harness {

// Parts of a message: names and values, each of which must appear as whole words.
using Mentions = std::initializer_list<std::string_view>;

// What the plan must be like. On legacy it never has launches or a workspace.
struct Cost {
  std::optional<uint64_t> launches;
  std::optional<uint64_t> workspace;
};

inline constexpr Cost kNoLaunch = {.launches = 0, .workspace = 0};
inline constexpr Cost kOneLaunch = {.launches = 1, .workspace = 0};
inline constexpr Cost kNoWorkspace = {.workspace = 0};

// The outputs get their expected values and nothing else changes:
// - as first planned, and with a workspace one byte short refused before that;
// - again by the same executor, with the same bits, in the workspace that the first run left, and
//   on the simulator with blocks and threads reversed;
// - from the plan cache, with every buffer's end and then its start against a guard page.
// On the simulator the launches seen must number what opzGetLaunchCount says.
void ExpectRuns(const Operator& op, const Arguments& arguments, const Cost& cost = {},
                std::source_location where = std::source_location::current());

// Phase 1 fails with ACLNN_ERR_PARAM_INVALID and a message that starts with the operator's name,
// and nothing is written.
void ExpectRefused(const Operator& op, const Arguments& arguments, Mentions mentions,
                   std::source_location where = std::source_location::current());
// The same, with ACLNN_ERR_UNSUPPORTED_TYPE.
void ExpectTypeRefused(const Operator& op, const Arguments& arguments, Mentions mentions,
                       std::source_location where = std::source_location::current());

// `arguments` are valid, but with any one of them that is named here null, they are refused by that
// name. An empty name stands for a number or an optional argument. The same goes for the two
// pointers that phase 1 writes through.
void ExpectNullsRefused(const Operator& op, const Arguments& arguments, Mentions names,
                        std::source_location where = std::source_location::current());

// The launch or the next synchronisation fails, the outputs still get their expected values,
// nothing else changes, and the stream goes on working. On legacy there is no fault.
void ExpectFault(const Operator& op, const Arguments& arguments, Mentions mentions,
                 std::source_location where = std::source_location::current());

// Whether the thread's last error message has all of these.
testing::AssertionResult LastErrorMentions(Mentions mentions);

}  // namespace harness
