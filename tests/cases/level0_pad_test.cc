// Level-0 filling and padding.
#include <string>

#include "aclnn_kernels/pad.h"
#include "level0/dilation.h"
#include "level0/fill.h"
#include "level0/padv3.h"
#include "level0/zero_op.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0PadTest = DeviceTest;
using op::DataType;

// The value is the only tensor.
Body Fill(const Dims& dims, const Dims& out_shape) {
  return [=](Operands t, aclOpExecutor* e) {
    return l0op::Fill(e->MakeConstant(dims), t[0], e->AllocIntArray(out_shape), e);
  };
}

Body Pad(const Dims& paddings) {
  return
      [=](Operands t, aclOpExecutor* e) { return l0op::Pad(t[0], e->MakeConstant(paddings), e); };
}

// A second tensor, if there is one, is the constant.
Body PadV3(const Dims& paddings, const std::string& mode, bool contiguous = true) {
  return [=](Operands t, aclOpExecutor* e) {
    return l0op::PadV3(t[0], e->MakeConstant(paddings), t.size() > 1 ? t[1] : nullptr, mode,
                       contiguous, e);
  };
}

Body Dilation(const Dims& dilations, const Dims& pads, float value = 9) {
  return [=](Operands t, aclOpExecutor* e) {
    return l0op::Dilation(t[0], e->AllocIntArray(dilations), e->AllocIntArray(pads), value, e);
  };
}

TEST_F(Level0PadTest, ZerosLike) {
  for (const aclDataType dtype : ref::kTypeOfEachSize) {
    ExpectResult(L0(l0op::ZerosLike(t[0], e)), {Blank(dtype, {5, 67}, kGapped)},
                 Array(dtype, {5, 67}), kOneLaunch);
  }
}

TEST_F(Level0PadTest, Fill) {
  for (const aclDataType dtype : ref::kTypeOfEachSize) {
    const Array value = RandomBits(dtype, {1, 1});
    ExpectResult(Fill({5, 67}, {5, 67}), {value}, ref::Expand(value, {5, 67}), kOneLaunch);
  }
  const Array seven = Floats({7});
  ExpectResult(L0(l0op::Fill(e->MakeConstant({3}), e->ConvertToTensor(0.1, DataType::kFloat64),
                             e->AllocIntArray({3}), e)),
               {seven}, Array(ACL_DOUBLE, {3}, {0.1}), kOneLaunch);
  ExpectResult(Fill({}, {}), {seven}, seven.Reshaped({}));
  ExpectResult(Fill({2, 0}, {2, 0}), {seven}, Array(ACL_FLOAT, {2, 0}), kNoLaunch);
  ExpectError(Fill({2, 3}, {3, 2}), {seven}, {"Fill", "dims", "[2, 3]", "[3, 2]"});
  ExpectError(Fill({-1}, {-1}), {seven}, {"Fill", "[-1]"});
  ExpectError(Fill({2}, {2}), {Floats({1, 2})}, {"Fill", "value", "2"});
  const int64_t two = 2;
  ExpectError(L0(l0op::Fill(e->MakeConstant(&two, {1, 1}, DataType::kInt64), t[0],
                            e->AllocIntArray({2}), e)),
              {seven}, {"Fill", "dims", "[1, 1]"});
  ExpectError(L0(l0op::Fill(t[1], t[0], e->AllocIntArray({2}), e)), {seven, Vector(ACL_INT64, {2})},
              {"Fill", "dims"});
}

