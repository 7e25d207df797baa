// ReFormat, TransData and what other ops do with blocked tensors.
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/contiguous.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/transdata.h"
#include "level0/add.h"
#include "level0/shape_op.h"
#include "level0/tensor_move.h"
#include "level0/zero_op.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0FormatTest = DeviceTest;
using Level0BlockedTest = ComputingTest;
using op::DataType;
using enum op::Format;

Body To(op::Format format, int64_t groups = 1,
        decltype(&l0op::TransData) convert = l0op::TransData) {
  return [=](Operands t, aclOpExecutor* e) { return convert(t[0], format, groups, e); };
}

Body Then(const Body& first, const Body& second) {
  return [=](Operands t, aclOpExecutor* e) { return second(std::array{first(t, e)}, e); };
}

// The raw storage of the body's blocked result.
Body StorageOf(const Body& body) {
  return [=](Operands t, aclOpExecutor* e) { return l0op::ReFormat(body(t, e), kND, e); };
}

// NCHW or NCDHW, by rank.
Tensor Image(const Array& x, Layout layout = kDense) {
  return In(x, layout).WithFormat(x.rank() == 4 ? ACL_FORMAT_NCHW : ACL_FORMAT_NCDHW);
}

// A caller's blocked tensor.
Tensor Blocked(const Array& storage, const Dims& shape, aclFormat format) {
  Dims strides(shape.size(), 1);
  for (size_t axis = shape.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return In(storage).View(shape, strides).WithStorageShape(storage.shape()).WithFormat(format);
}

struct Spot {
  Dims index;
  int64_t position;
};

// With only the elements at these indices non-zero, the storage has them at these positions.
void ExpectPlaces(const Body& pack, aclDataType dtype, const Dims& shape, const Dims& storage_shape,
                  const std::vector<Spot>& spots) {
  Array x(dtype, shape);
  Array storage(dtype, storage_shape);
  int value = 0;
  for (const Spot& spot : spots) {
    x.Set(ref::Flatten(spot.index, shape), ++value);
    storage.Set(spot.position, value);
  }
  ExpectResult(StorageOf(pack), {shape.size() < 4 ? In(x) : Image(x)}, storage);
}

TEST_F(Level0FormatTest, PackingByExample) {
  ExpectPlaces(To(kNC1HWC0), ACL_FLOAT16, {1, 2, 1, 2}, {1, 1, 1, 2, 16},
               {{{0, 0, 0, 0}, 0}, {{0, 0, 0, 1}, 16}, {{0, 1, 0, 0}, 1}, {{0, 1, 0, 1}, 17}});
  ExpectPlaces(To(kNDC1HWC0), ACL_FLOAT16, {1, 17, 2, 1, 1}, {1, 2, 2, 1, 1, 16},
               {{{0, 16, 1, 0, 0}, 48}});
  ExpectPlaces(To(kFractalNZ), ACL_FLOAT16, {17, 18}, {2, 2, 16, 16},
               {{{16, 1}, 257}, {{1, 17}, 529}});
  ExpectPlaces(To(kFractalNZ), ACL_INT8, {17, 18}, {1, 2, 16, 32}, {{{1, 17}, 49}});
  ExpectPlaces(To(kFractalZ), ACL_FLOAT16, {2, 3, 1, 2}, {2, 1, 16, 16}, {{{1, 2, 0, 1}, 274}});
  ExpectPlaces(To(kFractalZ, 3), ACL_FLOAT16, {24, 8, 1, 1}, {2, 1, 16, 16},
               {{{9, 3, 0, 0}, 155}, {{17, 3, 0, 0}, 275}});
  ExpectPlaces(To(kFractalZ3D), ACL_FLOAT16, {2, 17, 2, 1, 1}, {4, 1, 16, 16},
               {{{1, 16, 0, 0, 0}, 272}, {{1, 0, 1, 0, 0}, 528}});
  ExpectPlaces(To(kFractalNZ, 1, l0op::TransDataSpecial), ACL_FLOAT, {2, 9}, {2, 1, 16, 8},
               {{{1, 8}, 136}});
  ExpectPlaces(To(kFractalNZ), ACL_FLOAT, {2, 9}, {1, 1, 16, 16}, {{{1, 8}, 24}});
}

struct Packing {
  aclFormat format;
  aclDataType dtype;
  Dims shape;
  int64_t groups = 1;
};

TEST_F(Level0FormatTest, PackingAndUnpacking) {
  const std::vector<Packing> packings = {
      {ACL_FORMAT_NC1HWC0, ACL_FLOAT16, {2, 35, 3, 5}},
      {ACL_FORMAT_NC1HWC0, ACL_BOOL, {2, 64, 3, 5}, 7},
      {ACL_FORMAT_NDC1HWC0, ACL_FLOAT, {2, 17, 3, 2, 5}},
      {ACL_FORMAT_FRACTAL_NZ, ACL_FLOAT16, {131, 67}},
      {ACL_FORMAT_FRACTAL_NZ, ACL_COMPLEX128, {2, 1, 3, 2, 17, 33}},
      {ACL_FORMAT_FRACTAL_Z, ACL_FLOAT16, {35, 19, 3, 2}, 0},
      {ACL_FORMAT_FRACTAL_Z, ACL_FLOAT16, {60, 12, 2, 3}, 5},
      {ACL_FORMAT_FRACTAL_Z, ACL_FLOAT16, {37, 1, 3, 3}, 37},
      {ACL_FORMAT_FRACTAL_Z, ACL_INT8, {48, 8, 1, 2}, 6},
      {ACL_FRACTAL_Z_3D, ACL_FLOAT, {18, 19, 2, 3, 2}},
      {ACL_FRACTAL_Z_3D, ACL_FLOAT16, {24, 8, 2, 1, 3}, 3},
      {ACL_FORMAT_FRACTAL_Z, ACL_FLOAT16, {4, 0, 3, 3}, 2},
  };
  for (const auto& [format, dtype, shape, groups] : packings) {
    const Array x = RandomBits(dtype, shape);
    const Array storage = ref::Pack(x, format, ref::BlockLength(dtype), groups);
    const Tensor plain = format == ACL_FORMAT_FRACTAL_NZ ? In(x) : Image(x);
    ExpectResult(StorageOf(To(static_cast<op::Format>(format), groups)), {plain}, storage);
    ExpectResult(To(kND, groups), {Blocked(storage, shape, format)}, x);
  }
}

TEST_F(Level0FormatTest, PlainToPlainMovesNamedAxes) {
  const Array x = RandomBits(ACL_FLOAT, {2, 3, 4, 5});
  const std::vector<std::pair<aclFormat, Array>> orders = {
      {ACL_FORMAT_NCHW, x},
      {ACL_FORMAT_NHWC, ref::Permute(x, {0, 2, 3, 1})},
      {ACL_FORMAT_HWCN, ref::Permute(x, {2, 3, 1, 0})}};
  for (const auto& [from, source] : orders) {
    const Tensor tensor = In(source).WithFormat(from);
    for (const auto& [to, target] : orders)
      ExpectResult(To(static_cast<op::Format>(to)), {tensor}, target);
    ExpectResult(To(kND), {tensor}, source);
    // Blocked coordinates go by name, and ND keeps the order that was packed from.
    ExpectResult(StorageOf(To(kNC1HWC0)), {tensor}, ref::Pack(x, ACL_FORMAT_NC1HWC0, 16));
    ExpectResult(Then(To(kFractalZ), To(kND)), {tensor}, source);
    ExpectResult(Then(To(kNC1HWC0), To(kNHWC)), {tensor}, orders[1].second);
  }
  const Array volume = RandomBits(ACL_FLOAT, {2, 3, 4, 5, 6});
  const Array channels_last = ref::Permute(volume, {0, 2, 3, 4, 1});
  ExpectResult(To(kNDHWC), {Image(volume, kGapped)}, channels_last);
  ExpectResult(To(kNCDHW), {In(channels_last).WithFormat(ACL_FORMAT_NDHWC)}, volume);
}

TEST_F(Level0FormatTest, BlockedToBlockedUnpacksAndPacks) {
  const Array x = RandomBits(ACL_FLOAT16, {18, 19, 2, 3});
  ExpectResult(StorageOf(Then(To(kNC1HWC0), To(kFractalZ))), {Image(x)},
               ref::Pack(x, ACL_FORMAT_FRACTAL_Z, 16));
  ExpectResult(Then(To(kFractalNZ), To(kNCHW)), {Image(x)}, x);
}

TEST_F(Level0FormatTest, EitherFunctionUnpacksTheOthersBlocks) {
  const Array x = RandomBits(ACL_DOUBLE, {17, 9});
  const Body special = To(kFractalNZ, 1, l0op::TransDataSpecial);
  ExpectResult(StorageOf(special), {x}, ref::Pack(x, ACL_FORMAT_FRACTAL_NZ, 4));
  ExpectResult(Then(special, To(kND)), {x}, x);
  ExpectResult(Then(To(kFractalNZ), To(kND, 1, l0op::TransDataSpecial)), {x}, x);
  // The same format with another block length is packed again.
  ExpectResult(StorageOf(Then(special, To(kFractalNZ))), {x},
               ref::Pack(x, ACL_FORMAT_FRACTAL_NZ, 16));
}

TEST_F(Level0FormatTest, UnpackingIgnoresThePadding) {
  ExpectResult(To(kNCHW),
               {Blocked(Iota(ACL_FLOAT16, {1, 1, 1, 2, 16}), {1, 2, 1, 2}, ACL_FORMAT_NC1HWC0)},
               Array(ACL_FLOAT16, {1, 2, 1, 2}, {0, 16, 1, 17}));
}

TEST_F(Level0FormatTest, TransDatasErrors) {
  const Array x = Iota(ACL_FLOAT16, {4, 3, 2, 2});
  ExpectError(To(kNC1HWC0), {x}, {"TransData", "ND", "NC1HWC0"});
  ExpectError(To(kNHWC), {x}, {"TransData", "ND", "NHWC"});
  ExpectError(To(kNDC1HWC0), {Image(x)}, {"TransData", "NCHW", "NDC1HWC0"});
  ExpectError(To(kNCDHW, 1, l0op::TransDataSpecial), {Image(x)},
              {"TransDataSpecial", "NCHW", "NCDHW"});
  ExpectError(Then(To(kFractalNZ), To(kNHWC)), {Image(x)}, {"TransData", "FRACTAL_NZ", "NHWC"});
  ExpectError(Then(To(kNC1HWC0), To(kFractalNZ)), {Image(x)},
              {"TransData", "NC1HWC0", "FRACTAL_NZ"});
  ExpectError(To(kFractalNZ), {x.Reshaped({48})}, {"TransData", "FRACTAL_NZ"});
  ExpectError(To(kFractalNZ), {x.Reshaped({1, 1, 1, 4, 3, 2, 2})}, {"TransData", "FRACTAL_NZ"});
  ExpectError(To(kNHWC), {In(x.Reshaped({12, 4})).WithFormat(ACL_FORMAT_NCHW)},
              {"TransData", "NCHW"});
  ExpectError(To(kNHWC, -1), {Image(x)}, {"TransData", "groups", "-1"});
  ExpectError(To(kFractalZ, 3), {Image(x)}, {"TransData", "groups", "3"});
  const Array too_long(ACL_FLOAT16, {4, 2, 2, 2, 16});
  ExpectError(To(kNCHW), {Blocked(too_long, x.shape(), ACL_FORMAT_NC1HWC0)},
              {"TransData", "[4, 2, 2, 2, 16]"});
}

TEST_F(Level0FormatTest, ReFormatIsAView) {
  const Array x = Iota(ACL_FLOAT, {1, 2, 3, 4});
  const Body as_nhwc = L0(l0op::ReFormat(t[0], kNHWC, e));
  ExpectResult(as_nhwc, {In(x, kGapped)}, x);
  ExpectResult(Then(as_nhwc, To(kNCHW)), {x}, ref::Permute(x, {0, 3, 1, 2}));
  ExpectWrites(L0(l0op::ViewCopy(t[1], as_nhwc(t, e), e)), {Out(x, kGapped), x});
  ExpectError(as_nhwc, {x.Reshaped({24})}, {"ReFormat", "format", "NHWC"});
  ExpectError(L0(l0op::ReFormat(t[0], kNC1HWC0, e)), {x}, {"ReFormat", "format", "NC1HWC0"});
}

TEST_F(Level0BlockedTest, ABlockedTensorKeepsItsLogicalShapeAndFormat) {
  Inspect({In(Iota(ACL_FLOAT, {2, 3, 5, 17})).WithFormat(ACL_FORMAT_NHWC)},
          [](Operands t, aclOpExecutor* e) {
            const aclTensor* packed = l0op::TransData(t[0], kNC1HWC0, 1, e);
            for (const aclTensor* tensor :
                 {packed, l0op::ZerosLike(packed, e), l0op::Cast(packed, DataType::kFloat16, e),
                  l0op::CastOnlyForConvBackward(packed, DataType::kInt8, e)}) {
              EXPECT_EQ(ToDims(tensor->shape()), (Dims{2, 3, 5, 17}));
              EXPECT_EQ(ToDims(tensor->storage_shape()), (Dims{2, 2, 3, 5, 16}));
              EXPECT_EQ(tensor->format(), kNHWC);
              EXPECT_EQ(tensor->storage_format(), kNC1HWC0);
            }
            EXPECT_EQ(l0op::TransData(t[0], kNHWC, 1, e), t[0]);
            EXPECT_EQ(l0op::TransData(packed, kNC1HWC0, 1, e), packed);
            EXPECT_EQ(l0op::Contiguous(packed, e), packed);
            EXPECT_EQ(l0op::TransData(packed, kHWCN, 1, e)->storage_format(), kHWCN);
            EXPECT_EQ(l0op::TransData(t[0], kND, 1, e)->storage_format(), kND);
          });
}

TEST_F(Level0FormatTest, TheOpsThatTakeABlockedTensor) {
  const Array x = RandomWhole(ACL_FLOAT, {17, 18}, -9, 9);
  const Array storage = ref::Pack(x, ACL_FORMAT_FRACTAL_NZ, 16);
  const Tensor packed = Blocked(storage, x.shape(), ACL_FORMAT_FRACTAL_NZ);
  const Array zeros(ACL_FLOAT, storage.shape());
  ExpectResult(L0(l0op::Shape_op(t[0], e)), {packed}, Vector(ACL_INT64, {17, 18}));
  ExpectResult(StorageOf(L0(l0op::ZerosLike(t[0], e))), {packed}, zeros);
  ExpectResult(StorageOf(L0(l0op::Cast(t[0], DataType::kFloat16, e))), {packed},
               ref::Cast(storage, ACL_FLOAT16));
  const Body to_bytes = L0(l0op::CastOnlyForConvBackward(t[0], DataType::kInt8, e));
  ExpectResult(StorageOf(to_bytes), {packed}, ref::Cast(storage, ACL_INT8));
  ExpectResult(Then(to_bytes, To(kND)), {packed}, ref::Cast(x, ACL_INT8));
  ExpectError(L0(l0op::Cast(t[0], DataType::kInt8, e)), {packed}, {"Cast", "int8"});

  const Tensor target = Blocked(zeros, x.shape(), ACL_FORMAT_FRACTAL_NZ);
  const Tensor target_storage =
      target.View({storage.size()}, {1}).WithFormat(ACL_FORMAT_ND).Becomes(storage);
  for (const auto copy : {l0op::ViewCopy, l0op::TensorMove}) {
    ExpectWrites(L0(copy(t[0], t[1], e)), {packed, target, target_storage});
    ExpectError(L0(copy(t[0], t[1], e)), {packed, x}, {"FRACTAL_NZ"});
    ExpectError(L0(copy(t[0], t[1], e)), {x, target}, {"FRACTAL_NZ"});
  }
  ExpectError(L0(l0op::Add(t[0], t[1], e)), {x, packed}, {"Add", "other", "FRACTAL_NZ"});
  ExpectError(L0(l0op::Reshape(t[0], op::Shape{-1}, e)), {packed}, {"Reshape", "x", "FRACTAL_NZ"});
}

}  // namespace
}  // namespace harness
