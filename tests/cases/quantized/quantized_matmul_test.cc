// WeightQuantBatchMatmulV2. Up to 12 rows take the kernels for decoding, and more those for
// prompts.
#include <array>

#include "opzero/opzero.h"
#include "tests/cases/quantized/reference.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using QuantizedTest = DeviceTest;
using ref::QuantizedInputs;

constexpr std::array kWeightTypes = {ACL_INT8, ACL_INT4};
constexpr std::array<int64_t, 2> kBothPaths = {1, 13};

Operator MatMul() { return OP(aclnnWeightQuantBatchMatmulV2); }

struct Sizes {
  int64_t rows, depth, columns, group_size;
  aclDataType dtype = ACL_FLOAT16;
};

// Scales are small enough for the sums to fit float16.
QuantizedInputs RandomInputs(const Sizes& s, aclDataType weight_type) {
  const int64_t limit = weight_type == ACL_INT4 ? 8 : 128;
  const int64_t groups = s.group_size == 0 ? 1 : (s.depth + s.group_size - 1) / s.group_size;
  Array scale = Random(s.dtype, {groups, s.columns});
  for (int64_t i = 0; i < scale.size(); ++i) scale.Set(i, {s.dtype, scale.Get(i).real / 16});
  return {Random(s.dtype, {s.rows, s.depth}),
          RandomWhole(ACL_INT8, {s.depth, s.columns}, -limit, limit - 1), scale, s.group_size};
}

// A view of storage that ends with its last code. Strides and the offset count codes.
Tensor Packed(const Array& weight, aclDataType dtype, const Dims& strides, int64_t offset = 0) {
  const Dims& shape = weight.shape();
  const int64_t per_byte = dtype == ACL_INT4 ? 2 : 1;
  int64_t last = offset;
  for (const size_t axis : {0, 1}) last += std::max<int64_t>((shape[axis] - 1) * strides[axis], 0);
  Array bytes = RandomBits(ACL_UINT8, {last / per_byte + 1});
  for (int64_t i = 0; i < weight.size(); ++i) {
    const int64_t at = offset + i / shape[1] * strides[0] + i % shape[1] * strides[1];
    const int64_t shift = at % per_byte * 4;
    const auto field = static_cast<std::byte>(dtype == ACL_INT4 ? 15 << shift : 255);
    std::byte& byte = *bytes.element(at / per_byte);
    byte = (byte & ~field) | (*weight.element(i) << shift & field);
  }
  return In(bytes).WithDataType(dtype).WithStorageShape({last + 1}).View(shape, strides, offset);
}

// As ggml stores it, with each column dense.
Tensor Transposed(const Array& weight, aclDataType dtype) {
  return Packed(weight, dtype, {1, weight.shape()[0]});
}

Tensor Plain(const Array& weight, aclDataType dtype) {
  return Packed(weight, dtype, {weight.shape()[1], 1});
}

enum Position : uint8_t {
  kX,
  kWeight,
  kScale,
  kWeightOffset,
  kOutScale,
  kOutOffset,
  kBias,
  kGroupSize,
  kOut,
};

// Only CUDA's 16-bit prompts round dequantised weights, and take workspace for them.
bool TakesPanels(const QuantizedInputs& inputs) {
  const int64_t depth = inputs.weight.shape()[0];
  return Computes() && !IsFlavor("host") && inputs.x.dtype() != ACL_FLOAT &&
         inputs.x.size() > 12 * depth;
}

Cost CostOf(const QuantizedInputs& inputs) { return TakesPanels(inputs) ? Cost{} : kOneLaunch; }

Arguments ArgumentsOf(const QuantizedInputs& inputs, const Tensor& weight, Layout layout = kDense) {
  const auto optional = [&](const std::optional<Array>& array) {
    return array ? Argument(In(*array, layout)) : Argument(nullptr);
  };
  return {In(inputs.x, layout),
          weight,
          In(inputs.scale, layout),
          optional(inputs.offset),
          nullptr,
          nullptr,
          optional(inputs.bias),
          inputs.group_size,
          Out(ref::QuantizedMatMul(inputs, TakesPanels(inputs)), layout)};
}

