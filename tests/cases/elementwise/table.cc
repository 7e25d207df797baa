#include "tests/cases/elementwise/table.h"

#include <cmath>

#include "tests/harness/harness.h"

#define FORMULA(...)                               \
  [](ref::Point point) -> ref::Real {              \
    [[maybe_unused]] const auto [x, y, z] = point; \
    return __VA_ARGS__;                            \
  }

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator.
#define COMPARISON(Name, relation, kinds)                                                \
  {OP(aclnn##Name##Tensor), "tto", {}, kinds, kBool, FORMULA(x relation y)},             \
      {OP(aclnn##Name##Scalar), "tso", {1}, kinds, kBool, FORMULA(x relation 1)},        \
      {OP(aclnnInplace##Name##Tensor), "it", {}, kinds, kBool, FORMULA(x relation y)}, { \
    OP(aclnnInplace##Name##Scalar), "is", {1}, kinds, kBool, FORMULA(x relation 1)       \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace harness {

std::vector<Pointwise> PointwiseOperators() {
  using ref::Clamp;
  using ref::Kind;
  using enum Pointwise::Result;
  constexpr Kinds kAll = {Kind::kBool, Kind::kComplex};
  constexpr Kinds kReals = {Kind::kBool, Kind::kFloat};
  constexpr Kinds kNumbers = {Kind::kInteger, Kind::kComplex};
  constexpr Kinds kRealNumbers = {Kind::kInteger, Kind::kFloat};
  constexpr Kinds kInexacts = {Kind::kFloat, Kind::kComplex};
  constexpr Kinds kFloats = {Kind::kFloat, Kind::kFloat};
  // A tolerance of 0.501 is correct rounding, with room for the reference's own.
  return {
      {OP(aclnnAbs), "to", {}, kRealNumbers, kSame, FORMULA(std::abs(x))},
      {OP(aclnnNeg), "to", {}, kNumbers, kSame, FORMULA(-x)},
      {OP(aclnnSign), "to", {}, kReals, kSame, FORMULA(int{x > 0} - int{x < 0})},
      {OP(aclnnSqrt), "to", {}, kReals, kInexact, FORMULA(std::sqrt(x)), {0.501}},
      {OP(aclnnRsqrt), "to", {}, kReals, kInexact, FORMULA(1 / std::sqrt(x)), {1.5}},
      {OP(aclnnExp), "to", {}, kReals, kInexact, FORMULA(std::exp(x)), {2}},
      {OP(aclnnInplaceExp), "i", {}, kFloats, kSame, FORMULA(std::exp(x)), {2}},
      {OP(aclnnLog), "to", {}, kReals, kInexact, FORMULA(std::log(x)), {2}},
      {OP(aclnnSin), "to", {}, kReals, kInexact, FORMULA(std::sin(x)), {2}},
      {OP(aclnnInplaceSin), "i", {}, kFloats, kSame, FORMULA(std::sin(x)), {2}},
      {OP(aclnnCos), "to", {}, kReals, kInexact, FORMULA(std::cos(x)), {2}},
      {OP(aclnnInplaceCos), "i", {}, kFloats, kSame, FORMULA(std::cos(x)), {2}},
      {OP(aclnnTanh), "to", {}, kReals, kInexact, FORMULA(std::tanh(x)), {2}},
      {OP(aclnnErf), "to", {}, kReals, kInexact, FORMULA(std::erf(x)), {2}},

      {OP(aclnnRelu), "to", {}, kRealNumbers, kSame, FORMULA(Clamp(x, 0, kInf))},
      {OP(aclnnInplaceRelu), "i", {}, kRealNumbers, kSame, FORMULA(Clamp(x, 0, kInf))},
      {OP(aclnnSigmoid), "to", {}, kReals, kInexact, FORMULA(1 / (1 + std::exp(-x))), {4}},
      {OP(aclnnSilu), "to", {}, kFloats, kSame, FORMULA(ref::Silu(x)), {4}},
      {OP(aclnnGelu), "to", {}, kFloats, kSame, FORMULA(ref::Gelu(x)), {3, true}},
      {OP(aclnnGeluV2), "tso", {0}, kFloats, kSame, FORMULA(ref::Gelu(x)), {3, true}},
      {OP(aclnnGeluV2), "tso", {1}, kFloats, kSame, FORMULA(ref::TanhGelu(x)), {3, true}},
      {OP(aclnnHardsigmoid), "to", {}, kFloats, kSame, FORMULA(Clamp(x + 3, 0, 6) / 6), {1.5}},
      {OP(aclnnHardswish), "to", {}, kFloats, kSame, FORMULA(x * Clamp(x + 3, 0, 6) / 6), {2.5}},
      {OP(aclnnLeakyRelu), "tso", {0.375}, kFloats, kSame, FORMULA(x > 0 ? x : x * 0.375), {0.501}},
      {OP(aclnnElu),
       "tssso",
       {1.5, 3, 0.5},
       kFloats,
       kSame,
       FORMULA(x > 0 ? 3 * x : 4.5 * std::expm1(x / 2)),
       {4}},
      {OP(aclnnSoftplus),
       "tsso",
       {2, 5},
       kFloats,
       kSame,
       FORMULA(2 * x > 5 ? x : std::log1p(std::exp(2 * x)) / 2),
       {4}},
      {OP(aclnnInplaceThreshold), "iss", {1, 7}, kRealNumbers, kSame, FORMULA(x <= 1 ? 7 : x)},
      {OP(aclnnClamp), "tsso", {1, 3}, kReals, kSame, FORMULA(Clamp(x, 1, 3))},
      {OP(aclnnClampMin), "tso", {1}, kReals, kSame, FORMULA(Clamp(x, 1, kInf))},
      {OP(aclnnInplaceClampMax), "is", {3}, kRealNumbers, kSame, FORMULA(Clamp(x, -kInf, 3))},

      {OP(aclnnInplaceAdds), "iss", {2, 3}, kNumbers, kSame, FORMULA(x + 6), {0.501}},
      {OP(aclnnSubs), "tsso", {2, 3}, kNumbers, kSame, FORMULA(x - 6), {0.501}},
      {OP(aclnnInplaceSubs), "iss", {2, 1}, kNumbers, kSame, FORMULA(x - 2), {0.501}},
      {OP(aclnnInplaceSub), "its", {2}, kNumbers, kSame, FORMULA(x - 2 * y), {0.501}},
      {OP(aclnnInplaceMul), "it", {}, kAll, kSame, FORMULA(x * y), {0.501}},
      {OP(aclnnInplaceMuls), "is", {3}, kNumbers, kSame, FORMULA(x * 3), {0.501}},
      {OP(aclnnDiv), "tto", {}, kAll, kInexact, FORMULA(x / y), {0.501}},
      {OP(aclnnDivs), "tso", {3}, kAll, kInexact, FORMULA(x / 3), {0.501}},
      {OP(aclnnInplaceDiv), "it", {}, kInexacts, kSame, FORMULA(x / y), {0.501}},
      {OP(aclnnInplaceDivs), "is", {3}, kInexacts, kSame, FORMULA(x / 3), {0.501}},
      {OP(aclnnAddcmul), "tttso", {2}, kNumbers, kSame, FORMULA(x + 2 * y * z), {2, true}},
      {OP(aclnnAddcdiv), "tttso", {2}, kInexacts, kSame, FORMULA(x + 2 * y / z), {2, true}},
      {OP(aclnnInplacePowTensorTensor),
       "it",
       {},
       kRealNumbers,
       kSame,
       FORMULA(std::pow(x, y)),
       {4}},
      {OP(aclnnPowScalarTensor), "sto", {3}, kReals, kSame, FORMULA(std::pow(3, x)), {4}},
      {OP(aclnnInplaceFillScalar), "is", {true}, kAll, kSame, FORMULA(1)},
      {OP(aclnnInplaceZero), "i", {}, kAll, kSame, FORMULA(0)},

      COMPARISON(Eq, ==, kAll),
      COMPARISON(Ne, !=, kAll),
      COMPARISON(Lt, <, kReals),
      COMPARISON(Le, <=, kReals),
      COMPARISON(Gt, >, kReals),
      COMPARISON(Ge, >=, kReals),
      {OP(aclnnLogicalAnd), "tto", {}, kAll, kBool, FORMULA(x != 0 && y != 0)},
      {OP(aclnnInplaceLogicalAnd), "it", {}, kAll, kBool, FORMULA(x != 0 && y != 0)},
      {OP(aclnnLogicalOr), "tto", {}, kAll, kBool, FORMULA(x != 0 || y != 0)},
      {OP(aclnnInplaceLogicalOr), "it", {}, kAll, kBool, FORMULA(x != 0 || y != 0)},
      {OP(aclnnLogicalXor), "tto", {}, kAll, kBool, FORMULA((x != 0) != (y != 0))},
      {OP(aclnnLogicalNot), "to", {}, kAll, kBool, FORMULA(x == 0)},
      {OP(aclnnInplaceLogicalNot), "i", {}, kAll, kBool, FORMULA(x == 0)},
      {OP(aclnnIsClose),
       "ttssso",
       {0.28125, 0.1875, true},
       kReals,
       kBool,
       FORMULA(x == y || (std::isnan(x) && std::isnan(y)) ||
               (std::isfinite(y) && std::abs(x - y) <= 0.1875 + 0.28125 * std::abs(y)))},
  };
}

}  // namespace harness
