#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace opzero {

// Keeps two generations of entries, and drops the older when the newer is full. So a hit costs no
// bookkeeping, and what is in use survives. Entries weigh as much as their keys, since a graph's
// key grows with its plan.
template <typename T>
class BoundedCache {
 public:
  BoundedCache(size_t entries_per_generation, size_t key_bytes_per_generation)
      : max_entries_(entries_per_generation), max_key_bytes_(key_bytes_per_generation) {}

  std::shared_ptr<const T> Find(std::string_view key) {
    if (const auto entry = newer_.find(key); entry != newer_.end()) return entry->second;
    auto older = older_.extract(key);
    if (!older) return nullptr;
    Insert(std::move(older.key()), older.mapped());
    return older.mapped();
  }

  void Insert(std::string key, std::shared_ptr<const T> value) {
    if (newer_.size() >= max_entries_ || key_bytes_ >= max_key_bytes_) {
      older_ = std::exchange(newer_, {});
      key_bytes_ = 0;
    }
    key_bytes_ += key.size();
    newer_.insert_or_assign(std::move(key), std::move(value));
  }

  size_t size() const { return newer_.size() + older_.size(); }

 private:
  size_t max_entries_;
  size_t max_key_bytes_;
  size_t key_bytes_ = 0;
  absl::flat_hash_map<std::string, std::shared_ptr<const T>> newer_, older_;
};

}  // namespace opzero
