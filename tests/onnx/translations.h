// ONNX's ops in terms of opzero's: an operator where one fits, and otherwise level-0 calls.
#pragma once

#include <span>

#include "tests/harness/level0.h"
#include "tests/onnx/case.h"

namespace onnx_cases {

// A case, while its operator is being recorded.
struct Node {
  const aclTensor* in(size_t number = 0) const { return tensors[number]; }
  aclTensor* out(size_t number = 0) const {
    return const_cast<aclTensor*>(tensors[data.inputs.size() + number]);
  }

  const Case& data;
  harness::Operands tensors;  // The inputs, then the outputs.
  aclOpExecutor* executor;
};

struct Translation {
  const char* op;
  void (*record)(const Node&);
  int runs;
  int skips = 0;
  bool exact = true;  // Not if the order of a sum or a maths function decides the last bits.
};

std::span<const Translation> Translations();
// More, of which the CUDA flavors run only the first case, since the others differ just in dtype or
// shape and each would cost a compilation.
std::span<const Translation> SampledTranslations();

}  // namespace onnx_cases
