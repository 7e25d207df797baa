#include "tests/cuda_sim/real_nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <filesystem>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tests/cuda_sim/machine.h"

namespace opzero::cuda_sim {
namespace {

std::string LibraryPath() { return Environment("OPZERO_SIM_NVRTC"); }

uint64_t SamplePeriod() {
  uint64_t period = 0;
  const bool is_set = absl::SimpleAtoi(Environment("OPZERO_SIM_NVRTC_SAMPLE"), &period);
  return is_set && period > 0 ? period : 1;
}

struct Families {
  absl::flat_hash_set<std::string> seen;
};

void* OpenLibrary(const std::string& path) {
  // Its calls to its own functions must not find ours, which have the same names.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  if (library == nullptr) throw CompileError(absl::StrCat("OPZERO_SIM_NVRTC: ", dlerror()));
  return library;
}

template <typename Function>
Function* Lookup(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == nullptr) throw CompileError(absl::StrCat("OPZERO_SIM_NVRTC lacks ", name));
  return reinterpret_cast<Function*>(function);
}

// ptxas reports on each function: "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads".
void RequireNoSpill(const std::string& log, int architecture) {
  if (!absl::StrContains(log, "ptxas info")) throw CompileError("ptxas gave no report:\n" + log);
  for (const std::string_view line : absl::StrSplit(log, '\n')) {
    if (absl::StrContains(line, "spill stores") &&
        !absl::StrContains(line, " 0 bytes spill stores")) {
      throw CompileError(absl::StrCat("registers spill on sm_", architecture, ":\n", log));
    }
  }
}

// ptxas keeps to the registers that launch bounds leave, but overlooks shared memory.
void RequireRoomForBlocks(const Occupancy& use, int architecture) {
  if (use.resident_blocks >= use.wanted_blocks) return;
  throw CompileError(absl::StrCat(use.kernel, " asks for ", use.wanted_blocks,
                                  " blocks to a multiprocessor, but with ", use.registers,
                                  " registers and ", use.shared_bytes, " bytes of shared memory ",
                                  use.resident_blocks, " fit on sm_", architecture));
}

// ptxas 13.0 loses a negation when it joins two maxima or minima for sm_90, and leaves -(-32768)
// and its absolute value unwrapped.
void RequireNoMiscompiledNegation(const std::string& ptx) {
  using Registers = absl::flat_hash_set<std::string_view>;
  Registers negations;
  Registers extremes;
  Registers extremes_of_negations;
  for (const std::string_view line : absl::StrSplit(ptx, '\n')) {
    const std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t,;"), absl::SkipEmpty());
    if (words.size() < 3) continue;
    const auto takes = [&](const Registers& registers) {
      return registers.contains(words[2]) || registers.contains(words.back());
    };
    bool miscompiled = words[0] == "neg.s16" || words[0] == "abs.s16";
    if (words[0] == "neg.s32") negations.insert(words[1]);
    if (words[0] == "max.s32" || words[0] == "min.s32") {
      miscompiled = takes(extremes_of_negations) || (takes(negations) && takes(extremes));
      (takes(negations) ? extremes_of_negations : extremes).insert(words[1]);
    }
    if (miscompiled) throw CompileError(absl::StrCat("ptxas may mistranslate a negation at", line));
  }
}

struct Result {
  bool succeeded;
  MachineCode code;
};

struct Watch {
  std::function<void(const MachineCode&)> watcher;
};

Result Compile(void* library, const Source& source, int architecture, bool with_report) {
#define OPZ_REAL(name) Lookup<decltype(name)>(library, #name)
  std::vector<const char*> names;
  std::vector<const char*> headers;
  for (const auto& [name, text] : source.headers) {
    names.push_back(name.c_str());
    headers.push_back(text.c_str());
  }
  nvrtcProgram program = nullptr;
  if (OPZ_REAL(nvrtcCreateProgram)(&program, source.text.c_str(), "kernel.cu",
                                   static_cast<int>(names.size()), headers.data(),
                                   names.data()) != NVRTC_SUCCESS) {
    throw CompileError("NVRTC cannot create the program");
  }
  const absl::Cleanup destroy = [&, release = OPZ_REAL(nvrtcDestroyProgram)] { release(&program); };

  const std::string target = absl::StrCat("--gpu-architecture=sm_", architecture);
  // NVRTC's own cache would skip ptxas, and so its report.
  std::vector<const char*> options = {target.c_str(), "--no-cache"};
  if (with_report) options.push_back("--ptxas-options=-v");
  for (const std::string& option : source.options) options.push_back(option.c_str());
  const nvrtcResult result =
      OPZ_REAL(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());

  size_t size = 1;
  OPZ_REAL(nvrtcGetProgramLogSize)(program, &size);
  std::string log(size - 1, '\0');
  OPZ_REAL(nvrtcGetProgramLog)(program, log.data());
  std::string ptx;
  if (OPZ_REAL(nvrtcGetPTXSize)(program, &size) == NVRTC_SUCCESS && size > 0) {
    ptx.resize(size - 1);
    OPZ_REAL(nvrtcGetPTX)(program, ptx.data());
  }
#undef OPZ_REAL
  return {result == NVRTC_SUCCESS, {std::move(ptx), std::move(log)}};
}

MachineCode Check(void* library, const Source& source, int architecture) {
  Result result = Compile(library, source, architecture, /*with_report=*/true);
  if (!result.succeeded) {
    // In NVRTC 13.0 the report takes the place of ptxas's errors.
    throw CompileError(
        absl::StrCat("NVRTC failed for sm_", architecture, ":\n",
                     Compile(library, source, architecture, /*with_report=*/false).code.report));
  }
  RequireNoSpill(result.code.report, architecture);
  RequireNoMiscompiledNegation(result.code.ptx);
  result.code.kernels = OccupancyOf(result.code.ptx, result.code.report, architecture);
  for (const Occupancy& use : result.code.kernels) RequireRoomForBlocks(use, architecture);
  return std::move(result.code);
}

}  // namespace

