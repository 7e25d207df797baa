// The instruction sets that the Highway loops are compiled for. Include it before Highway.
#pragma once

// On x86 that leaves the baseline, AVX2 and AVX-512: the others would add only compile time.
#define HWY_DISABLED_TARGETS                                                                       \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | \
   HWY_RVV)

// Whether the target being compiled has Highway loops. The others use the plain ones.
#define OPZ_SIMD (HWY_NATIVE_FMA && HWY_TARGET != HWY_SCALAR)
