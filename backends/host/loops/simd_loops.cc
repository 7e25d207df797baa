// The other float32 primitives that are worth a loop of their own. The rest get plain loops.
#include "backends/host/loops/providers.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/loops/simd_loops.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/loops/simd_loop-inl.h"
#include "backends/host/loops/simd_math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
#if OPZ_SIMD
namespace {

using op::Primitive;

HWY_INLINE Vector Abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector Sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector Floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector Ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector Trunc(Vector x) { return hn::Trunc(x); }
HWY_INLINE Vector Round(Vector x) { return hn::Round(x); }
HWY_INLINE Vector Fma(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }

}  // namespace

LoopFunction FloatLoop(const Signature& signature) {
  switch (signature.primitive) {
#define OPZ_CASE(name, ...) \
  case Primitive::k##name:  \
    return SimdLoop<name, __VA_ARGS__>
#define OPZ_UNARY_CASE(name) OPZ_CASE(name, float, float);
    OPZ_VECTOR_FUNCTIONS(OPZ_UNARY_CASE)
#undef OPZ_UNARY_CASE
    OPZ_CASE(Abs, float, float);
    OPZ_CASE(Sqrt, float, float);
    OPZ_CASE(Sin, float, float);
    OPZ_CASE(Cos, float, float);
    OPZ_CASE(Tan, float, float);
    OPZ_CASE(Sinh, float, float);
    OPZ_CASE(Cosh, float, float);
    OPZ_CASE(Asinh, float, float);
    OPZ_CASE(Acosh, float, float);
    OPZ_CASE(Floor, float, float);
    OPZ_CASE(Ceil, float, float);
    OPZ_CASE(Trunc, float, float);
    OPZ_CASE(Round, float, float);
    OPZ_CASE(Pow, float, float, float);
    OPZ_CASE(Rem, float, float, float);
    OPZ_CASE(Atan2, float, float, float);
    OPZ_CASE(Hypot, float, float, float);
    OPZ_CASE(Fma, float, float, float, float);
#undef OPZ_CASE
    case Primitive::kMin:
      return SimdLoop<Minimum, float, float, float>;
    default:
      return nullptr;
  }
}

int FloatLanes() { return kLanes; }
#else
int FloatLanes() { return 1; }
LoopFunction FloatLoop(const Signature& /*signature*/) { return nullptr; }
#endif

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(FloatLoop);
HWY_EXPORT(FloatLanes);

int SimdLanes() { return HWY_DYNAMIC_DISPATCH(FloatLanes)(); }

LoopFunction FindSimdLoop(const Signature& signature) {
  if (signature.in[signature.arity() - 1] != op::DataType::kFloat32) return nullptr;
  return HWY_DYNAMIC_DISPATCH(FloatLoop)(signature);
}

}  // namespace opzero::host
#endif
