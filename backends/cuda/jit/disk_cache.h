#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace opzero::cuda {

// Compiled kernels that outlive a process, one to a file. Any number of threads and processes may
// share a folder. Nothing that happens to it is an error: the worst outcome is a miss.
class DiskCache {
 public:
  static constexpr uintmax_t kDefaultCapacity = uintmax_t{256} << 20;

  // From OPZERO_CACHE_DIR, XDG_CACHE_HOME or HOME; empty if none is set.
  static std::filesystem::path DefaultFolder();

  // With an empty path it keeps nothing.
  explicit DiskCache(std::filesystem::path folder, uintmax_t capacity = kDefaultCapacity)
      : folder_(std::move(folder)), capacity_(capacity) {}

  std::optional<std::string> Find(std::string_view key) const;
  // Also removes the least recently used entries that no longer fit.
  void Store(std::string_view key, std::string_view value) const;

 private:
  std::filesystem::path PathOf(std::string_view key) const;
  void Trim() const;

  std::filesystem::path folder_;
  uintmax_t capacity_;
};

}  // namespace opzero::cuda
