// The parameter of our own kernels for products and convolutions. The host and NVRTC both compile
// this text, after fused/parameters.inc and actions.inc.

constexpr int kSpaceAxes = 3;
constexpr int kPlaceAxes = kSpaceAxes + 1;
constexpr int kBatchAxes = kMaxAxes - 1;

// A block of the tiled kernel computes a square of this side.
constexpr int kTileSide = 64;
// The most rows that a warp of the few-rows kernel computes.
constexpr int kFewRows = 8;

enum class Storage : uint8_t { kFloat32, kFloat16, kBFloat16 };

// Numbers the combinations of some axes. The innermost comes first, here and in strides.
template <int kCapacity>
struct Axes {
  int64_t count;
  int32_t rank;
  Divisor extents[kCapacity];
};

struct Term {
  void* address;
  Storage storage;
  int64_t batch[kBatchAxes];
  int64_t row[kPlaceAxes];
  int64_t depth[kPlaceAxes];
  int64_t column;
};

// Along a spatial axis, a convolution reads `a` at (row * row_step + depth * depth_step + shift) /
// spacing, with that axis's coordinates. It reads 0 unless that is a whole number within `length`.
struct Window {
  int64_t row_step;
  int64_t depth_step;
  int64_t shift;
  Divisor spacing;
  int64_t length;
  int64_t stride;
};

struct Step {
  Action action;
  Term term;
};

// out[batch, row, column] is the sum over depth of a[batch, row, depth] b[batch, depth, column],
// after the epilogue.
struct Contraction {
  Axes<kBatchAxes> batches;
  Axes<kPlaceAxes> rows;
  Axes<kPlaceAxes> depths;
  int64_t columns;
  Term a, b, out;
  Window windows[kSpaceAxes];
  int32_t step_count;
  Step steps[kMostActions];

  // A launch covers some of the batches, each cut into row_parts by column_parts pieces.
  int64_t first_batch;
  int64_t pieces;
  Divisor row_parts;
  Divisor column_parts;

  // Whether neighbouring threads take neighbouring depths of each factor, and rows of the output.
  bool a_along_depth, b_along_depth, out_along_rows;
  // 2^team_bits threads share a sum.
  int32_t team_bits;
};
