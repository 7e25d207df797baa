// The operators that combine two elements of one input: gated activations and rotary embedding.
#include "tests/cases/elementwise/reference.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using PairsTest = DeviceTest;

constexpr ref::Formula kSwiGlu = [](ref::Point p) { return ref::Silu(p.x) * p.y; };

TEST_F(PairsTest, SwiGluAlongEachAxis) {
  for (size_t i = 0; i < 12; ++i) {
    if (!IsSampled(i + 10, 12)) continue;
    const aclDataType dtype = ref::kFloatTypes[i % 4];
    const auto dim = static_cast<int64_t>(i % 3);
    const Array gate = Random(dtype, {3, 5, 37});
    const Array up = Random(dtype, {3, 5, 37});
    const Tensor out = Out(ref::Map(kSwiGlu, {gate, up}, dtype, {6}), NthLayout(i + 6));
    ExpectRuns(OP(aclnnSwiGlu), {In(ref::Cat({gate, up}, dim), NthLayout(i + 6)), dim - 3, out},
               kOneLaunch);
  }
}

TEST_F(PairsTest, SwiGluOverItsOwnGate) {
  const Array gate(ACL_FLOAT, {3, 6}, {-1e30, -150, -0.0, 1, 150, 1e30});
  const Array up = Random(ACL_FLOAT, {3, 6});
  const Tensor x = In(ref::Cat({gate, up}, 1));
  const Array expected = ref::Map(kSwiGlu, {gate, up}, ACL_FLOAT, {6});
  ExpectRuns(OP(aclnnSwiGlu), {x, 1, x.View({3, 6}, {12, 1}).Becomes(expected)}, kOneLaunch);
}

// Powers of two on the other side, so that the product has just the error of the GELU.
TEST_F(PairsTest, GeGluWritesBothOutputsInOneLaunch) {
  constexpr std::array<ref::Formula, 2> kForms = {
      [](ref::Point p) { return ref::Gelu(p.x) * p.y; },
      [](ref::Point p) { return ref::TanhGelu(p.x) * p.y; }};
  for (size_t i = 0; i < 16; ++i) {
    if (!IsSampled(i + 1, 15)) continue;
    const aclDataType dtype = ref::kFloatTypes[i % 4];
    const size_t approximate = i / 4 % 2;
    const bool left = i / 8 == 1;
    const Array gate = Random(dtype, {5, 37});
    const Array other(dtype, {5, 37}, {1, -1, 2, -2, -1});
    const Array x = left ? ref::Cat({gate, other}, 1) : ref::Cat({other, gate}, 1);
    const Array gelu = ref::Map(kForms[approximate], {gate, Vector(dtype, {1})}, dtype, {3, true});
    const Array product = ref::Map(kForms[approximate], {gate, other}, dtype, {6, true});
    ExpectRuns(
        OP(aclnnGeGluV3),
        {In(x, NthLayout(i)), -1, approximate, left, Out(product, NthLayout(i + 1)), Out(gelu)},
        kOneLaunch);
  }
}

TEST_F(PairsTest, GatesNeedEvenFloats) {
  const Tensor out = Blank(ACL_FLOAT, {3, 2});
  const Tensor x = Blank(ACL_FLOAT, {3, 4});
  ExpectRuns(OP(aclnnSwiGlu), {Blank(ACL_FLOAT, {3, 0}), 1, Blank(ACL_FLOAT, {3, 0})}, kNoLaunch);
  ExpectRefused(OP(aclnnSwiGlu), {x, 0, out}, {"x", "[3, 4]", "odd"});
  ExpectRefused(OP(aclnnSwiGlu), {x, 2, out}, {"dim", "2"});
  ExpectTypeRefused(OP(aclnnSwiGlu), {Blank(ACL_INT32, {3, 4}), 1, out}, {"x", "int32"});
  ExpectRefused(OP(aclnnGeGluV3), {x, 1, 2, true, out, out}, {"approximate", "2"});
  ExpectRefused(OP(aclnnGeGluV3), {x, 1, 0, true, out, x}, {"geluOut", "[3, 4]", "[3, 2]"});
}

struct Rotation {
  aclDataType x_type = ACL_FLOAT;
  aclDataType table_type = ACL_FLOAT;
  Dims shape = {2, 3, 5, 12};
  Dims table_shape = {1, 3, 1, 12};
  Layout layout = kDense;
  bool in_place = false;
};

