#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "examples/image.h"

namespace resnet18 {

// A JPEG or a PNG, told apart by its first bytes.
example::Image ReadPhoto(const std::filesystem::path& path);

// The network's input, as [side, side, 3]: a square from the middle that spans 95% of the shorter
// edge, resampled bicubically, and normalised by ImageNet's means and deviations.
std::vector<float> Preprocess(const example::Image& image, int64_t side);

}  // namespace resnet18
