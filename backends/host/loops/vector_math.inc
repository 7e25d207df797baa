// Functions of float32 vectors that never branch. The Highway loops run this text, and the compiler
// of loops records it, so the two give the same bits. Its includer supplies the vector types, the
// namespace hn, OPZ_VECTOR_FUNCTION, and the functions that simd_loop-inl.h defines above it. As on
// x86, hn::Min and hn::Max give their second argument if either is a NaN.
//
// Results are within 2 ulp over the whole range, or as near as CUDA's where those promise less.
// Highway's own allow 3 or 4 ulp and leave NaN, infinities and large arguments undefined. The
// polynomials are weighted least-squares fits at Chebyshev nodes, lowest power first, each
// coefficient rounded to float32 before the rest were fitted again.

// The primitives of one argument that have a function of their name here.
#define OPZ_VECTOR_FUNCTIONS(X) \
  X(Exp)                        \
  X(Expm1)                      \
  X(Exp2) X(Log) X(Log1p) X(Log2) X(Log10) X(Tanh) X(Atanh) X(Asin) X(Acos) X(Atan) X(Erf) X(Erfc)

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kExponentBias = 127;
inline constexpr float kLn2 = std::numbers::ln2_v<float>;

OPZ_VECTOR_FUNCTION Vector SignBit() { return Splat(-0.0F); }
OPZ_VECTOR_FUNCTION Vector NotANumber() { return FromBits(SplatInteger(INT32_MAX)); }

// The maximum is negative only if both sides are, which also settles zeros of either sign. A lane
// of all ones is a NaN.
OPZ_VECTOR_FUNCTION Vector Maximum(Vector a, Vector b) {
  const Vector sign_and_ones = hn::OrAnd(FromBits(SplatInteger(INT32_MAX)), a, b);
  return hn::OrAnd(OnesWhere(hn::IsEitherNaN(a, b)), hn::Max(a, b), sign_and_ones);
}

OPZ_VECTOR_FUNCTION Vector Minimum(Vector a, Vector b) {
  const Vector signed_minimum = hn::OrAnd(hn::Min(a, b), hn::Or(a, b), SignBit());
  return hn::Or(OnesWhere(hn::IsEitherNaN(a, b)), signed_minimum);
}

OPZ_VECTOR_FUNCTION Vector RoundNumberToBFloat16(Vector x) {
  const IntegerVector odd = hn::And(hn::ShiftRight<16>(Integers(x)), SplatInteger(1));
  return FromBits(hn::Add(hn::Add(Integers(x), SplatInteger(0x7FFF)), odd));
}

// element::ToBFloat16, in the upper half of each lane.
OPZ_VECTOR_FUNCTION Vector RoundToBFloat16(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), hn::Or(x, FromBits(SplatInteger(0x400000))),
                        RoundNumberToBFloat16(x));
}

template <typename... Rest>
OPZ_VECTOR_FUNCTION Vector Polynomial(Vector x, float lowest, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(lowest);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(lowest));
  }
}

// Lets a NaN through.
OPZ_VECTOR_FUNCTION Vector Limit(Vector x, float low, float high) {
  return hn::Min(Splat(high), hn::Max(Splat(low), x));
}

// A whole number plus a bias, in the low bits. The sum must not do the rounding too, since it would
// follow the caller's rounding mode.
OPZ_VECTOR_FUNCTION IntegerVector InLowBits(Vector whole, float bias) {
  return Integers(hn::Add(whole, Splat(0x1.8p23F + bias)));
}

// x = k ln 2 + rest.
struct Octaves {
  IntegerVector k;  // In the low bits, and with a bias.
  Vector rest;
};

OPZ_VECTOR_FUNCTION Octaves SplitOctaves(Vector x, float bias) {
  constexpr float kLn2Error = -0x1.05c61p-29F;
  const Vector k = hn::Round(hn::Mul(x, Splat(std::numbers::log2e_v<float>)));
  return {InLowBits(k, bias), hn::NegMulAdd(k, Splat(kLn2Error), hn::NegMulAdd(k, Splat(kLn2), x))};
}

// `scale` is a power of two.
OPZ_VECTOR_FUNCTION Vector ExpNearZero(Vector r, float scale = 1) {
  return Polynomial(r, scale, scale, scale * 0.499999881F, scale * 0.166665182F,
                    scale * 0.0416696519F, scale * 0.00836895127F, scale * 0.00137450406F);
}

// For results that are normal numbers.
OPZ_VECTOR_FUNCTION Vector ModerateExp(Vector x) {
  const auto [k, rest] = SplitOctaves(x, 0);
  return FromBits(hn::Add(Integers(ExpNearZero(rest)), hn::ShiftLeft<23>(k)));
}