TEST_F(Level0PadTest, Pad) {
  const Array x(ACL_FLOAT, {1, 2}, {1, 2});
  const Array padded(ACL_FLOAT, {2, 3}, {0, 0, 0, 1, 2, 0});
  ExpectResult(Pad({1, 0, 0, 1}), {x}, padded, kOneLaunch);
  const std::array<int32_t, 4> pairs = {1, 0, 0, 1};
  const auto with_shape = [&](const op::Shape& shape) -> Body {
    return [&, shape](Operands t, aclOpExecutor* e) {
      return l0op::Pad(t[0], e->MakeConstant(pairs.data(), shape, DataType::kInt32), e);
    };
  };
  ExpectResult(with_shape({2, 2}), {x}, padded, kOneLaunch);
  ExpectError(with_shape({1, 4}), {x}, {"Pad", "paddings", "[1, 4]"});
  ExpectError(Pad({1, 0}), {x}, {"Pad", "paddings"});
  ExpectError(Pad({1, 0, -1, 1}), {x}, {"Pad", "paddings", "-1"});
  ExpectError(L0(l0op::Pad(t[0], t[1], e)), {x, Array(ACL_INT64, {4})}, {"Pad", "paddings"});
}

TEST_F(Level0PadTest, PadV3InEachMode) {
  const Arguments tensors = {Floats({1, 2, 3}), Floats({9})};
  ExpectResult(PadV3({2, 1}, "constant"), tensors, Floats({9, 9, 1, 2, 3, 9}), kOneLaunch);
  ExpectResult(PadV3({2, 1}, "edge"), tensors, Floats({1, 1, 1, 2, 3, 3}), kOneLaunch);
  ExpectResult(PadV3({2, 1}, "reflect"), tensors, Floats({3, 2, 1, 2, 3, 2}), kOneLaunch);
  ExpectResult(PadV3({2, 1}, "symmetric"), tensors, Floats({2, 1, 1, 2, 3, 3}), kOneLaunch);
  ExpectResult(PadV3({2, 1}, "circular"), tensors, Floats({2, 3, 1, 2, 3, 1}), kOneLaunch);
  ExpectResult(PadV3({-1, 1}, "constant"), tensors, Floats({2, 3, 9}), kOneLaunch);
  ExpectError(PadV3({2, 1}, "wrap"), tensors, {"PadV3", "mode", "wrap"});
}

TEST_F(Level0PadTest, PadV3OnEveryAxisOfAView) {
  const Array x = RandomBits(ACL_FLOAT, {3, 4, 19});
  const Dims pairs = {2, 1, 0, 3, 18, 5};
  for (const char* mode : {"constant", "edge", "reflect", "symmetric", "circular"}) {
    ExpectResult(PadV3(pairs, mode), {In(x, kReversed)}, ref::Pad(x, pairs, mode), kOneLaunch);
  }
}

TEST_F(Level0PadTest, PadV3ReadsPairsOrAllBeforesFirst) {
  const Array x(ACL_FLOAT, {1, 2}, {1, 2});
  ExpectResult(PadV3({1, 0, 2, 0}, "constant", true), {x},
               Array(ACL_FLOAT, {2, 4}, {0, 0, 0, 0, 0, 0, 1, 2}));
  ExpectResult(PadV3({1, 0, 2, 0}, "constant", false), {x},
               Array(ACL_FLOAT, {4, 2}, {0, 0, 1, 2, 0, 0, 0, 0}));
  ExpectError(PadV3({1, 0}, "constant"), {x}, {"PadV3", "paddings"});
}

TEST_F(Level0PadTest, PadV3sConstantIsConvertedAsByCast) {
  const Array x = Vector(ACL_UINT8, {1});
  ExpectResult(PadV3({1, 0}, "constant"), {x, Array(ACL_FLOAT, {}, {300.5})},
               Vector(ACL_UINT8, {255, 1}));
  ExpectResult(L0(l0op::PadV3(t[0], e->MakeConstant({1, 0}),
                              e->ConvertToTensor(300, DataType::kInt32), "constant", true, e)),
               {x}, Vector(ACL_UINT8, {44, 1}));
  ExpectError(PadV3({1, 0}, "constant"), {x, Floats({1, 2})}, {"PadV3", "constant_values", "2"});
}

