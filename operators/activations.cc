// The activation functions, plain and gated.
#include <numbers>

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/rearrange.h"
#include "level0/mul.h"
#include "level0/relu.h"
#include "operators/elementwise_rules.h"

namespace {

using l0op::Assign;
using op::Expr;
using op::kFloatTypes;
using op::Param;
using op::Select;
using opzero::ScalarArgument;
using opzero::UnaryRule;

Expr Silu(const Expr& x) { return x / (1 + op::Exp(-x)); }
Expr Relu6(const Expr& x) { return op::Min(op::Max(x, 0), 6); }

const op::Elementwise kSigmoid("Sigmoid",
                               [](const Expr& x) { return 1 / (1 + op::Exp(-x.ToInexact())); },
                               {op::kRealTypes});
const op::Elementwise kSilu("Silu", Silu, {kFloatTypes});
const op::Elementwise kSwiGlu("SwiGlu",
                              [](const Expr& gate, const Expr& up) { return Silu(gate) * up; },
                              {kFloatTypes});
const op::Elementwise kHardsigmoid("Hardsigmoid", [](const Expr& x) { return Relu6(x + 3) / 6; },
                                   {kFloatTypes});
const op::Elementwise kHardswish("Hardswish", [](const Expr& x) { return x * Relu6(x + 3) / 6; },
                                 {kFloatTypes});

const op::Elementwise kGelu("Gelu",
                            [](const Expr& x) {
                              return 0.5 * x * (1 + op::Erf(x * (std::numbers::sqrt2 / 2)));
                            },
                            {kFloatTypes});
// (1 + tanh(u)) / 2 = 1 / (1 + exp(-2u)), which costs less and does not cancel.
const op::Elementwise kTanhGelu("TanhGelu",
                                [](const Expr& x) {
                                  constexpr double kSlope =
                                      -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
                                  return x /
                                         (1 + op::Exp(x * (kSlope + kSlope * 0.044715 * x * x)));
                                },
                                {kFloatTypes});

const op::Elementwise kLeakyRelu("LeakyRelu",
                                 [](const Expr& x, const Param& slope) {
                                   return Select(x > 0, x, x * slope);
                                 },
                                 {kFloatTypes});
const op::Elementwise kElu("Elu",
                           [](const Expr& x, const Param& alpha, const Param& scale,
                              const Param& input_scale) {
                             return Select(x < 0, op::Expm1(x * input_scale) * (alpha * scale),
                                           x * scale);
                           },
                           {kFloatTypes});
const op::Elementwise kSoftplus("Softplus",
                                [](const Expr& x, const Param& beta, const Param& threshold) {
                                  const Expr scaled = x * beta;
                                  return Select(scaled > threshold, x,
                                                op::Log1p(op::Exp(scaled)) / beta);
                                },
                                {kFloatTypes});
const op::Elementwise kThreshold("Threshold",
                                 [](const Expr& x, const Param& threshold, const Param& value) {
                                   return Select(x <= threshold, value, x);
                                 },
                                 {opzero::kRealNumberTypes});

const op::Elementwise& GeluOfForm(op::Named<int64_t> approximate) {
  op::Require(approximate == 0 || approximate == 1, approximate.name, " is ", approximate.value,
              ", not 0 (erf) or 1 (tanh)");
  return approximate == 0 ? kGelu : kTanhGelu;
}

struct Halves {
  op::Shape shape;
  const aclTensor* first;
  const aclTensor* second;
};

Halves Halve(op::NamedTensor x, op::Named<int64_t> dim, aclOpExecutor* executor) {
  op::ExpectType(x, kFloatTypes);
  const int axis = op::NormalizeAxis(dim, x->rank(), dim.name);
  op::Shape shape = x->shape();
  op::Require(shape[axis] % 2 == 0, x.name, " has shape ", shape, ", whose length along ", dim.name,
              " ", dim.value, " is odd");
  const int64_t half = shape[axis] /= 2;
  return {shape, l0op::StridedSlice(x, axis, 0, half, 1, executor),
          l0op::StridedSlice(x, axis, half, half, 1, executor)};
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnRelu, "aclnn_relu.h", "torch.relu", (Input, x), (Output, out)) {
  UnaryRule(out, x, opzero::kRealNumberTypes);
  Assign(l0op::Relu(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceRelu, "aclnn_relu.h", "x.relu_()", (InOut, x)) {
  UnaryRule(x, x, opzero::kRealNumberTypes);
  Assign(l0op::Relu(x, executor), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSigmoid, "aclnn_sigmoid.h", "torch.sigmoid", (Input, x),
                       (Output, out)) {
  opzero::InexactRule(out, x);
  Assign(kSigmoid(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSilu, "aclnn_silu.h", "torch.nn.functional.silu", (Input, x),
                       (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(kSilu(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnHardsigmoid, "aclnn_hardsigmoid.h", "torch.nn.functional.hardsigmoid",
                       (Input, x), (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(kHardsigmoid(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnHardswish, "aclnn_hardswish.h", "torch.nn.functional.hardswish",
                       (Input, x), (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(kHardswish(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnGelu, "aclnn_gelu.h", "torch.nn.functional.gelu", (Input, x),
                       (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(kGelu(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnGeluV2, "aclnn_gelu_v2.h",
                       "torch.nn.functional.gelu; approximate is 0 for erf and 1 for tanh",
                       (Input, x), (Int, approximate), (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(GeluOfForm(approximate)(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnLeakyRelu, "aclnn_leaky_relu.h", "torch.nn.functional.leaky_relu",
                       (Input, x), (Scalar, slope), (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(kLeakyRelu(executor, {x}, {ScalarArgument(slope)}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnElu, "aclnn_elu.h", "torch.ops.aten.elu", (Input, x), (Scalar, alpha),
                       (Scalar, scale), (Scalar, inputScale), (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(kElu(executor, {x},
              {ScalarArgument(alpha), ScalarArgument(scale), ScalarArgument(inputScale)}),
         out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSoftplus, "aclnn_softplus.h", "torch.nn.functional.softplus",
                       (Input, x), (Scalar, beta), (Scalar, threshold), (Output, out)) {
  UnaryRule(out, x, kFloatTypes);
  Assign(kSoftplus(executor, {x}, {ScalarArgument(beta), ScalarArgument(threshold)}), out,
         executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceThreshold, "aclnn_threshold.h", "torch.nn.functional.threshold_",
                       (InOut, x), (Scalar, threshold), (Scalar, value)) {
  UnaryRule(x, x, opzero::kRealNumberTypes);
  const op::Scalar bound = opzero::BoundArgument(threshold, x->dtype());
  Assign(kThreshold(executor, {x}, {bound, op::ElementArgument(value, x->dtype())}), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSwiGlu, "aclnn_swi_glu.h", "silu(a) * b, where a, b = x.chunk(2, dim)",
                       (Input, x), (Int, dim), (Output, out)) {
  const auto [shape, gate, up] = Halve(x, dim, executor);
  op::ExpectOutputHolds(out, shape, x->dtype());
  Assign(kSwiGlu(executor, {gate, up}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnGeGluV3, "aclnn_geglu.h",
                       "geluOut = gelu(a) and out = geluOut * b, where a, b = x.chunk(2, dim), or "
                       "b, a without activateLeft; approximate is 0 for erf and 1 for tanh",
                       (Input, x), (Int, dim), (Int, approximate), (Bool, activateLeft),
                       (Output, out), (Output, geluOut)) {
  const auto [shape, left, right] = Halve(x, dim, executor);
  op::ExpectOutputHolds(out, shape, x->dtype());
  op::ExpectOutputHolds(geluOut, shape, x->dtype());
  const aclTensor* gate = GeluOfForm(approximate)(executor, {activateLeft ? left : right});
  Assign(l0op::Mul(gate, activateLeft ? right : left, executor), out, executor);
  Assign(gate, geluOut, executor);
}