OPZ_VECTOR_FUNCTION Vector PowerOfTwo(IntegerVector k_plus_bias) {
  return FromBits(hn::ShiftLeft<23>(k_plus_bias));
}

// Below 2^-152 every result is 0. With this bias, so is the last factor there: masked logits are
// common, and an underflow is slow on some processors.
inline constexpr float kLeastOctave = 152;

// x 2^k for k up to 128, in two steps since 2^k itself may be out of range.
OPZ_VECTOR_FUNCTION Vector Scaled(Vector x, IntegerVector k_plus_least_octave) {
  const IntegerVector whole = hn::ShiftLeft<23>(k_plus_least_octave);
  const IntegerVector last = MinUnsigned(whole, Integers(Splat(0x1p127F)));
  const IntegerVector first = hn::Sub(hn::Add(whole, Integers(Splat(0x1p-25F))), last);
  return hn::Mul(hn::Mul(x, FromBits(first)), FromBits(last));
}

OPZ_VECTOR_FUNCTION Vector Exp(Vector x) {
  const auto [k, rest] = SplitOctaves(Limit(x, -kLeastOctave * kLn2, 89), kLeastOctave);
  return Scaled(ExpNearZero(rest), k);
}

// Exp's bits in fewer steps, for an x that is at most 0, or a NaN. It gives 0 from about 2^-kLeast
// down.
template <int kLeast = static_cast<int>(kLeastOctave)>
OPZ_VECTOR_FUNCTION Vector ExpOfNonPositive(Vector x) {
  constexpr auto kScale = std::bit_cast<float>((254 - kLeast) << 23);
  const auto [k, rest] = SplitOctaves(hn::Max(Splat(-kLeast * kLn2), x), kLeast);
  return hn::Mul(ExpNearZero(rest, kScale), PowerOfTwo(k));
}

// 2^k (e^r - 1) + 2^k - 1, halved on the way so that k = 128 fits.
OPZ_VECTOR_FUNCTION Vector Expm1(Vector x) {
  const Mask small = hn::Lt(hn::Abs(x), Splat(0.5F));
  const Octaves split = SplitOctaves(Limit(x, -20, 89), kExponentBias - 1);
  const Vector r = hn::IfThenElse(small, x, split.rest);
  const Vector series = Polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                                   1.0F / 5040, 1.0F / 40320);
  const Vector near_zero = hn::MulAdd(hn::Mul(r, r), series, r);
  const Vector scale = PowerOfTwo(split.k);
  const Vector half = hn::MulAdd(scale, near_zero, hn::Sub(scale, Splat(0.5F)));
  return hn::IfThenElse(small, hn::CopySign(near_zero, x), hn::Add(half, half));
}

// x = 2^octaves (1 + f), and log(1 + f) = f + f^2 series.
struct LogParts {
  Vector octaves;
  Vector f;
  Vector series;
};

// For positive normal x.
OPZ_VECTOR_FUNCTION LogParts SplitLog(Vector x) {
  const auto octaves = hn::ShiftRight<23>(hn::Sub(Integers(x), Integers(Splat(2.0F / 3))));
  const Vector f = hn::Sub(FromBits(hn::Sub(Integers(x), hn::ShiftLeft<23>(octaves))), Splat(1));
  return {ToFloats(octaves), f,
          Polynomial(f, -0.5F, 0.333332062F, -0.249998137F, 0.200108513F, -0.166798532F,
                     0.13999708F, -0.121921763F, 0.14011097F, -0.128600299F)};
}

// log(2^k x) + extra.
OPZ_VECTOR_FUNCTION Vector NormalLog(Vector x, Vector k, Vector extra) {
  const auto [octaves, f, series] = SplitLog(x);
  return hn::MulAdd(hn::Add(octaves, k), Splat(kLn2),
                    hn::Add(hn::MulAdd(hn::Mul(f, f), series, extra), f));
}

// `result` where x is positive and finite, and log(x) elsewhere.
OPZ_VECTOR_FUNCTION Vector WithLogLimits(Vector x, Vector result) {
  result = hn::IfThenElse(hn::Lt(x, Splat(kInfinity)), result, x);
  result = hn::IfThenElse(hn::Lt(x, Splat(0)), NotANumber(), result);
  return hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity), result);
}

OPZ_VECTOR_FUNCTION Vector Log(Vector x) {
  const Mask denormal = hn::Lt(x, Splat(std::numeric_limits<float>::min()));
  return WithLogLimits(x, NormalLog(hn::IfThenElse(denormal, hn::Mul(x, Splat(0x1p24F)), x),
                                    hn::IfThenElseZero(denormal, Splat(-24)), Splat(0)));
}

