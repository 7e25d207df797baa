// Transcendental functions of float32 vectors, within 2 ulp over the whole range. Highway's own
// allow 3 or 4 ulp and leave NaN, infinities and large arguments undefined.
//
// The polynomials are weighted least-squares fits at Chebyshev nodes, lowest power first, each
// coefficient rounded to float32 before the rest were fitted again. Where a branch looks at a whole
// vector, both ways give a lane the same bits.
#if defined(OPZ_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPZ_SIMD_MATH_INL_H
#undef OPZ_SIMD_MATH_INL_H
#else
#define OPZ_SIMD_MATH_INL_H
#endif

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/contrib/math/math-inl.h"

#if OPZ_SIMD
HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {

inline constexpr float kLn2 = std::numbers::ln2_v<float>;
// Adding this rounds to a whole number, which is left in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

HWY_INLINE auto Integers(Vector x) { return hn::BitCast(Like<int32_t>(), x); }
HWY_INLINE auto SplatInteger(int32_t x) { return hn::Set(Like<int32_t>(), x); }
HWY_INLINE Vector FromBits(hn::Vec<Like<int32_t>> bits) { return hn::BitCast(Floats(), bits); }

template <typename... Rest>
HWY_INLINE Vector Polynomial(Vector x, float lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(lowest);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(lowest));
  }
}

// Lets a NaN through.
HWY_INLINE Vector Limit(Vector x, float low, float high) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Clamp(x, Splat(low), Splat(high)));
}

// Replaces the lanes of `result` that are not `done` with the C library's answer.
template <auto kFunction, typename... Vectors>
HWY_NOINLINE Vector FinishByLane(Vector result, Mask done, Vectors... arguments) {
  const Vector keep = hn::IfThenElseZero(done, Splat(1));
  for (size_t i = 0; i < kLanes; ++i) {
    if (hn::ExtractLane(keep, i) != 0) continue;
    result = hn::InsertLane(result, i, kFunction(hn::ExtractLane(arguments, i)...));
  }
  return result;
}

// x = k ln 2 + rest.
struct Octaves {
  Vector k_plus_rounder;
  Vector rest;
};

HWY_INLINE Octaves SplitOctaves(Vector x) {
  constexpr float kLn2Error = -0x1.05c61p-29F;
  const Vector shifted = hn::MulAdd(x, Splat(std::numbers::log2e_v<float>), Splat(kRounder));
  const Vector k = hn::Sub(shifted, Splat(kRounder));
  return {shifted, hn::NegMulAdd(k, Splat(kLn2Error), hn::NegMulAdd(k, Splat(kLn2), x))};
}

HWY_INLINE Vector ExpNearZero(Vector r) {
  return Polynomial(r, 1.0F, 1.0F, 0.499999881F, 0.166665182F, 0.0416696519F, 0.00836895127F,
                    0.00137450406F);
}

// For results that are normal numbers.
HWY_INLINE Vector ModerateExp(Vector x) {
  const Octaves split = SplitOctaves(x);
  return FromBits(hn::Add(Integers(ExpNearZero(split.rest)),
                          hn::ShiftLeft<23>(Integers(split.k_plus_rounder))));
}

HWY_INLINE Vector PowerOfTwo(hn::Vec<Like<int32_t>> k) {
  return FromBits(hn::ShiftLeft<23>(hn::Add(k, SplatInteger(127))));
}

HWY_INLINE Vector Exp(Vector x) {
  if (HWY_LIKELY(hn::AllTrue(Floats(), hn::Lt(hn::Abs(x), Splat(86))))) return ModerateExp(x);
  // Masked logits are common, and an underflow is slow on some processors.
  const Mask vanishes = hn::Lt(x, Splat(-104));
  const Octaves split = SplitOctaves(hn::IfThenZeroElse(vanishes, Limit(x, -104, 89)));
  const auto k = hn::Sub(Integers(split.k_plus_rounder), Integers(Splat(kRounder)));
  const auto half = hn::ShiftRight<1>(k);
  return hn::IfThenZeroElse(vanishes, hn::Mul(hn::Mul(ExpNearZero(split.rest), PowerOfTwo(half)),
                                              PowerOfTwo(hn::Sub(k, half))));
}

