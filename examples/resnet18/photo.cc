#include "examples/resnet18/photo.h"

#include <libexif/exif-data.h>
#include <turbojpeg.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "examples/resnet18/files.h"

namespace resnet18 {
namespace {

using example::Image;

constexpr int64_t kChannels = Image::kChannels;

// From 1, for a picture that is stored upright, to 8.
int OrientationOf(const unsigned char* jpeg, size_t size) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(jpeg, static_cast<unsigned>(size)), exif_data_unref);
  if (exif == nullptr) return 1;
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

Image Upright(const Image& stored, int orientation) {
  const bool transposed = orientation > 4;
  const bool last_column_first = std::ranges::count(std::array{2, 3, 7, 8}, orientation) > 0;
  const bool last_row_first = std::ranges::count(std::array{3, 4, 6, 7}, orientation) > 0;
  Image image = stored;
  if (transposed) std::swap(image.height, image.width);
  for (int64_t row = 0; row < stored.height; ++row) {
    for (int64_t column = 0; column < stored.width; ++column) {
      const int64_t y = last_row_first ? stored.height - 1 - row : row;
      const int64_t x = last_column_first ? stored.width - 1 - column : column;
      const int64_t target = transposed ? x * image.width + y : y * image.width + x;
      std::copy_n(&stored.pixels[(row * stored.width + column) * kChannels], kChannels,
                  &image.pixels[target * kChannels]);
    }
  }
  return image;
}

Image DecodeJpeg(const std::filesystem::path& path, const std::string& bytes) {
  const std::unique_ptr<void, decltype(&tj3Destroy)> decoder(tj3Init(TJINIT_DECOMPRESS),
                                                             tj3Destroy);
  const auto check = [&](int status) {
    if (status != 0) throw FileError(path, tj3GetErrorStr(decoder.get()));
  };
  const auto* data = reinterpret_cast<const unsigned char*>(bytes.data());
  check(tj3Set(decoder.get(), TJPARAM_STOPONWARNING, 1));
  check(tj3DecompressHeader(decoder.get(), data, bytes.size()));
  Image image{tj3Get(decoder.get(), TJPARAM_JPEGHEIGHT), tj3Get(decoder.get(), TJPARAM_JPEGWIDTH)};
  if (image.height < 1 || image.width < 1) throw FileError(path, "it holds no image");
  if (image.height * image.width > 1 << 28) throw FileError(path, "it has more than 2^28 pixels");
  image.pixels.resize(image.height * image.width * kChannels);
  check(tj3Decompress8(decoder.get(), data, bytes.size(), image.pixels.data(), 0, TJPF_RGB));
  return Upright(image, OrientationOf(data, bytes.size()));
}

// Keys' cubic, with a = -1/2.
double Cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

struct Tap {
  int64_t position;
  double weight;
};

// What each of `side` samples, `step` apart around the middle of an axis, takes from its pixels.
std::vector<std::vector<Tap>> TapsAlong(int64_t length, int64_t side, double step) {
  const double blur = std::max(step, 1.0);  // Against aliasing, when shrinking.
  std::vector<std::vector<Tap>> samples(side);
  for (int64_t i = 0; i < side; ++i) {
    const double centre =
        (static_cast<double>(length - 1) + static_cast<double>(2 * i + 1 - side) * step) / 2;
    const int64_t last = std::min(std::lround(centre + 2 * blur), length - 1);
    double total = 0;
    for (int64_t at = std::max(std::lround(centre - 2 * blur), 0L); at <= last; ++at) {
      samples[i].push_back({at, Cubic((static_cast<double>(at) - centre) / blur)});
      total += samples[i].back().weight;
    }
    for (Tap& tap : samples[i]) tap.weight /= total;
  }
  return samples;
}

}  // namespace

Image ReadPhoto(const std::filesystem::path& path) {
  const std::string bytes = ReadFile(path);
  if (bytes.starts_with("\xFF\xD8")) return DecodeJpeg(path, bytes);
  if (bytes.starts_with("\x89PNG")) return example::ReadPng(path);
  throw FileError(path, "it is neither a JPEG nor a PNG");
}

std::vector<float> Preprocess(const Image& image, int64_t side) {
  constexpr double kCrop = 0.95;
  constexpr std::array kMean = {0.485, 0.456, 0.406};
  constexpr std::array kDeviation = {0.229, 0.224, 0.225};
  const double step =
      kCrop * static_cast<double>(std::min(image.height, image.width)) / static_cast<double>(side);
  const auto columns = TapsAlong(image.width, side, step);
  std::vector<float> input;
  for (const std::vector<Tap>& rows : TapsAlong(image.height, side, step)) {
    for (const std::vector<Tap>& taps : columns) {
      for (int64_t c = 0; c < kChannels; ++c) {
        double value = 0;
        for (const Tap& row : rows) {
          const uint8_t* line = &image.pixels[row.position * image.width * kChannels + c];
          for (const Tap& tap : taps)
            value += row.weight * tap.weight * line[tap.position * kChannels];
        }
        value = std::clamp(value / 255, 0.0, 1.0);
        input.push_back(static_cast<float>((value - kMean[c]) / kDeviation[c]));
      }
    }
  }
  return input;
}

}  // namespace resnet18
