// Shapes, strides and axes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string_view>

namespace op {

inline constexpr int kMaxRank = 8;

// One number per axis, outermost first. Growing past kMaxRank fails.
class Dims {
 public:
  using value_type = int64_t;

  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values) : size_(CheckedRank(values.size())) {
    // A bound known at compile time keeps this from becoming a call to memmove.
    for (int i = 0; i < kMaxRank; ++i) values_[i] = i < size_ ? values[i] : 0;
  }

  static Dims Filled(int rank, int64_t value) {
    Dims dims;
    dims.size_ = CheckedRank(rank);
    dims.values_.fill(value);
    return dims;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return values_.data(); }
  const int64_t* data() const { return values_.data(); }
  int64_t* begin() { return data(); }
  int64_t* end() { return data() + size_; }
  const int64_t* begin() const { return data(); }
  const int64_t* end() const { return data() + size_; }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t operator[](int axis) const { return values_[axis]; }
  int64_t& back() { return values_[size_ - 1]; }
  int64_t back() const { return values_[size_ - 1]; }

  void push_back(int64_t value) {
    size_ = CheckedRank(size_ + 1);
    back() = value;
  }
  void insert(int axis, int64_t value) {
    push_back(value);
    std::rotate(begin() + axis, end() - 1, end());
  }
  void erase(int axis) {
    std::rotate(begin() + axis, begin() + axis + 1, end());
    --size_;
  }

  friend bool operator==(const Dims& a, const Dims& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] static void FailRank(size_t rank);
  static int CheckedRank(size_t rank) {
    if (rank > kMaxRank) FailRank(rank);
    return static_cast<int>(rank);
  }

  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

using Shape = Dims;
using Strides = Dims;  // In elements.

// Fails on a negative length, and if the product of the lengths other than 0 overflows int64.
int64_t NumElements(const Shape& shape);

Strides DenseStrides(const Shape& shape);

// Row-major, ignoring axes of length 1. An empty view is dense.
bool IsDense(const Shape& shape, const Strides& strides);

// NumPy's rule. Returns false if the shapes do not broadcast.
bool BroadcastShapes(const Shape& a, const Shape& b, Shape& result);

// An axis in [-rank, rank) as one in [0, rank). `name` is the argument that it came from.
int NormalizeAxis(int64_t axis, int rank, std::string_view name);

// A tensor of rank 0 counts as having one axis of length 1.
inline int64_t LengthAlong(const Shape& shape, int axis) { return shape.empty() ? 1 : shape[axis]; }

// A set of axes: bit i stands for axis i.
using AxisSet = uint32_t;

constexpr bool HasAxis(AxisSet axes, int axis) { return (axes >> axis & 1U) != 0; }

// Fails on an axis that is out of range or repeated.
AxisSet NormalizeAxes(std::span<const int64_t> axes, int rank, std::string_view name);

// The axes that a reduction's `dims` names: all for an empty list, and on rank 0, where 0 and -1
// are allowed, none.
AxisSet ReducedAxes(std::span<const int64_t> dims, int rank, std::string_view name);

Shape ReducedShape(const Shape& shape, AxisSet axes, bool keep_dims);

// Prints "[2, 3]".
struct ListOf {
  std::span<const int64_t> values;
};
std::ostream& operator<<(std::ostream& out, ListOf list);
std::ostream& operator<<(std::ostream& out, const Dims& dims);

}  // namespace op
