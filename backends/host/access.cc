#include "backends/host/access.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "backends/host/loops/bits.h"

namespace opzero::host {
namespace {

// Rows shorter than this are moved a column at a time.
constexpr int64_t kShortRow = 8;

// Part of a position, and whether the constant pads that went into it are in range.
struct Place {
  int64_t position;
  bool inside;

  Place operator+(Place other) const { return {position + other.position, inside && other.inside}; }
};

Place Along(const Walk& walk, int axis, int64_t coordinate) {
  if (!op::HasAxis(walk.padded, axis)) return {walk.strides[axis] * coordinate, true};
  const AxisPad& pad = walk.pads[axis];
  const int64_t j = pad.start + pad.step * coordinate;
  return {walk.strides[axis] * pad.Resolve(j), pad.mode != PadMode::kConstant || pad.InRange(j)};
}

// All but the parts along kX and kY.
Place Outer(const Walk& walk, const Tile& tile) {
  Place place{walk.offset, !walk.outside};
  for (int axis = kY + 1; axis < walk.rank; ++axis)
    place = place + Along(walk, axis, tile.at[axis]);
  return place;
}

// Calls `visit(i, place)` for each point of the tile.
template <typename Visitor>
void ForEachPlace(const Walk& walk, const Tile& tile, Visitor visit) {
  const Place outer = Outer(walk, tile);
  const int64_t cols = tile.cols;
  const int64_t first = tile.at[kX];
  const int64_t stride = walk.strides[kX];
  for (int64_t y = 0; y < tile.rows; ++y) {
    const Place row = outer + Along(walk, kY, tile.at[kY] + y);
    if (op::HasAxis(walk.padded, kX)) {
      for (int64_t x = 0; x < cols; ++x) visit(y * cols + x, row + Along(walk, kX, first + x));
    } else {
      for (int64_t x = 0; x < cols; ++x)
        visit(y * cols + x, row + Place{(first + x) * stride, true});
    }
  }
}

Value Repeated(const std::byte* element, int size, std::byte* reg) {
  Fill(reg, element, kGranule, size);
  return {reg, 0, false, true};
}

// May write kFillOverrun bytes too many.
template <int64_t kSize>
void ReadRun(std::byte* out, const std::byte* in, int64_t stride, int64_t count) {
  if (stride == 0) {
    Fill<kSize>(out, in, count);
  } else {
    CopyRun<kSize>(out, 1, in, stride, count);
  }
}

// The part of a tile's `count` coordinates along kX or kY at which the pad is in range.
Interval Middle(const Walk& walk, const Tile& tile, int axis, int64_t count) {
  const int64_t begin = std::clamp<int64_t>(walk.in_range[axis].begin - tile.at[axis], 0, count);
  return {begin, std::clamp(walk.in_range[axis].end - tile.at[axis], begin, count)};
}

// Reads `rows` evenly spaced rows: the middle of each as a run, and then the edges by columns.
template <int64_t kSize>
void ReadPaddedRows(const Walk& walk, const Tile& tile, const std::byte* in, int64_t rows,
                    std::byte* out) {
  const int64_t cols = tile.cols;
  const int64_t x_stride = walk.strides[kX] * walk.pads[kX].step;
  const int64_t y_stride = walk.strides[kY] * walk.pads[kY].step;
  const auto column = [&](int64_t x) {
    return in + Along(walk, kX, tile.at[kX] + x).position * kSize;
  };
  const auto [left, right] = Middle(walk, tile, kX, cols);
  if (left < right && x_stride == 1) {
    CopyRows({out + left * kSize, cols * kSize, column(left), y_stride * kSize, rows,
              (right - left) * kSize});
  } else if (left < right) {
    const std::byte* run = column(left);
    for (int64_t y = 0; y < rows; ++y) {
      CopyRun<kSize>(out + (y * cols + left) * kSize, 1, run + y * y_stride * kSize, x_stride,
                     right - left);
    }
  }
  if (walk.pads[kX].mode == PadMode::kConstant) return;
  for (const Interval edge : {Interval{0, left}, Interval{right, cols}}) {
    for (int64_t x = edge.begin; x < edge.end; ++x) {
      CopyRun<kSize>(out + x * kSize, cols, column(x), y_stride, rows);
    }
  }
}

template <int64_t kSize>
Value ReadPaddedTile(const Walk& walk, std::byte* base, const Tile& tile, const std::byte* fill,
                     std::byte* reg) {
  const Place outer = Outer(walk, tile);
  if (!outer.inside) return Repeated(fill, kSize, reg);
  const auto [left, right] = Middle(walk, tile, kX, tile.cols);
  const auto [top, bottom] = Middle(walk, tile, kY, tile.rows);
  const bool has_sides = right - left < tile.cols;
  const bool has_ends = bottom - top < tile.rows;
  if (!has_sides && !has_ends) {
    const Place corner = outer + Along(walk, kX, tile.at[kX]) + Along(walk, kY, tile.at[kY]);
    return Read({base + corner.position * kSize, walk.strides[kX] * walk.pads[kX].step,
                 walk.strides[kY] * walk.pads[kY].step},
                tile, kSize, reg);
  }
  if ((has_sides && walk.pads[kX].mode == PadMode::kConstant) ||
      (has_ends && walk.pads[kY].mode == PadMode::kConstant)) {
    Fill<kSize>(reg, fill, tile.count());
  }
  for (int64_t y = 0; y < tile.rows;) {
    const int64_t rows = y == top ? std::max<int64_t>(bottom - top, 1) : 1;
    if (const Place row = outer + Along(walk, kY, tile.at[kY] + y); row.inside) {
      ReadPaddedRows<kSize>(walk, tile, base + row.position * kSize, rows,
                            reg + y * tile.cols * kSize);
    }
    y += rows;
  }
  return InRegister(reg, tile.count(), kSize);
}

template <int64_t kSize, typename Index>
class Gatherer {
 public:
  Gatherer(const Walk& walk, void* address, const Tile& tile, const Indices& indices)
      : walk_(walk),
        address_(address),
        tile_(tile),
        indices_(indices),
        data_(reinterpret_cast<const Index*>(indices.value.data)),
        repeats_(indices.value.repeats()),
        length_(walk.gather.length),
        wrap_(walk.gather.wraps ? length_ : 0),
        stride_(walk.gather.stride * kSize) {}

