// What the operators here share: mostly the way from floats to int8, and from exact sums back.
#pragma once

#include "level0/matmul.h"
#include "operators/common.h"
#include "operators/serving/levels.h"

namespace op {

inline constexpr DataTypeSet kInt8Type = {DataType::kInt8};
inline constexpr DataTypeSet kTokenTypes = kProductTypes | kInt8Type;
inline constexpr DataTypeSet kSingleType = {DataType::kFloat32};
inline constexpr DataTypeSet kBiasTypes = kProductTypes | DataTypeSet{DataType::kInt32};
// Of 64 bits, a scale is as aclnnTransQuantParamV2 packs it.
inline constexpr DataTypeSet kScaleTypes =
    kProductTypes | DataTypeSet{DataType::kInt64, DataType::kUInt64};
inline constexpr DataTypeSet kDequantizedTypes = kBiasTypes | kInt8Type;

// A packed scale has a float32 in its low half, and a signed offset in these bits.
inline constexpr int kPackedOffsetShift = 37;
inline constexpr int kPackedOffsetBits = 9;

// All but the last few.
inline Shape LeadingLengths(const Shape& shape, int dropped) {
  return Shape{std::span(shape).first(shape.size() - dropped)};
}

inline Tensor Single(const Tensor& x) { return Cast(x, DataType::kFloat32); }

struct QuantizedRows {
  Tensor codes;
  Tensor scales;  // [rows, 1]
};

// A float32 matrix, with each row's largest magnitude at 127.
inline QuantizedRows QuantizeRows(const Tensor& x) {
  const Tensor scales = Maximum(Amax(Abs(x), 1), 0) / 127;
  return {kInt8Levels.Nearest(x / scales), scales};
}

// Any may be null. They broadcast to the sums.
struct Dequantization {
  Tensor scale;
  Tensor row_scale;
  Tensor bias;  // Added before the scales if it is int32, and else after.
  Tensor offset;
};

// The dtype in which `out` takes these sums.
inline DataType DequantizedType(const Output& out, const Tensor& scale) {
  if (scale == nullptr) return out.StoredType(DataType::kInt32);
  return out.StoredType(kProductTypes.Contains(scale.dtype()) ? scale.dtype() : DataType::kFloat16);
}

// float32, unless `dtype` is int8, or int32, for which the sums are not scaled.
inline Tensor Dequantized(const Tensor& sums, const Dequantization& by, DataType dtype) {
  const bool has_early_bias = by.bias != nullptr && by.bias.dtype() == DataType::kInt32;
  const Tensor exact = has_early_bias ? sums + by.bias : sums;
  if (dtype == DataType::kInt32) {
    for (const Tensor& term : {by.row_scale, by.offset, by.bias}) {
      Require(term == nullptr || term.dtype() == DataType::kInt32, term.name,
              " cannot apply to a result of dtype int32");
    }
    return exact;
  }
  Require(by.scale != nullptr, by.scale.name, " is null, but the result has dtype ", dtype);
  const bool is_packed = !kProductTypes.Contains(by.scale.dtype());
  const auto low_half = [](const Expr& packed) {
    return packed.To(DataType::kInt32).Bitcast(DataType::kFloat32);
  };
  const auto packed_offset = [](const Expr& packed) {
    constexpr int kAbove = 64 - kPackedOffsetShift - kPackedOffsetBits;
    const Expr on_top = ShiftLeft(packed.To(DataType::kInt64), kAbove);
    return ShiftRight(on_top, 64 - kPackedOffsetBits).To(DataType::kFloat32);
  };
  Tensor value = Single(exact) * (is_packed ? Map("PackedScale", low_half, by.scale) : by.scale);
  if (by.row_scale != nullptr) value = value * by.row_scale;
  if (by.bias != nullptr && !has_early_bias) value = value + by.bias;
  // torch_npu passes an offset that it has also packed.
  if (by.offset != nullptr) {
    value = value + by.offset;
  } else if (is_packed) {
    value = value + Map("PackedOffset", packed_offset, by.scale);
  }
  return dtype == DataType::kInt8 ? kInt8Levels.Nearest(value) : value;
}

}  // namespace op
