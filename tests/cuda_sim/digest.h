// A 128-bit FNV-1a hash. Unlike Abseil's, it is the same in every process.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace opzero::cuda_sim {

class Digest {
 public:
  Digest& Add(std::string_view part) {
    for (const char byte : part) Mix(static_cast<uint8_t>(byte));
    // So that moving text from one part to the next changes the result.
    Mix(part.size());
    return *this;
  }

  uint64_t high() const { return static_cast<uint64_t>(state_ >> 64); }

  std::string Hex() const {
    return absl::StrCat(absl::Hex(high(), absl::kZeroPad16),
                        absl::Hex(static_cast<uint64_t>(state_), absl::kZeroPad16));
  }

 private:
  static constexpr __uint128_t kPrime = (__uint128_t{1} << 88) + 0x13B;

  void Mix(uint64_t value) { state_ = (state_ ^ value) * kPrime; }

  __uint128_t state_ = (__uint128_t{0x6C62272E07BB0142} << 64) + 0x62B821756295C58D;
};

}  // namespace opzero::cuda_sim