  Value Run(std::byte* reg) const {
    if (walk_.padded != 0 || walk_.outside) {
      ReadPaddedElements(reg);
    } else if (Plane plane = PlaneOf(walk_, address_, tile_); !indices_.value.even_rows) {
      ReadElements(plane, reg);
    } else if (const int64_t index = Wrapped(0); tile_.rows == 1 && InRange(index)) {
      plane.data += index * stride_;
      return Read(plane, tile_, kSize, reg);
    } else {
      ReadRows(plane, reg);
    }
    return InRegister(reg, tile_.count(), kSize);
  }

 private:
  int64_t Wrapped(int64_t i) const {
    const int64_t index = data_[repeats_ ? 0 : i];
    return index + (index < 0 ? wrap_ : 0);
  }

  bool InRange(int64_t index) const {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(length_);
  }

  void Prefetch(const std::byte* base, int64_t index) const {
    if (InRange(index)) __builtin_prefetch(base + index * stride_);
  }

  void Reject(std::byte* out, int64_t count) const {
    std::memset(out, 0, count * kSize);
    if (walk_.gather.fault == 0) return;
    std::atomic_ref(*indices_.fault).store(walk_.gather.fault, std::memory_order_relaxed);
  }

  void ReadPaddedElements(std::byte* reg) const {
    ForEachPlace(walk_, tile_, [&](int64_t i, Place place) {
      const int64_t index = Wrapped(i);
      if (!place.inside) {
        std::memset(reg + i * kSize, 0, kSize);
      } else if (InRange(index)) {
        const auto* base = static_cast<const std::byte*>(address_) + place.position * kSize;
        std::memcpy(reg + i * kSize, base + index * stride_, kSize);
      } else {
        Reject(reg + i * kSize, 1);
      }
    });
  }

  void ReadRows(const Plane& plane, std::byte* reg) const {
    constexpr int64_t kRowsAhead = 4;
    const int64_t cols = tile_.cols;
    for (int64_t y = -kRowsAhead; y < tile_.rows; ++y) {
      if (const int64_t ahead = y + kRowsAhead; ahead < tile_.rows && plane.x_stride == 1) {
        for (int64_t at = 0; at < cols * kSize; at += kCacheLine) {
          Prefetch(plane.data + ahead * plane.y_stride * kSize + at, Wrapped(ahead * cols));
        }
      }
      if (y < 0) continue;
      std::byte* out = reg + y * cols * kSize;
      if (const int64_t index = Wrapped(y * cols); InRange(index)) {
        const std::byte* row = plane.data + y * plane.y_stride * kSize;
        ReadRun<kSize>(out, row + index * stride_, plane.x_stride, cols);
      } else {
        Reject(out, cols);
      }
    }
  }

