// Copies, conversions and transposition.
#include "backends/host/loops/providers.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/loops/simd_moves.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/loops/bits.h"
#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
#if OPZ_SIMD
namespace {

template <int64_t kSize>
void CopyLoop(const Operands& operands, int64_t granules) {
  constexpr int64_t kBytes = kGranule * kSize;
  const hn::CappedTag<uint8_t, kBytes> d;
  std::byte* out = operands.out;
  Source in = operands.in[0];
  Source ahead = operands.ahead;
  const bool stream = operands.stream;
  for (; granules > 0; --granules, out += kBytes) {
#pragma GCC unroll 8
    for (size_t at = 0; at < kBytes; at += d.MaxBytes()) {
      Put(hn::LoadU(d, reinterpret_cast<const uint8_t*>(in.data + at)), out + at, stream);
    }
    PrefetchAndAdvance(ahead);
    Advance(in);
  }
}

HWY_INLINE Vector Same(Vector x) { return x; }

template <typename T>
constexpr bool kFloatOrHalf = hwy::IsSameEither<T, Half, BFloat16>() || std::is_same_v<T, float>;
template <typename T>
constexpr bool kConverts = kFloatOrHalf<T> || hwy::IsSameEither<T, Bool, double>() ||
                           hwy::IsSameEither<T, int8_t, uint8_t>() || std::is_same_v<T, int32_t>;

#if HWY_MAX_BYTES >= 32
// Transposes kSide rows of output, each two 16-byte blocks wide.
template <typename T>
HWY_INLINE void TransposeBlock(T* out, int64_t out_stride, const T* in, int64_t in_stride) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::FixedTag<T, size_t{2} * kSide> d;
  const hn::Half<decltype(d)> half;
  using Rows = std::array<hn::Vec<decltype(d)>, kSide>;
  Rows rows;
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    rows[i] = hn::Combine(d, hn::LoadU(half, in + (i + kSide) * in_stride),
                          hn::LoadU(half, in + i * in_stride));
  }
  // Each perfect shuffle rotates the bits of an element's number by one.
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    Rows shuffled;
#pragma GCC unroll 8
    for (int i = 0; i < kSide; i += 2) {
      shuffled[i] = hn::InterleaveLower(d, rows[i / 2], rows[(i + kSide) / 2]);
      shuffled[i + 1] = hn::InterleaveUpper(d, rows[i / 2], rows[(i + kSide) / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, out + i * out_stride);
}

// The last block along either axis overlaps the one before.
template <typename T>
bool TransposeAs(Transposition t) {
  constexpr int64_t kRows = 16 / sizeof(T);
  constexpr int64_t kCols = 2 * kRows;
  constexpr int64_t kPerLine = kCacheLine / sizeof(T);
  constexpr int64_t kAhead = std::max<int64_t>(kCols, 16);
  if (t.rows < kRows || t.cols < kCols) return false;
  for (int64_t next_x = 0; next_x < t.cols; next_x += kCols) {
    const int64_t x = std::min(next_x, t.cols - kCols);
    const T* in = reinterpret_cast<const T*>(t.in) + x * t.in_stride;
    T* out = reinterpret_cast<T*>(t.out) + x;
    for (int64_t next_y = 0; next_y < t.rows; next_y += kRows) {
      const int64_t y = std::min(next_y, t.rows - kRows);
      // The runs are too short for the processor to see them coming.
      if (next_y % kPerLine == 0) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < kCols; ++i) {
          __builtin_prefetch(in + (kAhead + i) * t.in_stride + y, 0, 2);
        }
      }
      TransposeBlock(out + y * t.out_stride, t.out_stride, in + y, t.in_stride);
    }
  }
  return true;
}
#endif

}  // namespace

// Long rows are worth a call of memcpy each. The first and last vectors of a row overlap the
// others, whose stores are then aligned.
bool CopyShortRows(RowCopy copy) {
  constexpr int64_t kLongest = 1024;
  const hn::CappedTag<uint8_t, 32> d;
  constexpr int64_t kBytes = d.MaxBytes();
  if (copy.bytes < kBytes || copy.bytes > kLongest) return false;
  const auto move = [&](int64_t at) HWY_ATTR {
    Put(hn::LoadU(d, reinterpret_cast<const uint8_t*>(copy.in + at)), copy.out + at, false);
  };
  const int64_t last = copy.bytes - kBytes;
  for (; copy.rows > 0; --copy.rows, copy.in += copy.in_stride, copy.out += copy.out_stride) {
    move(0);
    const auto misalignment = static_cast<int64_t>(reinterpret_cast<uintptr_t>(copy.out) % kBytes);
    for (int64_t at = kBytes - misalignment; at < last; at += kBytes) move(at);
    move(last);
  }
  return true;
}

LoopFunction Conversion(op::DataType to, op::DataType from) {
  if (to == from) {
    return VisitSize(op::SizeOf(to),
                     []<int64_t kSize>() -> LoopFunction { return CopyLoop<kSize>; });
  }
  return element::VisitType(to, [from]<typename To> {
    return element::VisitType(from, []<typename From>() -> LoopFunction {
      // These are the conversions that are defined to pass through float32.
      if constexpr (kConverts<To> && kConverts<From> && !std::is_same_v<To, From> &&
                    (kFloatOrHalf<To> || kFloatOrHalf<From>)) {
        return SimdLoop<Same, To, From>;
      } else {
        return nullptr;
      }
    });
  });
}
#else
bool CopyShortRows(RowCopy /*copy*/) { return false; }
LoopFunction Conversion(op::DataType /*to*/, op::DataType /*from*/) { return nullptr; }
#endif

#if OPZ_SIMD && HWY_MAX_BYTES >= 32
bool TransposeInRegisters(const Transposition& transposition, int size) {
  switch (size) {
    case 1:
      return TransposeAs<uint8_t>(transposition);
    case 2:
      return TransposeAs<uint16_t>(transposition);
    case 4:
      return TransposeAs<uint32_t>(transposition);
    case 8:
      return TransposeAs<uint64_t>(transposition);
    default:
      return false;
  }
}
#else
bool TransposeInRegisters(const Transposition& /*transposition*/, int /*size*/) { return false; }
#endif

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(Conversion);
HWY_EXPORT(CopyShortRows);
HWY_EXPORT(TransposeInRegisters);

LoopFunction FindSimdCast(op::DataType to, op::DataType from) {
  return HWY_DYNAMIC_DISPATCH(Conversion)(to, from);
}

bool SimdCopyRows(const RowCopy& copy) { return HWY_DYNAMIC_DISPATCH(CopyShortRows)(copy); }

bool SimdTranspose(const Transposition& transposition, int size) {
  return HWY_DYNAMIC_DISPATCH(TransposeInRegisters)(transposition, size);
}

}  // namespace opzero::host
#endif
