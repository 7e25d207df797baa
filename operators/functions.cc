// The mathematical functions of one tensor.
#include "aclnn_kernels/assign.h"
#include "level0/math.h"
#include "operators/elementwise_rules.h"

namespace {

using l0op::Assign;
using op::Expr;
using opzero::InexactRule;
using opzero::UnaryRule;

const op::Elementwise kSign("Sign",
                            [](const Expr& x) {
                              return op::Select(x > 0, 1, op::Select(x < 0, -1, 0));
                            },
                            {op::kRealTypes});
const op::Elementwise kRsqrt("Rsqrt", [](const Expr& x) { return 1 / op::Sqrt(x); },
                             {op::kRealTypes});

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnAbs, "aclnn_abs.h", "torch.abs", (Input, x), (Output, out)) {
  UnaryRule(out, x, opzero::kRealNumberTypes);
  Assign(l0op::Abs(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnNeg, "aclnn_neg.h", "torch.neg", (Input, x), (Output, out)) {
  UnaryRule(out, x, op::kNumberTypes);
  Assign(l0op::Neg(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSign, "aclnn_sign.h", "torch.sign", (Input, x), (Output, out)) {
  UnaryRule(out, x, op::kRealTypes);
  Assign(kSign(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnRsqrt, "aclnn_rsqrt.h", "torch.rsqrt", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(kRsqrt(executor, {x}), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSqrt, "aclnn_sqrt.h", "torch.sqrt", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(l0op::Sqrt(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnExp, "aclnn_exp.h", "torch.exp", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(l0op::Exp(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceExp, "aclnn_exp.h", "x.exp_()", (InOut, x)) {
  InexactRule(x, x);
  Assign(l0op::Exp(x, executor), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnLog, "aclnn_log.h", "torch.log", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(l0op::Log(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnSin, "aclnn_sin.h", "torch.sin", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(l0op::Sin(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceSin, "aclnn_sin.h", "x.sin_()", (InOut, x)) {
  InexactRule(x, x);
  Assign(l0op::Sin(x, executor), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnCos, "aclnn_cos.h", "torch.cos", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(l0op::Cos(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceCos, "aclnn_cos.h", "x.cos_()", (InOut, x)) {
  InexactRule(x, x);
  Assign(l0op::Cos(x, executor), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnTanh, "aclnn_tanh.h", "torch.tanh", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(l0op::Tanh(x, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnErf, "aclnn_erf.h", "torch.erf", (Input, x), (Output, out)) {
  InexactRule(out, x);
  Assign(l0op::Erf(x, executor), out, executor);
}
