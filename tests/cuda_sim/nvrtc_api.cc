// NVRTC's calls.
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <future>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "tests/cuda_sim/host_compiler.h"
#include "tests/cuda_sim/image.h"
#include "tests/cuda_sim/machine.h"
#include "tests/cuda_sim/real_nvrtc.h"

namespace opzero::cuda_sim {
namespace {

// No NVRTC has it, so a client's cache keeps the simulator's entries apart from real ones.
constexpr int kMajorVersion = 1013;
constexpr std::array kSupportedArchitectures = {75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121};

struct Program {
  Source source;
  std::string log;
  std::string image;
};

Program& ProgramOf(nvrtcProgram program) { return *reinterpret_cast<Program*>(program); }

// Takes the architecture out of the options. 0 if there is none that gives a cubin.
int TakeArchitecture(std::vector<std::string>& options) {
  int architecture = 0;
  std::erase_if(options, [&](std::string_view option) {
    if (!absl::ConsumePrefix(&option, "--gpu-architecture=") &&
        !absl::ConsumePrefix(&option, "-arch=")) {
      return false;
    }
    if (!absl::ConsumePrefix(&option, "sm_") || !absl::SimpleAtoi(option, &architecture)) {
      architecture = 0;
    }
    return true;
  });
  return std::ranges::count(kSupportedArchitectures, architecture) != 0 ? architecture : 0;
}

void CountCompilation() {
  auto& machine = Global<Machine>();
  const std::scoped_lock lock(machine.mutex);
  ++machine.compilations;
  if (machine.ShouldFail(Call::kCompilation)) {
    throw CompileError("the compilation failed, as the test asked");
  }
}

std::string Compile(const Source& source, int architecture) {
  static const CompileCache& cache = *new CompileCache(Environment("OPZERO_SIM_CACHE"));
  std::future<std::string> object =
      std::async(std::launch::async, [&] { return CompileForHost(source, architecture, cache); });
  if (IsChosenForRealNvrtc(source)) CheckWithRealNvrtc(source, cache);
  return PackImage({architecture, object.get()});
}

// With `terminator` 1 for a C string, and 0 for bytes.
nvrtcResult GetSize(nvrtcProgram program, std::string Program::* text, size_t terminator,
                    size_t* size) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (size == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *size = (ProgramOf(program).*text).size() + terminator;
  return NVRTC_SUCCESS;
}

nvrtcResult Get(nvrtcProgram program, std::string Program::* text, size_t terminator, char* out) {
  if (program == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (out == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  const std::string& value = ProgramOf(program).*text;
  std::copy_n(value.c_str(), value.size() + terminator, out);
  return NVRTC_SUCCESS;
}

}  // namespace

extern "C" {

const char* nvrtcGetErrorString(nvrtcResult result) {
  switch (result) {
#define OPZ_NAME(code) \
  case code:           \
    return #code
    OPZ_NAME(NVRTC_SUCCESS);
    OPZ_NAME(NVRTC_ERROR_COMPILATION);
    OPZ_NAME(NVRTC_ERROR_INVALID_INPUT);
    OPZ_NAME(NVRTC_ERROR_INVALID_OPTION);
    OPZ_NAME(NVRTC_ERROR_INVALID_PROGRAM);
#undef OPZ_NAME
    default:
      return "an error that the simulator never returns";
  }
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  if (major == nullptr || minor == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *major = kMajorVersion;
  // Nor does that cache hand an unchecked kernel to a test, or an old one to a newer simulator.
  *minor = static_cast<int>(HostRecipe().high() % 500'000) * 2 + (ChecksWithRealNvrtc() ? 1 : 0);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetNumSupportedArchs(int* numArchs) {
  if (numArchs == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  *numArchs = kSupportedArchitectures.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetSupportedArchs(int* supportedArchs) {
  if (supportedArchs == nullptr) return NVRTC_ERROR_INVALID_INPUT;
  std::ranges::copy(kSupportedArchitectures, supportedArchs);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* prog, const char* src, const char* /*name*/,
                               int numHeaders, const char* const* headers,
                               const char* const* includeNames) {
  if (prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (src == nullptr || numHeaders < 0 ||
      (numHeaders > 0 && (headers == nullptr || includeNames == nullptr))) {
    return NVRTC_ERROR_INVALID_INPUT;
  }
  Source source = {src};
  for (int i = 0; i < numHeaders; ++i) source.headers.emplace(includeNames[i], headers[i]);
  source.DropUnusedHeaders();
  *prog = reinterpret_cast<nvrtcProgram>(new Program{std::move(source)});
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* prog) {
  if (prog == nullptr || *prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  delete &ProgramOf(std::exchange(*prog, nullptr));
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram prog, int numOptions, const char* const* options) {
  if (prog == nullptr) return NVRTC_ERROR_INVALID_PROGRAM;
  if (numOptions < 0 || (numOptions > 0 && options == nullptr)) return NVRTC_ERROR_INVALID_INPUT;
  Program& program = ProgramOf(prog);
  program.log.clear();
  program.image.clear();
  program.source.options.assign(options, options + numOptions);
  const int architecture = TakeArchitecture(program.source.options);
  if (architecture == 0) {
    program.log = "the simulator needs --gpu-architecture=sm_XX, with a number that NVRTC knows";
    return NVRTC_ERROR_INVALID_OPTION;
  }
  try {
    CountCompilation();
    program.image = Compile(program.source, architecture);
    return NVRTC_SUCCESS;
  } catch (const std::exception& error) {
    program.log = error.what();
    return NVRTC_ERROR_COMPILATION;
  }
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram prog, size_t* logSizeRet) {
  return GetSize(prog, &Program::log, 1, logSizeRet);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram prog, char* log) {
  return Get(prog, &Program::log, 1, log);
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram prog, size_t* cubinSizeRet) {
  return GetSize(prog, &Program::image, 0, cubinSizeRet);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram prog, char* cubin) {
  return Get(prog, &Program::image, 0, cubin);
}

// A cubin is all that the simulator makes.
nvrtcResult nvrtcGetPTXSize(nvrtcProgram /*prog*/, size_t* /*ptxSizeRet*/) {
  return NVRTC_ERROR_INVALID_PROGRAM;
}

nvrtcResult nvrtcGetPTX(nvrtcProgram /*prog*/, char* /*ptx*/) {
  return NVRTC_ERROR_INVALID_PROGRAM;
}

}  // extern "C"

}  // namespace opzero::cuda_sim