Arguments With(Arguments arguments, Position position, const Argument& argument) {
  arguments[position] = argument;
  return arguments;
}

// For both widths and both orders of the weight.
void ExpectMultiplies(const Sizes& sizes, bool offset_and_bias = false,
                      std::source_location where = std::source_location::current()) {
  for (const aclDataType dtype : kWeightTypes) {
    QuantizedInputs inputs = RandomInputs(sizes, dtype);
    if (offset_and_bias) {
      inputs.offset = Random(sizes.dtype, inputs.scale.shape());
      inputs.bias = Random(ACL_FLOAT, {sizes.columns});
    }
    const Arguments arguments = ArgumentsOf(inputs, Transposed(inputs.weight, dtype));
    ExpectRuns(MatMul(), arguments, CostOf(inputs), where);
    ExpectRuns(MatMul(), With(arguments, kWeight, Plain(inputs.weight, dtype)), CostOf(inputs),
               where);
  }
}

TEST_F(QuantizedTest, NibblesAreSignedAndTheLowOneComesFirst) {
  const Tensor weight = In(Vector(ACL_UINT8, {0x87, 0x1F}))  // 7, -8, -1, 1.
                            .WithDataType(ACL_INT4)
                            .WithStorageShape({4})
                            .View({2, 2}, {1, 2});
  const Array x(ACL_FLOAT16, {1, 2}, {1, 10});
  const Array scale = Vector(ACL_FLOAT16, {2, 0.5});
  ExpectRuns(MatMul(), {x, weight, scale, nullptr, nullptr, nullptr, nullptr, 0,
                        Out(Vector(ACL_FLOAT16, {-146, 4.5}))});
  ExpectRuns(MatMul(), {x, weight, scale, Vector(ACL_FLOAT16, {1, 3}), nullptr, nullptr,
                        Vector(ACL_FLOAT16, {100, 200}), 0, Out(Vector(ACL_FLOAT16, {-24, 221}))});
}

// The second piece of a weight that was split by columns, into a piece of a wider output.
TEST_F(QuantizedTest, AsGgmlCallsIt) {
  for (const aclDataType dtype : kWeightTypes) {
    for (const Sizes& sizes : {Sizes{1, 576, 37, 32}, {13, 96, 37, 32}, {2, 32, 37, 0}}) {
      const QuantizedInputs inputs = RandomInputs(sizes, dtype);
      const Tensor weight = Packed(inputs.weight, dtype, {1, sizes.depth}, 3 * sizes.depth)
                                .WithStorageShape({inputs.weight.size()});
      const Arguments arguments = With(ArgumentsOf(inputs, weight, kPaddedRows), kX, inputs.x);
      ExpectRuns(MatMul(), With(arguments, kScale, In(inputs.scale, kPermuted)),
                 TakesPanels(inputs) ? Cost{.launches = 2} : kOneLaunch);
    }
  }
}

TEST_F(QuantizedTest, EveryDtype) {
  size_t sample = 0;
  for (const aclDataType dtype : {ACL_BF16, ACL_FLOAT}) {
    for (const int64_t rows : kBothPaths) {
      for (const aclDataType weight_type : kWeightTypes) {
        if (!IsSampled(sample++, 7)) continue;
        const QuantizedInputs inputs = RandomInputs({rows, 96, 21, 32, dtype}, weight_type);
        ExpectRuns(MatMul(), ArgumentsOf(inputs, Transposed(inputs.weight, weight_type)));
      }
    }
  }
}

TEST_F(QuantizedTest, EveryNumberOfRowsAroundATile) {
  for (const int64_t rows : {2, 3, 4, 5, 7, 12, 16, 17, 65, 131}) {
    ExpectMultiplies({rows, 64, 11, 32});
  }
}

