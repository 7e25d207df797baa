#include "tests/harness/expect.h"

#include <cctype>
#include <exception>
#include <sstream>
#include <stdexcept>
#include <string>

#include "aclnnop/aclnn_copy.h"
#include "tests/harness/call.h"
#include "tests/harness/simulator.h"
#include "tests/reference/samples.h"

namespace harness {
namespace {

// A check that fails throws, which ends that call's checks and leaves the case running.
template <typename... Parts>
void Check(bool condition, const Parts&... parts) {
  if (condition) return;
  std::ostringstream text;
  (text << ... << parts);
  throw std::runtime_error(text.str());
}

void Check(const testing::AssertionResult& result) { Check(bool{result}, result.message()); }

// `checks` keeps `stage` saying what it is doing.
void Report(const Operator& op, const Arguments& arguments, const std::source_location& where,
            const std::function<void(std::string& stage)>& checks) {
  std::string stage = "planning";
  try {
    checks(stage);
  } catch (const std::exception& failure) {
    ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line()))
        << Describe(op, arguments) << '\n'
        << stage << ": " << failure.what();
  }
  SetReverseOrder(false);
}

bool HasWords(std::string_view text, std::string_view words) {
  const auto is_word_at = [&](size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  for (size_t at = text.find(words); at != std::string_view::npos; at = text.find(words, at + 1)) {
    if (!is_word_at(at - 1) && !is_word_at(at + words.size())) return true;
  }
  return false;
}

// Returns the status of the launch or, if that succeeds, of the synchronisation.
aclnnStatus Finish(Call& call, const Stream& stream) {
  const uint64_t announced = call.LaunchCount();
  const uint64_t before = SimulatedLaunches();
  const aclnnStatus launched = call.Launch(stream);
  call.DestroyDescriptors();
  const aclnnStatus status =
      launched != ACL_SUCCESS ? launched : aclrtSynchronizeStream(stream.get());
  const std::string fault = TakeSimulatedFault();
  Check(fault.empty(), "the simulator caught this: ", fault);
  const uint64_t seen = SimulatedLaunches() - before;
  Check(!IsSimulated() || launched != ACL_SUCCESS || seen == announced, "the simulator saw ", seen,
        " launches, but opzGetLaunchCount says ", announced);
  return status;
}

void Run(Call& call, const Stream& stream) {
  Succeed(Finish(call, stream));
  Check(call.HasResults());
}

void Plan(Call& call, const Cost& cost) {
  Succeed(call.Plan());
  const Cost& wanted = Computes() ? cost : kNoLaunch;
  const uint64_t launches = call.LaunchCount();
  const uint64_t workspace = call.workspace_size();
  Check(launches == wanted.launches.value_or(launches), "the plan has ", launches,
        " launches, not ", wanted.launches.value_or(0));
  Check(workspace == wanted.workspace.value_or(workspace), "the plan has a workspace of ",
        workspace, " bytes, not ", wanted.workspace.value_or(0));
}

void CheckShortWorkspaceRefused(Call& call, const Stream& stream) {
  if (call.workspace_size() == 0) return;
  Check(call.Launch(stream, call.workspace_size() - 1) != ACL_SUCCESS, "it was accepted");
  Succeed(aclrtSynchronizeStream(stream.get()));
  Check(call.IsUntouched());
}

void CheckRefusal(const Operator& op, aclnnStatus status, aclnnStatus wanted, Mentions mentions) {
  Check(status != ACL_SUCCESS, "the call was accepted");
  const std::string_view message = aclGetRecentErrMsg();
  Check(status == wanted, "the status is ", status, ", not ", wanted, ": ", message);
  Check(message.starts_with(op.name + ": "),
        "the message does not start with the operator: ", message);
  Check(LastErrorMentions(mentions));
}

void ExpectStatus(const Operator& op, const Arguments& arguments, aclnnStatus status,
                  Mentions mentions, const std::source_location& where) {
  Report(op, arguments, where, [&](std::string&) {
    Call call(op, arguments);
    CheckRefusal(op, call.Plan(), status, mentions);
    Check(call.executor() == nullptr, "there is an executor all the same");
    Succeed(aclrtSynchronizeDevice());
    Check(call.IsUntouched());
  });
}

void CheckStreamWorks(const Stream& stream) {
  const ref::Array values = ref::Iota(ACL_FLOAT, {5});
  Call copy(OP(aclnnInplaceCopy), {Out(values), values});
  Succeed(copy.Plan());
  Run(copy, stream);
}

}  // namespace

