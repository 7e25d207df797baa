// What NVRTC has built in and kernel text may use outside the prelude. It comes before every
// source.
#pragma once

#include "calls.h"

#define __global__
#define __device__
#define __host__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// The bound is read from the text: see host_compiler.cc.
#define __launch_bounds__(...)
// One block runs at a time. `used` keeps the compiler from assuming that the array starts as zeros.
#define __shared__ static __attribute__((used))
// The host compiler would move restricted accesses across a barrier.
#define __restrict__

using size_t = unsigned long;
using ptrdiff_t = long;

// Constant for as long as one thread can tell.
extern "C" const opzero::cuda_sim::Index3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

extern "C" void* memcpy(void* to, const void* from, size_t bytes);
extern "C" void* memset(void* to, int value, size_t bytes);

#define SIM_MATHS(name, parameters, arguments)                                     \
  inline float name##f parameters(float) { return __builtin_##name##f arguments; } \
  inline float name parameters(float) { return __builtin_##name##f arguments; }    \
  inline double name parameters(double) { return __builtin_##name arguments; }
#define SIM_X(T) (T x)
#define SIM_XY(T) (T x, T y)
#define SIM_XYZ(T) (T x, T y, T z)
#define SIM_UNARY(name) SIM_MATHS(name, SIM_X, (x))
#define SIM_BINARY(name) SIM_MATHS(name, SIM_XY, (x, y))

// clang-format off
SIM_UNARY(acos) SIM_UNARY(acosh) SIM_UNARY(asin) SIM_UNARY(asinh) SIM_UNARY(atan) SIM_UNARY(atanh)
SIM_UNARY(cbrt) SIM_UNARY(ceil) SIM_UNARY(cos) SIM_UNARY(cosh) SIM_UNARY(erf) SIM_UNARY(erfc)
SIM_UNARY(exp) SIM_UNARY(exp2) SIM_UNARY(expm1) SIM_UNARY(fabs) SIM_UNARY(floor) SIM_UNARY(lgamma)
SIM_UNARY(log) SIM_UNARY(log10) SIM_UNARY(log1p) SIM_UNARY(log2) SIM_UNARY(nearbyint)
SIM_UNARY(rint) SIM_UNARY(round) SIM_UNARY(sin) SIM_UNARY(sinh) SIM_UNARY(sqrt) SIM_UNARY(tan)
SIM_UNARY(tanh) SIM_UNARY(tgamma) SIM_UNARY(trunc)
SIM_BINARY(atan2) SIM_BINARY(copysign) SIM_BINARY(fmax) SIM_BINARY(fmin) SIM_BINARY(fmod)
SIM_BINARY(hypot) SIM_BINARY(nextafter) SIM_BINARY(pow) SIM_BINARY(remainder)
SIM_MATHS(fma, SIM_XYZ, (x, y, z))

inline float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
template <typename T> T rsqrt(T x) { return 1 / sqrt(x); }
template <typename T> bool isnan(T x) { return __builtin_isnan(x); }
template <typename T> bool isinf(T x) { return __builtin_isinf(x); }
template <typename T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <typename T> bool signbit(T x) { return __builtin_signbit(x); }
// Like fmin and fmax, these pass over a NaN.
template <typename A, typename B> auto min(A a, B b) { return a < b || b != b ? a : b; }
template <typename A, typename B> auto max(A a, B b) { return a > b || b != b ? a : b; }
// clang-format on

namespace opzero::cuda_sim {

template <typename Parameter>
Parameter ParameterOf(void (*kernel)(Parameter));

template <auto kKernel>
__attribute__((no_sanitize("thread"))) void RunThread(const void* parameter) {
  kKernel(*static_cast<const decltype(ParameterOf(kKernel))*>(parameter));
}

template <auto kKernel>
constexpr KernelEntry EntryOf(unsigned long max_threads = 1024, unsigned long /*min_blocks*/ = 0) {
  return {RunThread<kKernel>, sizeof(ParameterOf(kKernel)), max_threads};
}

}  // namespace opzero::cuda_sim

// Two steps, so that the kernel's name may itself be a macro.
#define SIM_ENTRY(name, ...) SIM_NAMED_ENTRY(name, __VA_ARGS__)
#define SIM_NAMED_ENTRY(name, ...) \
  extern "C" constexpr auto sim_entry_##name = opzero::cuda_sim::EntryOf<name>(__VA_ARGS__);