TEST_F(QuantizedTest, GroupsOfAnySizeWithOffsetsAndBias) {
  for (const int64_t rows : {3, 13}) {
    for (const int64_t group_size : {0, 1, 7, 48, 128, 1000}) {
      ExpectMultiplies({rows, 291, 9, group_size}, true);
    }
  }
}

// As GPTQ and AWQ store theirs, with a shorter last group.
TEST_F(QuantizedTest, GroupsOf128WithOffsetsAndBiasInBFloat16) {
  for (const int64_t rows : kBothPaths) ExpectMultiplies({rows, 288, 9, 128, ACL_BF16}, true);
}

TEST_F(QuantizedTest, ShapesThatSpanTilesAndThreads) {
  // Groups of 96 straddle the blocks that the depth is taken in.
  ExpectMultiplies({1, 4224, 5, 96});
  ExpectMultiplies({2, 1056, 5, 0});
  ExpectMultiplies({3, 64, 1201, 32});
  ExpectMultiplies({13, 40, 403, 32}, true);
  for (const int64_t rows : kBothPaths) {
    ExpectMultiplies({rows, 1, 19, 0});
    ExpectMultiplies({rows, 33, 1, 32});
  }
}

TEST_F(QuantizedTest, AnyStridesAndOffsetOfTheWeight) {
  // The strides, and the offset. Odd ones start lines in the middle of a byte.
  const Dims views[] = {{1, 64, 1},  {1, 65, 0},   {1, 67, 5},     {19, 1, 3},
                        {3, 200, 1}, {-1, 64, 63}, {1, -64, 1152}, {-19, -1, 1216}};
  for (const aclDataType dtype : kWeightTypes) {
    for (const int64_t rows : kBothPaths) {
      const QuantizedInputs inputs = RandomInputs({rows, 64, 19, 32}, dtype);
      for (const Dims& view : views) {
        ExpectRuns(MatMul(),
                   ArgumentsOf(inputs, Packed(inputs.weight, dtype, {view[0], view[1]}, view[2])),
                   CostOf(inputs));
      }
    }
  }
}

TEST_F(QuantizedTest, AnyLayoutOfTheOthers) {
  for (size_t i = 0; i < 2 * kAllLayouts.size(); ++i) {
    QuantizedInputs inputs = RandomInputs({kBothPaths[i % 2], 64, 19, 32}, ACL_INT8);
    inputs.bias = Random(ACL_BF16, {1, 19});
    if (i % 3 == 0) inputs.offset = Random(ACL_FLOAT, {2, 19});
    ExpectRuns(MatMul(), ArgumentsOf(inputs, Transposed(inputs.weight, ACL_INT8), NthLayout(i / 2)),
               CostOf(inputs));
  }
}

TEST_F(QuantizedTest, ScalesBroadcastAndLeadingAxesAreRows) {
  QuantizedInputs inputs = RandomInputs({6, 64, 19, 32}, ACL_INT4);
  inputs.x = inputs.x.Reshaped({2, 3, 64});
  inputs.scale = Array(ACL_FLOAT, {}, {0.3});
  inputs.offset = Random(ACL_FLOAT16, {19});
  ExpectRuns(MatMul(), ArgumentsOf(inputs, Plain(inputs.weight, ACL_INT4)), kOneLaunch);
}

TEST_F(QuantizedTest, Empty) {
  for (const Sizes& sizes : {Sizes{0, 32, 3, 32}, {2, 32, 0, 32}, {2, 0, 3, 32}}) {
    QuantizedInputs inputs = RandomInputs(sizes, ACL_INT4);
    const Tensor weight = Transposed(inputs.weight, ACL_INT4);
    ExpectRuns(MatMul(), ArgumentsOf(inputs, weight), kNoWorkspace);
    inputs.bias = Random(ACL_FLOAT16, {sizes.columns});
    ExpectRuns(MatMul(), ArgumentsOf(inputs, weight), kNoWorkspace);
  }
}

