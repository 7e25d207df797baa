#include "backends/host/products/tile_loops.h"

#include "backends/host/loops/simd_targets.h"
#include "opdev/graph/element.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/products/tile_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::products::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kGranule>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector Read(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Write(Vector x, float* to) { hn::StoreU(x, Floats(), to); }

// Where Highway has to emulate float16, it loses infinities and NaN.
template <typename To, typename From>
HWY_INLINE void ConvertGranule(To* to, const From* from) {
#if OPZ_SIMD
  namespace simd = host::HWY_NAMESPACE;
  for (int64_t i = 0; i < kGranule; i += simd::kLanes) {
    simd::Write<To>(simd::Read<From>(reinterpret_cast<const std::byte*>(from + i)),
                    reinterpret_cast<std::byte*>(to + i), /*stream=*/false);
  }
#else
  for (int64_t i = 0; i < kGranule; ++i) to[i] = element::Cast<To>(from[i]);
#endif
}

template <typename T>
void WidenFrom(Tile out, const Matrix& in, int64_t rows, int64_t columns) {
  // Rows of a KV cache are too short and far apart for the processor to see them coming.
  constexpr int64_t kRowsAhead = 8;
  const int64_t step = in.column_stride;
  const int64_t row_stride = in.row_stride;
  const int64_t dense = step == 1 ? columns / kGranule * kGranule : 0;
  const int64_t padded = RoundUp(columns, kGranule);
  for (int64_t row = 0; row < rows; ++row) {
    const T* from = reinterpret_cast<const T*>(in.data) + row * row_stride;
    float* to = out.Row(row);
    for (int64_t at = 0; at < dense; at += kGranule) {
      __builtin_prefetch(from + kRowsAhead * row_stride + at);
      ConvertGranule(to + at, from + at);
    }
    for (int64_t at = dense; at < padded; ++at) {
      to[at] = at < columns ? element::Cast<float>(from[at * step]) : 0;
    }
  }
}

void Widen(Tile out, const Matrix& in, int64_t rows, int64_t columns) {
  if (out.stride == columns && in.row_stride == columns * in.column_stride) {
    columns *= rows;
    rows = 1;
  }
  if (in.dtype == op::DataType::kFloat16) {
    WidenFrom<element::Half>(out, in, rows, columns);
  } else if (in.dtype == op::DataType::kBFloat16) {
    WidenFrom<element::BFloat16>(out, in, rows, columns);
  } else {
    WidenFrom<float>(out, in, rows, columns);
  }
}

template <typename T>
void NarrowTo(const Matrix& out, const float* in, int64_t columns) {
  T* to = reinterpret_cast<T*>(out.data);
  const int64_t step = out.column_stride;
  int64_t at = 0;
  for (; step == 1 && at + kGranule <= columns; at += kGranule) ConvertGranule(to + at, in + at);
  for (; at < columns; ++at) to[at * step] = element::Cast<T>(in[at]);
}

void Narrow(const Matrix& out, const float* in, int64_t columns) {
  if (out.dtype == op::DataType::kFloat16) {
    NarrowTo<element::Half>(out, in, columns);
  } else if (out.dtype == op::DataType::kBFloat16) {
    NarrowTo<element::BFloat16>(out, in, columns);
  } else {
    NarrowTo<float>(out, in, columns);
  }
}

