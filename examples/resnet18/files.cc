#include "examples/resnet18/files.h"

#include <fstream>

namespace resnet18 {

std::string ReadFile(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw FileError(path, error.message());
  if (size > uintmax_t{1} << 30) throw FileError(path, "it is larger than 1 GiB");
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    throw FileError(path, "it cannot be read");
  }
  return bytes;
}

}  // namespace resnet18
