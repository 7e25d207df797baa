// Runs the operator of prepare_image.cc on a PNG, and checks it against a plain loop.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <span>

#include "examples/image.h"
#include "examples/prepare_image.h"
#include "examples/support.h"

namespace {

using example::Image;

// ImageNet's (value / 255 - mean) / deviation, as a scale and a shift.
const std::vector<float> kScale = {1 / (255 * 0.229F), 1 / (255 * 0.224F), 1 / (255 * 0.225F)};
const std::vector<float> kShift = {-0.485F / 0.229F, -0.456F / 0.224F, -0.406F / 0.225F};

// The largest square in the middle, and the border around it.
struct Frame {
  explicit Frame(const Image& image)
      : side(std::min(image.height, image.width)),
        top((image.height - side) / 2),
        left((image.width - side) / 2),
        border(std::min<int64_t>(4, side - 1)),
        padded(side + 2 * border) {}

  int64_t Reflect(int64_t position) const {
    return side - 1 - std::abs(side - 1 - std::abs(position - border));
  }

  int64_t side, top, left, border, padded;
};

bool MatchesPlainLoop(const Image& image, const Frame& frame, std::span<const float> out,
                      std::span<const float> means) {
  int64_t wrong_pixels = 0;
  double worst_mean = 0;
  auto next = out.begin();
  for (int64_t c = 0; c < Image::kChannels; ++c) {
    double sum = 0;
    for (int64_t y = 0; y < frame.padded; ++y) {
      for (int64_t x = 0; x < frame.padded; ++x) {
        const int64_t pixel =
            (frame.top + frame.Reflect(y)) * image.width + frame.left + frame.Reflect(x);
        const float expected =
            static_cast<float>(image.pixels[pixel * Image::kChannels + c]) * kScale[c] + kShift[c];
        wrong_pixels += *next++ == expected ? 0 : 1;
        sum += expected;
      }
    }
    const double error =
        std::abs(means[c] - sum / static_cast<double>(frame.padded * frame.padded));
    if (std::isnan(error) || error > worst_mean) worst_mean = error;
  }
  const bool passed = wrong_pixels == 0 && worst_mean < 1e-5;
  std::cout << "check:     " << (passed ? "passed" : "FAILED") << ": " << wrong_pixels << " of "
            << out.size() << " values differ from a plain loop's, and the means by at most "
            << worst_mean << '\n';
  return passed;
}

double BestMicroseconds(const example::Call& call) {
  std::chrono::duration<double, std::micro> best = std::chrono::hours(1);
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    call.Run();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

bool Prepare(const Image& image) {
  const Frame frame(image);
  const example::ByteTensor pixels({image.height, image.width, Image::kChannels}, image.pixels);
  const example::FloatTensor scale({Image::kChannels}, kScale);
  const example::FloatTensor shift({Image::kChannels}, kShift);
  const example::FloatTensor out({1, Image::kChannels, frame.padded, frame.padded});
  const example::FloatTensor means({Image::kChannels});
  const int64_t box[] = {frame.top, frame.left, frame.side, frame.side};
  const std::unique_ptr<aclIntArray, decltype(&aclDestroyIntArray)> crop(aclCreateIntArray(box, 4),
                                                                         aclDestroyIntArray);

  const example::Call call(aclnnPrepareImageGetWorkspaceSize, pixels, crop.get(), scale, shift,
                           frame.border, out, means);
  std::cout << call.plan() << "\nimage:     " << image.width << " x " << image.height << " to "
            << frame.padded << " x " << frame.padded << "\nlaunches:  " << call.launch_count()
            << "\nworkspace: " << call.workspace_size() << " bytes\ntime:      " << std::flush;
  std::cout << BestMicroseconds(call) << " us, the best of 5 runs on " << opzGetFlavor() << '\n';
  if (!example::FlavorComputes()) {
    std::cout << "check:     none, since this flavor computes nothing\n";
    return true;
  }
  const std::vector<float> mean = means.Download();
  std::cout << "means:     " << mean[0] << ' ' << mean[1] << ' ' << mean[2] << '\n';
  return MatchesPlainLoop(image, frame, out.Download(), mean);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 2) {
    std::cerr << "usage: quickstart [photo.png]\n";
    return 2;
  }
  try {
    // `bazel run` starts elsewhere, and says here where the user was.
    const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
    const std::filesystem::path start = folder != nullptr ? folder : "";
    return Prepare(argc == 2 ? example::ReadPng(start / argv[1]) : example::DrawImage(480, 640))
               ? 0
               : 1;
  } catch (const std::exception& error) {
    std::cerr << "quickstart: " << error.what() << '\n';
    return 1;
  }
}
