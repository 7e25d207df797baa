#include "tests/cuda_sim/image.h"

#include <cstring>

#include "tests/cuda_sim/digest.h"

namespace opzero::cuda_sim {
namespace {

constexpr std::string_view kMagic = "opzero cuda_sim\n";

struct Header {
  int64_t architecture;
  uint64_t size;
  // Lets the size be trusted before that many bytes are read.
  uint64_t inverted_size;
  uint64_t checksum;
};

}  // namespace

std::string PackImage(const Image& image) {
  const Header header = {image.architecture, image.object.size(), ~image.object.size(),
                         Digest().Add(image.object).high()};
  return absl::StrCat(kMagic,
                      std::string_view(reinterpret_cast<const char*>(&header), sizeof header),
                      image.object);
}

std::optional<Image> UnpackImage(const void* bytes) {
  const auto* text = static_cast<const char*>(bytes);
  if (std::strncmp(text, kMagic.data(), kMagic.size()) != 0) return std::nullopt;
  Header header;
  std::memcpy(&header, text + kMagic.size(), sizeof header);
  if (header.size != ~header.inverted_size) return std::nullopt;
  const std::string_view object(text + kMagic.size() + sizeof header, header.size);
  if (Digest().Add(object).high() != header.checksum) return std::nullopt;
  return Image{static_cast<int>(header.architecture), object};
}

}  // namespace opzero::cuda_sim