// 2^k (e^r - 1) + 2^k - 1, halved on the way so that k = 128 fits.
HWY_INLINE Vector Expm1(Vector x) {
  const Mask small = hn::Lt(hn::Abs(x), Splat(0.5F));
  const Octaves split = SplitOctaves(Limit(x, -20, 89));
  const Vector r = hn::IfThenElse(small, x, split.rest);
  const Vector series = Polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                                   1.0F / 5040, 1.0F / 40320);
  const Vector near_zero = hn::MulAdd(hn::Mul(r, r), series, r);
  const Vector scale =
      PowerOfTwo(hn::Sub(Integers(split.k_plus_rounder), Integers(Splat(kRounder + 1))));
  const Vector half = hn::MulAdd(scale, near_zero, hn::Sub(scale, Splat(0.5F)));
  return hn::IfThenElse(small, hn::CopySign(near_zero, x), hn::Add(half, half));
}

// log(2^k x) + extra, for positive normal x.
HWY_INLINE Vector NormalLog(Vector x, Vector k, Vector extra) {
  const auto octaves = hn::ShiftRight<23>(hn::Sub(Integers(x), Integers(Splat(2.0F / 3))));
  const Vector f = hn::Sub(FromBits(hn::Sub(Integers(x), hn::ShiftLeft<23>(octaves))), Splat(1));
  const Vector series =
      Polynomial(f, -0.5F, 0.333332062F, -0.249998137F, 0.200108513F, -0.166798532F, 0.13999708F,
                 -0.121921763F, 0.14011097F, -0.128600299F);
  return hn::MulAdd(hn::Add(hn::ConvertTo(Floats(), octaves), k), Splat(kLn2),
                    hn::Add(hn::MulAdd(hn::Mul(f, f), series, extra), f));
}

// `result` where x is positive and finite, and log(x) elsewhere.
HWY_INLINE Vector WithLogLimits(Vector x, Vector result) {
  result = hn::IfThenElse(hn::Lt(x, Splat(kInfinity)), result, x);
  result = hn::IfThenElse(hn::Lt(x, Splat(0)), hn::NaN(Floats()), result);
  return hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity), result);
}

HWY_INLINE Vector Log(Vector x) {
  const Mask denormal = hn::Lt(x, Splat(std::numeric_limits<float>::min()));
  return WithLogLimits(x, NormalLog(hn::IfThenElse(denormal, hn::Mul(x, Splat(0x1p24F)), x),
                                    hn::IfThenElseZero(denormal, Splat(-24)), Splat(0)));
}

// What rounding 1 + x lost goes back in by the derivative.
HWY_INLINE Vector Log1p(Vector x) {
  const Vector sum = hn::Add(x, Splat(1));
  const Vector lost = hn::Div(hn::Sub(x, hn::Sub(sum, Splat(1))), sum);
  return WithLogLimits(sum, hn::CopySign(NormalLog(sum, Splat(0), lost), x));
}

HWY_INLINE Vector Tanh(Vector x) {
  const Vector a = Limit(hn::Abs(x), 0, 10);
  const Vector square = hn::Mul(a, a);
  const Vector series = Polynomial(square, -0.333332807F, 0.133314192F, -0.0537382923F,
                                   0.0206354298F, -0.00570163503F);
  const Vector near = hn::MulAdd(hn::Mul(square, series), a, a);
  const Vector far =
      hn::Sub(Splat(1), hn::Div(Splat(2), hn::Add(ModerateExp(hn::Add(a, a)), Splat(1))));
  return hn::CopySign(hn::IfThenElse(hn::Ge(a, Splat(0.625F)), far, near), x);
}

// log(1 - erf(|x|)), for |x| from 1 on.
HWY_INLINE Vector LogErfc(Vector x) {
  return Polynomial(hn::Sub(hn::Min(hn::Abs(x), Splat(4)), Splat(1)), -1.84960556F, -2.63896537F,
                    -0.84313035F, -0.0414617173F, 0.00983395986F, -0.00178881921F, 0.000176699672F);
}

HWY_INLINE Vector Erf(Vector x, Vector log_erfc) {
  const Vector a = hn::Abs(x);
  const Vector series =
      Polynomial(hn::Mul(a, a), 0.128379166F, -0.376126289F, 0.112836182F, -0.0268551242F,
                 0.0051907259F, -0.000803065428F, 7.91990169e-05F);
  const Vector far = hn::Sub(Splat(1), ModerateExp(log_erfc));
  return hn::CopySign(hn::IfThenElse(hn::Ge(a, Splat(1)), far, hn::MulAdd(series, a, a)), x);
}

