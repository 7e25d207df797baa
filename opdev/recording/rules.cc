#include "opdev/rules.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "opdev/graph/layout.h"
#include "opdev/recording/recorder.h"

namespace op {
namespace {

// Of a float, or of each part of a complex number.
double LargestFinite(DataType dtype) {
  if (dtype == DataType::kFloat16) return 0x1.FFCp15;
  if (dtype == DataType::kBFloat16) return 0x1.FEp127;
  if (dtype == DataType::kFloat32 || dtype == DataType::kComplex64) {
    return std::numeric_limits<float>::max();
  }
  return std::numeric_limits<double>::max();
}

bool CanHold(DataType dtype, const Scalar& value) {
  if (dtype == DataType::kBool) return true;
  const auto number = std::bit_cast<std::complex<double>>(value.To(DataType::kComplex128).bits());
  if (number.imag() != 0 && !kComplexTypes.Contains(dtype)) return false;
  if (kInexactTypes.Contains(dtype)) {
    const auto fits = [&](double part) {
      return !std::isfinite(part) || std::abs(part) <= LargestFinite(dtype);
    };
    return fits(number.real()) && fits(number.imag());
  }
  // A cast from a float saturates.
  const Scalar lowest = Scalar(-HUGE_VAL).To(dtype);
  const Scalar highest = Scalar(HUGE_VAL).To(dtype);
  if (kInexactTypes.Contains(value.dtype())) {
    return number.real() >= lowest.ToDouble() && number.real() <= highest.ToDouble();
  }
  const auto word = [](const Scalar& x) { return static_cast<uint64_t>(x.ToInt64()); };
  if (number.real() >= 0) return word(value) <= word(highest);
  return -word(value) <= (word(lowest) == 0 ? word(highest) : -word(lowest));
}

}  // namespace

Shape BroadcastShape(std::span<const NamedTensor> tensors) {
  Shape shape = (*tensors.begin())->shape();
  for (const NamedTensor& tensor : tensors) {
    Require(tensor->shape() == shape || BroadcastShapes(shape, tensor->shape(), shape), tensor.name,
            " has shape ", tensor->shape(), ", which does not broadcast with ", shape);
  }
  return shape;
}

DataType ResultType(std::span<const NamedTensor> tensors) {
  DataType ranked = DataType::kUndefined;
  DataType unranked = DataType::kUndefined;
  for (const NamedTensor& tensor : tensors) {
    ExpectType(tensor, kAllTypes);
    DataType& type = tensor->rank() == 0 ? unranked : ranked;
    try {
      type = type == DataType::kUndefined ? tensor->dtype() : PromoteTypes(type, tensor->dtype());
    } catch (const Error& error) {
      FailWith(error.status(), tensor.name, " cannot be promoted: ", error.what());
    }
  }
  if (ranked == DataType::kUndefined) return unranked;
  return unranked == DataType::kUndefined ? ranked : PromoteWithWeak(ranked, unranked);
}

Scalar FactorArgument(Named<const aclScalar*> factor, DataType dtype) {
  const bool exact = !kInexactTypes.Contains(dtype);
  const bool fits = kComplexTypes.Contains(factor->dtype()) ? kComplexTypes.Contains(dtype)
                                                            : !exact || factor->IsWhole();
  Require(fits, factor.name, " is ", *factor, ", which cannot scale a result of dtype ", dtype);
  return factor->To(exact && kFloatTypes.Contains(factor->dtype()) ? DataType::kInt64
                                                                   : factor->dtype());
}

Scalar ElementArgument(Named<const aclScalar*> value, DataType dtype) {
  Require(CanHold(dtype, *value), value.name, " is ", *value, ", which ", dtype, " cannot hold");
  return value->To(dtype);
}

DataType TypeArgument(Named<aclDataType> dtype, DataTypeSet allowed) {
  const DataType type = ToDataType(dtype);
  if (!allowed.Contains(type)) {
    FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, dtype.name, " is ", static_cast<int>(dtype.value), " (",
             type, "), not one of ", allowed);
  }
  return type;
}

int AxisArgument(Named<int64_t> axis, int rank) {
  return NormalizeAxis(axis, std::max(rank, 1), axis.name);
}

void ExpectType(NamedTensor tensor, DataTypeSet dtypes) {
  if (!dtypes.Contains(tensor->dtype())) {
    FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, tensor.name, " has dtype ", tensor->dtype(),
             ", but must have ", dtypes);
  }
}

void ExpectRank(NamedTensor tensor, int lowest, int highest) {
  if (tensor->rank() >= lowest && tensor->rank() <= highest) return;
  if (lowest == highest) {
    Fail(tensor.name, " has shape ", tensor->shape(), ", but its rank must be ", lowest);
  }
  Fail(tensor.name, " has shape ", tensor->shape(), ", but its rank must be ", lowest, " to ",
       highest);
}

void ExpectBroadcastsTo(NamedTensor tensor, const Shape& shape) {
  Shape common;
  Require(BroadcastShapes(tensor->shape(), shape, common) && common == shape, tensor.name,
          " has shape ", tensor->shape(), ", which does not broadcast to ", shape);
}

void ExpectInput(NamedTensor tensor, const Shape& shape, DataType dtype) {
  ExpectType(tensor, {dtype});
  Require(tensor->shape() == shape, tensor.name, " has shape ", tensor->shape(),
          ", but must have shape ", shape);
}

void ExpectElementsAlong(NamedTensor tensor, AxisSet axes) {
  for (int axis = 0; axis < tensor->rank(); ++axis) {
    Require(!HasAxis(axes, axis) || tensor->shape()[axis] != 0, tensor.name, " has shape ",
            tensor->shape(), ", with nothing to reduce along axis ", axis);
  }
}

