// Makes an operator of an elementwise definition at run time, as OPZ_OPERATOR does at compile time.
#include <bit>
#include <memory>
#include <set>

#include "absl/container/inlined_vector.h"
#include "level0/formulas.h"
#include "opdev/op_executor.h"
#include "python/engine/engine.h"

namespace opzero::python {
namespace {

using op::Expr;
using enum op::ParameterKind;

Expr Built(const Definition::Step& step, const std::vector<Expr>& earlier) {
  if (step.kind == "Operand") return Expr::Operand(step.number);
  if (step.kind == "Parameter") return Expr::Parameter(step.number);
  if (step.kind == "Literal") return step.literal;
  if (step.kind == "Index") return Expr::Index(step.number);
  std::vector<Expr> arguments;
  arguments.reserve(step.arguments.size());
  for (const int argument : step.arguments) arguments.push_back(earlier.at(argument));
  if (step.kind == "Inexact") return arguments.at(0).ToInexact();
  const auto target = static_cast<op::DataType>(step.number);
  if (step.kind == "Cast") return arguments.at(0).To(target);
  if (step.kind == "Bitcast") return arguments.at(0).Bitcast(target);
  const auto* primitive = std::ranges::find(op::kPrimitives, step.kind, &op::PrimitiveInfo::name);
  return Expr::Apply(static_cast<op::Primitive>(primitive - op::kPrimitives), std::move(arguments));
}

// Executors, faults and the registry keep a name for good, so only so many are told apart.
const char* LastingName(const std::string& name) {
  constexpr size_t kMostNames = 1024;
  static auto& names = *new std::set<std::string>;
  if (names.size() >= kMostNames && !names.contains(name)) return "elementwise";
  return names.insert(name).first->c_str();
}

op::Elementwise Built(const Definition& plain) {
  op::ElementwiseDefinition definition;
  op::ElementwiseOptions options;
  for (const auto& [name, kind] : plain.parameters) {
    if (kind == kScalar) ++definition.parameter_count;
    if (kind == kInput || kind == kInOut) options.operand_names.push_back(name);
  }
  definition.operand_count = static_cast<int>(options.operand_names.size());
  std::vector<Expr> steps;
  steps.reserve(plain.steps.size());
  for (const Definition::Step& step : plain.steps) steps.push_back(Built(step, steps));
  for (const auto& [operand, step] : plain.writes) {
    definition.writes.emplace_back(operand, steps.at(step));
  }
  for (const int step : plain.results) definition.results.push_back(steps.at(step));
  // The brackets keep it from taking the kernels of a level-0 op of the same name.
  op::Elementwise elementwise(std::string(LastingName(plain.name)) + "()", definition,
                              std::move(options));
  // Freeing a chain that is far past the limit through its last term would overflow the stack.
  definition = {};
  while (!steps.empty()) steps.pop_back();
  return elementwise;
}

class DefinedOperator {
 public:
  explicit DefinedOperator(Definition definition)
      : definition_(std::move(definition)), elementwise_(Built(definition_)) {
    for (const auto& [name, kind] : definition_.parameters) {
      parameters_.push_back({kind, name.c_str()});
    }
    parameters_.push_back({kInt, "serial"});
    info_ = {LastingName(definition_.name), "", "", parameters_, /*stateless=*/true};
  }

  aclnnStatus operator()(std::span<Word> arguments, uint64_t* workspace_size,
                         aclOpExecutor** executor) const {
    absl::InlinedVector<const void*, 9> pointers;
    absl::InlinedVector<void*, 10> addresses;
    for (const Word word : arguments) pointers.push_back(std::bit_cast<const void*>(word));
    for (const void*& pointer : pointers) addresses.push_back(static_cast<void*>(&pointer));
    int64_t serial = serial_;
    addresses.push_back(&serial);
    const auto body = [&](aclOpExecutor* recorder) { Record(pointers, recorder); };
    return op::detail::RunPhase1(info_, addresses, std::cref(body), workspace_size, executor);
  }

 private:
  void Record(std::span<const void* const> arguments, aclOpExecutor* executor) const {
    std::vector<const aclTensor*> operands;
    std::vector<op::Scalar> scalars;
    op::Shape shape;
    for (size_t i = 0; i < arguments.size() - definition_.results.size(); ++i) {
      if (parameters_[i].kind == kScalar) {
        scalars.push_back(*static_cast<const aclScalar*>(arguments[i]));
        continue;
      }
      const aclTensor* operand = operands.emplace_back(static_cast<const aclTensor*>(arguments[i]));
      op::Require(op::BroadcastShapes(shape, operand->shape(), shape), parameters_[i].name,
                  " has shape ", operand->shape(), ", which does not broadcast with ", shape);
    }
    const op::detail::FormulaScope scope(executor);
    const op::Tensor result =
        op::detail::HandleOf(elementwise_.Call(executor, operands, scalars), executor);
    if (definition_.results.empty()) return;
    op::Set({static_cast<const aclTensor*>(arguments.back()), executor,
             parameters_[arguments.size() - 1]},
            result);
  }

  static inline int64_t count_ = 0;

  // A hidden argument, since the caches know an operator by an address that a later one may get.
  int64_t serial_ = ++count_;
  Definition definition_;
  op::Elementwise elementwise_;
  std::vector<op::Parameter> parameters_;
  op::OperatorInfo info_{};
};

}  // namespace

Phase1 Define(const Definition& definition) {
  return [defined = std::make_shared<const DefinedOperator>(definition)](auto... arguments) {
    return (*defined)(arguments...);
  };
}

}  // namespace opzero::python
