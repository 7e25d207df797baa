// The gathers of access.h.
#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "backends/host/fused/access.h"
#include "backends/host/fused/places.h"

namespace opzero::host {
namespace {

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
  int64_t Wrap(int64_t index) const { return index + (index < 0 ? wrap_ : 0); }
  int64_t Wrapped(int64_t i) const { return Wrap(data_[repeats_ ? 0 : i]); }

  // Where each row repeats one index.
  int64_t OfRow(int64_t y) const {
    const Value& value = indices_.value;
    if (value.dense()) return Wrapped(y * tile_.cols);
    return Wrap(*reinterpret_cast<const Index*>(value.data + y * value.row_advance));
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
      const int64_t index = indices_.value.dense() ? Wrapped(i) : OfRow(i / tile_.cols);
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
    constexpr int64_t kBytesAhead = 2048;
    const int64_t cols = tile_.cols;
    const int64_t rows_ahead = std::clamp<int64_t>(kBytesAhead / (cols * kSize), 4, 64);
    const int64_t known_rows = tile_.rows + indices_.later_rows;
    for (int64_t y = -rows_ahead; y < tile_.rows; ++y) {
      if (const int64_t ahead = y + rows_ahead; ahead < known_rows && plane.x_stride == 1) {
        for (int64_t at = 0; at < cols * kSize; at += kCacheLine) {
          Prefetch(plane.data + ahead * plane.y_stride * kSize + at, OfRow(ahead));
        }
      }
      if (y < 0) continue;
      std::byte* out = reg + y * cols * kSize;
      if (const int64_t index = OfRow(y); InRange(index)) {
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

// The loads and stores are what takes the time, so keys come four with one load, and 16-bit entries
// leave eight with one store.
template <int64_t kSize, int... kIndex>
void LookUpEight(const std::byte* table, const uint16_t* keys, std::byte* out,
                 std::integer_sequence<int, kIndex...> /*indices*/) {
  std::array<uint64_t, 2> fours;
  std::memcpy(fours.data(), keys, sizeof fours);
  const auto entry = [&](int i) { return table + (fours[i / 4] >> (i % 4 * 16) & 0xFFFF) * kSize; };
  if constexpr (kSize == 2) {
    __m128i entries = _mm_setzero_si128();
    ((entries =
          _mm_insert_epi16(entries, *reinterpret_cast<const int16_t*>(entry(kIndex)), kIndex)),
     ...);
    std::memcpy(out, &entries, sizeof entries);
  } else {
    (std::memcpy(out + kIndex * kSize, entry(kIndex), kSize), ...);
  }
}

template <int64_t kSize>
Value LookUp(const std::byte* table, const Value& keys, Source ahead, int64_t count,
             std::byte* reg) {
  const auto* key = reinterpret_cast<const uint16_t*>(keys.data);
  if (keys.repeats()) return Repeated(table + *key * kSize, kSize, reg);
  int64_t done = 0;
  for (; done + kGranule <= count; done += kGranule) {
    __builtin_prefetch(ahead.data, 0, 2);
    ahead.data += ahead.advance;
#pragma GCC unroll 2
    for (int64_t i = done; i < done + kGranule; i += 8) {
      LookUpEight<kSize>(table, key + i, reg + i * kSize, std::make_integer_sequence<int, 8>());
    }
  }
  for (; done < count; ++done) std::memcpy(reg + done * kSize, table + key[done] * kSize, kSize);
  return InRegister(reg, count, kSize);
}

}  // namespace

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

}  // namespace opzero::host
