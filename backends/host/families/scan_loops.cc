// Plain C++, compiled for each instruction set to get its vectors and its float16 conversions.
#include "backends/host/families/scan_loops.h"

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "backends/host/families/arithmetic_type.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/families/scan_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

using element::Cast;

template <typename T>
using Sum = std::conditional_t<kIsHalf<T>, float, T>;

template <typename T>
void Along(const Strided& out, const Strided& in, int64_t length, const std::byte* totals,
           int64_t earlier) {
  auto* results = reinterpret_cast<T*>(out.data);
  const auto* terms = reinterpret_cast<const T*>(in.data);
  const int64_t out_stride = out.stride;
  const int64_t in_stride = in.stride;
  Sum<T> before{};
  for (int64_t block = 0; block < earlier; ++block) {
    before = Plus(before, reinterpret_cast<const Sum<T>*>(totals)[block]);
  }
  for (int64_t first = 0; first < length; first += kScanBlock) {
    const int64_t end = std::min(length, first + kScanBlock);
    Sum<T> within{};
    for (int64_t i = first; i < end; ++i) {
      within = Plus(within, Cast<Sum<T>>(terms[i * in_stride]));
      results[i * out_stride] = Cast<T>(Plus(before, within));
    }
    before = Plus(before, within);
  }
}

template <typename T>
void Across(const Strided& out, int64_t out_along, const Strided& in, int64_t in_along,
            int64_t lines, int64_t length) {
  // A page of each row at a time.
  constexpr int64_t kWidth = 4096 / sizeof(Sum<T>);
  const int64_t out_stride = out.stride;
  const int64_t in_stride = in.stride;
  std::array<Sum<T>, kWidth> before;
  std::array<Sum<T>, kWidth> within;
  for (int64_t line = 0; line < lines; line += kWidth) {
    const int64_t width = std::min(kWidth, lines - line);
    std::fill_n(before.begin(), width, Sum<T>{});
    std::fill_n(within.begin(), width, Sum<T>{});
    for (int64_t at = 0; at < length; ++at) {
      T* HWY_RESTRICT results = reinterpret_cast<T*>(out.At(line)) + at * out_along;
      const T* HWY_RESTRICT terms = reinterpret_cast<const T*>(in.At(line)) + at * in_along;
      for (int64_t i = 0; i < width; ++i) {
        within[i] = Plus(within[i], Cast<Sum<T>>(terms[i * in_stride]));
        results[i * out_stride] = Cast<T>(Plus(before[i], within[i]));
      }
      if ((at + 1) % kScanBlock != 0) continue;
      for (int64_t i = 0; i < width; ++i) before[i] = Plus(before[i], std::exchange(within[i], {}));
    }
  }
}

template <typename T>
void Totals(std::byte* totals, const Strided& in, int64_t blocks) {
  // Several blocks at once hide the latency of an addition. Spare ones repeat the last.
  constexpr int64_t kAtOnce = 4;
  for (int64_t first = 0; first < blocks; first += kAtOnce) {
    std::array<const T*, kAtOnce> terms;
    for (int64_t j = 0; j < kAtOnce; ++j) {
      terms[j] = reinterpret_cast<const T*>(in.At(std::min(first + j, blocks - 1) * kScanBlock));
    }
    std::array<Sum<T>, kAtOnce> sums{};
    for (int64_t i = 0; i < kScanBlock; ++i) {
      for (int64_t j = 0; j < kAtOnce; ++j) {
        sums[j] = Plus(sums[j], Cast<Sum<T>>(terms[j][i * in.stride]));
      }
    }
    std::copy_n(sums.begin(), std::min(kAtOnce, blocks - first),
                reinterpret_cast<Sum<T>*>(totals) + first);
  }
}

}  // namespace

ScanLoops ScanLoopsFor(op::DataType dtype) {
  return VisitArithmeticType(dtype,
                             []<typename T> { return ScanLoops{Along<T>, Across<T>, Totals<T>}; });
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(ScanLoopsFor);

ScanLoops FindScanLoops(op::DataType dtype) { return HWY_DYNAMIC_DISPATCH(ScanLoopsFor)(dtype); }

}  // namespace opzero::host
#endif
