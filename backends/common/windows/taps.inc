// Which elements of the input a result reads. The host and NVRTC both compile this text, so it
// includes nothing.

// How windows move along the height or the width.
struct Sweep {
  int64_t length;  // Of the input.
  int64_t windows;
  int64_t extent;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  bool adaptive;  // Only the first two fields and the dilation then count.
  bool weighs_padding;
};

// A window's taps inside the input, and what it contributes to the divisor of an average.
struct Taps {
  int64_t first;
  int64_t count;
  int64_t weight;
};

inline Taps TapsOf(const Sweep& sweep, int64_t window) {
  if (sweep.adaptive) {
    const int64_t first = window * sweep.length / sweep.windows;
    const int64_t count = ((window + 1) * sweep.length - 1) / sweep.windows + 1 - first;
    return {first, count, count};
  }
  const auto clipped = [](int64_t position, int64_t limit) {
    return position < limit ? position : limit;
  };
  const auto taps_in = [&](int64_t span) {
    if (span <= 0) return int64_t{0};
    return sweep.dilation == 1 ? span : (span - 1) / sweep.dilation + 1;
  };
  const int64_t start = window * sweep.stride - sweep.before;
  const int64_t end = start + sweep.extent;
  const int64_t first = start + taps_in(-start) * sweep.dilation;
  const int64_t count = taps_in(clipped(end, sweep.length) - first);
  return {first, count,
          sweep.weighs_padding ? clipped(end, sweep.length + sweep.after) - start : count};
}

// PyTorch's choice of a nearest neighbour depends on the rounding of a float32 scale.
struct Resizing {
  int64_t length;  // Of the input.
  float scale;
};

inline int64_t NearestOf(const Resizing& resizing, int64_t position) {
  const auto source = static_cast<int64_t>(static_cast<float>(position) * resizing.scale);
  return source < resizing.length ? source : resizing.length - 1;
}
