// Settings that clients make at start-up. opzero computes the same under all that it accepts.
#include <array>
#include <atomic>

#include "acl/acl_rt.h"
#include "api/acl/arguments.h"
#include "opdev/process/last_error.h"
#include "runtime/queues.h"

namespace opzero::runtime {
namespace {

constinit std::array<std::atomic<int64_t>, ACL_OPT_STRONG_CONSISTENCY + 1> system_options{};

std::atomic<int64_t>& SystemOption(aclSysParamOpt option) {
  RequireEnum(option, ACL_OPT_STRONG_CONSISTENCY, "option");
  return system_options[option];
}

}  // namespace

extern "C" {

aclError aclrtSetSysParamOpt(aclSysParamOpt option, int64_t value) {
  return Guard(__func__, [&] { SystemOption(option) = value; });
}

aclError aclrtCtxSetSysParamOpt(aclSysParamOpt option, int64_t value) {
  return Guard(__func__, [&] { SystemOption(option) = value; });
}

aclError aclrtGetSysParamOpt(aclSysParamOpt option, int64_t* value) {
  return Guard(__func__, [&] {
    int64_t& result = Result(value, "value");
    result = SystemOption(option);
  });
}

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode mode) {
  return Guard(__func__, [&] {
    RequireEnum(mode, ACL_RT_OVERFLOW_MODE_INFNAN, "mode");
    if (mode != ACL_RT_OVERFLOW_MODE_INFNAN) {
      op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED,
                   "floats overflow to infinity, and never saturate");
    }
  });
}

aclError aclrtSetOpExecuteTimeOut(uint32_t /*seconds*/) { return ACL_SUCCESS; }

aclError aclrtSetOpWaitTimeout(uint32_t /*seconds*/) { return ACL_SUCCESS; }

aclError aclrtSetStreamAttribute(aclrtStream stream, int /*attribute*/, void* value) {
  return Guard(__func__, [&] {
    RequireNotNull(value, "value");
    QueueOf(stream);
  });
}

// torch_npu calls this in every program. It asks for determinism, which collectives always have.
int HcclSetConfig(int /*option*/, int32_t /*value*/) { return 0; }

}  // extern "C"
}  // namespace opzero::runtime
