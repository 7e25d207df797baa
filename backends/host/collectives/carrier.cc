#include "backends/host/collectives/carrier.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <span>

#include "backends/host/matrices/matrix.h"

namespace opzero::host {
namespace {

// Its own inverse.
template <typename Integer>
Integer Ordered(Integer bits) {
  return bits < 0 ? bits ^ std::numeric_limits<Integer>::max() : bits;
}

// The extreme integers stand for NaNs, so a NaN wins.
template <typename Float, typename Integer>
void Order(std::byte* data, uint64_t count, bool wants_largest) {
  using Limits = std::numeric_limits<Integer>;
  const Integer winner = wants_largest ? Limits::max() : Limits::min();
  for (Integer& bits : std::span(reinterpret_cast<Integer*>(data), count)) {
    bits = std::isnan(std::bit_cast<Float>(bits)) ? winner : Ordered(bits);
  }
}

template <typename Integer>
void Restore(std::byte* data, uint64_t count) {
  for (Integer& bits : std::span(reinterpret_cast<Integer*>(data), count)) bits = Ordered(bits);
}

template <typename Float>
void ReplaceNans(void* data, uint64_t count) {
  for (Float& x : std::span(static_cast<Float*>(data), count)) {
    x = std::isnan(x) ? std::numeric_limits<Float>::quiet_NaN() : x;
  }
}

Matrix RowOf(const void* data, op::DataType dtype) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), dtype, 0, 1};
}

}  // namespace

Carrier::Carrier(op::DataType dtype, collectives::Reduction reduction)
    : dtype_(dtype),
      wants_largest_(reduction == collectives::Reduction::kMax),
      is_widened_(op::kHalfTypes.Contains(dtype)),
      is_ordered_(op::kFloatTypes.Contains(dtype) && reduction >= collectives::Reduction::kMax) {}

ucc_datatype_t Carrier::type() const {
  const bool is_double = size() == sizeof(double);
  if (is_ordered_) return is_double ? UCC_DT_INT64 : UCC_DT_INT32;
  if (op::kFloatTypes.Contains(dtype_)) return is_double ? UCC_DT_FLOAT64 : UCC_DT_FLOAT32;
  constexpr std::array kSigned = {UCC_DT_INT8, UCC_DT_INT16, UCC_DT_INT32, UCC_DT_INT64};
  constexpr std::array kUnsigned = {UCC_DT_UINT8, UCC_DT_UINT16, UCC_DT_UINT32, UCC_DT_UINT64};
  return (op::kSignedTypes.Contains(dtype_) ? kSigned : kUnsigned).at(std::countr_zero(size()));
}

void Carrier::Pack(std::byte* to, const void* from, uint64_t count) const {
  if (count == 0) return;
  if (is_widened_) {
    LoadMatrix({reinterpret_cast<float*>(to), 0}, RowOf(from, dtype_),
               {1, static_cast<int64_t>(count)});
  } else {
    std::memcpy(to, from, count * size());
  }
  if (!is_ordered_) return;
  size() == sizeof(double) ? Order<double, int64_t>(to, count, wants_largest_)
                           : Order<float, int32_t>(to, count, wants_largest_);
}

void Carrier::Unpack(void* to, std::byte* from, uint64_t count) const {
  if (count == 0) return;
  if (is_ordered_)
    size() == sizeof(double) ? Restore<int64_t>(from, count) : Restore<int32_t>(from, count);
  if (is_widened_) {
    StoreMatrix(RowOf(to, dtype_), {reinterpret_cast<float*>(from), 0},
                {1, static_cast<int64_t>(count)});
  } else {
    std::memcpy(to, from, count * size());
  }
}

void Carrier::MakeNansAlike(void* carried, uint64_t count) const {
  if (type() == UCC_DT_FLOAT32) ReplaceNans<float>(carried, count);
  if (type() == UCC_DT_FLOAT64) ReplaceNans<double>(carried, count);
}

}  // namespace opzero::host