void ExpectRotates(int mode, const Rotation& r) {
  const Array x = Random(r.x_type, r.shape);
  const Array cos = Random(r.table_type, r.table_shape);
  const Array sin = Random(r.table_type, r.table_shape);
  const Array expected =
      ref::Cast(ref::Rotary(x, cos, sin, mode, ref::ResultType(x, cos)), r.x_type);
  const Tensor input = In(x, r.layout);
  // In mode 3 a pair is not written where it was read.
  ExpectRuns(
      OP(aclnnRotaryPositionEmbedding),
      {input, cos, sin, mode, r.in_place ? input.Becomes(expected) : Out(expected, r.layout)},
      r.in_place && mode == 3 ? Cost{} : kOneLaunch);
}

TEST_F(PairsTest, RotaryModesOnSmallNumbers) {
  const Array x = Iota(ACL_FLOAT, {8}, 1);
  const Array cos(ACL_FLOAT, {8}, {10});
  const Array sin(ACL_FLOAT, {8}, {1});
  const std::array expected = {Vector(ACL_FLOAT, {5, 14, 23, 32, 51, 62, 73, 84}),
                               Vector(ACL_FLOAT, {8, 21, 26, 43, 44, 65, 62, 87}),
                               Vector(ACL_FLOAT, {7, 16, 31, 42, 43, 52, 75, 86}),
                               Vector(ACL_FLOAT, {8, 26, 44, 62, 21, 43, 65, 87})};
  for (int mode = 0; mode < 4; ++mode) {
    if (!IsSampled(mode + 1, 4)) continue;
    ExpectRuns(OP(aclnnRotaryPositionEmbedding), {x, cos, sin, mode, Out(expected[mode])});
  }
}

TEST_F(PairsTest, RotaryNeedsNoCopyEvenInPlace) {
  size_t count = 0;
  for (const Layout layout : kAllLayouts) {
    for (const bool in_place : {true, false}) {
      for (int mode = 0; mode < 4; ++mode, ++count) {
        const aclDataType dtype = ref::kFloatTypes[(count / 4 + 2) % 4];
        if (count < 2 || IsSampled(count + 14, 37)) {
          ExpectRotates(mode, {.x_type = dtype, .layout = layout, .in_place = in_place});
        }
      }
    }
  }
}

TEST_F(PairsTest, RotaryOverLongRowsAndOtherTables) {
  for (int mode = 0; mode < 2; ++mode) {
    ExpectRotates(mode, {.shape = {2, 9, 5, 896}, .table_shape = {1, 9, 1, 896}, .in_place = true});
    if (!IsSampled(1, 2)) continue;
    ExpectRotates(mode, {.shape = {2}, .table_shape = {2}, .in_place = true});
    ExpectRotates(mode, {.x_type = ACL_BF16, .table_type = ACL_BF16, .table_shape = {5, 1}});
    ExpectRotates(mode, {.shape = {2, 2, 2, 2, 2, 2, 6}, .table_shape = {}, .in_place = true});
  }
}

TEST_F(PairsTest, RotaryChecksItsArguments) {
  const Operator rotary = OP(aclnnRotaryPositionEmbedding);
  const Tensor x = Blank(ACL_FLOAT, {3, 6});
  for (const Dims& shape : {Dims{0, 4}, Dims{3, 0}}) {
    const Tensor empty = Blank(ACL_FLOAT, shape);
    for (int mode = 0; mode < 4; ++mode)
      ExpectRuns(rotary, {empty, empty, empty, mode, empty}, kNoLaunch);
  }
  ExpectRefused(rotary, {x, x, x, 4, x}, {"mode", "4"});
  ExpectRefused(rotary, {x, x, x, 2, x}, {"x", "[3, 6]", "4"});
  ExpectRefused(rotary, {x, x, Blank(ACL_FLOAT, {3, 3}), 0, x}, {"sin", "[3, 3]"});
  ExpectRefused(rotary, {x, x, x, 0, Blank(ACL_FLOAT, {6})}, {"out", "[6]"});
  ExpectRefused(rotary, {Blank(ACL_FLOAT, {}), x, x, 0, x}, {"x", "rank"});
  ExpectTypeRefused(rotary, {x, Blank(ACL_INT32, {6}), x, 0, x}, {"cos", "int32"});
}

}  // namespace
}  // namespace harness
