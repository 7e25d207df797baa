#include "tests/cuda_sim/compile_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "tests/cuda_sim/files.h"

namespace opzero::cuda_sim {
namespace {

namespace fs = std::filesystem;

std::string Checksum(Digest key, std::string_view value) { return key.Add(value).Hex(); }

// The entries are code that we will run, and the parent may be open to all.
bool MakePrivateFolder(const fs::path& folder) {
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status = {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

CompileCache::CompileCache(const fs::path& parent, size_t max_entries) {
  const fs::path folder = parent / absl::StrCat("opzero-sim-", geteuid());
  if (parent.empty() || !MakePrivateFolder(folder)) return;
  folder_ = folder;
  DropLeastRecentlyUsed(max_entries);
}

void CompileCache::DropLeastRecentlyUsed(size_t max_entries) const {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, std::string>> entries;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    entries.emplace_back(fs::file_time_type(), entry->path());
  }
  if (entries.size() <= max_entries) return;
  for (auto& [time, path] : entries) time = fs::last_write_time(path, error);
  std::ranges::sort(entries, std::greater());
  for (size_t i = max_entries / 2; i < entries.size(); ++i) fs::remove(entries[i].second, error);
}

std::optional<std::string> CompileCache::Find(const Digest& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = folder_ / key.Hex();
  const std::string entry = ReadFile(path);
  std::string value = entry.substr(std::min(entry.size(), key.Hex().size()));
  if (!entry.starts_with(Checksum(key, value))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return value;
}

void CompileCache::Store(const Digest& key, std::string_view value) const {
  if (folder_.empty()) return;
  // Not the process id, which sandboxed tests have in common.
  const fs::path draft = folder_ / absl::StrCat(key.Hex(), ".", std::random_device()());
  std::error_code error;
  if (WriteFile(draft, absl::StrCat(Checksum(key, value), value))) {
    fs::rename(draft, folder_ / key.Hex(), error);
  }
  fs::remove(draft, error);
}

}  // namespace opzero::cuda_sim