// Past this, three parts of pi / 2 are too few.
inline constexpr float kLargestAngle = 1e5F;

// sin(angle + quarter_turns pi / 2).
HWY_INLINE Vector ModerateSin(Vector angle, int32_t quarter_turns) {
  const Vector shifted =
      hn::MulAdd(angle, Splat(2 * std::numbers::inv_pi_v<float>), Splat(kRounder));
  const Vector k = hn::Sub(shifted, Splat(kRounder));
  Vector r = hn::NegMulAdd(k, Splat(0x1.921fb6p0F), angle);
  r = hn::NegMulAdd(k, Splat(-0x1.777a5cp-25F), r);
  r = hn::NegMulAdd(k, Splat(-0x1.ee59dap-50F), r);
  const Vector square = hn::Mul(r, r);
  const Vector series =
      Polynomial(square, -0.166666672F, 0.00833337102F, -0.000198493959F, 2.7941328e-06F);
  const Vector sine = hn::MulAdd(hn::Mul(square, series), r, r);
  const Vector cosine =
      Polynomial(square, 1.0F, -0.5F, 0.0416666456F, -0.00138872908F, 2.44286457e-05F);
  const auto quadrant = hn::Add(Integers(shifted), SplatInteger(quarter_turns));
  const Vector result = hn::IfNegativeThenElse(FromBits(hn::ShiftLeft<31>(quadrant)), cosine, sine);
  return hn::Xor(result, hn::And(FromBits(hn::ShiftLeft<30>(quadrant)), hn::SignBit(Floats())));
}

HWY_INLINE Vector Sin(Vector x) {
  const Mask moderate = hn::Lt(hn::Abs(x), Splat(kLargestAngle));
  const Vector result = hn::Xor(ModerateSin(hn::Abs(x), 0), hn::And(x, hn::SignBit(Floats())));
  if (HWY_LIKELY(hn::AllTrue(Floats(), moderate))) return result;
  return FinishByLane<&element::Sin<float>>(result, moderate, x);
}

HWY_INLINE Vector Cos(Vector x) {
  const Mask moderate = hn::Lt(hn::Abs(x), Splat(kLargestAngle));
  const Vector result = ModerateSin(hn::Abs(x), 1);
  if (HWY_LIKELY(hn::AllTrue(Floats(), moderate))) return result;
  return FinishByLane<&element::Cos<float>>(result, moderate, x);
}

// In float64, whose spare digits cover the error that the exponent multiplies.
template <typename Doubles>
HWY_INLINE auto PositivePow(Doubles base, Doubles exponent) {
  const hn::DFromV<Doubles> d;
  const Doubles logarithm = hn::Mul(exponent, hn::Log(d, base));
  return hn::DemoteTo(hn::Half<Floats>(),
                      hn::Exp(d, hn::Clamp(logarithm, hn::Set(d, -200.0), hn::Set(d, 200.0))));
}

HWY_INLINE Vector Pow(Vector base, Vector exponent) {
  const Floats d;
  const hn::Repartition<double, Floats> wide;
  const Vector a = hn::Abs(base);
  const Vector magnitude =
      hn::Combine(d, PositivePow(hn::PromoteUpperTo(wide, a), hn::PromoteUpperTo(wide, exponent)),
                  PositivePow(hn::PromoteLowerTo(wide, a), hn::PromoteLowerTo(wide, exponent)));
  const Vector half = hn::Mul(exponent, Splat(0.5F));
  const Mask whole = hn::Eq(hn::Trunc(exponent), exponent);
  const Mask odd = hn::AndNot(hn::Eq(hn::Trunc(half), half), whole);
  const Vector result = hn::IfThenElse(odd, hn::CopySign(magnitude, base), magnitude);
  const Mask real = hn::Or(hn::Gt(base, Splat(0)), hn::And(hn::Lt(base, Splat(0)), whole));
  const Mask ordinary = hn::And(real, hn::And(hn::IsFinite(base), hn::IsFinite(exponent)));
  if (HWY_LIKELY(hn::AllTrue(d, ordinary))) return result;
  return FinishByLane<&element::Pow<float>>(result, ordinary, base, exponent);
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // OPZ_SIMD
#endif  // OPZ_SIMD_MATH_INL_H
