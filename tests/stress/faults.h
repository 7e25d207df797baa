// Fails each call of a kind in turn, every time in a new process.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>

#include "absl/functional/function_ref.h"
#include "acl/acl.h"
#include "tests/cuda_sim/control.h"

namespace harness {

using DeviceCall = opzero::cuda_sim::Call;

// One failure that is to come, in one of the library calls that are made through this.
class Fault {
 public:
  // The n-th call of this kind, or with none the n-th operator new. With 0 it never comes.
  Fault(std::optional<DeviceCall> kind, uint64_t n) : kind_(kind), calls_left_(n) {}

  // Whether `call` failed, which it may only if the failure came, and with a message that says so.
  bool Breaks(absl::FunctionRef<aclError()> call);
  // If it does, it must work the next time.
  void Retry(absl::FunctionRef<aclError()> call);

  uint64_t calls_left() const { return calls_left_; }
  bool was_reported() const { return was_reported_; }

 private:
  uint64_t Arm(uint64_t n) const;

  std::optional<DeviceCall> kind_;
  uint64_t calls_left_;
  bool was_reported_ = false;
};

// Makes its calls, checks their results, and releases all that it made.
using Scenario = std::function<void(Fault&)>;

// oneDNN does not free all that it had made when one of its own allocations throws.
enum class HostLeaks : uint8_t { kNone, kInOneDnn };

// The scenario passes whichever of its calls fails and again afterwards, and leaves no more behind
// than without a failure. On the simulator those are calls of every kind, among which `met` must
// occur; on the host they are operator new.
void ExpectSurvives(const Scenario& scenario, std::initializer_list<DeviceCall> met,
                    HostLeaks leaks = HostLeaks::kNone);

}  // namespace harness