  // Whether a sample of the tile's indices lies within a few lines, which then stay in the cache.
  bool IndicesCluster() const {
    constexpr int64_t kSamples = 8;
    const int64_t near = 16 * kCacheLine / kSize;
    if (length_ <= 4 * near || std::abs(stride_) != kSize || tile_.count() < 8 * kSamples)
      return false;
    const uint64_t first = Wrapped(0);
    for (int64_t i = 1; i < kSamples; ++i) {
      const uint64_t distance = Wrapped(i * (tile_.count() / kSamples)) - first + near;
      if (distance > 2 * near) return false;
    }
    return true;
  }

  // Reads a contiguous table, four elements at a time, up to an index that is negative or too
  // large. Returns how many it read.
  int64_t ReadInRange(const Index* indices, const std::byte* table, Source ahead, int64_t count,
                      std::byte* out) const {
    constexpr int64_t kIndicesAhead = 256;
    int64_t done = 0;
    for (; done + 4 <= count; done += 4) {
      // Indices are mostly read where they lie, and the next tile's follow.
      __builtin_prefetch(indices + done + kIndicesAhead);
      for (int64_t at = 0; at < 4 * ahead.advance; at += kCacheLine) {
        __builtin_prefetch(ahead.data + done * ahead.advance + at, 0, 2);
      }
#pragma GCC unroll 4
      for (int64_t i = done; i < done + 4; ++i) {
        const int64_t index = indices[i];
        if (!InRange(index)) [[unlikely]]
          return i;
        std::memcpy(out + i * kSize, table + index * kSize, kSize);
      }
    }
    return done;
  }

  void ReadElements(const Plane& plane, std::byte* reg) const {
    // A copy, which the compiler knows that no store changes.
    const Gatherer self = *this;
    constexpr int64_t kAhead = 16;
    const int64_t cols = tile_.cols;
    const int64_t x_stride = plane.x_stride * kSize;
    const int64_t y_stride = plane.y_stride * kSize;
    // Where a row's indices touch most lines of its table, a later row's is fetched in order.
    const int64_t sweep = DivideUp(length_, cols) * stride_;
    const bool clustered = x_stride == 0 && IndicesCluster();
    const bool sweeps = x_stride == 0 && sweep > 0 && sweep <= kCacheLine && !clustered;
    constexpr int64_t kBytesAhead = 4096;
    const int64_t rows_ahead = sweeps ? DivideUp(kBytesAhead, sweep * cols) : 0;
    for (int64_t y = 0; y < tile_.rows; ++y) {
      const std::byte* base = plane.data + y * y_stride;
      const std::byte* later = base + rows_ahead * y_stride;
      const auto read = [&](int64_t x) {
        const int64_t i = y * cols + x;
        if (const int64_t index = self.Wrapped(i); self.InRange(index)) [[likely]] {
          std::memcpy(reg + i * kSize, base + x * x_stride + index * self.stride_, kSize);
        } else {
          Reject(reg + i * kSize, 1);
        }
      };
      int64_t x = 0;
      if ((sweeps || clustered) && stride_ == kSize && !repeats_) {
        const Source ahead{later, sweeps ? sweep : 0};
        x = self.ReadInRange(data_ + y * cols, base, ahead, cols, reg + y * cols * kSize);
        if (x == cols) continue;
      }
      if (sweeps) {
        for (; x < cols; ++x) {
          __builtin_prefetch(later + x * sweep, 0, 2);
          read(x);
        }
      }
      for (; x + kAhead < cols; ++x) {
        self.Prefetch(base + (x + kAhead) * x_stride, self.Wrapped(y * cols + x + kAhead));
        read(x);
      }
      for (; x < cols; ++x) read(x);
    }
  }

