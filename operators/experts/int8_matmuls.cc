// Products of int8 with exact sums, and the quantisation around them.
#include <string_view>

#include "operators/experts/groups.h"
#include "operators/experts/int8.h"
#include "operators/products/product.h"

namespace op {
namespace {

// torch.matmul of two int8 matrices or stacks of them, as int32.
Tensor ExactProduct(const Tensor& a, const Tensor& b) {
  const Shape shape = MatMulShape(a, b);
  const auto [rows, depth, columns] = std::array{a.length(-2), a.length(-1), b.length(-1)};
  const Shape batch = LeadingLengths(shape, 2);
  const auto expanded = [&](const Tensor& factor) {
    Shape whole = batch;
    whole.push_back(factor.length(-2));
    whole.push_back(factor.length(-1));
    return Expand(factor, whole);
  };
  const int64_t count = NumElements(batch);
  const bool is_shared = NumElements(LeadingLengths(b.shape(), 2)) == 1;
  const Tensor matrices =
      is_shared ? Reshape(b, {1, depth, columns}) : Reshape(expanded(b), {count, depth, columns});
  const Tensor all_rows = Reshape(expanded(a), {NumElements({count, rows}), depth});
  return Reshape(Lower(l0op::GroupedMatMul, all_rows, matrices, nullptr, nullptr, DataType::kInt32),
                 shape);
}

void ExpectOneOrEach(const Tensor& terms, int64_t length) {
  if (terms != nullptr && terms.shape() != Shape{1}) ExpectShape(terms, {length});
}

// For x [rows, depth] and `weight` [experts, depth, columns], in float32.
Tensor ScaledGroups(const Groups& groups, const QuantizedRows& x, const Tensor& weight,
                    const Tensor& weight_scale) {
  ExpectShape(weight_scale, {weight.length(0), weight.length(2)});
  const Tensor sums = groups.Products(x.codes, weight, DataType::kInt32);
  const Tensor none(nullptr, sums.executor());
  const Dequantization terms = {groups.ForRows(weight_scale, sums.length(0)), x.scales, none, none};
  return groups.Cleared(Dequantized(sums, terms, DataType::kFloat32));
}

void ExpectOnlyZero(std::initializer_list<Named<int64_t>> options) {
  for (const Named<int64_t>& option : options) {
    Require(option == 0, option.name, " is ", option.value, ", but only 0 is supported");
  }
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnTransQuantParamV2, "aclnn_trans_quant_param_v2.h",
                       "Packs the upper 19 bits of scale, and offset rounded to 9 bits, as a scale "
                       "for aclnnQuantMatmulV5",
                       (Input, scale, kSingleType, Rank(1, 2)),
                       (OptionalInput, offset, kSingleType, Rank(1, 2), Sample("[4,4]")),
                       (Output, out, DataTypeSet{DataType::kUInt64})) {
  const auto pack = [](const Expr& factor, const Expr& shift) {
    constexpr int64_t kLimit = 1 << (kPackedOffsetBits - 1);
    constexpr int64_t kMarker = int64_t{1} << (kPackedOffsetShift + kPackedOffsetBits);
    const Expr bits = factor.Bitcast(DataType::kInt32).To(DataType::kInt64) & int64_t{0xFFFFE000};
    const Expr whole = Min(Max(Round(shift), -kLimit), kLimit - 1).To(DataType::kInt64);
    return bits | ShiftLeft(whole & (2 * kLimit - 1), kPackedOffsetShift) | kMarker;
  };
  const Tensor shift = offset == nullptr ? Full(scale, {}, 0, DataType::kFloat32) : offset;
  BroadcastShape({scale, shift});
  Set(out, Map("PackScale", pack, scale, shift));
}

OPZ_STATELESS_OPERATOR(
    aclnnQuantMatmulV5, "aclnn_quant_matmul_v5.h",
    "(a @ b) * scale * rowScale + offset for int8, with exact sums. A bias of int32 is added "
    "before the scales, and one of floats after. An int8 out rounds and saturates, and an int32 "
    "one is not scaled. outScale, aOffset, outOffset, transposes and groupSize are refused",
    (Input, a, kInt8Type, Rank(2, kMaxRank)), (Input, b, kInt8Type, Rank(2, kMaxRank)),
    (OptionalInput, rowScale, kSingleType, Sample("[4]"), kKeywordOnly),
    (OptionalInput, scale, kScaleTypes, Sample("[4]")), (OptionalInput, outScale, kKeywordOnly),
    (OptionalInput, aOffset, kKeywordOnly),
    (OptionalInput, offset, kSingleType, Sample("[4]"), kKeywordOnly),
    (OptionalInput, outOffset, kKeywordOnly),
    (OptionalInput, bias, kBiasTypes, Sample("[4]"), kKeywordOnly), (Bool, transposeA, Sample("0")),
    (Bool, transposeB, Sample("0")), (Int, groupSize, Default("0"), kKeywordOnly),
    (Output, out, kDequantizedTypes)) {
  // torch_npu passes empty tensors for these.
  for (const Tensor& unused : {outScale, aOffset, outOffset}) {
    if (unused != nullptr && unused.num_elements() > 0) RefuseUnlessNull({unused});
  }
  Require(!transposeA && !transposeB, "transposeA and transposeB are not supported: use strides");
  ExpectOnlyZero({groupSize});
  const Tensor sums = ExactProduct(a, b);
  const int64_t columns = sums.length(-1);
  ExpectOneOrEach(scale, columns);
  ExpectOneOrEach(offset, columns);
  ExpectOneOrEach(rowScale, sums.length(-2));
  if (bias != nullptr) {
    const bool is_batched = bias.rank() == 3 && sums.rank() == 3;
    ExpectShape(bias, is_batched ? Shape{sums.length(0), 1, columns} : Shape{columns});
  }
  const Tensor column = rowScale == nullptr ? rowScale : Unsqueeze(rowScale, 1).Called("rowScale");
  const DataType dtype = DequantizedType(out, scale);
  Set(out, Dequantized(sums, {scale, column, bias, offset}, dtype), dtype);
}

OPZ_STATELESS_OPERATOR(
    aclnnQuantGroupedMatmulDequant, "aclnn_quant_grouped_matmul_dequant.h",
    "Quantises x * smoothScale to int8, and gives its grouped product with weight [experts, "
    "columns, depth] times both scales. mode is \"pertoken\", which finds each row's scale, or "
    "\"pertensor\", which takes xScale. groupList has ends. bias and xOffset are refused, and "
    "transposed must be true",
    (Input, x, kProductTypes, Rank(2)), (Input, weight, kInt8Type, Rank(3)),
    (Input, weightScale, kScaleTypes), (Input, groupList, kGroupListTypes, Sample("ones[4]")),
    (OptionalInput, bias, kKeywordOnly), (OptionalInput, xScale, kSingleType, kKeywordOnly),
    (OptionalInput, xOffset, kKeywordOnly),
    (OptionalInput, smoothScale, kProductTypes, Sample("[4]"), kKeywordOnly),
    (Text, mode, Default("'pertoken'"), Sample("pertoken"), kKeywordOnly),
    (Bool, transposed, Default("True"), Sample("1")), (Output, out, kSameType)) {
  RefuseUnlessNull({bias, xOffset});
  Require(transposed, "transposed is false, which is not supported");
  const std::string_view chosen = mode.value;
  Require(chosen == "pertoken" || chosen == "pertensor", "mode is neither pertoken nor pertensor");
  Require((xScale != nullptr) == (chosen == "pertensor"),
          "xScale must be given if mode is pertensor, and only then");
  ExpectShape(xScale, {1});
  ExpectShape(smoothScale, {x.length(1)});
  const Tensor smooth = smoothScale == nullptr ? Single(x) : Single(x) * smoothScale;
  const QuantizedRows rows = xScale == nullptr
                                 ? QuantizeRows(smooth)
                                 : QuantizedRows{kInt8Levels.Nearest(smooth / xScale), xScale};
  const Groups groups(groupList, {0, "form"});
  Set(out, ScaledGroups(groups, rows, MatrixTranspose(weight).Called(weight.name), weightScale),
      x.dtype());
}

OPZ_STATELESS_OPERATOR(
    aclnnGroupedMatmulSwigluQuantV2, "aclnn_grouped_matmul_swiglu_quant_v2.h",
    "silu(a) * b as int8 with a scale for each row, where a and b are the halves of the grouped "
    "product of x and weight[0] times both scales. groupListForm is 0 for ends and 1 for lengths. "
    "assist, bias, smoothScale and modes other than 0 are refused",
    (Input, x, kInt8Type, Rank(2)), (InputList, weight, kInt8Type, Rank(3)),
    (InputList, weightScale, kProductTypes),
    (InputList, assist, kNone, Sample("null"), kKeywordOnly), (OptionalInput, bias, kKeywordOnly),
    (Input, xScale, kSingleType, Rank(1)), (OptionalInput, smoothScale, kKeywordOnly),
    (Input, groupList, kGroupListTypes, Sample("ones[4]")),
    (Int, dequantMode, Default("0"), kKeywordOnly), (Int, dequantType, Default("0"), kKeywordOnly),
    (Int, quantMode, Default("0"), kKeywordOnly), (Int, groupListForm, Default("0"), kKeywordOnly),
    (OptionalIntArray, tuning, kKeywordOnly), (Output, out, kSameType),
    (Output, scalesOut, kSameType)) {
  RefuseUnlessNull({bias, smoothScale});
  Require(assist.size() == 0, "assist is not supported, and must be null");
  ExpectOnlyZero({dequantMode, dequantType, quantMode});
  ExpectWithin(groupListForm, 0, 1);
  Require(weight.size() == 1 && weightScale.size() == 1,
          "weight and weightScale must each have one member");
  ExpectShape(xScale, {x.length(0)});
  const int64_t half = weight[0].length(2) / 2;
  Require(2 * half == weight[0].length(2), "weight has shape ", weight[0].shape(),
          ", but must have an even number of columns");
  const Tensor both = ScaledGroups(Groups(groupList, groupListForm), {x, Unsqueeze(xScale, 1)},
                                   weight[0], weightScale[0]);
  const Tensor gate = Slice(both, 1, 0, half);
  const auto [codes, scales] = QuantizeRows(gate / (Exp(-gate) + 1) * Slice(both, 1, half, half));
  Set(out, codes);
  Set(scalesOut, Reshape(scales, {x.length(0)}));
}

}  // namespace op
