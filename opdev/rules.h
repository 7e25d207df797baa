// Checks of arguments. Each fails with a message that names the argument.
#pragma once

#include <initializer_list>
#include <span>

#include "opdev/operator.h"

namespace op {

Shape BroadcastShape(std::span<const NamedTensor> tensors);
inline Shape BroadcastShape(std::initializer_list<NamedTensor> tensors) {
  return BroadcastShape(std::span(tensors.begin(), tensors.size()));
}

// torch.result_type, where a rank-0 tensor counts only if it is of a higher kind than the others.
DataType ResultType(std::span<const NamedTensor> tensors);
inline DataType ResultType(std::initializer_list<NamedTensor> tensors) {
  return ResultType(std::span(tensors.begin(), tensors.size()));
}

// A factor, such as alpha, for a result of `dtype`. Integers and bool take only a whole number.
Scalar FactorArgument(Named<const aclScalar*> factor, DataType dtype);

// A value to store as an element of `dtype`, converted. As in PyTorch, one outside the dtype's
// range is refused, but an unsigned dtype takes the negative of any integer that it holds, which
// wraps.
Scalar ElementArgument(Named<const aclScalar*> value, DataType dtype);

// The dtype that an argument names, which must be one of `allowed`.
DataType TypeArgument(Named<aclDataType> dtype, DataTypeSet allowed = kAllTypes);

// An axis in [0, rank). A tensor of rank 0 counts as having rank 1.
int AxisArgument(Named<int64_t> axis, int rank);

void ExpectType(NamedTensor tensor, DataTypeSet dtypes);
void ExpectRank(NamedTensor tensor, int lowest, int highest);
void ExpectBroadcastsTo(NamedTensor tensor, const Shape& shape);
void ExpectInput(NamedTensor tensor, const Shape& shape, DataType dtype);
// For a reduction that has no value for an empty row.
void ExpectElementsAlong(NamedTensor tensor, AxisSet axes);

// `dtype` is int32 or int64, and can hold every position on an axis of this length.
void ExpectIndexType(Named<DataType> dtype, int64_t length);
// `index` has an index dtype, the rank of `tensor`, and no more length on any axis but `free_axis`.
void ExpectIndexWithin(NamedTensor index, NamedTensor tensor, int free_axis);

// `shape` with `axis` replaced by the shape of `index`, less its first `batch_axes`.
Shape TakenShape(const Shape& shape, int axis, NamedTensor index, int batch_axes = 0);
// `shape` with as many along `axis` as `index`, of rank 0 or 1, has elements.
Shape SlicesShape(const Shape& shape, int axis, NamedTensor index);

bool EqualButForUnitAxes(const Shape& a, const Shape& b);

// Each output goes through one of these before anything else looks at it, because a virtual tensor
// may take its shape and dtype here. Its shape may differ from the result's by axes of length 1.
// Its dtype is the result's, or one of `others`.
void ExpectOutput(NamedTensor out, const Shape& shape, DataType dtype, DataTypeSet others = {});
// For positions on an axis of this length, as int64 or int32.
void ExpectPositions(NamedTensor out, const Shape& shape, int64_t length);
// For an operator that only moves the elements of `x`: its dtype is the same.
void ExpectMovedTo(NamedTensor out, const Shape& shape, NamedTensor x);
// Its dtype is any that the result's may be cast to.
void ExpectOutputHolds(NamedTensor out, const Shape& shape, DataType dtype);

// The shape that PadV3 gives for these amounts and this mode, or why it refuses them.
Shape PaddedShape(const Shape& shape, const Dims& before, const Dims& after, std::string_view mode,
                  std::string_view name);

// The shape whose axis i is axis order[i] of `shape`. `order` is left with no negative entry.
Shape PermutedShape(const Shape& shape, std::span<const int64_t> given, std::string_view name,
                    Dims& order);

// The dtype that inputs are converted to: their ResultType, or out's if they differ and it is a
// wider float.
DataType PromotedFor(NamedTensor out, std::initializer_list<NamedTensor> inputs);

// The rule of an elementwise operator: the inputs broadcast and promote, and `out` holds the
// result. Returns PromotedFor.
DataType PointwiseRule(NamedTensor out, std::initializer_list<NamedTensor> inputs);

}  // namespace op
