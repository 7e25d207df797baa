#include "backends/host/threading/process.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace opzero::host {
namespace {

using std::string_view;

// The start of a file, or nothing if it cannot be read.
class FileText {
 public:
  FileText(const char* root, const char* mount, string_view group, const char* name) {
    std::snprintf(bytes_.data(), bytes_.size(), "%s%s%.*s/%s", root, mount,
                  static_cast<int>(group.size()), group.data(), name);
    const int file = open(bytes_.data(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    size_ = std::max<ssize_t>(read(file, bytes_.data(), bytes_.size()), 0);
    close(file);
  }

  string_view text() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, PATH_MAX> bytes_;
  size_t size_ = 0;
};

// Zero if that word is missing or no number.
int64_t NumberAt(string_view words, int position) {
  for (const string_view word : absl::StrSplit(words, ' ')) {
    int64_t number = 0;
    if (position-- == 0) return absl::SimpleAtoi(word, &number) ? number : 0;
  }
  return 0;
}

int Cores(int64_t quota, int64_t period) {
  if (quota <= 0 || period <= 0) return kNoQuota;
  return static_cast<int>(std::clamp<int64_t>((quota + period / 2) / period, 1, kNoQuota));
}

int QuotaOfVersion1(const char* root, string_view group) {
  const auto number = [&](const char* name) {
    return NumberAt(FileText(root, "/sys/fs/cgroup/cpu", group, name).text(), 0);
  };
  const int64_t quota = number("cpu.cfs_quota_us");
  return quota > 0 ? Cores(quota, number("cpu.cfs_period_us")) : kNoQuota;
}

int QuotaOfVersion2(const char* root, string_view group) {
  const FileText limit(root, "/sys/fs/cgroup", group, "cpu.max");
  return Cores(NumberAt(limit.text(), 0), NumberAt(limit.text(), 1));
}

bool ListsCpu(string_view controllers) {
  const auto names = absl::StrSplit(controllers, ',');
  return std::find(names.begin(), names.end(), "cpu") != names.end();
}

}  // namespace

int QuotaInCores(const char* root) {
  int cores = kNoQuota;
  const FileText groups(root, "/proc/self", "", "cgroup");
  for (const string_view line : absl::StrSplit(groups.text(), '\n', absl::SkipEmpty())) {
    const std::array<string_view, 3> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    auto [hierarchy, controllers, group] = fields;
    if (!controllers.empty() && !ListsCpu(controllers)) continue;
    const auto quota_of = controllers.empty() ? QuotaOfVersion2 : QuotaOfVersion1;
    // A container may have its own group mounted as the top one, whatever the path says.
    for (; group.size() > 1 && group.starts_with('/'); group = group.substr(0, group.rfind('/'))) {
      cores = std::min(cores, quota_of(root, group));
    }
    cores = std::min(cores, quota_of(root, ""));
  }
  return cores;
}

bool IsSurelyUnforked() {
  constexpr int kFlagsAfterName = 7;
  constexpr int64_t kForkedWithoutExec = 0x40;  // PF_FORKNOEXEC
  const FileText status("", "/proc/self", "", "stat");
  const size_t name_end = status.text().rfind(')');
  if (name_end == string_view::npos) return false;
  // Emulations of Linux report no flags at all.
  const int64_t flags = NumberAt(status.text().substr(name_end), kFlagsAfterName);
  return flags != 0 && (flags & kForkedWithoutExec) == 0;
}

}  // namespace opzero::host
