#include "backends/host/families/softmax_loops.h"

#include <array>
#include <limits>

#include "backends/host/loops/simd_targets.h"
#include "level0/philox/philox.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/families/softmax_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/matrices/vectors-inl.h"
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector Hidden() { return hn::Set(Floats(), -std::numeric_limits<float>::infinity()); }

// exp(score - maximum). Weights too small to count are 0, which spares the products subnormals.
HWY_INLINE Vector Weight(Vector score, Vector maximum) {
  const Vector x = hn::Sub(score, maximum);
#if OPZ_SIMD
  return ExpOfNonPositive<116>(x);
#else
  const Vector least = hn::Set(Floats(), -80);
  const Vector power = hn::Exp(Floats(), hn::Max(x, least));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(hn::Lt(x, least), power));
#endif
}

// A hidden key's product may be anything.
HWY_INLINE Vector Score(const FloatRows& products, const FloatRows& biases, Vector scale,
                        int64_t row, int64_t column) {
  const Vector product = LoadVector(products[row] + column);
  if (biases.data == nullptr) return hn::Mul(product, scale);
  const Vector bias = LoadVector(biases[row] + column);
  return hn::IfThenElse(hn::Eq(bias, Hidden()), bias, hn::MulAdd(product, scale, bias));
}

HWY_INLINE Vector Dropped(Vector x, const FloatRows& kept, int64_t row, int64_t column) {
  return kept.data == nullptr ? x : hn::Mul(x, LoadVector(kept[row] + column));
}

void StepRows(const SoftmaxStep& given) {
  const SoftmaxStep step = given;  // Out of the reach of the stores.
  const Floats d;
  const Vector scale = hn::Set(d, step.scale);
  for (int64_t query = 0; query < step.queries; ++query) {
    float* scores = step.scores[query];
    const Vector earlier = hn::Set(d, step.maxima[query]);
    Vector maximum = earlier;
    for (int64_t key = 0; key < step.keys; key += kLanes) {
      const Vector score =
          hn::IfThenElse(hn::FirstN(d, step.keys - key),
                         Score(step.scores, step.bias, scale, query, key), Hidden());
      StoreVector(score, scores + key);
      maximum = hn::Max(score, maximum);
    }
    maximum = hn::MaxOfLanes(d, maximum);
    Vector total = hn::Zero(d);
    for (int64_t key = 0; key < step.keys; key += kLanes) {
      const Vector weight = Weight(LoadVector(scores + key), maximum);
      StoreVector(weight, scores + key);
      total = hn::Add(total, weight);
    }
    if (!hn::AllTrue(d, hn::Eq(earlier, maximum))) {
      const Vector factor = Weight(earlier, maximum);
      step.maxima[query] = hn::GetLane(maximum);
      step.totals[query] *= hn::GetLane(factor);
      float* sums = step.sums[query];
      for (int64_t i = 0; i < step.value_size; i += kLanes) {
        StoreVector(hn::Mul(LoadVector(sums + i), factor), sums + i);
      }
    }
    step.totals[query] += hn::ReduceSum(d, total);
  }
}

// A granule of queries at a time. A plain step has no bias or dropout.
template <bool kIsPlain>
HWY_FLATTEN void StepColumnsAs(SoftmaxStep step) {
  constexpr int kVectors = kGranule / kLanes;
  if (kIsPlain) step.bias.data = step.kept.data = nullptr;
  const Vector scale = Splat(step.scale);
  for (int64_t first = 0; first < step.queries; first += kGranule) {
    const auto each = [first](const auto& visit) HWY_ATTR {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) visit(i, first + i * kLanes);
    };
    Vector maxima[kVectors];
    Vector totals[kVectors];
    each([&](int i, int64_t query) HWY_ATTR {
      maxima[i] = LoadVector(step.maxima + query);
      totals[i] = Splat(0);
    });
#pragma GCC unroll 2
    for (int64_t key = 0; key < step.keys; ++key) {
      each([&](int i, int64_t query) HWY_ATTR {
        const Vector score = Score(step.scores, step.bias, scale, key, query);
        StoreVector(score, step.scores[key] + query);
        maxima[i] = hn::Max(score, maxima[i]);
      });
    }
    for (int64_t key = 0; key < step.keys; ++key) {
      each([&](int i, int64_t query) HWY_ATTR {
        const Vector weight = Weight(LoadVector(step.scores[key] + query), maxima[i]);
        StoreVector(Dropped(weight, step.kept, key, query), step.scores[key] + query);
        totals[i] = hn::Add(totals[i], weight);
      });
    }
    each([&](int i, int64_t query) HWY_ATTR {
      const Vector earlier = LoadVector(step.maxima + query);
      const Vector so_far = LoadVector(step.totals + query);
      const Vector factor = Weight(earlier, maxima[i]);
      StoreVector(maxima[i], step.maxima + query);
      StoreVector(hn::MulAdd(so_far, factor, totals[i]), step.totals + query);
      if (hn::AllTrue(Floats(), hn::Or(hn::Eq(earlier, maxima[i]), hn::Eq(so_far, Splat(0)))))
        return;
#pragma GCC unroll 4
      for (int64_t row = 0; row < step.value_size; ++row) {
        float* sums = step.sums[row] + query;
        StoreVector(hn::Mul(LoadVector(sums), factor), sums);
      }
    });
  }
}

