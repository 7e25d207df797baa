// Elementwise ops that are defined outside the library.
#include <cstring>

#include "level0/reduce_sum_op.h"
#include "opzero/opzero.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using ElementwiseTest = DeviceTest;
using op::DataType;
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

Array Relabelled(const Array& x, aclDataType dtype) {
  Array result(dtype, x.shape());
  std::memcpy(result.element(0), x.bytes().data(), x.bytes().size());
  return result;
}

// Integers come out, since a comparison of floats would take any NaN for any other.
void ExpectBitsSurvive(const Array& bits, DataType first, DataType second, aclDataType result) {
  const op::Elementwise cast("ThroughFloats", [&](const Expr& x) {
    return x.Bitcast(first).Bitcast(second).Bitcast(op::ToDataType(result));
  });
  ExpectResult(L0(cast(e, {t[0]})), {In(bits, kShifted)}, Relabelled(bits, result), kOneLaunch);
}

TEST_F(ElementwiseTest, BitcastKeepsEveryBit) {
  using enum DataType;
  const Array halves = Iota(ACL_UINT16, {65536});
  ExpectBitsSurvive(halves, kFloat16, kBFloat16, ACL_INT16);
  // Each sign, exponent and kind of NaN comes up in the upper bits.
  const Array words = ref::Muls(Iota(ACL_INT32, {65536}), 0x10001);
  ExpectBitsSurvive(words, kFloat32, kInt32, ACL_UINT32);
  const Array longs = ref::Muls(Iota(ACL_INT64, {65536}), int64_t{0x1000100010001});
  ExpectBitsSurvive(longs, kFloat64, kComplex64, ACL_UINT64);
  ExpectBitsSurvive(Iota(ACL_UINT8, {256}), kInt8, kUInt8, ACL_INT8);

  const op::Elementwise bits("Bits", [](const Expr& x) { return x.Bitcast(kUInt16); });
  for (const aclDataType dtype : {ACL_FLOAT16, ACL_BF16}) {
    ExpectResult(L0(bits(e, {t[0]})), {In(Relabelled(halves, dtype), kGapped)}, halves, kOneLaunch);
  }
  const op::Elementwise pair("Pair", [](const Expr& x) { return x.Bitcast(kInt64); });
  ExpectResult(L0(pair(e, {t[0]})), {In(Relabelled(longs, ACL_COMPLEX64), kShifted)}, longs);
}

TEST_F(ElementwiseTest, BitcastSeesAnOperandAsStoredAndAResultAsRounded) {
  using enum DataType;
  const op::Elementwise add(
      "AddBits", [](const Expr& x, const Expr& bits) { return x + bits.Bitcast(kFloat32); });
  ExpectResult(L0(add(e, {t[0], t[1]})),
               {Vector(ACL_FLOAT, {1, 2}), Vector(ACL_INT32, {0x3F000000})},
               Vector(ACL_FLOAT, {1.5, 2.5}), kOneLaunch);
  const op::Elementwise third("Third", [](const Expr& x) { return (x / 3).Bitcast(kInt16); });
  ExpectResult(L0(third(e, {t[0]})), {Vector(ACL_FLOAT16, {1, 3})},
               Vector(ACL_INT16, {0x3555, 0x3C00}));
  const op::Elementwise scale("ScaleByBits", [](const Expr& x, const Param& bits) {
    return x * bits.To(kInt32).Bitcast(kFloat32);
  });
  ExpectResult(L0(scale(e, {t[0]}, {0x40400000})), {Vector(ACL_FLOAT, {1, 2})},
               Vector(ACL_FLOAT, {3, 6}));
}

TEST_F(ElementwiseTest, BitcastRefusesAnotherSizeABoolAndALiteral) {
  using enum DataType;
  const op::Elementwise to_byte("ToByte", [](const Expr& x) { return x.Bitcast(kUInt8); });
  ExpectError(L0(to_byte(e, {t[0]})), {Iota(ACL_FLOAT, {3})}, {"ToByte", "float32", "uint8"});
  ExpectError(L0(to_byte(e, {t[0]})), {Vector(ACL_BOOL, {0, 1})}, {"ToByte", "Bitcast", "bool"});
  const op::Elementwise to_bool("ToBool", [](const Expr& x) { return x.Bitcast(kBool); });
  ExpectError(L0(to_bool(e, {t[0]})), {Iota(ACL_UINT8, {3})}, {"ToBool", "bool"});
  const op::Elementwise untyped("Untyped",
                                [](const Expr& x) { return x + Expr(1).Bitcast(kFloat32); });
  ExpectError(L0(untyped(e, {t[0]})), {Iota(ACL_FLOAT, {3})}, {"Untyped", "literal"});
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
