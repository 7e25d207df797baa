#include "opdev/elementwise.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "opdev/recording/formula.h"

namespace op {

using opzero::Formula;
using opzero::Term;

Expr::Expr(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Expr::Expr(const Scalar& literal)
    : Expr(Term{{.kind = Term::Kind::kLiteral, .literal = literal}}) {}

Expr Expr::Operand(int number) {
  return Expr(Term{{.kind = Term::Kind::kOperand, .number = number}});
}

Expr Expr::Parameter(int number) {
  return Expr(Term{{.kind = Term::Kind::kParameter, .number = number}});
}

Expr Expr::Index(int axis) { return Expr(Term{{.kind = Term::Kind::kIndex, .number = axis}}); }

Expr Expr::Apply(Primitive primitive, std::vector<Expr> arguments) {
  return Expr(Term{{.kind = Term::Kind::kApply, .primitive = primitive}, std::move(arguments)});
}

Expr Expr::To(DataType dtype) const {
  return Expr(Term{{.kind = Term::Kind::kApply, .target = dtype}, {*this}});
}

Expr Expr::Bitcast(DataType dtype) const {
  return Expr(Term{{.kind = Term::Kind::kApply, .primitive = Primitive::kBitcast, .target = dtype},
                   {*this}});
}

Expr Expr::ToInexact() const { return Expr(Term{{.kind = Term::Kind::kInexact}, {*this}}); }

Elementwise::Elementwise(std::string_view name, const ElementwiseDefinition& definition,
                         ElementwiseOptions options)
    : op_(name, options.dtypes, {.aliases = !definition.writes.empty()}) {
  Formula formula;
  try {
    formula = Formula::Flatten(definition);
  } catch (const Error& error) {
    // Definitions are made before main, where nothing could catch this.
    formula.defect = error.what();
  }
  formula.operand_names = std::move(options.operand_names);
  while (formula.operand_names.size() < ElementwiseDefinition::kMaxOperands) {
    formula.operand_names.push_back(absl::StrCat("operand ", formula.operand_names.size()));
  }
  formula_ = std::make_shared<const Formula>(std::move(formula));
}

const aclTensor* Elementwise::Call(aclOpExecutor* executor,
                                   std::span<const aclTensor* const> operands,
                                   std::span<const Scalar> parameters) const {
  using Limits = ElementwiseDefinition;
  const Formula& formula = *formula_;
  absl::InlinedVector<Argument, Limits::kMaxOperands + Limits::kMaxParameters> arguments;
  for (size_t i = 0; i < std::min<size_t>(operands.size(), Limits::kMaxOperands); ++i) {
    arguments.emplace_back(formula.operand_names[i].c_str(), operands[i]);
  }
  for (const Scalar& parameter : parameters) arguments.emplace_back("parameter", parameter);
  const auto lower = [&]() -> Results {
    Require(formula.defect.empty(), formula.defect);
    Require(std::ssize(operands) == formula.operand_count &&
                std::ssize(parameters) == formula.parameter_count,
            "it takes ", formula.operand_count, " operands and ", formula.parameter_count,
            " parameters, not ", operands.size(), " and ", parameters.size());
    for (const auto& [operand, step] : formula.writes) {
      opzero::DescriptorOf(operands[operand]).CheckWritable(arguments[operand].name);
    }
    return formula.Lower(opzero::Recorder::Of(executor),
                         std::span(arguments.data(), operands.size()), parameters);
  };
  return op_.Record(executor, std::span<const Argument>(arguments), std::cref(lower));
}

}  // namespace op
