// Level-0 arithmetic and reductions.
#include "level0/add.h"
#include "level0/axpy.h"
#include "level0/dot.h"
#include "level0/maximum.h"
#include "level0/minimum.h"
#include "level0/mul.h"
#include "level0/muls.h"
#include "level0/reduce_mean.h"
#include "level0/reduce_sum_op.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0ArithmeticTest = DeviceTest;

Body Binary(const aclTensor* (*op)(const aclTensor*, const aclTensor*, aclOpExecutor*)) {
  return [=](Operands t, aclOpExecutor* e) { return op(t[0], t[1], e); };
}

Body Axpy(float alpha) {
  return [=](Operands t, aclOpExecutor* e) { return l0op::Axpy(t[0], t[1], alpha, e); };
}

Body Muls(float alpha) {
  return [=](Operands t, aclOpExecutor* e) { return l0op::Muls(t[0], alpha, e); };
}

Body Sum(const Dims& axes, bool keep_dims = false) {
  return [=](Operands t, aclOpExecutor* e) {
    return l0op::ReduceSumOp(t[0], e->AllocIntArray(axes), keep_dims, e);
  };
}

Body Mean(const Dims& dim, bool keep_dim = false) {
  return [=](Operands t, aclOpExecutor* e) {
    return l0op::ReduceMean(t[0], e->AllocIntArray(dim), keep_dim, e);
  };
}

TEST_F(Level0ArithmeticTest, InputsBroadcastAndPromote) {
  const Array x = Random(ACL_INT16, {5, 1});
  const Array y = Random(ACL_FLOAT16, {67});
  ExpectResult(Binary(l0op::Add), {x, y}, ref::Add(x, y), kOneLaunch);
  ExpectResult(Binary(l0op::Mul), {x, y}, ref::Mul(x, y), kOneLaunch);
  ExpectResult(Binary(l0op::Maximum), {x, y}, ref::Maximum(x, y), kOneLaunch);
  ExpectResult(Binary(l0op::Minimum), {x, y}, ref::Minimum(x, y), kOneLaunch);
  // Rank 0 gets no special treatment.
  ExpectResult(Binary(l0op::Mul), {Vector(ACL_INT8, {100}), Array(ACL_INT64, {}, {3})},
               Vector(ACL_INT64, {300}));
}

TEST_F(Level0ArithmeticTest, OnBoolTheyAreOrAndAnd) {
  const Arguments tensors = {Vector(ACL_BOOL, {0, 0, 1, 1}), Vector(ACL_BOOL, {0, 1, 0, 1})};
  for (const auto op : {l0op::Add, l0op::Maximum})
    ExpectResult(Binary(op), tensors, Vector(ACL_BOOL, {0, 1, 1, 1}));
  for (const auto op : {l0op::Mul, l0op::Minimum})
    ExpectResult(Binary(op), tensors, Vector(ACL_BOOL, {0, 0, 0, 1}));
}

TEST_F(Level0ArithmeticTest, MaximumAndMinimumOfNaNsAndZeros) {
  const Arguments tensors = {Vector(ACL_FLOAT, {kNan, 1, -0.0, 0.0}),
                             Vector(ACL_FLOAT, {1, kNan, 0.0, -0.0})};
  ExpectResult(Binary(l0op::Maximum), tensors, Vector(ACL_FLOAT, {kNan, kNan, 0.0, 0.0}));
  ExpectResult(Binary(l0op::Minimum), tensors, Vector(ACL_FLOAT, {kNan, kNan, -0.0, -0.0}));
}

