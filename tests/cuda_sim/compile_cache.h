// Results of compilation, shared by every process of one user. Whatever goes wrong with it costs
// only a compilation.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tests/cuda_sim/digest.h"

namespace opzero::cuda_sim {

class CompileCache {
 public:
  // Uses a folder of its own inside `parent`, or keeps nothing if that is empty.
  explicit CompileCache(const std::filesystem::path& parent, size_t max_entries = 16'384);

  std::optional<std::string> Find(const Digest& key) const;
  void Store(const Digest& key, std::string_view value) const;

 private:
  void DropLeastRecentlyUsed(size_t max_entries) const;

  std::filesystem::path folder_;
};

}  // namespace opzero::cuda_sim
