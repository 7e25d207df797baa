// Turning the pairs of a last axis. Both elements of a pair are computed at one point of the kernel
// and stored through two views, so the output may be the input with no copy.
#pragma once

#include <array>

#include "operators/common.h"

namespace op {

enum RotaryMode : uint8_t { kHalves, kNeighbours, kQuarters, kNeighboursToHalves };

// The first and the second element of each pair.
using Partners = std::array<Tensor, 2>;

class Pairing {
 public:
  // For tensors shaped like `x`.
  Pairing(const Tensor& x, int64_t mode, DataType dtype)
      : shape_(x.shape()), mode_(mode), dtype_(dtype) {
    const int64_t parts = mode == kQuarters ? 4 : 2;
    Require(x.length(-1) % parts == 0, x.name, " has shape ", x.shape(),
            ", whose last length must be a multiple of ", parts, " in mode ", mode);
  }

  // Of the tensor that is turned. Its pairs lie elsewhere than the result's in only one mode.
  Partners Before(const Tensor& x) const { return Split(x, ModeBefore()); }
  // Of a table, or of anything else that broadcasts to the result.
  Partners After(const Tensor& x) const {
    ExpectBroadcastsTo(x, shape_);
    return Split(Expand(x, shape_), mode_);
  }
  // Of a table with one entry for each pair.
  Partners Shared(const Tensor& table) const {
    Shape shape = table.shape();
    shape.back() *= 2;
    const Tensor each = Cast(Reshape(table, Pairs(shape, mode_)), dtype_);
    return {each, each};
  }

  void WriteAfter(const Tensor& out, const Partners& values) const { Join(out, values, mode_); }
  void WriteBefore(const Tensor& out, const Partners& values) const {
    const Shape pairs = Pairs(shape_, ModeBefore());
    Join(out, {Reshape(values[0], pairs), Reshape(values[1], pairs)}, ModeBefore());
  }

 private:
  int64_t ModeBefore() const { return mode_ == kNeighboursToHalves ? int64_t{kNeighbours} : mode_; }

  // `shape` with its last axis split into groups. In each, the first half pairs with the second.
  static Shape Grouped(Shape shape, int64_t mode) {
    const int64_t length = shape.back();
    if (mode == kNeighbours) {
      shape.back() = length / 2;
      shape.push_back(2);
    } else {
      shape.back() = mode == kQuarters ? 2 : 1;
      shape.push_back(length / shape.back());
    }
    return shape;
  }

  static Shape Pairs(const Shape& shape, int64_t mode) {
    Shape pairs = Grouped(shape, mode);
    pairs.back() /= 2;
    return pairs;
  }

  Partners Split(const Tensor& x, int64_t mode) const {
    const Tensor groups = Reshape(x, Grouped(shape_, mode));
    const int64_t width = groups.length(-1) / 2;
    const auto from = [&](int64_t start) {
      return Cast(Reshape(Slice(groups, -1, start, width), Pairs(shape_, mode_)), dtype_);
    };
    return {from(0), from(width)};
  }

  void Join(const Tensor& out, const Partners& values, int64_t mode) const {
    const Tensor groups = View(out, Grouped(shape_, mode));
    const int64_t width = groups.length(-1) / 2;
    Write(Narrow(groups, -1, 0, width), values[0]);
    Write(Narrow(groups, -1, width, width), values[1]);
  }

  Shape shape_;
  int64_t mode_;
  DataType dtype_;
};

inline Partners Turned(const Partners& x, const Partners& cos, const Partners& sin) {
  const auto first = [](const Expr& a, const Expr& b, const Expr& c, const Expr& s) {
    return a * c - b * s;
  };
  const auto second = [](const Expr& a, const Expr& b, const Expr& c, const Expr& s) {
    return b * c + a * s;
  };
  return {Map("RotaryFirst", first, x[0], x[1], cos[0], sin[0]),
          Map("RotarySecond", second, x[0], x[1], cos[1], sin[1])};
}

// `out` has the shape of `x`.
inline void Rotate(const Tensor& out, const Tensor& x, const Tensor& cos, const Tensor& sin,
                   int64_t mode, DataType dtype) {
  const Pairing pairing(x, mode, dtype);
  pairing.WriteAfter(out, Turned(pairing.Before(x), pairing.After(cos), pairing.After(sin)));
}

}  // namespace op