  const Walk& walk_;
  void* address_;
  const Tile& tile_;
  const Indices& indices_;
  const Index* data_;
  bool repeats_;
  int64_t length_;
  int64_t wrap_;
  int64_t stride_;  // In bytes.
};

template <int64_t kSize>
Value LookUp(const std::byte* table, const Value& keys, Source ahead, int64_t count,
             std::byte* reg) {
  const auto* key = reinterpret_cast<const uint16_t*>(keys.data);
  if (keys.repeats()) return Repeated(table + *key * kSize, kSize, reg);
  int64_t done = 0;
  for (; done + kGranule <= count; done += kGranule) {
    __builtin_prefetch(ahead.data, 0, 2);
    ahead.data += ahead.advance;
    // The loads and stores are what takes the time, so four keys come with one.
#pragma GCC unroll 4
    for (int64_t i = done; i < done + kGranule; i += 4) {
      uint64_t four;
      std::memcpy(&four, key + i, sizeof four);
#pragma GCC unroll 4
      for (int64_t j = 0; j < 4; ++j, four >>= 16) {
        std::memcpy(reg + (i + j) * kSize, table + (four & 0xFFFF) * kSize, kSize);
      }
    }
  }
  for (; done < count; ++done) std::memcpy(reg + done * kSize, table + key[done] * kSize, kSize);
  return InRegister(reg, count, kSize);
}

}  // namespace

Value InRegister(std::byte* reg, int64_t count, int size) {
  if (count == 1) return Repeated(reg, size, reg);
  return {reg, AdvanceOf(size), false, false};
}

Value Copy(const Plane& from, const Tile& tile, int size, std::byte* reg) {
  const int64_t rows = tile.rows;
  const int64_t cols = tile.cols;
  const bool even_rows = from.x_stride == 0 || cols == 1;
  if (even_rows && (from.y_stride == 0 || rows == 1)) return Repeated(from.data, size, reg);
  if (from.IsDense(tile)) {
    std::memcpy(reg, from.data, rows * cols * size);
  } else if (from.y_stride == 1 && rows > 1 && !even_rows && from.x_stride != 1) {
    Transpose({reg, cols, from.data, from.x_stride, rows, cols}, size);
  } else if (from.x_stride == 1 && cols >= kShortRow) {
    CopyRows({reg, cols * size, from.data, from.y_stride * size, rows, cols * size});
  } else {
    VisitSize(size, [=, plane = from]<int64_t kSize> {
      if (cols < std::min(rows, kShortRow)) {
        for (int64_t x = 0; x < cols; ++x) {
          CopyRun<kSize>(reg + x * kSize, cols, plane.data + x * plane.x_stride * kSize,
                         plane.y_stride, rows);
        }
        return;
      }
      for (int64_t y = 0; y < rows; ++y) {
        ReadRun<kSize>(reg + y * cols * kSize, plane.data + y * plane.y_stride * kSize,
                       plane.x_stride, cols);
      }
    });
  }
  return {reg, AdvanceOf(size), false, even_rows};
}

void Write(const Plane& to, const Tile& tile, int size, const std::byte* reg) {
  if (to.x_stride == 1 && tile.cols >= kShortRow) {
    CopyRows({to.data, to.y_stride * size, reg, tile.cols * size, tile.rows, tile.cols * size});
    return;
  }
  VisitSize(size, [reg, plane = to, rows = tile.rows, cols = tile.cols]<int64_t kSize> {
    if (cols < std::min(rows, kShortRow)) {
      for (int64_t x = 0; x < cols; ++x) {
        CopyRun<kSize>(plane.data + x * plane.x_stride * kSize, plane.y_stride, reg + x * kSize,
                       cols, rows);
      }
      return;
    }
    for (int64_t y = 0; y < rows; ++y) {
      CopyRun<kSize>(plane.data + y * plane.y_stride * kSize, plane.x_stride,
                     reg + y * cols * kSize, 1, cols);
    }
  });
}

Value ReadPadded(const Walk& walk, void* address, const Tile& tile, const std::byte* fill,
                 std::byte* reg) {
  return VisitSize(walk.size, [&]<int64_t kSize> {
    return ReadPaddedTile<kSize>(walk, static_cast<std::byte*>(address), tile, fill, reg);
  });
}

Value Gather(const Walk& walk, void* address, const Tile& tile, const Indices& indices,
             std::byte* reg) {
  return VisitSize(walk.size, [&]<int64_t kSize> {
    if (indices.size == 2) {
      return LookUp<kSize>(static_cast<const std::byte*>(address), indices.value, indices.ahead,
                           tile.count(), reg);
    }
    return indices.size == 4 ? Gatherer<kSize, int32_t>(walk, address, tile, indices).Run(reg)
                             : Gatherer<kSize, int64_t>(walk, address, tile, indices).Run(reg);
  });
}

Value Positions(const Walk& walk, const Tile& tile, std::byte* reg) {
  auto* out = reinterpret_cast<int64_t*>(reg);
  ForEachPlace(walk, tile, [out](int64_t i, Place place) { out[i] = place.position; });
  return InRegister(reg, tile.count(), sizeof *out);
}

Value Insides(const Walk& walk, const Tile& tile, std::byte* reg) {
  ForEachPlace(walk, tile,
               [reg](int64_t i, Place place) { reg[i] = static_cast<std::byte>(place.inside); });
  return InRegister(reg, tile.count(), 1);
}

}  // namespace opzero::host
