#include "tests/cuda_sim/source.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/match.h"

namespace opzero::cuda_sim {

void Source::DropUnusedHeaders() {
  std::map<std::string, std::string> unused = std::exchange(headers, {});
  std::vector<std::string_view> unread = {text};
  while (!unread.empty()) {
    const std::string_view includer = unread.back();
    unread.pop_back();
    std::erase_if(unused, [&](const auto& header) {
      const bool used = absl::StrContains(includer, absl::StrCat("\"", header.first, "\"")) ||
                        absl::StrContains(includer, absl::StrCat("<", header.first, ">"));
      if (used) unread.push_back(headers.insert(header).first->second);
      return used;
    });
  }
}

Digest Source::Hash() const {
  Digest digest;
  digest.Add(text);
  for (const auto& [name, header] : headers) digest.Add(name).Add(header);
  for (const std::string& option : options) digest.Add(option);
  return digest;
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace opzero::cuda_sim
