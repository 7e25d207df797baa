#include "tests/harness/simulator.h"

#include "tests/cuda_sim/control.h"
#include "tests/harness/device.h"

// Weak, so that the other flavors link without them.
// NOLINTBEGIN(readability-redundant-declaration)
namespace opzero::cuda_sim {
[[gnu::weak]] uint64_t LaunchCount();
[[gnu::weak]] uint64_t CompilationCount();
[[gnu::weak]] void SetReverseOrder(bool reverse);
[[gnu::weak]] std::string TakeFault();
[[gnu::weak]] void* AllocateFlush(size_t bytes, Edge edge);
[[gnu::weak]] void FreeFlush(void* address);
}  // namespace opzero::cuda_sim
// NOLINTEND(readability-redundant-declaration)

namespace harness {

namespace sim = opzero::cuda_sim;

bool IsSimulated() { return IsFlavor("cuda_sim"); }

uint64_t SimulatedLaunches() { return IsSimulated() ? sim::LaunchCount() : 0; }

uint64_t SimulatedCompilations() { return IsSimulated() ? sim::CompilationCount() : 0; }

void SetReverseOrder(bool reverse) {
  if (IsSimulated()) sim::SetReverseOrder(reverse);
}

std::string TakeSimulatedFault() { return IsSimulated() ? sim::TakeFault() : ""; }

void* AllocateSimulatedFlush(size_t bytes, bool at_end) {
  return sim::AllocateFlush(bytes, at_end ? sim::Edge::kEnd : sim::Edge::kStart);
}

void FreeSimulatedFlush(void* address) { sim::FreeFlush(address); }

}  // namespace harness
