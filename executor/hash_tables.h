// Abseil's tables are left corrupt when an allocation throws, and a call must survive that.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "absl/hash/hash.h"

namespace opzero {

template <typename Key, typename T>
using HashMap = std::unordered_map<Key, T, absl::Hash<Key>>;

template <typename Key>
using HashSet = std::unordered_set<Key, absl::Hash<Key>>;

}  // namespace opzero