TEST_F(Level0ArithmeticTest, BadPairsAreErrors) {
  const std::vector<std::pair<const char*, Body>> ops = {{"Add", Binary(l0op::Add)},
                                                         {"Mul", Binary(l0op::Mul)},
                                                         {"Maximum", Binary(l0op::Maximum)},
                                                         {"Minimum", Binary(l0op::Minimum)},
                                                         {"Axpy", Axpy(2)}};
  const Array x = Iota(ACL_INT32, {3});
  for (const auto& [name, body] : ops) {
    ExpectError(body, {x, Iota(ACL_INT32, {4})}, {name, "other", "[3]", "[4]"});
    ExpectError(body, {x, Iota(ACL_UINT32, {3})}, {name, "int32", "uint32"});
  }
  const Array complexes = Iota(ACL_COMPLEX64, {3});
  ExpectError(Binary(l0op::Maximum), {complexes, x}, {"Maximum", "self", "complex64"});
  ExpectError(Binary(l0op::Minimum), {x, complexes}, {"Minimum", "other", "complex64"});
}

TEST_F(Level0ArithmeticTest, AxpyScalesItsSecondInput) {
  ExpectResult(Axpy(0.5), {Vector(ACL_FLOAT, {1, 2}), Vector(ACL_FLOAT, {10, 20})},
               Vector(ACL_FLOAT, {6, 12}), kOneLaunch);
  // A power of two scales exactly, so a fused multiply-add gives the same.
  const Array x = Random(ACL_BF16, {5, 1});
  const Array y = Random(ACL_FLOAT16, {67});
  ExpectResult(Axpy(-4), {x, y}, ref::Add(x, y, -4), kOneLaunch);
  const Array complexes = Random(ACL_COMPLEX64, {67});
  ExpectResult(Axpy(2), {complexes, complexes}, ref::Add(complexes, complexes, 2));
}

TEST_F(Level0ArithmeticTest, AlphaIsNeverRoundedToSixteenBits) {
  const Array x = Random(ACL_BF16, {131});
  ExpectResult(Muls(0.1F), {x}, ref::Muls(x, 0.1F), kOneLaunch);
  // Both this alpha and the product are beyond float16.
  ExpectResult(Axpy(80000), {Vector(ACL_FLOAT16, {-60000}), Vector(ACL_FLOAT16, {1})},
               Vector(ACL_FLOAT16, {20000}));
}

TEST_F(Level0ArithmeticTest, IntegersWrapForAWholeAlphaAndGoThroughFloat64ForAnyOther) {
  const int64_t large = (int64_t{1} << 60) + 1;
  const Array wide = Vector(ACL_INT64, {large});
  const Array bytes = Vector(ACL_INT8, {100, -100});
  ExpectResult(Muls(3), {wide}, Vector(ACL_INT64, {3 * large}));
  ExpectResult(Axpy(-3), {wide, wide}, Vector(ACL_INT64, {-2 * large}));
  ExpectResult(Muls(3), {bytes}, Vector(ACL_INT8, {44, -44}));
  ExpectResult(Muls(0.5), {Vector(ACL_INT32, {3, -3})}, Vector(ACL_INT32, {1, -1}));
  ExpectResult(Muls(0.5), {Vector(ACL_INT32, {2147483647})}, Vector(ACL_INT32, {1073741823}));
  ExpectResult(Muls(2.5), {bytes}, Vector(ACL_INT8, {127, -128}));
  ExpectResult(Muls(0x1p63F), {bytes}, Vector(ACL_INT8, {127, -128}));
  ExpectResult(Muls(static_cast<float>(kNan)), {bytes}, Vector(ACL_INT8, {0, 0}));
  // The sum is converted, not the product.
  ExpectResult(Axpy(-0.5), {Vector(ACL_INT32, {2}), Vector(ACL_INT32, {1})},
               Vector(ACL_INT32, {1}));
}

TEST_F(Level0ArithmeticTest, ABoolResultOfScalingIsAnError) {
  const Array bools = Vector(ACL_BOOL, {1, 0});
  ExpectError(Muls(2), {bools}, {"Muls", "self", "bool"});
  ExpectError(Axpy(2), {bools, bools}, {"Axpy", "bool"});
  ExpectResult(Axpy(2), {Vector(ACL_INT8, {5, 5}), bools}, Vector(ACL_INT8, {7, 5}));
}

