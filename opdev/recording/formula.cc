#include "opdev/recording/formula.h"

#include <algorithm>
#include <unordered_map>

#include "absl/container/inlined_vector.h"

namespace opzero {
namespace {

using op::DataType;
using op::Primitive;
using Kind = TermHead::Kind;

class Flattener {
 public:
  explicit Flattener(Formula& formula) : formula_(formula) {}

  int StepOf(const op::Expr& expr) {
    const Term& term = expr.term();
    if (const auto known = steps_.find(&term); known != steps_.end()) return known->second;
    op::Require(++visited_ <= Formula::kMaxSteps, "the definition has more than ",
                Formula::kMaxSteps, " terms");
    Check(term);
    Formula::Step step{term};
    for (size_t i = 0; i < term.arguments.size(); ++i) {
      step.arguments[i] = StepOf(term.arguments[i]);
    }
    formula_.steps.push_back(step);
    return steps_[&term] = static_cast<int>(formula_.steps.size() - 1);
  }

  void CheckOperand(int number) const {
    op::Require(number >= 0 && number < formula_.operand_count, "the definition names operand ",
                number, " of ", formula_.operand_count);
  }

 private:
  void Check(const Term& term) const {
    if (term.kind == Kind::kOperand) CheckOperand(term.number);
    if (term.kind == Kind::kParameter) {
      op::Require(term.number >= 0 && term.number < formula_.parameter_count,
                  "the definition names parameter ", term.number, " of ", formula_.parameter_count);
    }
    if (term.kind != Kind::kApply) return;
    const auto number = static_cast<size_t>(term.primitive);
    op::Require(number < std::size(op::kPrimitives), "there is no primitive ", number);
    const op::PrimitiveInfo& info = op::InfoOf(term.primitive);
    op::Require(std::ssize(term.arguments) == info.arity, info.name, " takes ", info.arity,
                " arguments, not ", term.arguments.size());
    op::Require(!op::IsConversion(term.primitive) || info.types.Contains(term.target),
                "the definition casts to dtype ", term.target);
  }

  Formula& formula_;
  std::unordered_map<const Term*, int> steps_;
  size_t visited_ = 0;
};

// One call's steps as graph values. Literals and parameters have no type of their own until a
// primitive combines them with something that has.
class Lowering {
 public:
  Lowering(const Formula& formula, Recorder& recorder, std::span<const op::Argument> operands,
           std::span<const op::Scalar> parameters)
      : formula_(formula), recorder_(recorder), graph_(recorder.graph()), parameters_(parameters) {
    shape_ = operands[0].tensor->shape();
    dtype_ = operands[0].tensor->dtype();
    for (const op::Argument& operand : operands.subspan(1)) {
      op::Require(op::BroadcastShapes(shape_, operand.tensor->shape(), shape_), operand.name,
                  " has shape ", operand.tensor->shape(), ", which does not broadcast with ",
                  shape_);
      dtype_ = op::PromoteTypes(dtype_, operand.tensor->dtype());
    }
    for (const Formula::Step& step : formula.steps) values_.push_back(Lower(step, operands));
  }

  const op::Shape& shape() const { return shape_; }

  // Whatever was computed in the operands' compute type is rounded to their own.
  DataType ResultType(int step) const {
    if (values_[step] == kNoValue) return dtype_;
    const DataType type = graph_.dtype(values_[step]);
    const Formula::Step& last = formula_.steps[step];
    const bool cast = last.kind == Kind::kApply && op::IsConversion(last.primitive);
    return type == op::ComputeType(dtype_) && !cast ? dtype_ : type;
  }

  Value Final(int step, DataType dtype) { return graph_.Broadcast(As(step, dtype), shape_); }

 private:
  const op::Scalar& Untyped(int step) const {
    const Formula::Step& term = formula_.steps[step];
    return term.kind == Kind::kParameter ? parameters_[term.number] : term.literal;
  }

  Value As(int step, DataType dtype) {
    if (values_[step] == kNoValue) return graph_.Scalar(Untyped(step).To(dtype));
    return graph_.Cast(values_[step], dtype);
  }

  DataType CommonType(std::span<const int> steps) const {
    DataType type = DataType::kUndefined;
    for (const int step : steps) {
      if (values_[step] == kNoValue) continue;
      const DataType own = graph_.dtype(values_[step]);
      type = type == DataType::kUndefined ? own : op::PromoteTypes(type, own);
    }
    if (type == DataType::kUndefined) type = op::ComputeType(dtype_);
    for (const int step : steps) {
      if (values_[step] != kNoValue || op::CanCast(Untyped(step).dtype(), type)) continue;
      type =
          op::PromoteWithScalar(op::PromoteWithWeak(type, op::ComputeType(dtype_)), Untyped(step));
    }
    return type;
  }

  DataType Inexact(DataType type) const {
    if (op::kInexactTypes.Contains(type)) return type;
    return op::kInexactTypes.Contains(dtype_) ? op::ComputeType(dtype_) : DataType::kFloat32;
  }