// One panel of kVectors vectors, kRows rows at a time in registers, and then the rest.
template <int kRows, int kVectors>
HWY_NOINLINE void AddPanel(Tile sums, Factors a, Tile b, int64_t rows, int64_t depth) {
  for (; rows >= kRows; rows -= kRows, sums = sums.From(kRows, 0), a.data += kRows * a.row_stride) {
    Vector block[kRows * kVectors];
#pragma GCC unroll 12
    for (Vector& sum : block) sum = hn::Zero(Floats());
    const float* left = a.data;
    const float* right = b.data;
    for (int64_t k = depth; k > 0; --k, left += a.depth_stride, right += b.stride) {
#pragma GCC unroll 12
      for (int i = 0; i < kRows * kVectors; ++i) {
        block[i] = hn::MulAdd(hn::Set(Floats(), left[i / kVectors * a.row_stride]),
                              Read(right + i % kVectors * kLanes), block[i]);
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) {
      float* at = sums.Row(i / kVectors) + i % kVectors * kLanes;
      Write(hn::Add(Read(at), block[i]), at);
    }
  }
  if constexpr (kRows > 1) {
    if (rows > 0) AddPanel<kRows - 1, kVectors>(sums, a, b, rows, depth);
  }
}

void AddProduct(Tile sums, Factors a, Tile b, ProductSize size) {
  const int64_t columns = RoundUp(size.columns, kGranule);
  int64_t at = 0;
  // Few rows need more vectors to hide the latency of an addition.
  for (; size.rows <= 2 && at + 4 * kLanes <= columns; at += 4 * kLanes) {
    AddPanel<2, 4>(sums.From(0, at), a, b.From(0, at), size.rows, size.depth);
  }
  for (; at + 2 * kLanes <= columns; at += 2 * kLanes) {
    AddPanel<6, 2>(sums.From(0, at), a, b.From(0, at), size.rows, size.depth);
  }
  if constexpr (kLanes == kGranule) {
    if (at < columns) AddPanel<6, 1>(sums.From(0, at), a, b.From(0, at), size.rows, size.depth);
  }
}

template <typename D>
HWY_INLINE auto AddInterleaved(D d, Vector a, Vector b) {
  return hn::Add(
      hn::BitCast(Floats(), hn::InterleaveLower(d, hn::BitCast(d, a), hn::BitCast(d, b))),
      hn::BitCast(Floats(), hn::InterleaveUpper(d, hn::BitCast(d, a), hn::BitCast(d, b))));
}

// Adds each run of four lanes to four floats.
template <typename V>
HWY_INLINE void AddQuads(V quads, float* to) {
  const hn::DFromV<V> d;
  if constexpr (hn::MaxLanes(d) == 4) {
    hn::StoreU(hn::Add(hn::LoadU(d, to), quads), d, to);
  } else {
    const hn::Half<decltype(d)> half;
    AddQuads(hn::Add(hn::LowerHalf(half, quads), hn::UpperHalf(half, quads)), to);
  }
}

// Four columns at a time, whose lanes are summed together.
template <int kRows>
HWY_NOINLINE void AddDotsOfRows(Tile sums, Tile a, Tile b, ProductSize size) {
  for (; size.rows >= kRows; size.rows -= kRows, sums = sums.From(kRows, 0), a = a.From(kRows, 0)) {
    for (int64_t column = 0; column < size.columns; column += 4) {
      Vector block[kRows * 4];
#pragma GCC unroll 12
      for (Vector& sum : block) sum = hn::Zero(Floats());
      for (int64_t k = 0; k < size.depth; k += kLanes) {
#pragma GCC unroll 12
        for (int i = 0; i < kRows * 4; ++i) {
          Vector& sum = block[i % kRows * 4 + i / kRows];
          sum = hn::MulAdd(Read(a.Row(i % kRows) + k), Read(b.Row(column + i / kRows) + k), sum);
        }
      }
#pragma GCC unroll 3
      for (int row = 0; row < kRows; ++row) {
        const Vector* four = &block[row * 4];
        AddQuads(AddInterleaved(hn::Repartition<uint64_t, Floats>(),
                                AddInterleaved(Floats(), four[0], four[1]),
                                AddInterleaved(Floats(), four[2], four[3])),
                 sums.Row(row) + column);
      }
    }
  }
  if constexpr (kRows > 1) {
    if (size.rows > 0) AddDotsOfRows<kRows - 1>(sums, a, b, size);
  }
}

}  // namespace

TileLoops MakeTileLoops() { return {Widen, Narrow, AddProduct, AddDotsOfRows<3>}; }

}  // namespace opzero::host::products::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host::products {

HWY_EXPORT(MakeTileLoops);

TileLoops FindTileLoops() { return HWY_DYNAMIC_DISPATCH(MakeTileLoops)(); }

}  // namespace opzero::host::products
#endif