// The output begins at the weight's last byte, or right after it.
TEST_F(QuantizedTest, OverlapWithNibblesIsExactToTheByte) {
  QuantizedInputs inputs = RandomInputs({1, 7, 3, 0}, ACL_INT4);
  const Tensor storage = In(RandomBits(ACL_FLOAT16, {16}));
  for (const int64_t offset : {3, 4}) {
    for (int64_t i = 0; i < inputs.weight.size(); ++i) {
      const int64_t at = offset + i / 3 + i % 3 * 7;
      const int nibble =
          std::to_integer<int>(storage.storage().contents[at / 2]) >> at % 2 * 4 & 15;
      inputs.weight.Set(i, nibble < 8 ? nibble : nibble - 16);
    }
    const Tensor weight =
        storage.WithDataType(ACL_INT4).WithStorageShape({64}).View({7, 3}, {1, 7}, offset);
    ExpectRuns(MatMul(),
               With(ArgumentsOf(inputs, weight), kOut,
                    storage.View({1, 3}, {3, 1}, 6).Becomes(ref::QuantizedMatMul(inputs))),
               {.launches = offset == 3 ? 1 : 2});
  }
}

TEST_F(QuantizedTest, AnInt4WeightCanBeRebound) {
  const QuantizedInputs inputs = RandomInputs({1, 33, 5, 0}, ACL_INT4);
  const Tensor wrong = Packed(RandomWhole(ACL_INT8, {33, 5}, -8, 7), ACL_INT4, {1, 33}, 7);
  const DeviceBuffer right(Packed(inputs.weight, ACL_INT4, {1, 33}, 7).storage().contents);
  // The second call repeats the first.
  for (int round = 0; round < 2; ++round) {
    Call call(MatMul(), ArgumentsOf(inputs, wrong));
    Succeed(call.Plan());
    call.MakeRepeatable();
    Succeed(opzRebindTensor(call.executor(), call.handles()[kWeight].tensor, right.data()));
    const Stream stream;
    Succeed(call.Launch(stream));
    Succeed(aclrtSynchronizeStream(stream.get()));
    EXPECT_TRUE(call.HasResults());
  }
}

TEST_F(QuantizedTest, BadArgumentsAreRefused) {
  const QuantizedInputs inputs = RandomInputs({2, 64, 3, 32}, ACL_INT8);
  const Arguments good = ArgumentsOf(inputs, In(inputs.weight));
  const auto halves = [](const Dims& shape) { return Blank(ACL_FLOAT16, shape); };
  ExpectNullsRefused(MatMul(), good, {"x", "weight", "weightScale", "", "", "", "", "", "out"});
  ExpectRefused(MatMul(), With(good, kOutScale, halves({3})), {"outScale", "not supported"});
  ExpectRefused(MatMul(), With(good, kOutOffset, halves({3})), {"outOffset", "not supported"});
  ExpectRefused(MatMul(), With(good, kX, halves({2, 63})), {"weight", "64", "x", "63"});
  ExpectRefused(MatMul(), With(good, kX, halves({})), {"x", "rank"});
  ExpectRefused(MatMul(), With(good, kWeight, Blank(ACL_INT8, {1, 64, 3})), {"weight", "rank"});
  ExpectRefused(MatMul(), With(good, kGroupSize, -1), {"groupSize", "-1"});
  ExpectRefused(MatMul(), With(good, kGroupSize, 16), {"weightScale", "[2, 3]", "[4, 3]"});
  ExpectRefused(MatMul(), With(good, kWeightOffset, halves({3, 2})), {"weightOffset", "[3, 2]"});
  ExpectRefused(MatMul(), With(good, kBias, halves({2, 3})), {"bias", "[1, 3]"});
  ExpectRefused(MatMul(), With(good, kOut, halves({3, 2})), {"out", "[2, 3]"});
  for (const auto& [position, name] : {std::pair(kX, "x"),
                                       {kWeight, "weight"},
                                       {kScale, "weightScale"},
                                       {kBias, "bias"},
                                       {kOut, "out"}}) {
    ExpectTypeRefused(MatMul(), With(good, position, Blank(ACL_UINT8, {1})), {name, "uint8"});
  }
}

}  // namespace
}  // namespace harness
