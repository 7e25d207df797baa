#include "tests/cuda_sim/control.h"

#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/scheduler.h"

namespace opzero::cuda_sim {
namespace {

template <typename Body>
auto Locked(Body body) {
  auto& machine = Global<Machine>();
  const std::scoped_lock lock(machine.mutex);
  return body(machine);
}

}  // namespace

uint64_t LaunchCount() {
  return Locked([](Machine& machine) { return machine.launches; });
}

uint64_t KernelRunCount() {
  return Locked([](Machine& machine) { return machine.kernel_runs; });
}

uint64_t CompilationCount() {
  return Locked([](Machine& machine) { return machine.compilations; });
}

size_t LiveAllocationCount() {
  return Locked([](Machine&) { return Global<AddressSpace>().live_count(); });
}

size_t LiveHandleCount() {
  return Locked([](Machine& machine) { return machine.live_handles; });
}

void SetReverseOrder(bool reverse) {
  Locked([=](Machine& machine) { machine.reverse_order = reverse; });
}

uint64_t FailNth(Call call, uint64_t n) {
  return Locked(
      [=](Machine& machine) { return std::exchange(machine.calls_until_failure[call], n); });
}

std::string TakeFault() {
  return Locked([](Machine& machine) {
    if (!machine.fault) return std::string();
    std::string message = machine.fault->what();
    Global<Scheduler>().DropQueuedWork();
    machine.fault.reset();
    return message;
  });
}

}  // namespace opzero::cuda_sim
