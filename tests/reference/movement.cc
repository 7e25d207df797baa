#include "tests/reference/movement.h"

#include <algorithm>

#include "tests/reference/elementwise.h"

namespace ref {
namespace {

int64_t Modulo(int64_t value, int64_t length) { return (value % length + length) % length; }

// Where position `j` of an axis of length `n` reads from; negative for the constant.
int64_t PadSource(int64_t j, int64_t n, std::string_view mode) {
  if (j >= 0 && j < n) return j;
  if (mode == "edge") return j < 0 ? 0 : n - 1;
  if (mode == "reflect") return j < 0 ? -j : 2 * n - 2 - j;
  if (mode == "symmetric") return j < 0 ? -j - 1 : 2 * n - 1 - j;
  if (mode == "circular") return Modulo(j, n);
  return -1;
}

Array WithRank(const Array& x, size_t rank) {
  Dims shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return x.Reshaped(shape);
}

// Repeats `x`, which has the rank of `shape`, along every axis.
Array Tile(const Array& x, const Dims& shape) {
  if (x.shape() == shape) return x;
  return Rearrange(x, shape, [&](Dims& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= x.shape()[axis];
    return true;
  });
}

// Position i along `axis`, of `length`, reads position source(i).
Array AlongAxis(const Array& x, size_t axis, int64_t length,
                const std::function<int64_t(int64_t)>& source) {
  Dims shape = x.shape();
  shape[axis] = length;
  return Rearrange(x, shape, [&](Dims& index) {
    index[axis] = source(index[axis]);
    return true;
  });
}

}  // namespace

Array Rearrange(const Array& x, const Dims& shape, const std::function<bool(Dims&)>& to_source,
                const Value& fill) {
  Array result(x.dtype(), shape);
  Dims source;
  ForEachIndex(shape, [&](const Dims& index, int64_t position) {
    source = index;
    if (to_source(source)) {
      result.Copy(position, x, Flatten(source, x.shape()));
    } else {
      result.Set(position, fill);
    }
  });
  return result;
}

Array Permute(const Array& x, const Dims& dims) {
  Dims shape;
  for (const int64_t dim : dims) shape.push_back(x.shape()[Axis(dim, x.rank())]);
  Dims source(x.rank());
  return Rearrange(x, shape, [&](Dims& index) {
    for (size_t axis = 0; axis < x.rank(); ++axis) source[Axis(dims[axis], x.rank())] = index[axis];
    index = source;
    return true;
  });
}

Array Expand(const Array& x, const Dims& shape) { return Tile(WithRank(x, shape.size()), shape); }

Array Slice(const Array& x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  const size_t axis = Axis(dim, x.rank());
  const int64_t n = x.shape()[axis];
  start = std::clamp<int64_t>(start < 0 ? start + n : start, 0, n);
  end = std::clamp<int64_t>(end < 0 ? end + n : end, 0, n);
  const int64_t length = end > start ? (end - start - 1) / step + 1 : 0;
  return AlongAxis(x, axis, length, [&](int64_t i) { return start + i * step; });
}

Array Crop(const Array& x, const Dims& offsets, const Dims& sizes) {
  return Rearrange(x, sizes, [&](Dims& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] += offsets[axis];
    return true;
  });
}

Array Flip(const Array& x, const Dims& dims) {
  Array result = x;
  if (x.rank() == 0) return result;
  for (const int64_t dim : dims) {
    const size_t axis = Axis(dim, x.rank());
    const int64_t n = x.shape()[axis];
    result = AlongAxis(result, axis, n, [&](int64_t i) { return n - 1 - i; });
  }
  return result;
}

Array Roll(const Array& x, const Dims& shifts, const Dims& dims) {
  if (dims.empty()) return Roll(x.Reshaped({x.size()}), shifts, {0}).Reshaped(x.shape());
  Array result = x;
  for (size_t k = 0; k < dims.size(); ++k) {
    const size_t axis = Axis(dims[k], x.rank());
    const int64_t n = x.shape()[axis];
    result = AlongAxis(result, axis, n, [&](int64_t i) { return Modulo(i - shifts[k] % n, n); });
  }
  return result;
}

Array Repeat(const Array& x, const Dims& repeats) {
  const Array tile = WithRank(x, repeats.size());
  Dims shape = tile.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= repeats[axis];
  return Tile(tile, shape);
}

Array RepeatInterleave(const Array& x, int64_t repeats, int64_t dim) {
  const size_t axis = Axis(dim, x.rank());
  return AlongAxis(x, axis, x.shape()[axis] * repeats, [&](int64_t i) { return i / repeats; });
}

Array Cat(const std::vector<Array>& inputs, int64_t dim) {
  Dims shape = inputs.front().shape();
  const size_t axis = Axis(dim, shape.size());
  aclDataType dtype = inputs.front().dtype();
  shape[axis] = 0;
  for (const Array& input : inputs) {
    dtype = PromoteTypes(dtype, input.dtype());
    shape[axis] += input.shape()[axis];
  }
  Array result(dtype, shape);
  int64_t start = 0;
  Dims target;
  for (const Array& input : inputs) {
    const Array piece = Cast(input, dtype);
    ForEachIndex(piece.shape(), [&](const Dims& index, int64_t position) {
      target = index;
      target[axis] += start;
      result.Copy(Flatten(target, shape), piece, position);
    });
    start += piece.shape()[axis];
  }
  return result;
}

Array Stack(const std::vector<Array>& inputs, int64_t dim) {
  Dims shape = inputs.front().shape();
  shape.insert(shape.begin() + static_cast<int64_t>(Axis(dim, shape.size() + 1)), 1);
  std::vector<Array> slices;
  slices.reserve(inputs.size());
  for (const Array& input : inputs) slices.push_back(input.Reshaped(shape));
  return Cat(slices, dim);
}

Array Pad(const Array& x, const Dims& pairs, std::string_view mode, const Value& fill) {
  Dims shape = x.shape();
  for (size_t i = 0; i < pairs.size(); ++i) shape[i / 2] += pairs[i];
  const auto to_source = [&](Dims& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      index[axis] = PadSource(index[axis] - pairs[2 * axis], x.shape()[axis], mode);
      if (index[axis] < 0) return false;
    }
    return true;
  };
  return Rearrange(x, shape, to_source, fill);
}

Array PadLastAxes(const Array& x, const Dims& pairs, std::string_view mode, const Value& fill) {
  Dims all(2 * x.rank());
  for (size_t i = 0; i < pairs.size(); ++i) all[2 * (x.rank() - 1 - i / 2) + i % 2] = pairs[i];
  return Pad(x, all, mode, fill);
}

Array Dilate(const Array& x, const Dims& steps, const Dims& pairs, const Value& fill) {
  Dims shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 0) shape[axis] = (shape[axis] - 1) * steps[axis] + 1;
  }
  const auto to_source = [&](Dims& index) {
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (index[axis] % steps[axis] != 0) return false;
      index[axis] /= steps[axis];
    }
    return true;
  };
  const Array spread = Rearrange(x, shape, to_source, fill);
  return pairs.empty() ? spread : Pad(spread, pairs, "constant", fill);
}

}  // namespace ref