void StepColumns(const SoftmaxStep& step) {
  (step.bias.data == nullptr && step.kept.data == nullptr ? StepColumnsAs<true>
                                                          : StepColumnsAs<false>)(step);
}

void DivideRows(FloatRows sums, const float* totals, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const Vector total = Splat(totals[row]);
    const auto is_empty = hn::Eq(total, Splat(0));
    for (float* at = sums[row]; at < sums[row] + extent.cols; at += kLanes) {
      StoreVector(hn::IfThenZeroElse(is_empty, hn::Div(LoadVector(at), total)), at);
    }
  }
}

uint64_t VisibleKeys(FloatRows bias, int64_t rows) {
  const Floats d;
  uint64_t visible = 0;
  for (int64_t key = 0; key < kKeyBlock; key += kLanes) {
    // From the last row up, since under a causal mask that one sees the most.
    auto hidden = hn::Eq(LoadVector(bias[rows - 1] + key), Hidden());
    for (int64_t row = rows - 2; row >= 0 && !hn::AllFalse(d, hidden); --row) {
      hidden = hn::And(hidden, hn::Eq(LoadVector(bias[row] + key), Hidden()));
    }
    visible |= hn::BitsFromMask(d, hn::Not(hidden)) << key;
  }
  return visible;
}

void StepGradient(const SoftmaxGradientStep& given) {
  const SoftmaxGradientStep step = given;  // Out of the reach of the stores.
  const Floats d;
  const Vector scale = hn::Set(d, step.scale);
  for (int64_t query = 0; query < step.queries; query += kLanes) {
    const Vector maximum = LoadVector(step.maxima + query);
    const Vector inverse_total = LoadVector(step.inverse_totals + query);
    const Vector mean_slope = LoadVector(step.mean_slopes + query);
    for (int64_t key = 0; key < step.keys; ++key) {
      const Vector score = Score(step.weights, step.bias, scale, key, query);
      const Vector weight = hn::Mul(Weight(hn::Min(maximum, score), maximum), inverse_total);
      const Vector slope = Dropped(LoadVector(step.slopes[key] + query), step.kept, key, query);
      StoreVector(Dropped(weight, step.kept, key, query), step.weights[key] + query);
      // A hidden key's slope may be anything.
      StoreVector(hn::IfThenZeroElse(hn::Eq(weight, hn::Zero(d)),
                                     hn::Mul(hn::Mul(weight, scale), hn::Sub(slope, mean_slope))),
                  step.slopes[key] + query);
    }
  }
}

using Words = hn::RebindToUnsigned<Floats>;
using Pairs = hn::Repartition<uint64_t, Floats>;
using WideWords = hn::Vec<Pairs>;

void HideInRows(FloatRows bias, const uint64_t* seen, int64_t queries) {
  for (int64_t query = 0; query < queries; ++query) {
    for (int64_t key = 0; key < kKeyBlock; key += kLanes) {
      const uint64_t bits = seen[query] >> key;
      const auto mask = hn::LoadMaskBits(Floats(), reinterpret_cast<const uint8_t*>(&bits));
      StoreVector(hn::IfThenElse(mask, LoadVector(bias[query] + key), Hidden()), bias[query] + key);
    }
  }
}