bool ChecksWithRealNvrtc() { return !LibraryPath().empty() && SamplePeriod() == 1; }

bool IsChosenForRealNvrtc(const Source& source) {
  if (LibraryPath().empty()) return false;
  std::string family;
  for (const auto& [name, text] : source.headers) absl::StrAppend(&family, name, " ");
  auto& machine = Global<Machine>();
  const std::scoped_lock lock(machine.mutex);
  const bool is_first = Global<Families>().seen.insert(family).second;
  // Texts that differ little differ in the digest's top bits.
  return is_first || AsksForSeveralBlocks(source.text) ||
         (source.Hash().high() >> 32) % SamplePeriod() == 0;
}

void WatchMachineCode(std::function<void(const MachineCode&)> watcher) {
  Global<Watch>().watcher = std::move(watcher);
}

void CheckWithRealNvrtc(const Source& source, const CompileCache& cache) {
  const std::string path = LibraryPath();
  // The file stands for the version, so that a cached result need not load the library.
  std::error_code error;
  Digest key = source.Hash();
  key.Add(absl::StrCat(path, " ", std::filesystem::file_size(path, error)));
  for (const int architecture : kArchitectures) key.Add(absl::StrCat(architecture));
  const auto& watcher = Global<Watch>().watcher;
  if (!watcher && cache.Find(key)) return;

  void* library = OpenLibrary(path);
  std::vector<std::future<MachineCode>> checks;
  checks.reserve(kArchitectures.size());
  for (const int architecture : kArchitectures) {
    checks.push_back(std::async(std::launch::async, Check, library, source, architecture));
  }
  for (std::future<MachineCode>& check : checks) {
    const MachineCode code = check.get();
    if (watcher) watcher(code);
  }
  cache.Store(key, "");
}

}  // namespace opzero::cuda_sim