TEST_F(Level0PadTest, PadV3sLimits) {
  const Array x = Floats({1, 2, 3});
  for (const auto& [mode, widest] : {std::pair("reflect", 2), {"symmetric", 3}, {"circular", 3}}) {
    ExpectResult(PadV3({widest, widest}, mode), {x}, ref::Pad(x, {widest, widest}, mode));
    ExpectError(PadV3({widest + 1, 0}, mode), {x},
                {"PadV3", "paddings", std::to_string(widest + 1)});
    ExpectError(PadV3({0, widest + 1}, mode), {x},
                {"PadV3", "paddings", std::to_string(widest + 1)});
  }
  const Array empty(ACL_FLOAT, {0});
  ExpectResult(PadV3({1, 1}, "constant"), {empty}, Floats({0, 0}));
  for (const char* mode : {"edge", "reflect", "symmetric", "circular"}) {
    ExpectResult(PadV3({0, 0}, mode), {empty}, empty, kNoLaunch);
    ExpectError(PadV3({1, 0}, mode), {empty}, {"PadV3", "paddings"});
  }
}

TEST_F(Level0PadTest, PadV3Crops) {
  const Array x = Floats({1, 2, 3});
  ExpectResult(PadV3({-2, 2}, "edge"), {x}, Floats({3, 3, 3}));
  // What is cropped away can still be reflected.
  ExpectResult(PadV3({-2, 2}, "reflect"), {x}, Floats({3, 2, 1}));
  ExpectResult(PadV3({-1, -2}, "constant"), {x}, Array(ACL_FLOAT, {0}), kNoLaunch);
  ExpectError(PadV3({-1, 0}, "symmetric"), {x}, {"PadV3", "paddings", "-1"});
  ExpectError(PadV3({0, -1}, "circular"), {x}, {"PadV3", "paddings", "-1"});
  ExpectError(PadV3({-4, 5}, "constant"), {x}, {"PadV3", "paddings", "-4"});
  ExpectError(PadV3({5, -4}, "constant"), {x}, {"PadV3", "paddings", "-4"});
  ExpectError(PadV3({-2, -2}, "edge"), {x}, {"PadV3", "paddings", "-2"});
}

TEST_F(Level0PadTest, Dilation) {
  const Array x = Floats({1, 2, 3});
  ExpectResult(Dilation({2}, {1, 0}), {x}, Floats({9, 1, 9, 2, 9, 3}));
  ExpectResult(Dilation({1}, {}), {x}, x);
  ExpectResult(L0(l0op::Dilation(t[0], e->AllocIntArray({3}), nullptr, -2.9F, e)),
               {Vector(ACL_INT8, {1, 2})}, Vector(ACL_INT8, {1, -2, -2, 2}));
  ExpectResult(Dilation({3}, {1, 1}), {Array(ACL_FLOAT, {0})}, Floats({9, 9}));
  ExpectResult(Dilation({INT64_MAX}, {}), {Floats({1})}, Floats({1}));
  const Array image = RandomBits(ACL_FLOAT16, {2, 3, 37, 41});
  const Dims pads = {0, 0, 1, 0, 2, 2, 0, 3};
  ExpectResult(Dilation({1, 1, 2, 3}, pads), {In(image, kPermuted)},
               ref::Dilate(image, {1, 1, 2, 3}, pads, 9));
  ExpectError(Dilation({0}, {}), {x}, {"Dilation", "dilations", "0"});
  ExpectError(Dilation({1, 1}, {}), {x}, {"Dilation", "dilations", "[1, 1]"});
  ExpectError(Dilation({INT64_MAX}, {}), {x}, {"Dilation", "9223372036854775807"});
  ExpectError(Dilation({2}, {1}), {x}, {"Dilation", "pads", "[1]"});
  ExpectError(Dilation({2}, {0, -1}), {x}, {"Dilation", "pads", "-1"});
}

}  // namespace
}  // namespace harness
