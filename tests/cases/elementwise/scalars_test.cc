// Scalars, mixed dtypes and complex values. Results are PyTorch's unless a comment says otherwise.
#include "tests/cases/elementwise/reference.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ref::Complex;
using ScalarsTest = DeviceTest;

struct Case {
  Operator op;
  Arguments arguments;
};

// Their kernels are much like those of tests/opinfo, so the CUDA flavors take a few.
void RunAll(const std::vector<Case>& cases) {
  for (size_t i = 0; i < cases.size(); ++i) {
    if (IsSampled(i, 6)) ExpectRuns(cases[i].op, cases[i].arguments, kOneLaunch);
  }
}

Tensor Gives(aclDataType dtype, std::initializer_list<Value> values) {
  return Out(Vector(dtype, values));
}

TEST_F(ScalarsTest, AComparisonIsInTheCommonDtype) {
  const Array integers = Vector(ACL_INT32, {2, 3, 16777217});
  const Array bytes = Vector(ACL_UINT8, {1, 200});
  const Array tenth = Vector(ACL_FLOAT16, {0.1});
  const int64_t large = (int64_t{1} << 60) + 1;
  RunAll({
      {OP(aclnnLtScalar), {integers, 2.5, Gives(ACL_BOOL, {1, 0, 0})}},
      {OP(aclnnEqScalar), {integers, 16777216.0, Gives(ACL_BOOL, {0, 0, 1})}},
      {OP(aclnnEqScalar), {bytes, 456, Gives(ACL_BOOL, {0, 1})}},
      {OP(aclnnGtScalar), {bytes, -1, Gives(ACL_BOOL, {0, 0})}},
      {OP(aclnnEqScalar), {tenth, 0.1, Gives(ACL_BOOL, {1})}},
      {OP(aclnnGeScalar), {Vector(ACL_INT64, {large - 1, large}), large, Gives(ACL_BOOL, {0, 1})}},
      {OP(aclnnLtTensor), {Vector(ACL_INT8, {-1, 127}), bytes, Gives(ACL_BOOL, {1, 1})}},
      {OP(aclnnEqTensor), {tenth, Array(ACL_DOUBLE, {}, {0.1}), Gives(ACL_DOUBLE, {1})}},
      {OP(aclnnEqTensor), {integers, Vector(ACL_INT32, {3}), Gives(ACL_INT32, {0, 1, 0})}},
      {OP(aclnnGtScalar), {tenth, 0.0F, Gives(ACL_FLOAT16, {1})}},
      {OP(aclnnLogicalAnd), {Vector(ACL_DOUBLE, {1e-300, 0}), bytes, Gives(ACL_BOOL, {1, 0})}},
  });
}

TEST_F(ScalarsTest, AScalarKeepsItsPrecision) {
  const Array large = Vector(ACL_FLOAT16, {60000});
  const Array many = Vector(ACL_FLOAT16, {300});
  const int64_t odd = (int64_t{1} << 60) + 1;
  RunAll({
      {OP(aclnnDivs), {large, 1e5, Gives(ACL_FLOAT16, {0.6})}},
      {OP(aclnnDiv), {large, Array(ACL_FLOAT, {}, {1e5}), Gives(ACL_FLOAT16, {0.6})}},
      {OP(aclnnSubs), {large, 70000, 1, Gives(ACL_FLOAT16, {-10000})}},
      {OP(aclnnSubs), {Vector(ACL_INT64, {0}), odd, 1, Gives(ACL_INT64, {-odd})}},
      {OP(aclnnAddcmul), {Vector(ACL_FLOAT16, {1}), many, many, 0.001, Gives(ACL_FLOAT16, {91})}},
      {OP(aclnnLeakyRelu), {Vector(ACL_DOUBLE, {-1}), 0.1, Gives(ACL_DOUBLE, {-0.1})}},
      {OP(aclnnInplaceFillScalar), {Gives(ACL_INT64, {odd, odd}), odd}},
      // PyTorch rounds this base to 1.
      {OP(aclnnPowScalarTensor), {1.0003, Vector(ACL_FLOAT16, {1000}), Gives(ACL_FLOAT16, {1.35})}},
      {OP(aclnnInplaceThreshold),
       {InOut(Vector(ACL_FLOAT16, {0.1}), Vector(ACL_FLOAT16, {0.1})), 0.09997, 7}},
  });
}

