// A kernel with its data, built by hand, and a plain evaluator to check the back end against.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <span>
#include <vector>

#include "backends/common/testing/elements.h"
#include "opdev/backend/backend.h"
#include "opdev/graph/program.h"

namespace opzero::host {

// Calls `body` once for each instruction set that this processor has and the loops are built for.
void ForEachTarget(const std::function<void()>& body);

template <typename T>
Bytes BytesOf(const std::vector<T>& elements) {
  const auto bytes = std::as_bytes(std::span(elements));
  return {bytes.begin(), bytes.end()};
}

template <typename T>
std::vector<T> ElementsOf(const Bytes& bytes) {
  std::vector<T> elements(bytes.size() / sizeof(T));
  std::memcpy(elements.data(), bytes.data(), bytes.size());
  return elements;
}

struct Outcome {
  std::vector<Bytes> buffers;
  uint32_t fault = 0;
};

// Methods that add an instruction return its number.
class TestKernel {
 public:
  explicit TestKernel(const op::Shape& extents, op::AxisSet reduced_axes = 0);

  // Row-major over the axes that a value of this level depends on.
  Access Dense(Level level = Level::kElement) const;
  // Returns the buffer's number.
  int AddBuffer(op::DataType dtype, Bytes bytes);

  int32_t Scalar(const op::Scalar& value);
  int32_t Load(int buffer, const Access& access, Level level = Level::kElement,
               int32_t fill = kNoValue);
  int32_t Gather(int buffer, const Access& access, int32_t index);
  int32_t Position(Opcode opcode, const Access& access, Level level);
  int32_t Cast(int32_t value, op::DataType dtype);
  int32_t Apply(op::Primitive primitive, int32_t a, int32_t b = kNoValue, int32_t c = kNoValue);
  int32_t Reduce(op::Primitive primitive, int32_t value);
  // Loads of the same buffer become aliased.
  void Store(int buffer, const Access& access, int32_t value, Level level = Level::kElement);
  // To a new dense buffer, whose number it returns.
  int Output(int32_t value, Level level = Level::kElement);

  const Program& program() const { return program_; }
  const Geometry& geometry() const { return geometry_; }
  const Instruction& operator[](int32_t value) const { return program_.instructions[value]; }

  // Each of these works on a copy of the buffers.
  Outcome Run() const;
  Outcome Run(const BoundKernel& kernel) const;
  Outcome Evaluate() const;

  // Whether every buffer has the same bits on every target and in both tiers as evaluated, but for
  // which NaN it holds.
  testing::AssertionResult MatchesEvaluator() const;

 private:
  int32_t Add(Instruction instruction);
  int32_t AddAccess(int buffer, const Access& access);
  std::vector<void*> Addresses(Outcome& outcome) const;

  Program program_;
  Geometry geometry_;
  std::vector<op::ScalarBits> scalars_;
  std::vector<Bytes> buffers_;
  std::vector<op::DataType> buffer_types_;
  std::vector<int> buffer_of_slot_;
};

}  // namespace opzero::host