  Value Lower(const Formula::Step& step, std::span<const op::Argument> operands) {
    switch (step.kind) {
      case Kind::kOperand: {
        const Value value = recorder_.ReadOperand(operands[step.number].tensor, shape_);
        // A mask stays one until arithmetic needs more of it.
        return graph_.dtype(value) == DataType::kBool ? value : graph_.Cast(value, dtype_);
      }
      case Kind::kIndex:
        return graph_.Index(shape_, op::NormalizeAxis(step.number, shape_.size(), "Index"));
      case Kind::kInexact:
        return As(step.arguments[0], Inexact(CommonType({step.arguments.data(), 1})));
      case Kind::kApply:
        return step.primitive == Primitive::kBitcast ? Bitcast(step, operands) : Apply(step);
      default:
        return kNoValue;
    }
  }

  Value Bitcast(const Formula::Step& step, std::span<const op::Argument> operands) {
    const int argument = step.arguments[0];
    const Formula::Step& source = formula_.steps[argument];
    Value value = values_[argument];
    op::Require(value != kNoValue,
                "a literal or parameter has no bits until it is cast to a dtype");
    if (source.kind == Kind::kOperand) {
      value = recorder_.ReadOperand(operands[source.number].tensor, shape_);
    } else if (op::SizeOf(ResultType(argument)) == op::SizeOf(step.target)) {
      // Arithmetic on 16-bit floats has left a float32.
      value = As(argument, ResultType(argument));
    }
    return graph_.Bitcast(value, step.target);
  }

  Value Apply(const Formula::Step& step) {
    const op::PrimitiveInfo& info = op::InfoOf(step.primitive);
    const std::span arguments(step.arguments.data(), info.arity);
    if (step.primitive == Primitive::kCast) return As(arguments[0], step.target);
    if (step.primitive == Primitive::kSelect) {
      // Two values of one 16-bit type are moved as they are; a scalar keeps its precision.
      DataType type = CommonType(arguments.subspan(1));
      if (values_[arguments[1]] == kNoValue || values_[arguments[2]] == kNoValue) {
        type = op::ComputeType(type);
      }
      const Value condition = As(arguments[0], DataType::kBool);
      const Value chosen = As(arguments[1], type);
      return graph_.Apply(step.primitive, condition, chosen, As(arguments[2], type));
    }
    DataType type = op::ComputeType(CommonType(arguments));
    if (info.floats_only()) type = Inexact(type);
    std::array<Value, 3> values = {kNoValue, kNoValue, kNoValue};
    for (int i = 0; i < info.arity; ++i) values[i] = As(arguments[i], type);
    return graph_.Apply(step.primitive, values[0], values[1], values[2]);
  }

  const Formula& formula_;
  Recorder& recorder_;
  Graph& graph_;
  std::span<const op::Scalar> parameters_;
  op::Shape shape_;
  DataType dtype_;
  absl::InlinedVector<Value, 128> values_;
};

}  // namespace

Formula Formula::Flatten(const op::ElementwiseDefinition& definition) {
  using Limits = op::ElementwiseDefinition;
  op::Require(definition.operand_count >= 1 && definition.operand_count <= Limits::kMaxOperands,
              "the definition has ", definition.operand_count, " operands, not 1 to ",
              Limits::kMaxOperands);
  op::Require(
      definition.parameter_count >= 0 && definition.parameter_count <= Limits::kMaxParameters,
      "the definition has ", definition.parameter_count, " parameters, not 0 to ",
      Limits::kMaxParameters);
  op::Require(definition.results.size() <= 1, "the definition has more than one result");
  op::Require(!definition.results.empty() || !definition.writes.empty(),
              "the definition neither returns nor writes anything");
  Formula formula{.operand_count = definition.operand_count,
                  .parameter_count = definition.parameter_count};
  Flattener flattener(formula);
  for (const auto& [operand, value] : definition.writes) {
    flattener.CheckOperand(operand);
    formula.writes.emplace_back(operand, flattener.StepOf(value));
  }
  for (const op::Expr& result : definition.results) formula.result = flattener.StepOf(result);
  return formula;
}

const aclTensor* Formula::Lower(Recorder& recorder, std::span<const op::Argument> operands,
                                std::span<const op::Scalar> parameters) const {
  Lowering lowering(*this, recorder, operands, parameters);
  for (const auto& [number, step] : writes) {
    const op::Argument& operand = operands[number];
    op::Require(operand.tensor->shape() == lowering.shape(), operand.name,
                " is written, but has shape ", operand.tensor->shape(), " rather than ",
                lowering.shape());
    op::Require(op::CanCast(lowering.ResultType(step), operand.tensor->dtype()), operand.name,
                " has dtype ", operand.tensor->dtype(), ", which cannot hold a result of dtype ",
                lowering.ResultType(step));
  }
  for (const auto& [number, step] : writes) {
    const aclTensor* tensor = operands[number].tensor;
    recorder.Write(tensor, lowering.Final(step, tensor->dtype()));
  }
  if (result < 0) return operands[writes.front().first].tensor;
  return recorder.Result(lowering.Final(result, lowering.ResultType(result)), operands[0].tensor);
}

}  // namespace opzero
