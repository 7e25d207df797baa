// An elementwise definition as a flat list of steps, and its lowering into a graph.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "opdev/elementwise.h"
#include "opdev/recording/recorder.h"

namespace opzero {

struct TermHead {
  enum class Kind : uint8_t { kOperand, kParameter, kLiteral, kIndex, kInexact, kApply };

  Kind kind;
  op::Primitive primitive = op::Primitive::kCast;
  op::DataType target = op::DataType::kUndefined;  // Of a conversion.
  int number = 0;                                  // The operand, parameter or axis.
  op::Scalar literal;
};

struct Term : TermHead {
  std::vector<op::Expr> arguments;
};

struct Formula {
  static constexpr size_t kMaxSteps = 1024;

  struct Step : TermHead {
    std::array<int, 3> arguments{};  // Earlier steps.
  };

  // Fails on a definition that is malformed or past a limit.
  static Formula Flatten(const op::ElementwiseDefinition& definition);

  const aclTensor* Lower(Recorder& recorder, std::span<const op::Argument> operands,
                         std::span<const op::Scalar> parameters) const;

  std::vector<Step> steps;
  std::vector<std::pair<int, int>> writes;  // Operand and step.
  int result = -1;
  int operand_count = 0;
  int parameter_count = 0;
  std::vector<std::string> operand_names;
  std::string defect;  // Why the definition could not be flattened.
};

}  // namespace opzero
