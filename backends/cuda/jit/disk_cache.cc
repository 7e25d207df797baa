#include "backends/cuda/jit/disk_cache.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/random/random.h"
#include "absl/strings/str_cat.h"
#include "opdev/process/log.h"

namespace opzero::cuda {
namespace {

namespace fs = std::filesystem;

// The folder may hold other files, which are never touched.
constexpr std::string_view kExtension = ".opzkernel";
constexpr size_t kChecksumDigits = 8;

std::string Checksum(std::string_view text) {
  return absl::StrCat(absl::Hex(static_cast<uint32_t>(absl::ComputeCrc32c(text)), absl::kZeroPad8));
}

// A file is the checksum of the rest, this, and the value. As it holds the whole key, two keys
// with one file name only displace each other.
std::string Preamble(std::string_view key) { return absl::StrCat(" ", key.size(), "\n", key); }

fs::path FromEnvironment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

fs::path DiskCache::DefaultFolder() {
  if (fs::path folder = FromEnvironment("OPZERO_CACHE_DIR"); !folder.empty()) return folder;
  // XDG says to ignore a relative path.
  if (const fs::path base = FromEnvironment("XDG_CACHE_HOME"); base.is_absolute()) {
    return base / "opzero/kernels";
  }
  const fs::path home = FromEnvironment("HOME");
  return home.empty() ? home : home / ".cache/opzero/kernels";
}

fs::path DiskCache::PathOf(std::string_view key) const {
  return folder_ / absl::StrCat(Checksum(key), "-", key.size(), kExtension);
}

std::optional<std::string> DiskCache::Find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = PathOf(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  const std::string preamble = Preamble(key);
  if (error || size > capacity_ || size < kChecksumDigits + preamble.size()) return std::nullopt;

  std::string contents(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(contents.data(), std::ssize(contents))) return std::nullopt;
  const std::string_view body = std::string_view(contents).substr(kChecksumDigits);
  if (!contents.starts_with(Checksum(body)) || !body.starts_with(preamble)) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return std::string(body.substr(preamble.size()));
}

void DiskCache::Store(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  std::error_code error;
  // What is read from here is run, so others should not be able to write to it.
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);

  // Renamed once it is whole. It has the extension so that Trim clears what a crash leaves.
  absl::BitGen random;
  const fs::path draft =
      folder_ / absl::StrCat("draft-", absl::Hex(absl::Uniform<uint64_t>(random)), kExtension);
  const std::string body = absl::StrCat(Preamble(key), value);
  std::ofstream file(draft, std::ios::binary);
  file << Checksum(body) << body;
  file.close();
  if (file) fs::rename(draft, PathOf(key), error);
  if (!file || error) {
    Log().info("cannot write to the kernel cache {}", folder_.string());
    fs::remove(draft, error);
  }
  Trim();
}

void DiskCache::Trim() const {
  struct Entry {
    fs::file_time_type used;
    uintmax_t size;
    fs::path path;
  };
  std::vector<Entry> entries;
  uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    if (file->path().extension() != kExtension) continue;
    std::error_code gone;
    const uintmax_t size = file->file_size(gone);
    if (gone) continue;
    entries.push_back({file->last_write_time(gone), size, file->path()});
    total += size;
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry& entry : entries) {
    if (total <= capacity_) break;
    fs::remove(entry.path, error);
    total -= entry.size;
  }
}

}  // namespace opzero::cuda
