// Quantising activations, by scales that are given or that come from the data.
#include <cstdint>
#include <span>

#include "level0/checked.h"
#include "level0/matmul.h"
#include "level0/search.h"
#include "operators/serving/choices.h"
#include "operators/serving/levels.h"

namespace op {
namespace {

constexpr DataTypeSet kInt8OrPacked = {DataType::kInt8, DataType::kInt32};
constexpr DataTypeSet kStepType = {DataType::kFloat32};
constexpr Default kToInt8 = {"'int8'"};
constexpr Sample kInt8Sample = {"2"};
static_assert(ACL_INT8 == 2);

// int32 stands for eight int4.
Levels SignedLevels(DataType dtype) {
  return dtype == DataType::kInt32 ? Levels{dtype, -8, 7} : kInt8Levels;
}

// The signed levels nearest to `steps`, which has the shape of `x`, as they are stored.
Tensor SignedCodes(const Tensor& x, const Tensor& steps, DataType dtype) {
  const Tensor levels = SignedLevels(dtype).Nearest(steps);
  if (dtype == DataType::kInt8) return levels;
  constexpr int64_t kPerWord = 8;
  Require(x.length(-1) % kPerWord == 0, x.name, " has shape ", x.shape(),
          ", but int4 needs a last length that is a multiple of ", kPerWord);
  const auto placed = [](const Expr& level) {
    return ShiftLeft(level & 15, (4 * Expr::Index(1)).To(DataType::kInt32));
  };
  const Tensor words = Reshape(levels, {x.num_elements() / kPerWord, kPerWord});
  Shape shape = x.shape();
  shape.back() /= kPerWord;
  return Reshape(Sum(Map("PlacedInt4", placed, words), 1), shape);
}

// One number, or one for each position along `axis`, ready to broadcast to `x`.
Tensor PerChannel(const Tensor& x, Named<int64_t> axis, const Tensor& numbers) {
  const Tensor wide = Cast(numbers, ComputeType(x.dtype()));
  if (numbers.num_elements() == 1) return Reshape(wide, {});
  const int along = NormalizeAxis(axis, x.rank(), axis.name);
  Shape shape = Shape::Filled(x.rank(), 1);
  shape[along] = x.length(along);
  if (numbers.shape() != shape) ExpectShape(numbers, {shape[along]});
  return Reshape(wide, shape);
}

void QuantizeByFactor(const Tensor& x, const Tensor& scale, const Tensor& offset,
                      Named<bool> sqrt_mode, Word rounding, Named<aclDataType> dtype,
                      Named<int64_t> axis, const Output& out) {
  Require(!sqrt_mode, sqrt_mode.name, " is not supported, and must be false");
  Chosen(rounding, {"round"});
  Tensor steps = Cast(x, ComputeType(x.dtype())) * PerChannel(x, axis, scale);
  if (offset != nullptr) steps = steps + PerChannel(x, axis, offset);
  Set(out, SignedCodes(x, steps, TypeArgument(dtype, kInt8OrPacked)));
}

// Which elements share a scale.
enum Granularity : uint8_t { kPerToken, kPerChannel, kPerTensor };

Granularity GranularityOf(Word mode, bool is_symmetric, const Output& offset) {
  Require(is_symmetric == (offset == nullptr), offset.name,
          " must be null if isSymmetric, and only then");
  return static_cast<Granularity>(Chosen(mode, {"pertoken", "perchannel", "pertensor"}));
}

Tensor Smoothed(const Tensor& x, const Tensor& smooth, const Tensor& group_ends,
                Granularity granularity) {
  const Tensor wide = Cast(x, DataType::kFloat32);
  if (group_ends != nullptr) {
    Require(smooth != nullptr && granularity == kPerToken, group_ends.name,
            " needs smooth, and a scale for each token");
    ExpectShape(smooth, {group_ends.length(0), x.length(-1)});
    const auto tokens = Shape(std::span(x.shape()).first(x.rank() - 1));
    const int64_t count = NumElements(tokens);
    const Tensor ends = Cast(group_ends, DataType::kInt64);
    const Tensor number = Iota(x, ends.length(0));
    const Tensor starts = Where(number > 0, Take(ends, 0, number - 1), 0);
    const Tensor checked = Lower(l0op::Checked, ends, Either(ends<starts, ends> count),
                                 "the groups' ends fall, or pass the last token");
    const Tensor groups = Lower(l0op::SearchSorted, checked, Iota(x, count), true);
    return wide * Cast(Take(smooth, 0, Reshape(groups, tokens)), DataType::kFloat32);
  }
  if (smooth == nullptr) return wide;
  Require(granularity != kPerTensor, smooth.name, " is not supported in quantMode pertensor");
  ExpectShape(smooth, {x.length(granularity == kPerToken ? -1 : -2)});
  const Tensor factors = Cast(smooth, DataType::kFloat32);
  return wide * (granularity == kPerToken ? factors : Unsqueeze(factors, 1));
}

// It is symmetric if `offset` is null.
void QuantizeByRange(const Tensor& x, const Tensor& smooth, const Tensor& group_ends,
                     DataType dtype, Granularity granularity, const Output& out,
                     const Output& scale, const Output& offset) {
  const Dims axes = granularity == kPerTensor ? AxesFrom(0, x.rank())
                                              : Dims{x.rank() - (granularity == kPerToken ? 1 : 2)};
  const AxisSet reduced = Axes(axes).Of(x);
  ExpectElementsAlong(x, reduced);
  const Shape shape =
      granularity == kPerTensor ? Shape{1} : ReducedShape(x.shape(), reduced, false);
  const Levels levels = SignedLevels(dtype);
  const Tensor values = Smoothed(x, smooth, group_ends, granularity);
  if (offset == nullptr) {
    const Tensor step = Amax(Abs(values), axes) / levels.highest;
    Set(out, SignedCodes(x, values / step, dtype));
    return Set(scale, Reshape(step, shape));
  }
  const Tensor largest = Amax(values, axes);
  const Tensor step = (largest - Amin(values, axes)) / (levels.highest - levels.lowest);
  const Tensor shift = levels.highest - largest / step;
  Set(out, SignedCodes(x, values / step + shift, dtype));
  Set(scale, Reshape(step, shape));
  Set(offset, Reshape(shift, shape));
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    aclnnQuantize, "aclnn_quantize.h",
    "x / scale + zeroPoint, rounded and clamped to int8, uint8 or int32. Each has one element, or "
    "one for each position along axis",
    (Input, x, kFloatTypes), (Input, scale, kFloatTypes, Sample("[4]")),
    (OptionalInput, zeroPoint, kRealNumberTypes, Sample("[4]")),
    (Type, dtype, kToInt8, kInt8Sample), (Int, axis, Default("1")), (Output, out, kSameType)) {
  const DataType type = TypeArgument(dtype, kInt8OrPacked | DataTypeSet{DataType::kUInt8});
  Levels levels = kInt8Levels;
  if (type == DataType::kUInt8) levels = {type, 0, UINT8_MAX};
  if (type == DataType::kInt32) levels = {type, INT32_MIN, INT32_MAX};
  Tensor steps = Cast(x, ComputeType(x.dtype())) / PerChannel(x, axis, scale);
  if (zeroPoint != nullptr) steps = steps + PerChannel(x, axis, zeroPoint);
  Set(out, levels.Nearest(steps));
}

OPZ_STATELESS_OPERATOR(
    aclnnAscendQuant, "aclnn_ascend_quant.h",
    "x * scale + offset along the last axis, rounded and clamped to int8. A dtype of int32 packs "
    "eight int4, the first lowest",
    (Input, x, kFloatTypes, Rank(1, kMaxRank)), (Input, scale, kFloatTypes, Sample("[4]")),
    (OptionalInput, offset, kRealNumberTypes, Sample("[4]")), (Bool, sqrtMode, Sample("0")),
    (Text, roundMode, Default("'round'"), kKeywordOnly, Sample("round")),
    (Type, dtype, kToInt8, kInt8Sample), (Output, out, kSameType)) {
  QuantizeByFactor(x, scale, offset, sqrtMode, roundMode, dtype, {-1, "axis"}, out);
}

OPZ_STATELESS_OPERATOR(
    aclnnAscendQuantV3, "aclnn_ascend_quant_v3.h", "aclnnAscendQuant along any axis",
    (Input, x, kFloatTypes, Rank(1, kMaxRank)), (Input, scale, kFloatTypes, Sample("[4]")),
    (OptionalInput, offset, kRealNumberTypes, Sample("[4]")), (Bool, sqrtMode, Sample("0")),
    (Text, roundMode, Default("'round'"), kKeywordOnly, Sample("round")),
    (Type, dtype, kToInt8, kInt8Sample), (Int, axis, Default("-1")), (Output, out, kSameType)) {
  QuantizeByFactor(x, scale, offset, sqrtMode, roundMode, dtype, axis, out);
}

OPZ_STATELESS_OPERATOR(
    aclnnDynamicQuant, "aclnn_dynamic_quant.h",
    "x * smooth in steps of scale, which takes each row's greatest magnitude to the highest level. "
    "An out of int32 packs eight int4, the first lowest",
    (Input, x, kProductTypes, Rank(2, kMaxRank)),
    (OptionalInput, smooth, kProductTypes, Sample("[4]")), (Output, out, kInt8OrPacked),
    (Output, scale, kStepType)) {
  QuantizeByRange(x, smooth, {nullptr, executor}, out.StoredType(DataType::kInt8), kPerToken, out,
                  scale, {nullptr, executor, {ParameterKind::kOptionalOutput, "offset"}});
}

OPZ_STATELESS_OPERATOR(
    aclnnDynamicQuantV2, "aclnn_dynamic_quant_v2.h",
    "aclnnDynamicQuant, with a row of smooth for each group of rows. With offset, a row's least "
    "and greatest values take the lowest and highest level, as x / scale + offset",
    (Input, x, kProductTypes, Rank(2, kMaxRank)),
    (OptionalInput, smooth, kProductTypes, Sample("[4]")),
    (OptionalInput, groupEnds, kIndexTypes, Rank(1)), (Type, dtype, kToInt8, kInt8Sample),
    (Output, out, kSameType), (Output, scale, kStepType), (OptionalOutput, offset, kStepType)) {
  QuantizeByRange(x, smooth, groupEnds, TypeArgument(dtype, kInt8OrPacked), kPerToken, out, scale,
                  offset);
}

OPZ_STATELESS_OPERATOR(
    aclnnDynamicQuantV3, "aclnn_dynamic_quant_v3.h",
    "aclnnDynamicQuantV2 in quantMode pertoken. In perchannel, columns take the place of rows, and "
    "pertensor has one scale",
    (Input, x, kProductTypes, Rank(2, kMaxRank)),
    (OptionalInput, smooth, kProductTypes, Sample("[4]")),
    (OptionalInput, groupEnds, kIndexTypes, Rank(1)), (Type, dtype, kToInt8, kInt8Sample),
    (Bool, isSymmetric, Default("True"), Sample("0")),
    (Text, quantMode, Default("'pertoken'"), Sample("pertoken")), (Output, out, kSameType),
    (Output, scale, kStepType), (OptionalOutput, offset, kStepType)) {
  QuantizeByRange(x, smooth, groupEnds, TypeArgument(dtype, kInt8OrPacked),
                  GranularityOf(quantMode, isSymmetric, offset), out, scale, offset);
}

OPZ_STATELESS_OPERATOR(aclnnDynamicQuantV4, "aclnn_dynamic_quant_v4.h",
                       "aclnnDynamicQuantV3; dtypeMax must be 0",
                       (Input, x, kProductTypes, Rank(2, kMaxRank)),
                       (OptionalInput, smooth, kProductTypes, Sample("[4]")),
                       (OptionalInput, groupEnds, kIndexTypes, Rank(1)),
                       (Type, dtype, kToInt8, kInt8Sample),
                       (Bool, isSymmetric, Default("True"), Sample("0")),
                       (Text, quantMode, Default("'pertoken'"), Sample("pertoken")),
                       (Float, dtypeMax, Default("0")), (Output, out, kSameType),
                       (Output, scale, kStepType), (OptionalOutput, offset, kStepType)) {
  Require(dtypeMax == 0, "dtypeMax is not supported, and must be 0");
  QuantizeByRange(x, smooth, groupEnds, TypeArgument(dtype, kInt8OrPacked),
                  GranularityOf(quantMode, isSymmetric, offset), out, scale, offset);
}

}  // namespace op
