// Elementwise ops that are defined once, as an expression, and run fused on every back end.
//
//   const op::Elementwise kLerp("Lerp", [](op::Expr a, op::Expr b, op::Param weight) {
//     return a + weight * (b - a);
//   });
//   const aclTensor* y = kLerp(executor, {a, b}, {0.25});
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "opdev/op.h"
#include "opdev/primitive.h"
#include "opdev/scalar.h"

namespace opzero {
struct Term;
struct Formula;
}  // namespace opzero

namespace op {

// One element's value, as data that can be built at run time.
class Expr {
 public:
  // A literal, which takes the type of what it is combined with.
  template <typename T>
    requires std::is_arithmetic_v<T>
  Expr(T literal) : Expr(Scalar(literal)) {}
  Expr(const Scalar& literal);

  static Expr Operand(int number);
  static Expr Parameter(int number);
  // The element's coordinate along an axis (negative from the end), as int64.
  static Expr Index(int axis);
  static Expr Apply(Primitive primitive, std::vector<Expr> arguments);

  // Converts as l0op::Cast does.
  Expr To(DataType dtype) const;
  // The same bits as another number type of the same size. Of an operand they are the bits that it
  // stores, whatever the other operands' dtypes are.
  Expr Bitcast(DataType dtype) const;
  // A float or complex value as it is; any other as the operands' float type, or else float32.
  Expr ToInexact() const;

  const opzero::Term& term() const { return *term_; }

 private:
  explicit Expr(opzero::Term term);

  std::shared_ptr<const opzero::Term> term_;
};

// In a definition's parameter list: a scalar that each call supplies.
struct Param : Expr {};

#define OPZ_FUNCTION(name, ...)                                                                    \
  template <typename... Arguments>                                                                 \
    requires(sizeof...(Arguments) == InfoOf(Primitive::k##name).arity &&                           \
             !IsConversion(Primitive::k##name) && (std::is_convertible_v<Arguments, Expr> && ...)) \
  Expr name(const Arguments&... arguments) {                                                       \
    return Expr::Apply(Primitive::k##name, std::vector<Expr>{Expr(arguments)...});                 \
  }
OPZ_PRIMITIVES(OPZ_FUNCTION)
#undef OPZ_FUNCTION

inline Expr operator-(const Expr& x) { return Neg(x); }
inline Expr operator~(const Expr& x) { return Not(x); }
inline Expr operator!(const Expr& x) { return Not(x.To(DataType::kBool)); }
inline Expr operator+(const Expr& a, const Expr& b) { return Add(a, b); }
inline Expr operator-(const Expr& a, const Expr& b) { return Sub(a, b); }
inline Expr operator*(const Expr& a, const Expr& b) { return Mul(a, b); }
inline Expr operator/(const Expr& a, const Expr& b) { return Div(a, b); }
inline Expr operator%(const Expr& a, const Expr& b) { return Rem(a, b); }
inline Expr operator&(const Expr& a, const Expr& b) { return And(a, b); }
inline Expr operator|(const Expr& a, const Expr& b) { return Or(a, b); }
inline Expr operator^(const Expr& a, const Expr& b) { return Xor(a, b); }
inline Expr operator==(const Expr& a, const Expr& b) { return Equal(a, b); }
inline Expr operator!=(const Expr& a, const Expr& b) { return NotEqual(a, b); }
inline Expr operator<(const Expr& a, const Expr& b) { return Less(a, b); }
inline Expr operator<=(const Expr& a, const Expr& b) { return LessEqual(a, b); }
inline Expr operator>(const Expr& a, const Expr& b) { return Less(b, a); }
inline Expr operator>=(const Expr& a, const Expr& b) { return LessEqual(b, a); }

struct ElementwiseDefinition {
  static constexpr int kMaxOperands = 4;
  static constexpr int kMaxParameters = 4;

  int operand_count = 0;
  int parameter_count = 0;
  std::vector<std::pair<int, Expr>> writes;  // An operand, and the value that it is left with.
  std::vector<Expr> results;                 // None or one.
};

struct ElementwiseOptions {
  DataTypeSet dtypes = kAllTypes;
  std::vector<std::string> operand_names;  // For messages.
};

class Elementwise {
 public:
  // `formula` takes an Expr for each operand that is only read, an Expr& for each that it writes,
  // and a Param for each scalar. It runs once, here.
  template <typename Formula>
    requires(!std::is_same_v<Formula, ElementwiseDefinition>)
  Elementwise(std::string_view name, const Formula& formula, ElementwiseOptions options = {})
      : Elementwise(name, Trace(std::function(formula)), std::move(options)) {}
  // A definition that breaks a limit is refused when it is called.
  Elementwise(std::string_view name, const ElementwiseDefinition& definition,
              ElementwiseOptions options = {});

  // A level-0 call. Returns the result, or without one the first operand that is written.
  const aclTensor* operator()(aclOpExecutor* executor,
                              std::initializer_list<const aclTensor*> operands,
                              std::initializer_list<Scalar> parameters = {}) const {
    return Call(executor, std::span(operands.begin(), operands.size()),
                std::span(parameters.begin(), parameters.size()));
  }
  const aclTensor* Call(aclOpExecutor* executor, std::span<const aclTensor* const> operands,
                        std::span<const Scalar> parameters) const;

 private:
  template <typename Result, typename... Arguments>
  static ElementwiseDefinition Trace(const std::function<Result(Arguments...)>& formula) {
    ElementwiseDefinition definition;
    const auto next = [&]<typename T>(std::type_identity<T>) {
      if constexpr (std::is_same_v<T, Param>) {
        return Param{Expr::Parameter(definition.parameter_count++)};
      } else {
        return Expr::Operand(definition.operand_count++);
      }
    };
    std::tuple<std::decay_t<Arguments>...> values{
        next(std::type_identity<std::decay_t<Arguments>>())...};
    if constexpr (std::is_void_v<Result>) {
      std::apply(formula, values);
    } else {
      definition.results.push_back(std::apply(formula, values));
    }
    int operand = 0;
    const auto collect = [&]<typename T>(std::type_identity<T>, const Expr& value) {
      if constexpr (std::is_same_v<T, Expr&>) definition.writes.emplace_back(operand, value);
      if constexpr (!std::is_same_v<std::decay_t<T>, Param>) ++operand;
    };
    std::apply(
        [&](const auto&... value) { (collect(std::type_identity<Arguments>(), value), ...); },
        values);
    return definition;
  }

  Op op_;
  std::shared_ptr<const opzero::Formula> formula_;
};

}  // namespace op
