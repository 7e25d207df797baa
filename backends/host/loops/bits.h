// Moving elements of which only the size is known.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace opzero::host {

// Calls `visit.operator()<size>()`.
template <typename Visitor>
decltype(auto) VisitSize(int size, Visitor&& visit) {
  switch (size) {
    case 1:
      return visit.template operator()<1>();
    case 2:
      return visit.template operator()<2>();
    case 4:
      return visit.template operator()<4>();
    case 8:
      return visit.template operator()<8>();
    default:
      return visit.template operator()<16>();
  }
}

// Strides are in elements.
template <int64_t kSize>
void CopyRun(std::byte* out, int64_t out_stride, const std::byte* in, int64_t in_stride,
             int64_t count) {
  if (out_stride == 1 && in_stride == 1) {
    std::memcpy(out, in, count * kSize);
    return;
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(out + i * out_stride * kSize, in + i * in_stride * kSize, kSize);
  }
}

// Fill may write this many bytes too many.
inline constexpr int64_t kFillOverrun = 32;

template <int64_t kSize>
void Fill(std::byte* out, const std::byte* element, int64_t count) {
  using Word = std::conditional_t<
      kSize == 1, uint8_t,
      std::conditional_t<kSize == 2, uint16_t, std::conditional_t<kSize == 4, uint32_t, uint64_t>>>;
  using Pattern [[gnu::vector_size(16)]] = Word;
  Pattern pattern{};
  if constexpr (kSize == sizeof pattern) {
    std::memcpy(&pattern, element, kSize);
  } else {
    Word word;
    std::memcpy(&word, element, kSize);
    pattern += word;
  }
  for (int64_t at = 0; at < count * kSize; at += kFillOverrun) {
    std::memcpy(out + at, &pattern, sizeof pattern);
    std::memcpy(out + at + sizeof pattern, &pattern, sizeof pattern);
  }
}

inline void Fill(std::byte* out, const std::byte* element, int64_t count, int size) {
  VisitSize(size, [&]<int64_t kSize> { Fill<kSize>(out, element, count); });
}

}  // namespace opzero::host
