#include "tests/cases/windows/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "tests/reference/movement.h"

namespace ref {
namespace {

// One of the two axes of an input, and of a window over it.
struct Side {
  Side(const Array& x, const Window& window, size_t side)
      : length(x.shape()[x.rank() - 2 + side]),
        kernel(window.kernel[side]),
        stride(window.stride[side]),
        dilation(window.dilation[side]),
        before(window.padding[window.padding.size() == 4 ? 2 * side : side]),
        after(window.padding[window.padding.size() == 4 ? 2 * side + 1 : side]) {
    while (Position(windows, kernel - 1) < length + after) ++windows;
    const bool left_over = windows == 0 || Position(windows - 1, kernel - 1) < length + after - 1;
    if (window.ceil_mode && left_over && Position(windows, 0) < length) ++windows;
  }

  int64_t Position(int64_t window, int64_t tap) const {
    return window * stride - before + tap * dilation;
  }
  bool Holds(int64_t position) const { return position >= 0 && position < length; }
  // The positions of a window's taps, in the input or else in its padding too.
  Dims Taps(int64_t window, bool with_padding = false) const {
    Dims taps;
    for (int64_t tap = 0; tap < kernel; ++tap) {
      const int64_t position = Position(window, tap);
      if (with_padding ? position < length + after : Holds(position)) taps.push_back(position);
    }
    return taps;
  }

  int64_t length, kernel, stride, dilation, before, after;
  int64_t windows = 0;
};

Dims WithPlane(const Array& x, int64_t height, int64_t width) {
  Dims shape = x.shape();
  shape[x.rank() - 2] = height;
  shape.back() = width;
  return shape;
}

int64_t PlaneElements(const Array& x) { return x.shape()[x.rank() - 2] * x.shape().back(); }

// Visits each element of `result` with where its plane starts in `x`, and its row and column.
void ForEachWindow(const Array& result, const Array& x,
                   const std::function<void(int64_t, int64_t, int64_t, int64_t)>& visit) {
  ForEachIndex(result.shape(), [&](const Dims& index, int64_t position) {
    visit(position, position / PlaneElements(result) * PlaneElements(x), index[x.rank() - 2],
          index.back());
  });
}

void SetAverage(Array& result, int64_t position, const Array& x, int64_t plane, const Dims& rows,
                const Dims& columns, int64_t divisor) {
  Real sum = 0;
  Real magnitude = 0;
  for (const int64_t row : rows) {
    for (const int64_t column : columns) {
      const Real tap = x.Get(plane + row * x.shape().back() + column).real;
      sum += tap;
      magnitude += std::abs(tap);
    }
  }
  const Real epsilons = 9 + std::log2(static_cast<Real>(rows.size() * columns.size()));
  result.SetApproximately(
      position, sum / divisor, 0,
      epsilons * Epsilon(ComputeType(x.dtype())) * magnitude / std::abs(divisor));
}

}  // namespace

std::pair<Array, Array> MaxPool(const Array& x, const Window& window) {
  const Side down(x, window, 0);
  const Side across(x, window, 1);
  Array values(x.dtype(), WithPlane(x, down.windows, across.windows));
  Array indices(ACL_INT64, values.shape());
  ForEachWindow(values, x, [&](int64_t position, int64_t plane, int64_t i, int64_t j) {
    int64_t best = -1;
    for (const int64_t row : down.Taps(i)) {
      for (const int64_t column : across.Taps(j)) {
        const int64_t at = row * across.length + column;
        const Real tap = x.Get(plane + at).real;
        if (best < 0 || std::isnan(tap) || tap > x.Get(plane + best).real) best = at;
      }
    }
    values.Set(position, best < 0 ? Value(-kInf) : x.Get(plane + best));
    indices.Set(position, best);
  });
  return {values, indices};
}

Array AvgPool(const Array& x, const Window& window, bool count_padding, int64_t divisor) {
  const Side down(x, window, 0);
  const Side across(x, window, 1);
  Array result(x.dtype(), WithPlane(x, down.windows, across.windows));
  ForEachWindow(result, x, [&](int64_t position, int64_t plane, int64_t i, int64_t j) {
    const int64_t count =
        std::ssize(down.Taps(i, count_padding)) * std::ssize(across.Taps(j, count_padding));
    SetAverage(result, position, x, plane, down.Taps(i), across.Taps(j),
               divisor != 0 ? divisor : count);
  });
  return result;
}

Array AdaptiveAvgPool(const Array& x, const Dims& size) {
  // The elements that the window's share of the axis touches.
  const auto taps = [&](size_t side, int64_t window) {
    const int64_t length = x.shape()[x.rank() - 2 + side];
    Dims touched;
    for (int64_t at = 0; at < length; ++at) {
      if ((at + 1) * size[side] > window * length && at * size[side] < (window + 1) * length) {
        touched.push_back(at);
      }
    }
    return touched;
  };
  Array result(x.dtype(), WithPlane(x, size[0], size[1]));
  ForEachWindow(result, x, [&](int64_t position, int64_t plane, int64_t i, int64_t j) {
    const Dims rows = taps(0, i);
    const Dims columns = taps(1, j);
    SetAverage(result, position, x, plane, rows, columns, std::ssize(rows) * std::ssize(columns));
  });
  return result;
}

Array Unfold(const Array& x, const Window& window) {
  const Side down(x, window, 0);
  const Side across(x, window, 1);
  const size_t channel = x.rank() - 3;
  Dims shape(x.shape().begin(), x.shape().end() - 1);
  shape[channel] *= down.kernel * across.kernel;
  shape.back() = down.windows * across.windows;
  return Rearrange(x, shape, [&](Dims& index) {
    const int64_t tap = index[channel] % (down.kernel * across.kernel);
    const int64_t row = down.Position(index.back() / across.windows, tap / across.kernel);
    const int64_t column = across.Position(index.back() % across.windows, tap % across.kernel);
    index[channel] /= down.kernel * across.kernel;
    index.back() = row;
    index.push_back(column);
    return down.Holds(row) && across.Holds(column);
  });
}

Array UpsampleNearest(const Array& x, const Dims& size) {
  return Rearrange(x, WithPlane(x, size[0], size[1]), [&](Dims& index) {
    for (size_t side = 0; side < 2; ++side) {
      const size_t axis = x.rank() - 2 + side;
      const float scale = static_cast<float>(x.shape()[axis]) / static_cast<float>(size[side]);
      index[axis] = static_cast<int64_t>(static_cast<float>(index[axis]) * scale);
    }
    return true;
  });
}

}  // namespace ref
