#include "bench/limits.h"

#include <omp.h>

// These would add only compile time.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/limits.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "hwy/cache_control.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::bench::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kTag;
constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kTag));

template <int kInputs, BenchStores kStores>
float Sweep(float* first, int64_t length, int64_t count) {
  auto total = hn::Zero(kTag);
  for (float* at = first; at < first + count; at += kLanes) {
    auto sum = hn::Load(kTag, at);
    for (int input = 1; input < kInputs; ++input) sum += hn::Load(kTag, at + input * length);
    if (kStores == BenchStores::kNone) total += sum;
    if (kStores == BenchStores::kCached) hn::Store(sum, kTag, at + kInputs * length);
    if (kStores == BenchStores::kStreamed) hn::Stream(sum, kTag, at + kInputs * length);
  }
  hwy::FlushStream();
  return hn::ReduceSum(kTag, total);
}

}  // namespace

float Move(float* first, int64_t length, int64_t count, int32_t inputs, BenchStores stores) {
  using enum BenchStores;
  if (stores == kNone) return Sweep<4, kNone>(first, length, count);
  if (stores == kCached) {
    return (inputs == 1 ? Sweep<1, kCached> : Sweep<2, kCached>)(first, length, count);
  }
  return (inputs == 1 ? Sweep<1, kStreamed> : Sweep<2, kStreamed>)(first, length, count);
}

double MultiplyAdd(int64_t operations) {
  // More than the latency times the number of units, and few enough for AVX2's registers.
  constexpr int kChains = 12;
  const int64_t steps = operations / (2 * kChains * kLanes);
  const auto half = hn::Set(kTag, 0.5F);
  hn::Vec<decltype(kTag)> chains[kChains];
  for (int c = 0; c < kChains; ++c) chains[c] = hn::Set(kTag, static_cast<float>(c + 2));
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (auto& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  // Every lane has converged on 1, so the count comes from the work itself.
  double lanes = 0;
  for (const auto& chain : chains) lanes += hn::ReduceSum(kTag, chain);
  return 2 * lanes * static_cast<double>(steps);
}

}  // namespace opzero::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::bench {

HWY_EXPORT(Move);
HWY_EXPORT(MultiplyAdd);

extern "C" float BenchMoveBytes(float* memory, int64_t length, int32_t inputs, BenchStores stores,
                                int64_t repeats) {
  constexpr int64_t kLine = 16;
  float total = 0;
#pragma omp parallel reduction(+ : total)
  {
    const auto edge = [&](int thread) {
      return length / kLine * thread / omp_get_num_threads() * kLine;
    };
    const int64_t begin = edge(omp_get_thread_num());
    const int64_t count = edge(omp_get_thread_num() + 1) - begin;
    for (int64_t i = 0; i < repeats; ++i) {
      total += HWY_DYNAMIC_DISPATCH(Move)(memory + begin, length, count, inputs, stores);
    }
  }
  return total;
}

extern "C" double BenchMultiplyAdd(int64_t operations) {
  double done = 0;
#pragma omp parallel reduction(+ : done)
  done += HWY_DYNAMIC_DISPATCH(MultiplyAdd)(operations / omp_get_num_threads());
  return done;
}

// Highway gives better targets lower bits.
extern "C" void BenchKeepToAvx2() { hwy::DisableTargets(HWY_AVX2 - 1); }

}  // namespace opzero::bench
#endif