void ExpectRuns(const Operator& op, const Arguments& arguments, const Cost& cost,
                std::source_location where) {
  Report(op, arguments, where, [&](std::string& stage) {
    const Stream stream;
    Call call(op, arguments);
    Plan(call, cost);
    call.MakeRepeatable();
    stage = "with a workspace one byte short";
    CheckShortWorkspaceRefused(call, stream);
    stage = "first run";
    Run(call, stream);

    stage = "second run";
    const Bytes first = call.Snapshot();
    call.Reset();
    SetReverseOrder(true);
    Succeed(Finish(call, stream));
    SetReverseOrder(false);
    Check(call.HasResults());
    Check(call.Snapshot() == first, "the bits differ from the first run's");

    for (const Placement placement : {Placement::kBeforeGuardPage, Placement::kAfterGuardPage}) {
      stage = placement == Placement::kBeforeGuardPage ? "from the plan cache, at a page's end"
                                                       : "from the plan cache, at a page's start";
      Call cached(op, arguments, HasGuardPages() ? placement : Placement::kBetweenGuardBytes);
      Plan(cached, cost);
      Run(cached, stream);
    }
  });
}

void ExpectRefused(const Operator& op, const Arguments& arguments, Mentions mentions,
                   std::source_location where) {
  ExpectStatus(op, arguments, ACLNN_ERR_PARAM_INVALID, mentions, where);
}

void ExpectTypeRefused(const Operator& op, const Arguments& arguments, Mentions mentions,
                       std::source_location where) {
  ExpectStatus(op, arguments, ACLNN_ERR_UNSUPPORTED_TYPE, mentions, where);
}

void ExpectNullsRefused(const Operator& op, const Arguments& arguments, Mentions names,
                        std::source_location where) {
  Report(op, arguments, where, [&](std::string& stage) {
    CheckArgumentCount(names.size(), arguments.size());
    Call call(op, arguments);
    Succeed(call.Plan());
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    for (size_t i = 0; i < names.size(); ++i) {
      const std::string_view name = names.begin()[i];
      if (name.empty()) continue;
      stage = "with a null " + std::string(name);
      std::vector<Handle> handles = call.handles();
      handles[i] = {};
      CheckRefusal(op, op.plan(handles, &size, &executor), ACLNN_ERR_PARAM_NULLPTR, {name, "null"});
    }
    stage = "with a null result pointer";
    CheckRefusal(op, op.plan(call.handles(), nullptr, &executor), ACLNN_ERR_PARAM_NULLPTR,
                 {"workspaceSize", "null"});
    CheckRefusal(op, op.plan(call.handles(), &size, nullptr), ACLNN_ERR_PARAM_NULLPTR,
                 {"executor", "null"});
    Check(executor == nullptr, "there is an executor all the same");
    Check(call.IsUntouched());
  });
}

void ExpectFault(const Operator& op, const Arguments& arguments, Mentions mentions,
                 std::source_location where) {
  Report(op, arguments, where, [&](std::string& stage) {
    const Stream stream;
    for (const Placement placement :
         {Placement::kBetweenGuardBytes, Placement::kBeforeGuardPage, Placement::kAfterGuardPage}) {
      stage = "running into the fault";
      Call call(op, arguments, HasGuardPages() ? placement : Placement::kBetweenGuardBytes);
      Plan(call, {});
      const aclnnStatus status = Finish(call, stream);
      if (Computes()) {
        Check(status != ACL_SUCCESS, "no fault was reported");
        Check(LastErrorMentions(mentions));
      } else {
        Succeed(status);
      }
      Check(call.HasResults());
      stage = "after the fault";
      CheckStreamWorks(stream);
    }
  });
}

testing::AssertionResult LastErrorMentions(Mentions mentions) {
  const std::string_view message = aclGetRecentErrMsg();
  for (const std::string_view words : mentions) {
    if (!HasWords(message, words)) {
      return testing::AssertionFailure() << "the message lacks \"" << words << "\": " << message;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace harness
