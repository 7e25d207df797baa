// Kernel text to machine code, through NVRTC. It needs no device.
#pragma once

#include <nvrtc.h>

#include <memory>
#include <span>
#include <string>
#include <type_traits>

namespace opzero::cuda {

struct Header {
  const char* name;
  const char* text;
};

struct KernelSource {
  std::string entry;  // An extern "C" kernel with one parameter.
  std::string text;
  // Static data. "opzero/prelude.cuh" and "opzero/element_math.inc" are always there too.
  std::span<const Header> headers;
};

class Compilation {
 public:
  // `architecture` is 90 for sm_90. A failure's message holds NVRTC's log.
  Compilation(const KernelSource& source, int architecture,
              std::span<const char* const> extra_options = {});

  std::string Cubin() const { return Output(nvrtcGetCUBINSize, nvrtcGetCUBIN); }
  std::string Log() const;
  // What a pair of NVRTC's getters gives.
  std::string Output(nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                     nvrtcResult (*get)(nvrtcProgram, char*)) const;

 private:
  struct Destroy {
    void operator()(nvrtcProgram program) const { nvrtcDestroyProgram(&program); }
  };

  std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, Destroy> program_;
};

// Everything that the cubin depends on.
std::string CompilationKey(const KernelSource& source, int architecture);

}  // namespace opzero::cuda