TEST_F(ScalarsTest, InputsAndScalarsPromote) {
  const Array x = Vector(ACL_INT8, {-3, 1, 100});
  const Array halves = Vector(ACL_FLOAT16, {0.5, 2, 1.0 / 1024});
  RunAll({
      // Unlike in PyTorch, in the wider output's dtype.
      {OP(aclnnDiv), {x, halves, Gives(ACL_FLOAT, {-6, 0.5, 102400})}},
      {OP(aclnnDiv), {x, halves, Gives(ACL_FLOAT16, {-6, 0.5, kInf})}},
      {OP(aclnnDivs), {x, 512, Gives(ACL_FLOAT, {-3.0 / 512, 1.0 / 512, 100.0 / 512})}},
      {OP(aclnnSubs), {x, 0.5, 2, Gives(ACL_FLOAT, {-4, 0, 99})}},
      {OP(aclnnClamp), {x, 0, 2.5, Gives(ACL_FLOAT, {0, 1, 2.5})}},
      {OP(aclnnAddcdiv),
       {x, halves, Vector(ACL_INT64, {1}), 1024, Gives(ACL_FLOAT, {509, 2049, 101})}},
      {OP(aclnnInplaceMul), {InOut(halves, Vector(ACL_FLOAT16, {-1.5, 2, 100.0 / 1024})), x}},
      {OP(aclnnInplaceThreshold),
       {InOut(Vector(ACL_INT32, {-2, -1, 0}), Vector(ACL_INT32, {7, 7, 0})), -1.5, 7.5}},
  });
}

// ptxas 13.0 would give 32768: see the CUDA prelude.
TEST_F(ScalarsTest, TheLowestInt16WrapsBeforeItIsWidened) {
  for (const Operator& op : {OP(aclnnNeg), OP(aclnnAbs)}) {
    ExpectRuns(op, {Vector(ACL_INT16, {-32768, -1}), Gives(ACL_INT32, {-32768, 1})}, kOneLaunch);
  }
}

TEST_F(ScalarsTest, ComplexValues) {
  const Array x = Vector(ACL_COMPLEX64, {Complex(2, 4), Complex(0, 2)});
  const Array y = Vector(ACL_COMPLEX64, {Complex(1, 1)});
  RunAll({
      {OP(aclnnDiv), {x, y, Gives(ACL_COMPLEX64, {Complex(3, 1), Complex(1, 1)})}},
      {OP(aclnnNeg), {y, Gives(ACL_COMPLEX64, {Complex(-1, -1)})}},
      {OP(aclnnAddcmul), {y, y, y, Complex(0, 1), Gives(ACL_COMPLEX64, {Complex(-1, 1)})}},
      {OP(aclnnNeScalar), {x, Complex(0, 2), Gives(ACL_BOOL, {1, 0})}},
      {OP(aclnnLogicalNot), {x, Gives(ACL_BOOL, {0, 0})}},
  });
}

TEST_F(ScalarsTest, ClampsBoundsMayBeAbsentCrossedOrNan) {
  const Array x = Vector(ACL_FLOAT, {-5, 5, kNan});
  RunAll({
      {OP(aclnnClamp), {x, nullptr, 1, Gives(ACL_FLOAT, {-5, 1, kNan})}},
      {OP(aclnnClamp), {x, 1, nullptr, Gives(ACL_FLOAT, {1, 5, kNan})}},
      {OP(aclnnClamp), {x, 2, 1, Gives(ACL_FLOAT, {1, 1, kNan})}},
      {OP(aclnnClamp), {x, kNan, 1, Gives(ACL_FLOAT, {kNan, kNan, kNan})}},
  });
}

// PyTorch gives either zero.
TEST_F(ScalarsTest, ReluOfNegativeZeroIsPositive) {
  for (size_t i = 0; const aclDataType dtype : {ACL_FLOAT, ACL_DOUBLE, ACL_FLOAT16, ACL_BF16}) {
    if (!IsSampled(i++, 4)) continue;
    ExpectRuns(OP(aclnnRelu), {Vector(dtype, {-0.0}), Gives(dtype, {0.0})}, kOneLaunch);
  }
}

TEST_F(ScalarsTest, IsCloseWithNoToleranceOrNoEqualNans) {
  const int64_t large = int64_t{1} << 60;
  const Array x = Vector(ACL_FLOAT, {kNan, kInf, 1});
  RunAll({
      {OP(aclnnIsClose),
       {Vector(ACL_INT64, {large, large + 1}), Vector(ACL_INT64, {large}), 0, 0, false,
        Gives(ACL_BOOL, {1, 0})}},
      {OP(aclnnIsClose), {x, x, 1e-5, 1e-8, false, Gives(ACL_BOOL, {0, 1, 1})}},
  });
}

