#include "tests/reference/formats.h"

#include <algorithm>
#include <numeric>

namespace ref {
namespace {

constexpr int64_t kRows = 16;

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Element `index` of `x` goes to place(index); the rest is zero.
Array Place(const Array& x, const Dims& shape, const std::function<Dims(const Dims&)>& place) {
  Array storage(x.dtype(), shape);
  ForEachIndex(x.shape(), [&](const Dims& index, int64_t position) {
    storage.Copy(Flatten(place(index), shape), x, position);
  });
  return storage;
}

Array PackMatrices(const Array& x, int64_t c0) {
  const size_t row = x.rank() - 2;
  const auto with_blocks = [](Dims dims, const Dims& blocks) {
    dims.resize(dims.size() - 2);
    dims.insert(dims.end(), blocks.begin(), blocks.end());
    return dims;
  };
  const Dims& n = x.shape();
  const Dims shape = with_blocks(n, {CeilDiv(n[row + 1], c0), CeilDiv(n[row], kRows), kRows, c0});
  return Place(x, shape, [&](const Dims& i) {
    return with_blocks(i, {i[row + 1] / c0, i[row] / kRows, i[row] % kRows, i[row + 1] % c0});
  });
}

// `x` is NCDHW.
Array PackChannels(const Array& x, int64_t c0) {
  const Dims& n = x.shape();
  return Place(x, {n[0], n[2], CeilDiv(n[1], c0), n[3], n[4], c0},
               [&](const Dims& i) { return Dims{i[0], i[2], i[1] / c0, i[3], i[4], i[1] % c0}; });
}

// `x` is NCDHW.
Array PackFilters(const Array& x, int64_t c0, int64_t groups) {
  const Dims& n = x.shape();
  const int64_t channels = n[1];
  const int64_t per_group = n[0] / groups;
  const int64_t per_tile = channels == 0 || per_group == 0
                               ? 1
                               : std::min(groups, std::lcm(std::lcm(channels, c0) / channels,
                                                           std::lcm(per_group, kRows) / per_group));
  const Dims tiles = {CeilDiv(groups, per_tile), n[2], CeilDiv(per_tile * channels, c0), n[3],
                      n[4]};
  const Dims shape = {Count(tiles), CeilDiv(per_tile * per_group, kRows), kRows, c0};
  return Place(x, shape, [&](const Dims& i) {
    const int64_t group = i[0] / per_group;
    const int64_t p = group % per_tile * per_group + i[0] % per_group;
    const int64_t q = group % per_tile * channels + i[1];
    return Dims{Flatten({group / per_tile, i[2], q / c0, i[3], i[4]}, tiles), p / kRows, p % kRows,
                q % c0};
  });
}

// The two-dimensional formats are the three-dimensional ones at depth 1.
Array WithDepth(const Array& x) {
  Dims shape = x.shape();
  if (shape.size() == 4) shape.insert(shape.begin() + 2, 1);
  return x.Reshaped(shape);
}

}  // namespace

int64_t BlockLength(aclDataType dtype) { return SizeOf(dtype) == 1 ? 32 : 16; }

Array Pack(const Array& x, aclFormat format, int64_t block_length, int64_t groups) {
  if (format == ACL_FORMAT_FRACTAL_NZ) return PackMatrices(x, block_length);
  if (format == ACL_FORMAT_FRACTAL_Z || format == ACL_FRACTAL_Z_3D) {
    return PackFilters(WithDepth(x), block_length, std::max<int64_t>(groups, 1));
  }
  const Array storage = PackChannels(WithDepth(x), block_length);
  Dims shape = storage.shape();
  if (format == ACL_FORMAT_NC1HWC0) shape.erase(shape.begin() + 1);
  return storage.Reshaped(shape);
}

}  // namespace ref