// What rounding 1 + x lost goes back in by the derivative.
OPZ_VECTOR_FUNCTION Vector Log1p(Vector x) {
  const Vector sum = hn::Add(x, Splat(1));
  const Vector lost = hn::Div(hn::Sub(x, hn::Sub(sum, Splat(1))), sum);
  return WithLogLimits(sum, hn::CopySign(NormalLog(sum, Splat(0), lost), x));
}

OPZ_VECTOR_FUNCTION Vector Tanh(Vector x) {
  const Vector a = Limit(hn::Abs(x), 0, 10);
  const Vector square = hn::Mul(a, a);
  const Vector series = Polynomial(square, -0.333332807F, 0.133314192F, -0.0537382923F,
                                   0.0206354298F, -0.00570163503F);
  const Vector near = hn::MulAdd(hn::Mul(square, series), a, a);
  const Vector far =
      hn::Sub(Splat(1), hn::Div(Splat(2), hn::Add(ModerateExp(hn::Add(a, a)), Splat(1))));
  return hn::CopySign(hn::IfThenElse(hn::Ge(a, Splat(0.625F)), far, near), x);
}

OPZ_VECTOR_FUNCTION Vector Exp2(Vector x) {
  const Vector limited = Limit(x, -kLeastOctave, 128.25F);
  const Vector k = hn::Round(limited);
  const Vector rest = hn::Mul(hn::Sub(limited, k), Splat(kLn2));
  return Scaled(ExpNearZero(rest), InLowBits(k, kLeastOctave));
}

// factor * log(x). Each constant has two parts, so that a power of the base gives a whole number.
OPZ_VECTOR_FUNCTION Vector ScaledLog(Vector x, double factor) {
  const auto high = [](double c) { return static_cast<float>(c); };
  const auto low = [](double c) { return static_cast<float>(c - static_cast<float>(c)); };
  const double per_octave = factor * std::numbers::ln2;
  const Mask denormal = hn::Lt(x, Splat(std::numeric_limits<float>::min()));
  const auto [octaves, f, series] =
      SplitLog(hn::IfThenElse(denormal, hn::Mul(x, Splat(0x1p24F)), x));
  const Vector k = hn::Add(octaves, hn::IfThenElseZero(denormal, Splat(-24)));
  const Vector errors = hn::MulAdd(k, Splat(low(per_octave)), hn::Mul(f, Splat(low(factor))));
  const Vector tail = hn::MulAdd(hn::Mul(hn::Mul(f, f), series), Splat(high(factor)), errors);
  return WithLogLimits(
      x, hn::MulAdd(k, Splat(high(per_octave)), hn::MulAdd(f, Splat(high(factor)), tail)));
}

OPZ_VECTOR_FUNCTION Vector Log2(Vector x) { return ScaledLog(x, std::numbers::log2e); }
OPZ_VECTOR_FUNCTION Vector Log10(Vector x) { return ScaledLog(x, std::numbers::log10e); }

// A polynomial for each of four pieces, which are centred on the multiples of a width. The first
// gives erf(x) - x, and the last reaches 1 at its end.
OPZ_VECTOR_FUNCTION Vector Erf(Vector x) {
  constexpr float kWidth = 1.125F;
  constexpr std::array<std::array<float, 4>, 9> kCoefficients = {{
      {0.0F, 0.888388216F, 0.998537302F, 0.999998212F},
      {0.128379166F, 0.318273991F, 0.00714231795F, 1.27689327e-05F},
      {1.99338601e-07F, -0.358058572F, -0.0160713457F, -4.50958214e-05F},
      {-0.376133889F, 0.162448347F, 0.0217229128F, 9.27160218e-05F},
      {0.000109831279F, 0.0279949009F, -0.0190707278F, -0.000109860848F},
      {0.112036318F, -0.0612639338F, 0.0106927603F, 0.000161536984F},
      {0.00323377363F, 0.0153121315F, -0.00295231189F, -0.000305752532F},
      {-0.034290269F, 0.00932770409F, -0.00087440334F, 0.000114402435F},
      {0.00930469297F, -0.00517266011F, 0.00105259614F, 0.000192384658F},
  }};
  const Vector a = hn::Min(Splat(3.93F), hn::Abs(x));
  const Vector widths = hn::Round(hn::Mul(a, Splat(1 / kWidth)));
  const Vector t = hn::NegMulAdd(widths, Splat(kWidth), a);
  const IntegerVector piece = InLowBits(widths, 0);
  Vector series = Pick(kCoefficients[8], piece);
#pragma GCC unroll 7
  for (int power = 7; power > 0; --power) {
    series = hn::MulAdd(series, t, Pick(kCoefficients[power], piece));
  }
  // Only in the first piece is t the larger.
  const Vector size = hn::MulAdd(series, t, hn::Max(t, Pick(kCoefficients[0], piece)));
  return hn::Or(size, hn::And(x, SignBit()));
}

