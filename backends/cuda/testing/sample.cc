#include "backends/cuda/testing/sample.h"

#include <algorithm>
#include <utility>

namespace opzero::cuda {

using op::DataType;

SampleBuilder::SampleBuilder(std::string name, const op::Shape& extents, op::AxisSet reduced_axes)
    : sample_{.name = std::move(name), .geometry = {extents, reduced_axes}} {}

Access SampleBuilder::Dense(Level level) const {
  const Geometry& geometry = sample_.geometry;
  Access access = {.strides = op::Strides::Filled(geometry.extents.size(), 0)};
  int64_t stride = 1;
  for (int axis = geometry.extents.size() - 1; axis >= 0 && level != Level::kUniform; --axis) {
    if (level == Level::kRow && op::HasAxis(geometry.reduced_axes, axis)) continue;
    access.strides[axis] = stride;
    stride *= geometry.extents[axis];
  }
  return access;
}

int SampleBuilder::Add(Instruction instruction) {
  for (const int32_t argument : instruction.args) {
    if (argument == kNoValue) continue;
    instruction.ready = std::max(instruction.ready, (*this)[argument].ready);
    if (instruction.opcode != Opcode::kReduce) {
      instruction.level = std::max(instruction.level, (*this)[argument].level);
    }
  }
  Program& program = sample_.program;
  if (instruction.opcode == Opcode::kReduce) ++instruction.ready;
  program.reduce_passes = std::max(program.reduce_passes, instruction.ready);
  program.instructions.push_back(instruction);
  return static_cast<int>(program.instructions.size()) - 1;
}

int SampleBuilder::AddAccess(Instruction instruction, const Access& access) {
  instruction.slot = sample_.program.access_count++;
  sample_.geometry.accesses.push_back(access);
  return Add(instruction);
}

int SampleBuilder::Scalar(const op::Scalar& value) {
  sample_.scalars.push_back(value.bits());
  return Add({.opcode = Opcode::kScalar,
              .dtype = value.dtype(),
              .level = Level::kUniform,
              .slot = sample_.program.scalar_count++});
}

int SampleBuilder::Load(DataType dtype, const Access& access, Level level, int fill) {
  return AddAccess(
      {.opcode = Opcode::kLoad, .dtype = dtype, .level = level, .args = {fill, kNoValue, kNoValue}},
      access);
}

int SampleBuilder::LoadIndices(DataType dtype, const Access& access, Level level, int64_t bound) {
  sample_.index_bounds[sample_.program.access_count] = bound;
  return Load(dtype, access, level);
}

int SampleBuilder::Gather(DataType dtype, const Access& access, Level level, int index) {
  return AddAccess({.opcode = Opcode::kGather,
                    .dtype = dtype,
                    .level = level,
                    .args = {index, kNoValue, kNoValue}},
                   access);
}

int SampleBuilder::Index(const Access& access, Level level) {
  return AddAccess({.opcode = Opcode::kIndex, .dtype = DataType::kInt64, .level = level}, access);
}

int SampleBuilder::Inside(const Access& access, Level level) {
  return AddAccess({.opcode = Opcode::kInside, .dtype = DataType::kBool, .level = level}, access);
}

int SampleBuilder::Apply(op::Primitive primitive, int a, int b, int c) {
  const DataType operands = (*this)[c == kNoValue ? a : c].dtype;
  return Add({.opcode = Opcode::kApply,
              .dtype = op::InfoOf(primitive).gives_bool ? DataType::kBool : operands,
              .level = Level::kUniform,
              .primitive = primitive,
              .args = {a, b, c}});
}

int SampleBuilder::Cast(DataType dtype, int value) {
  if ((*this)[value].dtype == dtype) return value;
  return Add({.opcode = Opcode::kApply,
              .dtype = dtype,
              .level = Level::kUniform,
              .args = {value, kNoValue, kNoValue}});
}

int SampleBuilder::Reduce(op::Primitive primitive, int value) {
  return Add({.opcode = Opcode::kReduce,
              .dtype = (*this)[value].dtype,
              .level = Level::kRow,
              .primitive = primitive,
              .args = {value, kNoValue, kNoValue}});
}

void SampleBuilder::Store(int value, const Access& access, Level level) {
  AddAccess({.opcode = Opcode::kStore,
             .dtype = (*this)[value].dtype,
             .level = level,
             .args = {value, kNoValue, kNoValue}},
            access);
}

void SampleBuilder::Overwrite(int load, int value) {
  sample_.program.instructions[load].aliased = true;
  const Instruction read = (*this)[load];
  const Access access = sample_.geometry.accesses[read.slot];
  sample_.overwrites[sample_.program.access_count] = read.slot;
  Store(value, access, read.level);
}

}  // namespace opzero::cuda
