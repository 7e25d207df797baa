// The last thing that happens to a tile of sums, while it is in cache. oneDNN's post-ops would
// serve only its own kernels, and its ReLU turns NaN into 0.
#pragma once

#include <span>
#include <vector>

#include "backends/host/libraries/matrix.h"
#include "opdev/backend/library.h"

namespace opzero::host {

class Epilogue {
 public:
  explicit Epilogue(const op::KernelCall& call) : steps_(EpilogueOf(call)) {}

  // `operands` are the steps' inputs and then the output. It may overwrite the sums, which are
  // float32.
  void Write(const Matrix& sums, std::span<const Matrix> operands, Extent extent) const;

 private:
  std::vector<EpilogueStep> steps_;
};

}  // namespace opzero::host
