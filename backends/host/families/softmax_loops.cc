#include "backends/host/families/softmax_loops.h"

#include <limits>

#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/families/softmax_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kGranule>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector Read(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Write(Vector x, float* to) { hn::StoreU(x, Floats(), to); }
HWY_INLINE Vector Hidden() { return hn::Set(Floats(), -std::numeric_limits<float>::infinity()); }

// exp(score - maximum). Weights too small to count are 0, which spares the products subnormals.
HWY_INLINE Vector Weight(Vector score, Vector maximum) {
  const Vector x = hn::Sub(score, maximum);
  const Vector least = hn::Set(Floats(), -80);
  const Vector power = hn::Exp(Floats(), hn::Max(x, least));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(hn::Lt(x, least), power));
}

// A hidden key's product may be anything.
HWY_INLINE Vector Score(const FloatRows& products, const FloatRows& biases, Vector scale,
                        int64_t row, int64_t column) {
  const Vector product = Read(products[row] + column);
  if (biases.data == nullptr) return hn::Mul(product, scale);
  const Vector bias = Read(biases[row] + column);
  return hn::IfThenElse(hn::Eq(bias, Hidden()), bias, hn::MulAdd(product, scale, bias));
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
      Write(score, scores + key);
      maximum = hn::Max(score, maximum);
    }
    maximum = hn::MaxOfLanes(d, maximum);
    Vector total = hn::Zero(d);
    for (int64_t key = 0; key < step.keys; key += kLanes) {
      const Vector weight = Weight(Read(scores + key), maximum);
      Write(weight, scores + key);
      total = hn::Add(total, weight);
    }
    if (!hn::AllTrue(d, hn::Eq(earlier, maximum))) {
      const Vector factor = Weight(earlier, maximum);
      step.maxima[query] = hn::GetLane(maximum);
      step.totals[query] *= hn::GetLane(factor);
      float* sums = step.sums[query];
      for (int64_t i = 0; i < step.value_size; i += kLanes) {
        Write(hn::Mul(Read(sums + i), factor), sums + i);
      }
    }
    step.totals[query] += hn::ReduceSum(d, total);
  }
}

void StepColumns(const SoftmaxStep& given) {
  const SoftmaxStep step = given;  // Out of the reach of the stores.
  const Floats d;
  const Vector scale = hn::Set(d, step.scale);
  for (int64_t query = 0; query < step.queries; query += kLanes) {
    const Vector earlier = Read(step.maxima + query);
    Vector maximum = earlier;
    for (int64_t key = 0; key < step.keys; ++key) {
      const Vector score = Score(step.scores, step.bias, scale, key, query);
      Write(score, step.scores[key] + query);
      maximum = hn::Max(score, maximum);
    }
    Vector total = hn::Zero(d);
    for (int64_t key = 0; key < step.keys; ++key) {
      const Vector weight = Weight(Read(step.scores[key] + query), maximum);
      Write(weight, step.scores[key] + query);
      total = hn::Add(total, weight);
    }
    const Vector factor = Weight(earlier, maximum);
    Write(maximum, step.maxima + query);
    Write(hn::MulAdd(Read(step.totals + query), factor, total), step.totals + query);
    if (hn::AllTrue(d, hn::Eq(earlier, maximum))) continue;
    for (int64_t i = 0; i < step.value_size; ++i) {
      float* sums = step.sums[i] + query;
      Write(hn::Mul(Read(sums), factor), sums);
    }
  }
}

uint64_t VisibleKeys(FloatRows bias, int64_t rows) {
  const Floats d;
  uint64_t visible = 0;
  for (int64_t key = 0; key < kKeyBlock; key += kLanes) {
    // From the last row up, since under a causal mask that one sees the most.
    auto hidden = hn::Eq(Read(bias[rows - 1] + key), Hidden());
    for (int64_t row = rows - 2; row >= 0 && !hn::AllFalse(d, hidden); --row) {
      hidden = hn::And(hidden, hn::Eq(Read(bias[row] + key), Hidden()));
    }
    visible |= hn::BitsFromMask(d, hn::Not(hidden)) << key;
  }
  return visible;
}

}  // namespace

SoftmaxLoops MakeSoftmaxLoops() { return {StepRows, StepColumns, VisibleKeys}; }

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(MakeSoftmaxLoops);

SoftmaxLoops FindSoftmaxLoops() { return HWY_DYNAMIC_DISPATCH(MakeSoftmaxLoops)(); }

}  // namespace opzero::host
#endif
