// Elementwise ops that are defined outside the library.
#include "level0/reduce_sum_op.h"
#include "opzero/opzero.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using ElementwiseTest = DeviceTest;
using op::Expr;
using op::Param;

const op::Elementwise kAffine("Affine", [](const Expr& x, const Param& scale, const Param& shift) {
  return x * scale + shift;
});

const op::Elementwise kFibonacci("Fibonacci",
                                 [](Expr& a, Expr& b) {
                                   const Expr sum = a + b;
                                   a = b;
                                   b = sum;
                                 },
                                 {.dtypes = op::kIntegerTypes, .operand_names = {"a", "b"}});

TEST_F(ElementwiseTest, FusesWithItsNeighbours) {
  const Array x = Random(ACL_INT64, {9, 131});
  ExpectResult(L0(l0op::ReduceSumOp(kAffine(e, {kAffine(e, {t[0]}, {3, 1})}, {-5, 7}),
                                    e->AllocIntArray({1}), false, e)),
               {In(x, kPermuted)}, ref::Sum(ref::Adds(ref::Muls(x, -15), 2), {1}), kOneLaunch);
}

TEST_F(ElementwiseTest, HalfRoundsOnceAndParametersNever) {
  // In float16, 2049 would be 2048, and so would the product.
  ExpectResult(L0(kAffine(e, {t[0]}, {2049, -2048})), {Vector(ACL_FLOAT16, {1, 2})},
               Vector(ACL_FLOAT16, {1, 2050}));
}

TEST_F(ElementwiseTest, WritesSeveralOperandsFromTheirOldValues) {
  const Array a = Random(ACL_INT32, {777});
  const Array b = Random(ACL_INT32, {777});
  ExpectWrites(L0(kFibonacci(e, {t[0], t[1]})), {InOut(a, b), InOut(b, ref::Add(a, b), kGapped)},
               kOneLaunch);
}

TEST_F(ElementwiseTest, IndexComparisonAndSelect) {
  const op::Elementwise lower(
      "Lower", [](const Expr& x) { return op::Select(Expr::Index(-1) <= Expr::Index(-2), x, 0); });
  ExpectResult(L0(lower(e, {t[0]})), {Iota(ACL_FLOAT, {2, 3}, 1)},
               Array(ACL_FLOAT, {2, 3}, {1, 0, 0, 4, 5, 0}), kOneLaunch);
}

TEST_F(ElementwiseTest, ResultTypes) {
  const op::Elementwise positive("Positive", [](const Expr& x) { return x > 0; });
  const op::Elementwise root("Root", [](const Expr& x) { return op::Sqrt(x); });
  const op::Elementwise gate("Gate", [](const Expr& x) { return (x > 0) * 0.1; });
  const Array whole = Vector(ACL_INT32, {0, 4, 9});
  ExpectResult(L0(positive(e, {t[0]})), {whole}, Vector(ACL_BOOL, {0, 1, 1}));
  ExpectResult(L0(root(e, {t[0]})), {whole}, Vector(ACL_FLOAT, {0, 2, 3}));
  ExpectResult(L0(kAffine(e, {t[0]}, {0.5, 0})), {whole}, Vector(ACL_FLOAT, {0, 2, 4.5}));
  ExpectResult(L0(gate(e, {t[0]})), {Vector(ACL_DOUBLE, {-1, 1})}, Vector(ACL_DOUBLE, {0, 0.1}));
}

TEST_F(ElementwiseTest, CanBeBuiltAtRunTime) {
  const Expr difference = Expr::Apply(op::Primitive::kSub, {Expr::Operand(1), Expr::Operand(0)});
  const op::Elementwise built(
      "Built", op::ElementwiseDefinition{.operand_count = 2, .results = {difference}});
  const Array a = Random(ACL_INT32, {5, 1});
  const Array b = Random(ACL_INT32, {4});
  ExpectResult(L0(built(e, {t[0], t[1]})), {a, b}, ref::Sub(b, a));
}

TEST_F(ElementwiseTest, RefusesBadCallsAndDefinitions) {
  const Array three = Iota(ACL_INT32, {3});
  ExpectError(L0(kAffine(e, {t[0]}, {1})), {three}, {"Affine", "2", "parameters"});
  ExpectError(L0(kFibonacci(e, {t[0], t[1]})), {three, Iota(ACL_INT32, {2, 3})},
              {"Fibonacci", "a", "[3]", "[2, 3]"});
  ExpectError(L0(kFibonacci(e, {t[0], t[1]})), {three, In(Iota(ACL_INT32, {1})).Expanded({3})},
              {"b", "stride"});
  ExpectError(L0(kFibonacci(e, {t[0], t[1]})), {three, Iota(ACL_FLOAT, {3})},
              {"Fibonacci", "b", "float32", opzGetFlavor()});
  const op::Elementwise five("Five", [](const Expr& a, const Expr& b, const Expr& c, const Expr& d,
                                        const Expr& f) { return a + b + c + d + f; });
  ExpectError(L0(five(e, {t[0], t[0], t[0], t[0], t[0]})), {three}, {"Five", "5", "operands"});
  const op::Elementwise stray(
      "Stray", op::ElementwiseDefinition{.operand_count = 1, .results = {Expr::Operand(3)}});
  ExpectError(L0(stray(e, {t[0]})), {three}, {"Stray", "operand", "3"});
}

TEST_F(ElementwiseTest, AnOpWithNoKernelNamesItselfTheDtypeAndTheFlavor) {
  const op::Op missing("Missing", op::kAllTypes, {.needs_kernel = true});
  ExpectError(L0(missing.Record(e, {{"x", t[0]}},
                                [&] { return e->AllocTensor(t[0]->shape(), t[0]->dtype()); })),
              {Iota(ACL_BF16, {3})}, {"Missing", "bfloat16", opzGetFlavor()});
}

}  // namespace
}  // namespace harness
