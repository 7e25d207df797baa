#include "backends/host/families/weight_loops.h"

#include <algorithm>
#include <cstring>

#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/families/weight_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// No more lanes than a 32-bit word has nibbles.
using Floats = hn::CappedTag<float, 8>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector Read(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Write(Vector x, float* to) { hn::StoreU(x, Floats(), to); }

template <int kBits>
HWY_INLINE Vector ReadCodes(const uint8_t* from) {
  const hn::RebindToSigned<Floats> words;
  if constexpr (kBits == 8) {
    const auto codes =
        hn::LoadU(hn::Rebind<int8_t, Floats>(), reinterpret_cast<const int8_t*>(from));
    return hn::ConvertTo(Floats(), hn::PromoteTo(words, codes));
  } else {
    // Each lane shifts its own nibble to the top, and back down with its sign.
    static constexpr int32_t kShifts[] = {28, 24, 20, 16, 12, 8, 4, 0};
    int32_t nibbles = 0;
    std::memcpy(&nibbles, from, kLanes / 2);
    const auto raised = hn::Shl(hn::Set(words, nibbles), hn::LoadU(words, kShifts));
    return hn::ConvertTo(Floats(), hn::ShiftRight<28>(raised));
  }
}

template <int kBits>
HWY_INLINE float CodeAt(const uint8_t* bytes, int64_t position) {
  if constexpr (kBits == 8) return static_cast<int8_t>(bytes[position]);
  return static_cast<float>(((bytes[position >> 1] >> (position & 1) * 4 & 15) ^ 8) - 8);
}

template <int kBits>
void UnpackAs(FloatRows out, Codes codes, int64_t lines, int64_t length) {
  constexpr int64_t kPerByte = 8 / kBits;
  // A tile's lines are too short and far apart for the processor to see them coming.
  constexpr int64_t kLinesAhead = 6;
  for (int64_t line = 0; line < lines; ++line) {
    const int64_t first = codes.first + line * codes.line_stride;
    float* to = out[line];
    int64_t at = 0;
    if (codes.step == 1) {
      if (first % kPerByte != 0) to[at++] = CodeAt<kBits>(codes.bytes, first);
      const uint8_t* from = codes.bytes + (first + at) / kPerByte;
      for (int64_t ahead = 0; ahead < length / kPerByte + kCacheLine; ahead += kCacheLine) {
        __builtin_prefetch(from + kLinesAhead * codes.line_stride / kPerByte + ahead);
      }
#pragma GCC unroll 4
      for (; at + kLanes <= length; at += kLanes, from += kLanes / kPerByte) {
        Write(ReadCodes<kBits>(from), to + at);
      }
    }
    for (; at < RoundUp(length, kGranule); ++at) {
      to[at] = at < length ? CodeAt<kBits>(codes.bytes, first + at * codes.step) : 0;
    }
  }
}

void Unpack(FloatRows out, const Codes& codes, int64_t lines, int64_t length) {
  (codes.bits == 8 ? UnpackAs<8> : UnpackAs<4>)(out, codes, lines, length);
}

void ScaleColumns(FloatRows weights, const Scaling& scaling, int64_t lines, int64_t length) {
  const auto [scales, offsets, groups] = scaling;
  for (int64_t line = 0; line < lines; ++line) {
    float* column = weights[line];
    for (int64_t at = 0, group = 0; at < length; ++group) {
      const int64_t end = std::min(groups.first_end + group * groups.size, length);
      const float scale = scales[line][group];
      const float offset = offsets.data == nullptr ? 0 : offsets[line][group];
      for (; at + kLanes <= end; at += kLanes) {
        const Vector shifted = hn::Add(Read(column + at), hn::Set(Floats(), offset));
        Write(hn::Mul(shifted, hn::Set(Floats(), scale)), column + at);
      }
      for (; at < end; ++at) column[at] = (column[at] + offset) * scale;
    }
  }
}

void ScaleRows(FloatRows weights, const Scaling& scaling, int64_t lines, int64_t length) {
  const auto [scales, offsets, groups] = scaling;
  for (int64_t line = 0, group = 0; line < lines; ++line) {
    if (line == groups.first_end + group * groups.size) ++group;
    float* row = weights[line];
    for (int64_t at = 0; at < length; at += kLanes) {
      Vector shifted = Read(row + at);
      if (offsets.data != nullptr) shifted = hn::Add(shifted, Read(offsets[group] + at));
      Write(hn::Mul(shifted, Read(scales[group] + at)), row + at);
    }
  }
}

// One column after another, so that memory is read as a single stream.
template <int kBits, int kRows>
HWY_NOINLINE void AddColumnsOf(FloatRows sums, FloatRows x, Codes codes, const Scaling& scaling,
                               int64_t rows, int64_t columns, int64_t depth) {
  constexpr int64_t kPerByte = 8 / kBits;
  constexpr int64_t kBytesAhead = 1024;
  const Groups groups = scaling.groups;
  for (; rows >= kRows; rows -= kRows, sums = sums.From(kRows, 0), x = x.From(kRows, 0)) {
    for (int64_t column = 0; column < columns; ++column) {
      const uint8_t* from = codes.bytes + (codes.first + column * codes.line_stride) / kPerByte;
      const float* scale = scaling.scales[column];
      int64_t group_end = groups.first_end;
      Vector totals[kRows];
      for (Vector& total : totals) total = hn::Zero(Floats());
      for (int64_t k = 0; k < depth; from += kWeightRun / kPerByte) {
        __builtin_prefetch(from + kBytesAhead);
        Vector run[kRows];
#pragma GCC unroll 8
        for (int64_t i = 0; i < kWeightRun; i += kLanes) {
          const Vector weights = ReadCodes<kBits>(from + i / kPerByte);
#pragma GCC unroll 4
          for (int row = 0; row < kRows; ++row) {
            const Vector factor = Read(x[row] + k + i);
            run[row] = i == 0 ? hn::Mul(weights, factor) : hn::MulAdd(weights, factor, run[row]);
          }
        }
#pragma GCC unroll 4
        for (int row = 0; row < kRows; ++row) {
          totals[row] = hn::MulAdd(run[row], hn::Set(Floats(), *scale), totals[row]);
        }
        k += kWeightRun;
        if (k == group_end) {
          group_end += groups.size;
          ++scale;
        }
      }
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row) {
        sums[row][column] += hn::ReduceSum(Floats(), totals[row]);
      }
    }
  }
  if constexpr (kRows > 1) {
    if (rows > 0) AddColumnsOf<kBits, kRows - 1>(sums, x, codes, scaling, rows, columns, depth);
  }
}

void AddColumns(FloatRows sums, FloatRows x, const Codes& codes, const Scaling& scaling,
                int64_t rows, int64_t columns, int64_t depth) {
  (codes.bits == 8 ? AddColumnsOf<8, 4> : AddColumnsOf<4, 4>)(sums, x, codes, scaling, rows,
                                                              columns, depth);
}

}  // namespace

WeightLoops MakeWeightLoops() { return {Unpack, ScaleColumns, ScaleRows, AddColumns}; }

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(MakeWeightLoops);

WeightLoops FindWeightLoops() { return HWY_DYNAMIC_DISPATCH(MakeWeightLoops)(); }

}  // namespace opzero::host
#endif
