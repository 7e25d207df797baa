#include "opdev/shape.h"

#include <ostream>

#include "absl/strings/str_join.h"
#include "opdev/error.h"

namespace op {

void Dims::FailRank(size_t rank) { Fail("rank ", rank, " is above the limit of ", kMaxRank); }

int64_t NumElements(const Shape& shape) {
  int64_t product = 1;
  bool empty = false;
  for (const int64_t length : shape) {
    Require(length >= 0, "shape ", shape, " has a negative length");
    empty |= length == 0;
    Require(!__builtin_mul_overflow(product, std::max<int64_t>(length, 1), &product), "shape ",
            shape, " has more elements than int64 holds");
  }
  return empty ? 0 : product;
}

Strides DenseStrides(const Shape& shape) {
  Strides strides = shape;
  uint64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = static_cast<int64_t>(stride);
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

bool IsDense(const Shape& shape, const Strides& strides) {
  bool dense = true;
  uint64_t expected = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] == 0) return true;
    dense &= shape[axis] == 1 || strides[axis] == static_cast<int64_t>(expected);
    expected *= shape[axis];
  }
  return dense;
}

bool BroadcastShapes(const Shape& a, const Shape& b, Shape& result) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape merged = a.size() < b.size() ? b : a;
  const int lead = merged.size() - shorter.size();
  for (int axis = 0; axis < shorter.size(); ++axis) {
    int64_t& length = merged[lead + axis];
    if (length == 1) {
      length = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != length) {
      return false;
    }
  }
  result = merged;
  return true;
}

int NormalizeAxis(int64_t axis, int rank, std::string_view name) {
  Require(axis >= -rank && axis < rank, name, " names axis ", axis, ", outside [", -rank, ", ",
          rank, ")");
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

AxisSet NormalizeAxes(std::span<const int64_t> axes, int rank, std::string_view name) {
  AxisSet set = 0;
  for (const int64_t given : axes) {
    const int axis = NormalizeAxis(given, rank, name);
    Require(!HasAxis(set, axis), name, " ", ListOf{axes}, " repeats axis ", axis);
    set |= AxisSet{1} << axis;
  }
  return set;
}

AxisSet ReducedAxes(std::span<const int64_t> dims, int rank, std::string_view name) {
  const AxisSet all = (AxisSet{1} << rank) - 1;
  return dims.empty() ? all : NormalizeAxes(dims, std::max(rank, 1), name) & all;
}

Shape ReducedShape(const Shape& shape, AxisSet axes, bool keep_dims) {
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!HasAxis(axes, axis)) {
      result.push_back(shape[axis]);
    } else if (keep_dims) {
      result.push_back(1);
    }
  }
  return result;
}

std::ostream& operator<<(std::ostream& out, ListOf list) {
  return out << '[' << absl::StrJoin(list.values, ", ") << ']';
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) { return out << ListOf{dims}; }

}  // namespace op
