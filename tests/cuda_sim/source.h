// What NVRTC is asked to compile.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tests/cuda_sim/digest.h"

namespace opzero::cuda_sim {

struct Source {
  std::string text;
  std::map<std::string, std::string> headers;
  // Without the architecture.
  std::vector<std::string> options;

  // Leaves only the headers that the text includes, directly or not.
  void DropUnusedHeaders();
  Digest Hash() const;
};

// Its message is the program's log.
class CompileError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Empty if the variable is not set.
std::string Environment(const char* name);

}  // namespace opzero::cuda_sim
