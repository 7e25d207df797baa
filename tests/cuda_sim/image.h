// The simulator's "cubin": a host object file behind a header, since loading is given no length.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace opzero::cuda_sim {

struct Image {
  int architecture;
  std::string_view object;
};

std::string PackImage(const Image& image);
// Nothing if the bytes are damaged or something else. The result points into them.
std::optional<Image> UnpackImage(const void* bytes);

}  // namespace opzero::cuda_sim
