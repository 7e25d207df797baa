// Kernel families that a vendor's library serves. They choose their operands' layouts and dtypes,
// and take over the elementwise steps that follow them; executor/rewrites/libraries.h sees to both.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "opdev/backend/backend.h"

namespace opzero {

// Applied in order to the float32 accumulator, which is then rounded to the output's dtype. Each
// kAdd and kMul takes the call's next input, which has the output's rank, length 1 where it
// repeats, and any of the dtypes in kLibraryTypes.
enum class EpilogueStep : uint8_t { kAdd = 1, kMul, kRelu };

inline constexpr int kMaxEpilogueSteps = 8;
inline constexpr op::DataTypeSet kLibraryTypes =
    op::kHalfTypes | op::DataTypeSet{op::DataType::kFloat32};

// A library call has two inputs of its own and one output, none empty. Its first attribute is its
// epilogue, two bits to a step, and is 0 as an op records it.
inline constexpr size_t kLibraryInputs = 2;

inline std::vector<EpilogueStep> EpilogueOf(const op::KernelCall& call) {
  std::vector<EpilogueStep> steps;
  for (int64_t bits = call.attributes[0]; bits != 0; bits >>= 2) {
    steps.push_back(static_cast<EpilogueStep>(bits & 3));
  }
  return steps;
}

// The operand at a slot of the call's addresses.
inline auto& OperandAt(auto& call, size_t slot) {
  return slot < call.inputs.size() ? call.inputs[slot] : call.outputs[0];
}

class LibraryFamily : public KernelFamily {
 public:
  // Is given the operands as they lie, with any strides; those of an axis of length 1 mean nothing.
  // It may give any operand another dtype, or dense strides in any order of axes, and the planner
  // then makes that copy; an operand with a new dtype is dense in the order of its strides. It
  // returns why the library has no engine for this epilogue, and is then asked about a shorter
  // one, or else nothing. It must take a call with no epilogue.
  //
  // Bind gets the call as it was left here, except that any operand may have become dense in its
  // own order of axes, with those of stride 0 outermost. Addresses are aligned only to an element.
  virtual std::string Fit(op::KernelCall& call) const = 0;
};

}  // namespace opzero
