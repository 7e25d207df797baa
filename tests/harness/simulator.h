// The CUDA simulator's controls, for suites that are compiled once and linked with every flavor.
// Without the simulator the counts are 0 and the settings do nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace harness {

bool IsSimulated();

uint64_t SimulatedLaunches();
uint64_t SimulatedCompilations();
void SetReverseOrder(bool reverse);
// What the simulator caught a kernel doing, if anything. Taking it makes the device usable again.
std::string TakeSimulatedFault();

// These two need the simulator.
void* AllocateSimulatedFlush(size_t bytes, bool at_end);
void FreeSimulatedFlush(void* address);

}  // namespace harness
