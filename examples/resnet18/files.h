#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

namespace resnet18 {

// A message that starts with the file's path.
class FileError : public std::runtime_error {
 public:
  FileError(const std::filesystem::path& path, const std::string& problem)
      : std::runtime_error(path.string() + ": " + problem) {}
};

// The whole of a regular file of up to 1 GiB.
std::string ReadFile(const std::filesystem::path& path);

}  // namespace resnet18
