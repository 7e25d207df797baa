#include "backends/host/families/sort_words.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "backends/host/loops/simd_targets.h"
#include "opdev/graph/element.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/host/families/sort_words.cc"
#include "hwy/foreach_target.h"
// The per-target headers must come after foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace opzero::host::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename D, typename Bits = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> Keys(D d, const KeyRule& rule, hn::Vec<D> bits) {
  if (sizeof(Bits) > 1 && rule.infinity != 0) {
    // Sign and magnitude become a signed integer, in which the two zeros are one.
    const hn::RebindToSigned<D> di;
    const auto highest = hn::Set(di, hwy::LimitsMax<hn::TFromD<decltype(di)>>());
    const auto magnitude = hn::And(hn::BitCast(di, bits), highest);
    const auto is_nan =
        hn::Gt(magnitude, hn::BitCast(di, hn::Set(d, static_cast<Bits>(rule.infinity))));
    const auto number =
        hn::IfNegativeThenElse(hn::BitCast(di, bits), hn::Neg(magnitude), magnitude);
    bits = hn::BitCast(d, hn::IfThenElse(is_nan, highest, number));
  } else if (sizeof(Bits) == 1 && rule.is_bool) {
    bits = hn::Min(bits, hn::Set(d, 1));
  }
  return hn::Xor(bits, hn::Set(d, static_cast<Bits>(rule.flipped)));
}

template <typename Bits, typename Word>
int64_t Pack(const KeyRule& key_rule, const std::byte* elements, int64_t first, int64_t count,
             const Word* bound, Word* words) {
  const hn::CappedTag<Bits, 64> d;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(d));
  // A copy, which stores to `words` cannot alias.
  const KeyRule rule = key_rule;
  const auto* in = reinterpret_cast<const Bits*>(elements);
  std::array<Bits, kLanes> keys;
  const auto word = [&](int64_t at, int64_t lane) {
    return Word{keys[lane]} << kPositionBits<Word> | static_cast<uint64_t>(first + at + lane);
  };
  const int64_t whole = count - count % kLanes;

  if (bound == nullptr) {
    for (int64_t at = 0; at < whole; at += kLanes) {
      hn::StoreU(Keys(d, rule, hn::LoadU(d, in + at)), d, keys.data());
      for (int64_t lane = 0; lane < kLanes; ++lane) words[at + lane] = word(at, lane);
    }
    if (whole == count) return count;
    hn::StoreU(Keys(d, rule, hn::LoadN(d, in + whole, count - whole)), d, keys.data());
    for (int64_t lane = 0; lane < count % kLanes; ++lane) words[whole + lane] = word(whole, lane);
    return count;
  }

  const auto limit = hn::Set(d, static_cast<Bits>(*bound >> kPositionBits<Word>));
  int64_t written = 0;
  const auto keep = [&](int64_t at, hn::Vec<decltype(d)> found, uint64_t lanes) HWY_ATTR {
    hn::StoreU(found, d, keys.data());
    for (; lanes != 0; lanes &= lanes - 1) words[written++] = word(at, std::countr_zero(lanes));
  };
  for (int64_t at = 0; at < whole; at += kLanes) {
    const auto found = Keys(d, rule, hn::LoadU(d, in + at));
    const uint64_t lanes = hn::BitsFromMask(d, hn::Lt(found, limit));
    if (lanes != 0) [[unlikely]]
      keep(at, found, lanes);
  }
  if (whole != count) {
    const auto found = Keys(d, rule, hn::LoadN(d, in + whole, count - whole));
    keep(whole, found,
         hn::BitsFromMask(d, hn::And(hn::Lt(found, limit), hn::FirstN(d, count - whole))));
  }
  return written;
}

template <typename Word>
PackFunction<Word> PackOfUpTo4Bytes(int size) {
  if (size == 1) return Pack<uint8_t, Word>;
  return size == 2 ? Pack<uint16_t, Word> : Pack<uint32_t, Word>;
}

}  // namespace

PackFunction<NarrowWord> NarrowPack(int size) { return PackOfUpTo4Bytes<NarrowWord>(size); }

PackFunction<WideWord> WidePack(int size) {
  return size == 8 ? Pack<uint64_t, WideWord> : PackOfUpTo4Bytes<WideWord>(size);
}

}  // namespace opzero::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opzero::host {
namespace {

uint64_t InfinityOf(op::DataType dtype) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  switch (dtype) {
    case op::DataType::kFloat16:
      return element::ToHalf(kInfinity).bits;
    case op::DataType::kBFloat16:
      return element::ToBFloat16(kInfinity).bits;
    case op::DataType::kFloat32:
      return std::bit_cast<uint32_t>(kInfinity);
    case op::DataType::kFloat64:
      return std::bit_cast<uint64_t>(double{kInfinity});
    default:
      return 0;
  }
}

}  // namespace

KeyRule KeyRule::For(op::DataType dtype, bool descending) {
  const bool is_signed = (op::kSignedTypes | op::kFloatTypes).Contains(dtype);
  const uint64_t sign = is_signed ? uint64_t{1} << (op::BitsOf(dtype) - 1) : 0;
  return {dtype == op::DataType::kBool, InfinityOf(dtype), descending ? ~sign : sign};
}

HWY_EXPORT(NarrowPack);
HWY_EXPORT(WidePack);

template <>
PackFunction<NarrowWord> FindPack(int size) {
  return HWY_DYNAMIC_DISPATCH(NarrowPack)(size);
}

template <>
PackFunction<WideWord> FindPack(int size) {
  return HWY_DYNAMIC_DISPATCH(WidePack)(size);
}

}  // namespace opzero::host
#endif
