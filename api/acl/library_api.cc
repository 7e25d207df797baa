#include <atomic>

#include "acl/acl.h"
#include "api/acl/arguments.h"
#include "opdev/backend/device.h"
#include "opdev/data_type.h"
#include "opdev/graph/element.h"
#include "opdev/process/last_error.h"
#include "opzero/runtime.h"
#include "runtime/captures.h"

namespace opzero::runtime {
namespace {

enum class Phase : uint8_t { kNew, kInitialized, kFinalized };

constinit std::atomic<Phase> phase = Phase::kNew;

}  // namespace

extern "C" {

aclError aclInit(const char* /*configPath*/) {
  return Guard(__func__, [] {
    if (phase.exchange(Phase::kInitialized) == Phase::kInitialized) {
      op::FailWith(ACL_ERROR_REPEAT_INITIALIZE, "it has already been called");
    }
  });
}

aclError aclFinalize() {
  return Guard(__func__, [] {
    if (phase.exchange(Phase::kFinalized) == Phase::kFinalized) {
      op::FailWith(ACL_ERROR_REPEAT_FINALIZE, "it has already been called");
    }
    WaitForAllDevices();
  });
}

// Clients match this against a list of the chips that they know.
const char* aclrtGetSocName() { return "Ascend910B3"; }

aclError aclrtGetVersion(int32_t* major, int32_t* minor, int32_t* patch) {
  return Guard(__func__, [&] {
    Result(major, "major") = 1;
    Result(minor, "minor") = 0;
    Result(patch, "patch") = 0;
  });
}

aclError opzGetBackendVersion(int32_t* version) {
  return Guard(__func__, [&] { Result(version, "version") = ActiveRuntime().Version(); });
}

aclError aclrtGetRunMode(aclrtRunMode* mode) {
  return Guard(__func__, [&] { Result(mode, "mode") = ACL_HOST; });
}

size_t aclDataTypeSize(aclDataType type) { return op::SizeOf(op::ToDataType(type)); }

float aclFloat16ToFloat(aclFloat16 value) { return element::ToFloat(element::Half{value}); }

aclFloat16 aclFloatToFloat16(float value) { return element::ToHalf(value).bits; }

}  // extern "C"
}  // namespace opzero::runtime