void ExpectIndexType(Named<DataType> dtype, int64_t length) {
  if (!kIndexTypes.Contains(dtype)) {
    FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, dtype.name, " has dtype ", dtype.value, ", but must have ",
             kIndexTypes);
  }
  Require(dtype == DataType::kInt64 || length - 1 <= INT32_MAX, dtype.name,
          " has dtype int32, which cannot hold the positions on an axis of length ", length);
}

void ExpectIndexWithin(NamedTensor index, NamedTensor tensor, int free_axis) {
  ExpectType(index, kIndexTypes);
  bool within = index->rank() == tensor->rank();
  for (int axis = 0; within && axis < index->rank(); ++axis) {
    within = axis == free_axis || index->shape()[axis] <= tensor->shape()[axis];
  }
  Require(within, index.name, " has shape ", index->shape(), ", which does not fit within ",
          tensor.name, " of shape ", tensor->shape());
}

Shape TakenShape(const Shape& shape, int axis, NamedTensor index, int batch_axes) {
  ExpectType(index, kIndexTypes);
  const int rank = shape.size() - 1 + index->rank() - batch_axes;
  Require(rank <= kMaxRank, index.name, " has shape ", index->shape(), ", which would give rank ",
          rank, ", but the highest is ", kMaxRank);
  Shape taken = shape;
  taken.erase(axis);
  for (int i = index->rank() - 1; i >= batch_axes; --i) taken.insert(axis, index->shape()[i]);
  return taken;
}

Shape SlicesShape(const Shape& shape, int axis, NamedTensor index) {
  ExpectType(index, kIndexTypes);
  ExpectRank(index, 0, 1);
  Shape slices = shape;
  slices[axis] = index->num_elements();
  return slices;
}

bool EqualButForUnitAxes(const Shape& a, const Shape& b) {
  return a == b || opzero::MatchIgnoringUnitAxes(a, b);
}

void ExpectOutput(NamedTensor out, const Shape& shape, DataType dtype, DataTypeSet others) {
  if (opzero::DescriptorOf(out).awaits_shape) opzero::Recorder::Settle(out, shape, dtype);
  ExpectType(out, others | DataTypeSet{dtype});
  Require(EqualButForUnitAxes(out->shape(), shape), out.name, " has shape ", out->shape(),
          ", but the result has shape ", shape);
  Require(!out->is_blocked(), out.name, " has the blocked format ", out->storage_format());
}

void ExpectPositions(NamedTensor out, const Shape& shape, int64_t length) {
  ExpectOutput(out, shape, DataType::kInt64, kIndexTypes);
  ExpectIndexType({out->dtype(), out.name}, length);
}

void ExpectMovedTo(NamedTensor out, const Shape& shape, NamedTensor x) {
  ExpectType(x, kAllTypes);
  ExpectOutput(out, shape, x->dtype());
}

void ExpectOutputHolds(NamedTensor out, const Shape& shape, DataType dtype) {
  ExpectOutput(out, shape, dtype, kAllTypes);
  if (dtype != out->dtype() && !CanCast(dtype, out->dtype())) {
    FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, out.name, " has dtype ", out->dtype(),
             ", which cannot hold a result of dtype ", dtype);
  }
}

Shape PaddedShape(const Shape& shape, const Dims& before, const Dims& after, std::string_view mode,
                  std::string_view name) {
  const bool constant = mode == "constant";
  const bool crops = constant || mode == "edge" || mode == "reflect";
  Require(crops || mode == "symmetric" || mode == "circular", "mode is \"", mode,
          "\", not constant, edge, reflect, symmetric or circular");
  Shape padded = shape;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const int64_t length = shape[axis];
    const auto require = [&](bool condition, const char* problem) {
      Require(condition, name, " has (", before[axis], ", ", after[axis], ") for axis ", axis,
              " of length ", length, ", which ", problem, " in ", mode, " mode");
    };
    for (const int64_t amount : {before[axis], after[axis]}) {
      require(amount >= 0 || crops, "is negative");
      require(amount >= -length, "crops more than there is");
      require(amount <= 0 || constant ||
                  (mode == "edge" ? length > 0 : amount <= length - (mode == "reflect" ? 1 : 0)),
              "is too wide");
      require(!__builtin_add_overflow(padded[axis], amount, &padded[axis]), "overflows int64");
    }
    require(padded[axis] >= 0, "crops more than there is");
  }
  NumElements(padded);
  return padded;
}

Shape PermutedShape(const Shape& shape, std::span<const int64_t> given, std::string_view name,
                    Dims& order) {
  Require(std::ssize(given) == shape.size(), name, " is ", ListOf{given},
          ", but must name each of the ", shape.size(), " axes");
  NormalizeAxes(given, shape.size(), name);
  order = Dims(given);
  Shape permuted;
  for (int64_t& axis : order) {
    if (axis < 0) axis += shape.size();
    permuted.push_back(shape.data()[axis]);
  }
  return permuted;
}

DataType PromotedFor(NamedTensor out, std::initializer_list<NamedTensor> inputs) {
  const DataType dtype = ResultType(inputs);
  if (dtype == out->dtype() || !kFloatTypes.Contains(out->dtype()) || !CanCast(dtype, out->dtype()))
    return dtype;
  const bool mixed = std::ranges::any_of(
      inputs, [&](const NamedTensor& input) { return input->dtype() != dtype; });
  const bool wider = BitsOf(out->dtype()) > BitsOf(dtype);
  return mixed && wider ? out->dtype() : dtype;
}

DataType PointwiseRule(NamedTensor out, std::initializer_list<NamedTensor> inputs) {
  const DataType dtype = PromotedFor(out, inputs);
  ExpectOutputHolds(out, BroadcastShape(inputs), dtype);
  return dtype;
}

}  // namespace op
