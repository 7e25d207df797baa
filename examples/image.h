#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace example {

struct Image {
  static constexpr int64_t kChannels = 3;

  int64_t height;
  int64_t width;
  std::vector<uint8_t> pixels;  // Row by row: red, green, blue.
};

// Any PNG of up to 2^28 pixels. What is transparent becomes white.
Image ReadPng(const std::filesystem::path& path);

// Rings over a gradient.
Image DrawImage(int64_t height, int64_t width);

}  // namespace example