TEST_F(Level0ArithmeticTest, Dot) {
  const Body dot = Binary(l0op::Dot);
  const Array x = Vector(ACL_FLOAT, {1, 2, 3});
  ExpectResult(dot, {x, In(x, kReversed)}, Array(ACL_FLOAT, {}, {14}));
  const Array empty(ACL_FLOAT, {0});
  ExpectResult(dot, {empty, empty}, Array(ACL_FLOAT, {}));
  const Array z = Vector(ACL_COMPLEX64, {ref::Complex(1, 2)});
  ExpectResult(dot, {z, z}, Array(ACL_COMPLEX64, {}, {ref::Complex(-3, 4)}));
  ExpectError(dot, {x, Vector(ACL_FLOAT, {1})}, {"Dot", "tensor", "[1]", "[3]"});
  ExpectError(dot, {x.Reshaped({1, 3}), x.Reshaped({1, 3})}, {"Dot", "self", "[1, 3]"});
  ExpectError(dot, {x, ref::Cast(x, ACL_DOUBLE)}, {"Dot", "tensor", "float64"});
  ExpectError(dot, {ref::Cast(x, ACL_BOOL), ref::Cast(x, ACL_BOOL)}, {"Dot", "self", "bool"});
}

TEST_F(Level0ArithmeticTest, ReduceSumOp) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  ExpectResult(Sum({-1}), {x}, Vector(ACL_FLOAT, {3, 12}));
  ExpectResult(Sum({0}, true), {x}, Array(ACL_FLOAT, {1, 3}, {3, 5, 7}));
  ExpectResult(Sum({}), {x}, Array(ACL_FLOAT, {}, {15}));
  ExpectResult(Sum({}, true), {x}, Array(ACL_FLOAT, {1, 1}, {15}));
  ExpectResult(Sum({0}), {Vector(ACL_INT8, {100, 100})}, Array(ACL_INT8, {}, {-56}));
  ExpectResult(Sum({0}), {Array(ACL_BOOL, {256}, {true})}, Array(ACL_BOOL, {}, {true}));
  ExpectResult(Sum({0}), {Array(ACL_FLOAT, {0, 2})}, Array(ACL_FLOAT, {2}));
  const Array seven(ACL_FLOAT, {}, {7});
  for (const int64_t axis : {0, -1}) ExpectResult(Sum({axis}, true), {seven}, seven);
  ExpectError(Sum({2}), {x}, {"ReduceSumOp", "axes", "2"});
  ExpectError(Sum({1, -1}), {x}, {"ReduceSumOp", "axes", "1"});
  ExpectError(Sum({0, -1}), {seven}, {"ReduceSumOp", "axes"});
}

TEST_F(Level0ArithmeticTest, ReduceMean) {
  const auto with_flag = [](const Dims& dim, bool noop) -> Body {
    return [=](Operands t, aclOpExecutor* e) {
      return l0op::ReduceMean(t[0], e->AllocIntArray(dim), false, noop, e);
    };
  };
  const Array x = Iota(ACL_FLOAT, {2, 2}, 1);
  ExpectResult(Mean({-1}), {x}, Vector(ACL_FLOAT, {1.5, 3.5}));
  ExpectResult(Mean({0}, true), {x}, Array(ACL_FLOAT, {1, 2}, {2, 3}));
  ExpectResult(Mean({}), {x}, Array(ACL_FLOAT, {}, {2.5}));
  ExpectResult(with_flag({}, false), {x}, Array(ACL_FLOAT, {}, {2.5}));
  ExpectResult(with_flag({}, true), {x}, x);
  ExpectResult(with_flag({-1}, true), {x}, Vector(ACL_FLOAT, {1.5, 3.5}));
  ExpectResult(Mean({0}), {Array(ACL_FLOAT, {0, 2})}, Vector(ACL_FLOAT, {kNan, kNan}));
  ExpectError(Mean({0}), {Iota(ACL_INT32, {2})}, {"ReduceMean", "self", "int32"});
  ExpectError(Mean({-3}), {x}, {"ReduceMean", "dim", "-3"});
}

}  // namespace
}  // namespace harness
