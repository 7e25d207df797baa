#include "examples/image.h"

#include <libpng16/png.h>

#include <cmath>
#include <memory>
#include <stdexcept>
#include <string>

namespace example {

Image ReadPng(const std::filesystem::path& path) {
  constexpr uint64_t kMaxPixels = uint64_t{1} << 28;
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, decltype(&png_image_free)> release(&png, png_image_free);
  const auto require = [&](bool condition, const char* problem) {
    if (!condition) throw std::runtime_error(path.string() + ": " + problem);
  };
  require(png_image_begin_read_from_file(&png, path.c_str()) != 0, png.message);
  require(uint64_t{png.height} * png.width <= kMaxPixels, "it has more than 2^28 pixels");
  png.format = PNG_FORMAT_RGB;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Image image{png.height, png.width, std::vector<uint8_t>(PNG_IMAGE_SIZE(png))};
  const png_color white{255, 255, 255};
  require(png_image_finish_read(&png, &white, image.pixels.data(), 0, nullptr) != 0, png.message);
  return image;
}

Image DrawImage(int64_t height, int64_t width) {
  Image image{height, width};
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const double radius = std::hypot(x - width / 2, y - height / 2);
      image.pixels.push_back(static_cast<uint8_t>(255 * x / width));
      image.pixels.push_back(static_cast<uint8_t>(255 * y / height));
      image.pixels.push_back(static_cast<uint8_t>(127 + 127 * std::sin(radius / 8)));
    }
  }
  return image;
}

}  // namespace example