void HideInColumns(FloatRows bias, const uint64_t* seen, int64_t queries) {
  const Words d;
  for (int64_t query = 0; query < queries; query += kLanes) {
    const auto lower = hn::BitCast(d, hn::LoadU(Pairs(), seen + query));
    const auto upper = hn::BitCast(d, hn::LoadU(Pairs(), seen + query + kLanes / 2));
    auto bits = hn::ConcatEven(d, upper, lower);
    for (int64_t key = 0; key < kKeyBlock; ++key, bits = hn::ShiftRight<1>(bits)) {
      if (key == kKeyBlock / 2) bits = hn::ConcatOdd(d, upper, lower);
      const auto sees = hn::RebindMask(Floats(), hn::TestBit(bits, hn::Set(d, 1)));
      StoreVector(hn::IfThenZeroElse(sees, Hidden()), bias[key] + query);
    }
  }
}

// element::Philox, with a counter to a lane. Each word is the lower half of its lane.
HWY_INLINE std::array<WideWords, 4> PhiloxLanes(uint64_t key, WideWords counter_low,
                                                uint64_t counter_high) {
  const Pairs d;
  WideWords x0 = counter_low;
  WideWords x1 = hn::ShiftRight<32>(counter_low);
  WideWords x2 = hn::Set(d, counter_high);
  WideWords x3 = hn::Set(d, counter_high >> 32);
  const auto multiplier0 = hn::Set(Words(), element::kPhiloxMultiplier0);
  const auto multiplier1 = hn::Set(Words(), element::kPhiloxMultiplier1);
#pragma GCC unroll 10
  for (uint64_t round = 0; round < element::kPhiloxRounds; ++round) {
    const WideWords a = hn::MulEven(hn::BitCast(Words(), x0), multiplier0);
    const WideWords b = hn::MulEven(hn::BitCast(Words(), x2), multiplier1);
    x0 = hn::Xor3(hn::ShiftRight<32>(b), x1, hn::Set(d, key + round * element::kPhiloxKeyStep0));
    x2 = hn::Xor3(hn::ShiftRight<32>(a), x3,
                  hn::Set(d, (key >> 32) + round * element::kPhiloxKeyStep1));
    x1 = b;
    x3 = a;
  }
  return {x0, x1, x2, x3};
}

void DrawKept(const DropoutStep& given) {
  const DropoutStep step = given;  // Out of the reach of the stores.
  const Pairs d;
  const auto highest_kept = hn::Set(Words(), step.highest_kept);
  const Vector factor = hn::Set(Floats(), step.factor);
  for (int64_t query = 0; query < step.queries; query += kLanes) {
    const WideWords lower_rows = hn::LoadU(d, step.rows + query);
    const WideWords upper_rows = hn::LoadU(d, step.rows + query + kLanes / 2);
    for (int64_t key = 0; key < step.keys; key += kKeysPerDraw) {
      const WideWords block = hn::Set(d, (step.first_key + key) / kKeysPerDraw);
      const auto lower = PhiloxLanes(step.seed, hn::Add(lower_rows, block), step.offset);
      const auto upper = PhiloxLanes(step.seed, hn::Add(upper_rows, block), step.offset);
#pragma GCC unroll 4
      for (int64_t i = 0; i < kKeysPerDraw; ++i) {
        const auto words =
            hn::ConcatEven(Words(), hn::BitCast(Words(), upper[i]), hn::BitCast(Words(), lower[i]));
        StoreVector(
            hn::IfThenZeroElse(hn::RebindMask(Floats(), hn::Gt(words, highest_kept)), factor),
            step.kept[key + i] + query);
      }
    }
  }
}

}  // namespace

SoftmaxLoops MakeSoftmaxLoops() {
  return {StepRows,      StepColumns,  VisibleKeys, HideInRows,
          HideInColumns, StepGradient, DrawKept,    DivideRows};
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(MakeSoftmaxLoops);

SoftmaxLoops FindSoftmaxLoops() { return HWY_DYNAMIC_DISPATCH(MakeSoftmaxLoops)(); }

}  // namespace opzero::host
#endif
