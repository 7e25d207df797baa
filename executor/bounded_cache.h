#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/hash/hash.h"
#include "executor/hash_tables.h"

namespace opzero {

// Keys are long, so each is hashed once.
struct CacheKey {
  CacheKey(std::string_view bytes) : bytes(bytes), hash(absl::HashOf(bytes)) {}

  std::string_view bytes;
  size_t hash;
};

// Keeps two generations of entries, and drops the older when the newer is full. So a hit costs no
// bookkeeping, and what is in use survives. Entries weigh as much as their keys, since a graph's
// key grows with its plan.
template <typename T>
class BoundedCache {
 public:
  BoundedCache(size_t entries_per_generation, size_t key_bytes_per_generation)
      : max_entries_(entries_per_generation), max_key_bytes_(key_bytes_per_generation) {}

  std::shared_ptr<const T> Find(const CacheKey& key) {
    if (std::shared_ptr<const T> value = FindIn(newer_, key)) return value;
    std::shared_ptr<const T> value = FindIn(older_, key);
    if (value != nullptr) Insert(key, value);
    return value;
  }

  void Insert(const CacheKey& key, std::shared_ptr<const T> value) {
    if (newer_.size() >= max_entries_ || key_bytes_ >= max_key_bytes_) {
      older_ = std::exchange(newer_, {});
      key_bytes_ = 0;
    }
    key_bytes_ += key.bytes.size();
    newer_.insert_or_assign(key.hash, Entry{std::string(key.bytes), std::move(value)});
  }

  size_t size() const { return newer_.size() + older_.size(); }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const T> value;
  };
  // By hash. Of two keys with one hash, the later replaces the earlier.
  using Generation = HashMap<size_t, Entry>;

  static std::shared_ptr<const T> FindIn(const Generation& generation, const CacheKey& key) {
    const auto entry = generation.find(key.hash);
    return entry != generation.end() && entry->second.key == key.bytes ? entry->second.value
                                                                       : nullptr;
  }

  size_t max_entries_;
  size_t max_key_bytes_;
  size_t key_bytes_ = 0;
  Generation newer_, older_;
};

}  // namespace opzero
