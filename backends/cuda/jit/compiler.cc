#include "backends/cuda/jit/compiler.h"

#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "opdev/error.h"

namespace opzero::cuda {
namespace {

constexpr Header kCommonHeaders[] = {
#include "backends/cuda/jit/common_headers.inc"
};

std::vector<Header> HeadersOf(const KernelSource& source) {
  std::vector<Header> headers(std::begin(kCommonHeaders), std::end(kCommonHeaders));
  headers.insert(headers.end(), source.headers.begin(), source.headers.end());
  return headers;
}

std::vector<std::string> OptionsFor(int architecture) {
  // Contraction would make a fused chain round differently from its parts.
  return {absl::StrCat("--gpu-architecture=sm_", architecture), "--fmad=false", "-default-device",
          "-std=c++20"};
}

void CheckNvrtc(nvrtcResult result, std::string_view call) {
  if (result != NVRTC_SUCCESS) {
    op::FailWith(ACLNN_ERR_INTERNAL, call, ": ", nvrtcGetErrorString(result));
  }
}

}  // namespace

Compilation::Compilation(const KernelSource& source, int architecture,
                         std::span<const char* const> extra_options) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : HeadersOf(source)) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  CheckNvrtc(nvrtcCreateProgram(&program, source.text.c_str(), (source.entry + ".cu").c_str(),
                                static_cast<int>(names.size()), texts.data(), names.data()),
             "nvrtcCreateProgram");
  program_.reset(program);

  const std::vector<std::string> usual_options = OptionsFor(architecture);
  std::vector<const char*> options(extra_options.begin(), extra_options.end());
  for (const std::string& option : usual_options) options.push_back(option.c_str());
  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  if (result != NVRTC_SUCCESS) {
    op::FailWith(ACLNN_ERR_INTERNAL, "NVRTC could not compile the kernel ", source.entry,
                 " for sm_", architecture, ": ", nvrtcGetErrorString(result), "\n", Log());
  }
}

std::string Compilation::Log() const {
  std::string log = Output(nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  if (log.ends_with('\0')) log.pop_back();
  return log;
}

std::string Compilation::Output(nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                                nvrtcResult (*get)(nvrtcProgram, char*)) const {
  constexpr std::string_view kCall = "reading NVRTC's output";
  size_t size = 0;
  CheckNvrtc(get_size(program_.get(), &size), kCall);
  std::string output(size, '\0');
  CheckNvrtc(get(program_.get(), output.data()), kCall);
  return output;
}

std::string CompilationKey(const KernelSource& source, int architecture) {
  int major = 0;
  int minor = 0;
  CheckNvrtc(nvrtcVersion(&major, &minor), "nvrtcVersion");
  std::string key = absl::StrCat("NVRTC ", major, ".", minor, " ",
                                 absl::StrJoin(OptionsFor(architecture), " "), "\n", source.text);
  for (const Header& header : HeadersOf(source)) {
    absl::StrAppend(&key, "\n// ", header.name, "\n", header.text);
  }
  return key;
}

}  // namespace opzero::cuda
