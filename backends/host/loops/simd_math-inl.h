// The functions of float32 vectors that leave some lanes to the C library, and so have no compiled
// form. Their accuracy and polynomials are as in vector_math.inc.
#if defined(OPZ_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPZ_SIMD_MATH_INL_H
#undef OPZ_SIMD_MATH_INL_H
#else
#define OPZ_SIMD_MATH_INL_H
#endif

#include <cmath>
#include <numbers>

#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/contrib/math/math-inl.h"

#if OPZ_SIMD
HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {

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

// `result` in the lanes that are `done`, and the C library's answer in any others.
template <auto kFunction, typename... Vectors>
HWY_INLINE Vector Finished(Vector result, Mask done, Vectors... arguments) {
  if (HWY_LIKELY(hn::AllTrue(Floats(), done))) return result;
  return FinishByLane<kFunction>(result, done, arguments...);
}

// Past this, three parts of pi / 2 are too few.
inline constexpr float kLargestAngle = 1e5F;

// sin(angle + quarter_turns pi / 2).
HWY_INLINE Vector ModerateSin(Vector angle, int32_t quarter_turns) {
  const Vector k = hn::Round(hn::Mul(angle, Splat(2 * std::numbers::inv_pi_v<float>)));
  Vector r = hn::NegMulAdd(k, Splat(0x1.921fb6p0F), angle);
  r = hn::NegMulAdd(k, Splat(-0x1.777a5cp-25F), r);
  r = hn::NegMulAdd(k, Splat(-0x1.ee59dap-50F), r);
  const Vector square = hn::Mul(r, r);
  const Vector series =
      Polynomial(square, -0.166666672F, 0.00833337102F, -0.000198493959F, 2.7941328e-06F);
  const Vector sine = hn::MulAdd(hn::Mul(square, series), r, r);
  const Vector cosine =
      Polynomial(square, 1.0F, -0.5F, 0.0416666456F, -0.00138872908F, 2.44286457e-05F);
  const auto quadrant = InLowBits(k, static_cast<float>(quarter_turns));
  const Vector result = hn::IfNegativeThenElse(FromBits(hn::ShiftLeft<31>(quadrant)), cosine, sine);
  return hn::Xor(result, hn::And(FromBits(hn::ShiftLeft<30>(quadrant)), SignBit()));
}

HWY_INLINE Vector Sin(Vector x) {
  const Mask moderate = hn::Lt(hn::Abs(x), Splat(kLargestAngle));
  const Vector result = hn::Xor(ModerateSin(hn::Abs(x), 0), hn::And(x, SignBit()));
  return Finished<&element::Sin<float>>(result, moderate, x);
}

HWY_INLINE Vector Cos(Vector x) {
  const Mask moderate = hn::Lt(hn::Abs(x), Splat(kLargestAngle));
  const Vector result = ModerateSin(hn::Abs(x), 1);
  return Finished<&element::Cos<float>>(result, moderate, x);
}

HWY_INLINE Vector Tan(Vector x) {
  const Vector a = hn::Abs(x);
  const Vector ratio = hn::Div(ModerateSin(a, 0), ModerateSin(a, 1));
  return Finished<&element::Tan<float>>(hn::Xor(ratio, hn::And(x, SignBit())),
                                        hn::Lt(a, Splat(kLargestAngle)), x);
}

HWY_INLINE Vector Cosh(Vector x) {
  const Vector e = ModerateExp(hn::Abs(x));
  return Finished<&element::Cosh<float>>(hn::MulAdd(e, Splat(0.5F), hn::Div(Splat(0.5F), e)),
                                         hn::Lt(hn::Abs(x), Splat(86)), x);
}

HWY_INLINE Vector Sinh(Vector x) {
  const Vector a = hn::Abs(x);
  const Vector square = hn::Mul(a, a);
  const Vector series =
      Polynomial(square, 1.0F / 6, 1.0F / 120, 1.0F / 5040, 1.0F / 362880, 1.0F / 39916800);
  const Vector e = ModerateExp(a);
  const Vector size = hn::IfThenElse(hn::Lt(a, Splat(1)), hn::MulAdd(hn::Mul(square, series), a, a),
                                     hn::MulSub(e, Splat(0.5F), hn::Div(Splat(0.5F), e)));
  return Finished<&element::Sinh<float>>(hn::CopySign(size, x), hn::Lt(a, Splat(86)), x);
}

// Below this a square is finite.
inline constexpr float kLargestRoot = 1e18F;

HWY_INLINE Vector Asinh(Vector x) {
  const Vector a = hn::Abs(x);
  const Vector divisor = hn::Add(Splat(1), hn::Sqrt(hn::MulAdd(a, a, Splat(1))));
  const Vector size = Log1p(hn::MulAdd(a, hn::Div(a, divisor), a));
  return Finished<&element::Asinh<float>>(hn::CopySign(size, x), hn::Lt(a, Splat(kLargestRoot)), x);
}

HWY_INLINE Vector Acosh(Vector x) {
  const Vector t = hn::Sub(x, Splat(1));
  const Vector result = Log1p(hn::Add(t, hn::Sqrt(hn::MulAdd(t, t, hn::Add(t, t)))));
  return Finished<&element::Acosh<float>>(hn::IfThenElse(hn::Lt(x, Splat(1)), NotANumber(), result),
                                          hn::Lt(x, Splat(kLargestRoot)), x);
}

// The origin and two infinities have no ratio.
HWY_INLINE Vector Atan2(Vector y, Vector x) {
  const Vector acute = AcuteAngle(hn::Abs(y), hn::Abs(x));
  const Vector angle =
      hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Sub(Splat(2 * kHalfPi), acute), acute);
  return Finished<&element::Atan2<float>>(hn::CopySign(angle, y), hn::Not(hn::IsNaN(acute)), y, x);
}

HWY_INLINE Vector Hypot(Vector a, Vector b) {
  const Vector sum = hn::MulAdd(a, a, hn::Mul(b, b));
  const Mask origin = hn::Eq(hn::Or(a, b), Splat(0));
  const Mask moderate = hn::And(hn::Gt(sum, Splat(1e-30F)), hn::Lt(sum, Splat(kInfinity)));
  return Finished<&element::Hypot<float>>(hn::Sqrt(sum), hn::Or(moderate, origin), a, b);
}

// Exact, since a small quotient is at most one too large and the product is not rounded.
HWY_INLINE Vector Rem(Vector x, Vector y) {
  const Vector a = hn::Abs(x);
  const Vector b = hn::Abs(y);
  const Vector quotient = hn::Trunc(hn::Div(a, b));
  const Vector rest = hn::NegMulAdd(quotient, b, a);
  const Vector size = hn::IfThenElse(hn::Lt(rest, Splat(0)), hn::Add(rest, b), rest);
  return Finished<&element::Rem<float>>(
      hn::CopySign(size, x), hn::And(hn::Lt(quotient, Splat(0x1p23F)), hn::IsFinite(b)), x, y);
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
  return Finished<&element::Pow<float>>(result, ordinary, base, exponent);
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif  // OPZ_SIMD
#endif  // OPZ_SIMD_MATH_INL_H
