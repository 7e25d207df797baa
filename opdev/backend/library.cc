#include "opdev/backend/library.h"

#include <algorithm>

namespace opzero {

op::Strides SteppedStrides(const op::KernelTensor& tensor) {
  op::Strides strides = tensor.strides;
  for (int axis = 0; axis < strides.size(); ++axis) {
    if (tensor.shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

EpilogueBuilder::EpilogueBuilder(LibraryCall& call) : call_(call) {
  if (call.has_epilogue()) {
    stored_ = call.epilogue.instructions.back().args[0];
    call.epilogue.instructions.pop_back();
  } else {
    Add({.opcode = Opcode::kLoad, .dtype = op::DataType::kFloat32, .level = Level::kElement});
  }
}

int32_t EpilogueBuilder::Load(const op::KernelTensor& input) {
  call_.inputs.push_back(input);
  return Add({.opcode = Opcode::kLoad,
              .dtype = kLibraryTypes.Contains(input.dtype) ? op::DataType::kFloat32 : input.dtype,
              .level = Level::kElement,
              .slot = static_cast<int32_t>(call_.inputs.size() - 1)});
}

int32_t EpilogueBuilder::Scalar(op::DataType dtype, bool is_zero) {
  call_.zero_scalars.push_back(is_zero);
  return Add({.opcode = Opcode::kScalar,
              .dtype = dtype,
              .level = Level::kUniform,
              .slot = call_.epilogue.scalar_count++});
}

int32_t EpilogueBuilder::Apply(op::Primitive primitive, op::DataType dtype,
                               const std::array<int32_t, 3>& args) {
  Level level = Level::kUniform;
  for (const int32_t arg : args) {
    if (arg != kNoValue) level = std::max(level, call_.epilogue.instructions[arg].level);
  }
  return Add({.opcode = Opcode::kApply,
              .dtype = dtype,
              .level = level,
              .primitive = primitive,
              .args = args});
}

void EpilogueBuilder::Store(int32_t value) {
  Program& program = call_.epilogue;
  if (program.instructions.size() == 1) {
    program = {};
    return;
  }
  Add({.opcode = Opcode::kStore,
       .dtype = op::DataType::kFloat32,
       .level = Level::kElement,
       .slot = static_cast<int32_t>(call_.inputs.size()),
       .args = {value, kNoValue, kNoValue}});
  program.instructions.front().slot = static_cast<int32_t>(OperandCount(call_));
  program.access_count = program.instructions.front().slot + 1;
}

int32_t EpilogueBuilder::Add(const Instruction& instruction) {
  call_.epilogue.instructions.push_back(instruction);
  return static_cast<int32_t>(call_.epilogue.instructions.size() - 1);
}

}  // namespace opzero
