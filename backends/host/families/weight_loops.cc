#include "backends/host/families/weight_loops.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/families/weight_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/matrices/vectors-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

// No more lanes than a 32-bit word has nibbles.
using CodeFloats = hn::CappedTag<float, 8>;
using CodeVector = hn::Vec<CodeFloats>;
constexpr int64_t kCodeLanes = hn::MaxLanes(CodeFloats());

HWY_INLINE CodeVector ReadFloats(const float* from) { return hn::LoadU(CodeFloats(), from); }
HWY_INLINE void WriteFloats(CodeVector x, float* to) { hn::StoreU(x, CodeFloats(), to); }

template <int kBits>
HWY_INLINE CodeVector ReadCodes(const uint8_t* from) {
  const hn::RebindToSigned<CodeFloats> words;
  if constexpr (kBits == 8) {
    const auto codes =
        hn::LoadU(hn::Rebind<int8_t, CodeFloats>(), reinterpret_cast<const int8_t*>(from));
    return hn::ConvertTo(CodeFloats(), hn::PromoteTo(words, codes));
  } else {
    // Each lane shifts its own nibble to the top, and back down with its sign.
    static constexpr int32_t kShifts[] = {28, 24, 20, 16, 12, 8, 4, 0};
    int32_t nibbles = 0;
    std::memcpy(&nibbles, from, kCodeLanes / 2);
    const auto raised = hn::Shl(hn::Set(words, nibbles), hn::LoadU(words, kShifts));
    return hn::ConvertTo(CodeFloats(), hn::ShiftRight<28>(raised));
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
      for (; at + kCodeLanes <= length; at += kCodeLanes, from += kCodeLanes / kPerByte) {
        WriteFloats(ReadCodes<kBits>(from), to + at);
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
      for (; at + kCodeLanes <= end; at += kCodeLanes) {
        const CodeVector shifted = hn::Add(ReadFloats(column + at), hn::Set(CodeFloats(), offset));
        WriteFloats(hn::Mul(shifted, hn::Set(CodeFloats(), scale)), column + at);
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
    for (int64_t at = 0; at < length; at += kCodeLanes) {
      CodeVector shifted = ReadFloats(row + at);
      if (offsets.data != nullptr) shifted = hn::Add(shifted, ReadFloats(offsets[group] + at));
      WriteFloats(hn::Mul(shifted, ReadFloats(scales[group] + at)), row + at);
    }
  }
}

// Calls `visit(k, group)` for each run along the depth.
HWY_INLINE void ForEachRun(Groups groups, int64_t depth, const auto& visit) {
  for (int64_t k = 0, group = 0; k < depth; k += kWeightRun) {
    visit(k, group);
    if (k + kWeightRun == groups.first_end) {
      groups.first_end += groups.size;
      ++group;
    }
  }
}

template <int kBits>
HWY_FLATTEN void UnpackRegularAs(FloatRows out, Codes codes, Scaling scaling, int64_t lines,
                                 int64_t length) {
  constexpr int64_t kPerByte = 8 / kBits;
  for (int64_t line = 0; line < lines; ++line) {
    const uint8_t* from = codes.bytes + (codes.first + line * codes.line_stride) / kPerByte;
    ForEachRun(scaling.groups, length, [&](int64_t k, int64_t group) HWY_ATTR {
      // For the tile that has the next lines.
      __builtin_prefetch(from + (lines * codes.line_stride + k + kWeightRun - 1) / kPerByte, 0, 2);
      const CodeVector scale = hn::Set(CodeFloats(), scaling.scales[line][group]);
#pragma GCC unroll 8
      for (int64_t i = 0; i < kWeightRun; i += kCodeLanes) {
        WriteFloats(hn::Mul(ReadCodes<kBits>(from + k / kPerByte + i / kPerByte), scale),
                    out[line] + k + i);
      }
    });
  }
}

void UnpackRegular(FloatRows out, const Codes& codes, const Scaling& scaling, int64_t lines,
                   int64_t length) {
  (codes.bits == 8 ? UnpackRegularAs<8> : UnpackRegularAs<4>)(out, codes, scaling, lines, length);
}

// The vectors of one run of codes.
template <int kBits>
struct OrderedRun {
  static constexpr int64_t kPerByte = 8 / kBits;

  HWY_INLINE void Load(const uint8_t* run) { from = run; }
  HWY_INLINE CodeVector At(int i) const {
    return ReadCodes<kBits>(from + i * kCodeLanes / kPerByte);
  }

  const uint8_t* from;
};

// With more rows, taking the nibbles apart is a small part of the work.
constexpr int kMostDealtRows = 4;

// Each nibble stays at the top of its lane, where it counts 2^28 times. The lower block has the low
// nibbles, and vector i has byte i of each word.
struct DealtRun {
  static constexpr int64_t kPerByte = 2;
  using Words = hn::RebindToSigned<CodeFloats>;

  HWY_INLINE void Load(const uint8_t* run) {
    static constexpr int32_t kShifts[] = {4, 4, 4, 4, 0, 0, 0, 0};
    const auto words =
        hn::BitCast(Words(), hn::LoadDup128(hn::Repartition<uint8_t, CodeFloats>(), run));
    bytes = hn::And(hn::Shl(words, hn::LoadU(Words(), kShifts)), hn::Set(Words(), ~0x0F0F0F0F));
  }

  HWY_INLINE CodeVector At(int i) const {
    if (i == 0) return hn::ConvertTo(CodeFloats(), hn::ShiftLeft<24>(bytes));
    if (i == 3) return hn::ConvertTo(CodeFloats(), hn::And(bytes, hn::Set(Words(), ~0xFFFFFF)));
    const int32_t first = i << 24 | 0x808080;
    const auto tops = hn::Dup128VecFromValues(Words(), first, first + (4 << 24), first + (8 << 24),
                                              first + (12 << 24));
    return hn::ConvertTo(CodeFloats(), hn::TableLookupBytesOr0(bytes, tops));
  }

  hn::Vec<Words> bytes;
};

bool Deal(FloatRows x, int64_t rows, int64_t depth) {
  if (rows > kMostDealtRows || kCodeLanes != 8) return false;
  for (int64_t row = 0; row < rows; ++row) {
    for (float* run = x[row]; run < x[row] + depth; run += kWeightRun) {
      std::array<float, kWeightRun> dealt;
#pragma GCC unroll 32
      for (int i = 0; i < kWeightRun; ++i)
        dealt[i] = run[i % 4 * 8 + i / 8 * 2 + i / 4 % 2] * 0x1p-28F;
      std::ranges::copy(dealt, run);
    }
  }
  return true;
}

// kCols columns go step by step together, since each alone would wait on its last result.
template <typename Run, int kRows, int kCols>
HWY_FLATTEN HWY_NOINLINE void AddStrandsOf(const StrandProduct& given, int64_t row) {
  const StrandProduct product = given;  // Out of the reach of the stores.
  // With few rows it is less work to scale a run's sum than its weights.
  constexpr bool kScalesSums = kRows < 4;
  constexpr int64_t kBytesAhead = 512;
  const FloatRows x = product.x.From(row, 0);
  const auto each = [](const auto& visit) HWY_ATTR {
#pragma GCC unroll 4
    for (int col = 0; col < kCols; ++col) visit(col);
  };
  for (int strand = 0; strand < kStrands; strand += kCols) {
    for (int64_t at = 0; at < product.count; ++at) {
      const auto column = [&](int col) { return (strand + col) * product.strand_length + at; };
      std::array<const uint8_t*, kCols> from;
      std::array<const float*, kCols> scales;
      CodeVector totals[kCols][kRows] = {};
      each([&](int col) HWY_ATTR {
        const int64_t first = product.codes.first + std::min(column(col), product.last_column) *
                                                        product.codes.line_stride;
        from[col] = product.codes.bytes + first / Run::kPerByte;
        scales[col] = product.scaling.scales[(strand + col) * product.count + at];
      });
      ForEachRun(product.scaling.groups, product.depth, [&](uint64_t k, int64_t group) HWY_ATTR {
        Run runs[kCols];
        CodeVector sums[kCols][kRows];
        each([&](int col) HWY_ATTR {
          __builtin_prefetch(from[col] + k / Run::kPerByte + kBytesAhead);
          runs[col].Load(from[col] + k / Run::kPerByte);
        });
#pragma GCC unroll 8
        for (int i = 0; i < kWeightRun / kCodeLanes; ++i) {
          each([&](int col) HWY_ATTR {
            CodeVector weights = runs[col].At(i);
            if constexpr (!kScalesSums)
              weights = hn::Mul(weights, hn::Set(CodeFloats(), scales[col][group]));
#pragma GCC unroll 8
            for (int r = 0; r < kRows; ++r) {
              const CodeVector factor = ReadFloats(x[r] + k + i * kCodeLanes);
              CodeVector& sum = kScalesSums ? sums[col][r] : totals[col][r];
              if (kScalesSums && i == 0) {
                sum = hn::Mul(weights, factor);
              } else {
                AddProductTo<kCols == 1>(sum, weights, factor);
              }
            }
          });
        }
        if constexpr (kScalesSums) {
          each([&](int col) HWY_ATTR {
#pragma GCC unroll 4
            for (int r = 0; r < kRows; ++r) {
              totals[col][r] = hn::MulAdd(sums[col][r], hn::Set(CodeFloats(), scales[col][group]),
                                          totals[col][r]);
            }
          });
        }
      });
      constexpr int kSums = kCols * kRows;
#pragma GCC unroll 4
      for (int first = 0; first < kSums; first += 4) {
        const auto total = [&](int i) HWY_ATTR {
          return totals[(first + i) % kSums / kRows][(first + i) % kRows];
        };
        std::array<float, 4> sums;
        StoreLaneSums(total(0), total(1), total(2), total(3), sums.data());
#pragma GCC unroll 4
        for (int i = first; i < first + 4; ++i) {
          if (i < kSums) product.sums[row + i % kRows][column(i / kRows)] += sums[i - first];
        }
      }
    }
  }
}

template <typename Run, int kRows>
void AddStrandsBy(const StrandProduct& product, int64_t row, int64_t rows) {
  if (rows == kRows)
    return AddStrandsOf<Run, kRows, kRows == 1 ? 4 : kRows <= 4 ? 2 : 1>(product, row);
  if constexpr (kRows > 1) AddStrandsBy<Run, kRows - 1>(product, row, rows);
}

void AddStrands(const StrandProduct& product) {
  if (product.is_dealt) return AddStrandsBy<DealtRun, kMostDealtRows>(product, 0, product.rows);
  constexpr int kMostRows = 8;
  const int64_t each = DivideUp(product.rows, DivideUp(product.rows, kMostRows));
  for (int64_t row = 0; row < product.rows; row += each) {
    (product.codes.bits == 8
         ? AddStrandsBy<OrderedRun<8>, kMostRows>
         : AddStrandsBy<OrderedRun<4>, kMostRows>)(product, row,
                                                   std::min(each, product.rows - row));
  }
}

}  // namespace

WeightLoops MakeWeightLoops() {
  return {Unpack, ScaleColumns, ScaleRows, UnpackRegular, Deal, AddStrands};
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(MakeWeightLoops);

WeightLoops FindWeightLoops() { return HWY_DYNAMIC_DISPATCH(MakeWeightLoops)(); }

}  // namespace opzero::host
#endif