TEST_F(ScalarsTest, BadScalarsAreRefused) {
  const Tensor bytes = Blank(ACL_UINT8, {3});
  const Tensor floats = Blank(ACL_FLOAT, {3});
  const Tensor bools = Blank(ACL_BOOL, {3});
  ExpectRefused(OP(aclnnClamp), {floats, nullptr, nullptr, floats}, {"low", "high", "null"});
  ExpectRefused(OP(aclnnClampMin), {bytes, 300, bytes}, {"low", "300", "uint8"});
  ExpectRefused(OP(aclnnInplaceClampMax), {bytes, -1}, {"high", "-1", "uint8"});
  ExpectRefused(OP(aclnnInplaceThreshold), {bytes, kNan, 0}, {"threshold", "uint8"});
  ExpectRefused(OP(aclnnAddcmul), {bytes, bytes, bytes, 2.5, bytes}, {"value", "2.5"});
  ExpectRefused(OP(aclnnGeluV2), {floats, 2, floats}, {"approximate", "2"});
  ExpectRefused(OP(aclnnIsClose), {floats, floats, -1, 0, false, bools}, {"rtol", "-1"});
  ExpectRefused(OP(aclnnIsClose), {floats, floats, 0, kNan, false, bools}, {"atol"});
  ExpectTypeRefused(OP(aclnnLtScalar), {floats, Complex(0, 1), bools}, {"y", "complex128"});
  ExpectTypeRefused(OP(aclnnLeakyRelu), {floats, Complex(0, 1), floats}, {"slope"});
  ExpectTypeRefused(OP(aclnnSubs), {bytes, true, 1, bytes}, {"y", "bool"});
  ExpectTypeRefused(OP(aclnnClampMin), {bools, true, bools}, {"x", "bool"});
  ExpectTypeRefused(OP(aclnnPowScalarTensor), {true, bools, bools}, {"exponent", "bool"});
  ExpectTypeRefused(OP(aclnnInplaceMuls), {bytes, 0.5}, {"x", "uint8", "float32"});
  ExpectTypeRefused(OP(aclnnExp), {bytes, bytes}, {"out", "uint8", "float32"});
}

TEST_F(ScalarsTest, AValueToStoreMustFitTheDtype) {
  const std::pair<aclDataType, ref::Value> misfits[] = {{ACL_UINT8, 256},
                                                        {ACL_UINT8, -256},
                                                        {ACL_UINT8, -0.5},
                                                        {ACL_INT8, -129},
                                                        {ACL_INT8, 127.5},
                                                        {ACL_INT32, int64_t{1} << 40},
                                                        {ACL_INT32, kNan},
                                                        {ACL_INT64, uint64_t{1} << 63},
                                                        {ACL_UINT64, kInf},
                                                        {ACL_FLOAT16, 65510.0},
                                                        {ACL_FLOAT16, -100000},
                                                        {ACL_BF16, 3.4e38},
                                                        {ACL_FLOAT, 1e39},
                                                        {ACL_FLOAT, Complex(0, 1)},
                                                        {ACL_COMPLEX64, Complex(0, 1e39)}};
  for (const auto& [dtype, value] : misfits) {
    const Tensor x = Blank(dtype, {3});
    const std::string name(ref::NameOf(dtype));
    const Mentions mentions = {"value", name, "cannot hold"};
    ExpectRefused(OP(aclnnInplaceFillScalar), {x, value}, mentions);
    ExpectRefused(OP(aclnnInplaceMaskedFillScalar), {x, Blank(ACL_BOOL, {3}), value}, mentions);
    ExpectRefused(OP(aclnnInplaceIndexFillTensor), {x, 0, Dims{1}, value}, mentions);
    ExpectRefused(OP(aclnnConstantPadNd), {x, Dims{1, 0}, value, Blank(dtype, {4})}, mentions);
    if (dtype != ACL_COMPLEX64) ExpectRefused(OP(aclnnInplaceThreshold), {x, 0, value}, mentions);
  }
  const std::pair<aclDataType, ref::Value> fits[] = {{ACL_UINT8, 255},
                                                     {ACL_UINT8, -255},
                                                     {ACL_INT8, -128},
                                                     {ACL_INT8, 126.5},
                                                     {ACL_INT64, INT64_MIN},
                                                     {ACL_INT64, uint64_t{INT64_MAX}},
                                                     {ACL_UINT64, UINT64_MAX},
                                                     {ACL_FLOAT16, -65504},
                                                     {ACL_FLOAT16, -kInf},
                                                     {ACL_FLOAT16, kNan},
                                                     {ACL_FLOAT16, Complex(2, 0)},
                                                     {ACL_BOOL, 300}};
  for (const auto& [dtype, value] : fits) {
    ExpectRuns(OP(aclnnInplaceFillScalar), {Out(Array(dtype, {3}, {value})), value});
  }
}

}  // namespace
}  // namespace harness
