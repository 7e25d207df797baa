#include "runtime/devices.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "opdev/error.h"

namespace opzero::runtime {
namespace {

constinit std::array<std::atomic<bool>, kMaxDevices> used{};

}  // namespace

int DeviceCount() { return std::min(ActiveRuntime().CountDevices(), kMaxDevices); }

void RequireDevice(int64_t device) {
  const int count = DeviceCount();
  if (device < 0 || device >= count) {
    op::FailWith(ACL_ERROR_RT_INVALID_DEVICEID, "there is no device ", device,
                 "; the device count is ", count);
  }
}

int UseDevice(int64_t device) {
  RequireDevice(device);
  used[device] = true;
  return static_cast<int>(device);
}

bool IsUsed(int device) { return used[device]; }

}  // namespace opzero::runtime
