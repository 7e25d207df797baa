// A second copy of plain C++, for processors with AVX2. Nothing contracts, so it gives the same
// bits.
#pragma once

#include "backends/host/loops/loop.h"

namespace opzero::host {

template <auto kFunction, typename... Arguments>
[[gnu::target("avx2,fma,f16c,bmi,bmi2"), gnu::flatten]] void OnAvx2(Arguments... arguments) {
  kFunction(arguments...);
}

// The better copy of a function that returns nothing.
template <auto kFunction>
decltype(kFunction) ForThisProcessor() {
  if (SimdLanes() == 1) return kFunction;
  return &OnAvx2<kFunction>;
}

}  // namespace opzero::host