// (1 + 2a) exp(a^2) erfc(a) stays near 1, and is smooth in (a - 2) / (a + 2).
OPZ_VECTOR_FUNCTION Vector Erfc(Vector x) {
  const Vector a = Limit(hn::Abs(x), 0, 10.5F);
  const Vector q = hn::Div(hn::Sub(a, Splat(2)), hn::Add(a, Splat(2)));
  const Vector series = Polynomial(q, 0.276978403F, -0.0927638933F, -0.166031688F, 0.164052904F,
                                   -0.0542025939F, -0.00804158673F, 0.00863157399F, 0.00126209797F,
                                   -0.00124977715F, -0.000351455179F, 3.21585285e-05F);
  const Vector divisor = hn::MulAdd(a, Splat(2), Splat(1));
  const Vector rough = hn::Div(hn::Add(series, Splat(1)), divisor);
  // What rounding lost from that quotient and from the square goes back in.
  const Vector miss =
      hn::Add(hn::Sub(hn::NegMulAdd(hn::Add(a, a), rough, Splat(1)), rough), series);
  const Vector square = hn::Mul(a, a);
  const Vector lost = hn::MulAdd(rough, hn::NegMulAdd(a, a, square), hn::Div(miss, divisor));
  const Vector decay = Exp(hn::Neg(square));
  const Vector upper = hn::MulAdd(decay, rough, hn::Mul(decay, lost));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Sub(Splat(2), upper), upper);
}

OPZ_VECTOR_FUNCTION Vector Atanh(Vector x) {
  const Vector a = hn::Abs(x);
  const Vector twice = hn::Add(a, a);
  const Vector ratio = hn::Div(twice, hn::Sub(Splat(1), a));
  const Vector excess = hn::IfThenElse(hn::Lt(a, Splat(0.5F)), hn::MulAdd(a, ratio, twice), ratio);
  return hn::CopySign(hn::Mul(Log1p(excess), Splat(0.5F)), x);
}

inline constexpr float kHalfPi = 0x1.921fb6p0F;
inline constexpr float kHalfPiError = -0x1.777a5cp-25F;

// asin(root) = root + tail. The root is |x|, or where that is `far`, sqrt((1 - |x|) / 2).
struct Arc {
  Mask far;
  Vector root;
  Vector tail;
};

OPZ_VECTOR_FUNCTION Arc SplitArc(Vector x) {
  const Vector a = hn::Abs(x);
  const Mask far = hn::Gt(a, Splat(0.5F));
  const Vector z = hn::IfThenElse(far, hn::NegMulAdd(a, Splat(0.5F), Splat(0.5F)), hn::Mul(a, a));
  const Vector root = hn::IfThenElse(far, hn::Sqrt(z), a);
  const Vector series =
      Polynomial(z, 0.166667536F, 0.0749527663F, 0.0454714522F, 0.0241787955F, 0.0421625003F);
  return {far, root, hn::Mul(hn::Mul(z, series), root)};
}

OPZ_VECTOR_FUNCTION Vector Asin(Vector x) {
  const auto [far, root, tail] = SplitArc(x);
  const Vector steep = hn::Add(hn::NegMulAdd(root, Splat(2), Splat(kHalfPi)),
                               hn::NegMulAdd(tail, Splat(2), Splat(kHalfPiError)));
  return hn::CopySign(hn::IfThenElse(far, steep, hn::Add(root, tail)), x);
}

OPZ_VECTOR_FUNCTION Vector Acos(Vector x) {
  const auto [far, root, tail] = SplitArc(x);
  const Vector arc = hn::Add(root, tail);
  const Vector twice = hn::Add(arc, arc);
  const Vector steep =
      hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Sub(Splat(2 * kHalfPi), twice), twice);
  return hn::IfThenElse(far, steep, hn::Sub(Splat(kHalfPi), hn::CopySign(arc, x)));
}

// The angle of a point in the first quadrant.
OPZ_VECTOR_FUNCTION Vector AcuteAngle(Vector y, Vector x) {
  const Mask steep = hn::Gt(y, x);
  const Vector t = hn::Div(hn::IfThenElse(steep, x, y), hn::IfThenElse(steep, y, x));
  const Vector z = hn::Mul(t, t);
  const Vector series =
      Polynomial(z, -0.333332956F, 0.199984536F, -0.14263308F, 0.109475791F, -0.0839061067F,
                 0.0577461869F, -0.0309740175F, 0.0108082248F, -0.00177041674F);
  const Vector arc = hn::MulAdd(hn::Mul(z, series), t, t);
  return hn::IfThenElse(steep, hn::Add(hn::Sub(Splat(kHalfPi), arc), Splat(kHalfPiError)), arc);
}

OPZ_VECTOR_FUNCTION Vector Atan(Vector x) {
  return hn::CopySign(AcuteAngle(hn::Abs(x), Splat(1)), x);
}
