// Programs with their geometries, built without the planner.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "opdev/graph/program.h"
#include "opdev/scalar.h"

namespace opzero::cuda {

struct Sample {
  std::string name;
  Program program;
  Geometry geometry;
  std::vector<op::ScalarBits> scalars;
  std::map<int, int> overwrites;        // From the slot of a store to that of its aliased load.
  std::map<int, int64_t> index_bounds;  // Slots that hold indices, each below its bound.
};

// Each function adds an instruction and returns its number. Stores must come last.
class SampleBuilder {
 public:
  SampleBuilder(std::string name, const op::Shape& extents, op::AxisSet reduced_axes = 0);

  // Row-major over the axes on which values of `level` differ.
  Access Dense(Level level = Level::kElement) const;

  int Scalar(const op::Scalar& value);
  int Load(op::DataType dtype) { return Load(dtype, Dense()); }
  int Load(op::DataType dtype, const Access& access, Level level = Level::kElement,
           int fill = kNoValue);
  int LoadIndices(op::DataType dtype, const Access& access, Level level, int64_t bound);
  int Gather(op::DataType dtype, const Access& access, Level level, int index);
  int Index(const Access& access, Level level = Level::kElement);
  int Inside(const Access& access, Level level = Level::kElement);
  int Apply(op::Primitive primitive, int a, int b = kNoValue, int c = kNoValue);
  int Cast(op::DataType dtype, int value);
  int Reduce(op::Primitive primitive, int value);
  void Store(int value, Level level = Level::kElement) { Store(value, Dense(level), level); }
  void Store(int value, const Access& access, Level level = Level::kElement);
  void Overwrite(int load, int value);

  const Instruction& operator[](int id) const { return sample_.program.instructions[id]; }
  const Sample& sample() const { return sample_; }

 private:
  int Add(Instruction instruction);
  int AddAccess(Instruction instruction, const Access& access);

  Sample sample_;
};

}  // namespace opzero::cuda
