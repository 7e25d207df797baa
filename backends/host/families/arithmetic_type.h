// Fewer element types for loops that only add and multiply.
#pragma once

#include <type_traits>

#include "opdev/graph/element.h"

namespace opzero::host {

// As element::VisitType, but a signed integer is visited as the unsigned one, which wraps alike.
template <typename Visitor>
decltype(auto) VisitArithmeticType(op::DataType dtype, Visitor visit) {
  return element::VisitType(dtype, [&]<typename T> {
    if constexpr (element::kIsSigned<T>) {
      return visit.template operator()<std::make_unsigned_t<T>>();
    } else {
      return visit.template operator()<T>();
    }
  });
}

template <typename T>
inline constexpr bool kIsHalf =
    std::is_same_v<T, element::Half> || std::is_same_v<T, element::BFloat16>;

template <typename T>
T Plus(T a, T b) {
  return element::Add(a, b);
}
inline element::Bool Plus(element::Bool a, element::Bool b) { return element::Or(a, b); }

template <typename T>
T Times(T a, T b) {
  return element::Mul(a, b);
}
inline element::Bool Times(element::Bool a, element::Bool b) { return element::And(a, b); }

}  // namespace opzero::host
