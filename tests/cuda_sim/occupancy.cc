#include "tests/cuda_sim/occupancy.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/cuda_sim/source.h"

namespace opzero::cuda_sim {
namespace {

// Empty if there is no such marker.
std::string_view After(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + marker.size());
}

std::string_view Before(std::string_view text, std::string_view marker) {
  return text.substr(0, text.find(marker));
}

// The number that the text starts with, or 0.
int LeadingNumber(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

int RoundedUp(int amount, int unit) { return (amount + unit - 1) / unit * unit; }

int ResidentBlocks(int threads, int registers, int shared_bytes, int architecture) {
  constexpr int kWarpThreads = 32;
  constexpr int kMostWarps = 64;
  constexpr int kMostBlocks = 32;
  // A warp's registers all lie with one of the schedulers.
  constexpr int kSchedulers = 4;
  constexpr int kSchedulerRegisters = 16384;
  constexpr int kRegisterUnit = 256;
  constexpr int kSharedUnit = 128;
  constexpr int kReservedSharedBytes = 1024;  // For each block.
  const int all_shared_bytes = (architecture == 80 ? 164 : 228) * 1024;

  const int warp_registers = RoundedUp(registers * kWarpThreads, kRegisterUnit);
  const int warps = std::min(kMostWarps, kSchedulers * (kSchedulerRegisters / warp_registers));
  return std::min({kMostBlocks, warps * kWarpThreads / RoundedUp(threads, kWarpThreads),
                   all_shared_bytes / RoundedUp(shared_bytes + kReservedSharedBytes, kSharedUnit)});
}

}  // namespace

bool AsksForSeveralBlocks(std::string_view text) {
  while (!(text = After(text, "__launch_bounds__(")).empty()) {
    const std::string_view blocks = After(Before(text, ")"), ", ");
    if (!blocks.empty() && blocks != "1") return true;
  }
  return false;
}

// The report has "Used 64 registers, used 1 barriers, 2048 bytes smem" for each kernel.
std::vector<Occupancy> OccupancyOf(std::string_view ptx, std::string_view report,
                                   int architecture) {
  std::vector<Occupancy> kernels;
  while (!(ptx = After(ptx, ".entry ")).empty()) {
    const std::string_view name = Before(ptx, "(");
    const std::string_view directives = Before(ptx, "{");
    const int threads = LeadingNumber(After(directives, ".maxntid "));
    if (threads == 0) continue;
    const std::string_view usage =
        Before(After(After(report, absl::StrCat("entry function '", name, "'")), "Used "), "\n");
    const int registers = LeadingNumber(usage);
    if (registers == 0)
      throw CompileError(absl::StrCat("ptxas is silent on ", name, ":\n", report));
    int shared_bytes = 0;
    for (const std::string_view item : absl::StrSplit(usage, ", ")) {
      if (absl::EndsWith(item, " bytes smem")) shared_bytes = LeadingNumber(item);
    }
    kernels.push_back({std::string(name), registers, shared_bytes,
                       std::max(1, LeadingNumber(After(directives, ".minnctapersm "))),
                       ResidentBlocks(threads, registers, shared_bytes, architecture)});
  }
  return kernels;
}

}  // namespace opzero::cuda_sim
