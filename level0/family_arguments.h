// A kernel family's arguments are one struct, which has the family's name as kName. Its fields
// travel in order as op::KernelCall::attributes, where a user's kernel for the family reads them,
// so a new field goes last. Each is an integer, a bool, an enum, a double, op::Dims, or a struct or
// array of these.
#pragma once

#include <bit>
#include <cstdint>
#include <ranges>
#include <type_traits>
#include <vector>

#include "boost/pfr/core.hpp"
#include "opdev/kernel.h"

namespace opzero {

// Calls `visit` with each number and list in `fields`.
template <typename Fields>
void ForEachField(Fields& fields, const auto& visit) {
  if constexpr (!std::is_aggregate_v<Fields>) {
    visit(fields);
  } else if constexpr (std::ranges::range<Fields>) {
    for (auto& entry : fields) ForEachField(entry, visit);
  } else {
    boost::pfr::for_each_field(fields, [&](auto& field) { ForEachField(field, visit); });
  }
}

template <typename Arguments>
void ForEachAttribute(const Arguments& arguments, const auto& take) {
  ForEachField(arguments, [&]<typename Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, op::Dims>) {
      take(field.size());
      for (const int64_t entry : field) take(entry);
    } else if constexpr (std::is_floating_point_v<Field>) {
      take(std::bit_cast<int64_t>(field));
    } else {
      take(static_cast<int64_t>(field));
    }
  });
}

template <typename Arguments>
std::vector<int64_t> AttributesOf(const Arguments& arguments) {
  std::vector<int64_t> attributes;
  ForEachAttribute(arguments, [&](int64_t attribute) { attributes.push_back(attribute); });
  return attributes;
}

template <typename Arguments>
Arguments ArgumentsOf(const op::KernelCall& call) {
  Arguments arguments{};
  auto next = call.attributes.begin();
  ForEachField(arguments, [&]<typename Field>(Field& field) {
    if constexpr (std::is_same_v<Field, op::Dims>) {
      for (int64_t left = *next++; left > 0; --left) field.push_back(*next++);
    } else if constexpr (std::is_floating_point_v<Field>) {
      field = std::bit_cast<Field>(*next++);
    } else {
      field = static_cast<Field>(*next++);
    }
  });
  return arguments;
}

}  // namespace opzero
