// The commonest float32 primitives, with 16-bit inputs and outputs converted in the same loop.
#include "backends/host/loops/providers.h"
#include "backends/host/loops/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/loops/simd_arithmetic.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "backends/host/loops/simd_loop-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
#if OPZ_SIMD
namespace {

HWY_INLINE Vector ProductThenSum(Vector a, Vector b, Vector c) { return Sum(Product(a, b), c); }

// Chooses the types of the output and then of each input, after those already `Chosen`. A loop
// never mixes the two 16-bit types.
template <auto kFunction, int kArity, typename... Chosen>
LoopFunction Choose(const Signature& signature) {
  constexpr int kCount = sizeof...(Chosen);
  if constexpr (kCount == kArity + 1) {
    return SimdLoop<kFunction, Chosen...>;
  } else {
    const op::DataType next = kCount == 0 ? signature.out : signature.in[std::max(kCount - 1, 0)];
    if (next == op::DataType::kFloat32) {
      return Choose<kFunction, kArity, Chosen..., float>(signature);
    }
    if constexpr (!(std::is_same_v<Chosen, BFloat16> || ...)) {
      if (next == op::DataType::kFloat16) {
        return Choose<kFunction, kArity, Chosen..., Half>(signature);
      }
    }
    if constexpr (!(std::is_same_v<Chosen, Half> || ...)) {
      if (next == op::DataType::kBFloat16) {
        return Choose<kFunction, kArity, Chosen..., BFloat16>(signature);
      }
    }
    return nullptr;
  }
}

}  // namespace

LoopFunction Arithmetic(const Signature& signature) {
  switch (signature.primitive) {
    case op::Primitive::kNeg:
      return Choose<Negation, 1>(signature);
    case op::Primitive::kAdd:
      return Choose<Sum, 2>(signature);
    case op::Primitive::kSub:
      return Choose<Difference, 2>(signature);
    case op::Primitive::kMul:
      return signature.then_add ? Choose<ProductThenSum, 3>(signature)
                                : Choose<Product, 2>(signature);
    case op::Primitive::kDiv:
      return Choose<Quotient, 2>(signature);
    case op::Primitive::kMax:
      return Choose<Maximum, 2>(signature);
    default:
      return nullptr;
  }
}
#else
LoopFunction Arithmetic(const Signature& /*signature*/) { return nullptr; }
#endif

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {

HWY_EXPORT(Arithmetic);

LoopFunction FindSimdArithmetic(const Signature& signature) {
  return HWY_DYNAMIC_DISPATCH(Arithmetic)(signature);
}

}  // namespace opzero::host
#endif
