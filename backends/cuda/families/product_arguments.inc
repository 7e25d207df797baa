// The parameters of the attention and quantised matmul kernels. The host and NVRTC both compile
// this text, after fused/parameters.inc.

// A block multiplies square tiles of this side, and a thread loads a run of a tile's row.
constexpr int kProductSide = 64;
constexpr int kProductRun = 16;

// For small operands, whose dtype is not worth a kernel of its own.
enum class FloatFormat : uint8_t { kHalf, kBrain, kSingle };

// The address is null if it is absent. For the bias and the mask, an element is a key.
struct HeadTensor {
  void* address;
  int64_t batch, head, token, element;
};

// The most rows that AttendFew takes: one for each warp.
constexpr int kFewQueryRows = 8;
constexpr int kLargestHead = 1024;
constexpr int kCopiesOfStatistic = 8;

// What a part leaves for a row: these two, and then the sums of the weighted values.
enum PartialEntry : uint8_t { kPartialMaximum, kPartialTotal, kPartialSums };

enum SpanEntry : uint8_t { kSpanFirstQuery, kSpanQueries, kSpanFirstKey, kSpanKeys };

// The rows of a head of keys are `group` query heads of one token, then those of the next.
struct AttentionArguments {
  HeadTensor query, key, value, bias, mask, out, lse, maxima, totals;
  FloatFormat bias_format;
  Divisor kv_heads;
  Divisor group;
  Divisor rows;
  int64_t all_rows;
  int64_t keys;
  int32_t key_size;
  int32_t value_size;
  float scale;
  // Token i sees the keys from i - before to i + after.
  int64_t before, after;
  bool from_end;

  // As in AttentionProblem. The addresses are null if these are absent.
  const int32_t* spans;
  int64_t batches;
  int64_t queries;
  bool ragged;
  HeadTensor pages;
  Divisor page_size;
  int64_t page_count;
  uint32_t* fault;
  uint32_t fault_code;

  // Every key and value is a whole number of runs, each dense and aligned to 16 bytes.
  bool whole_runs;

  // Dropout, as in AttentionProblem.
  HeadTensor draw;
  uint32_t highest_kept;
  float kept_factor;

  // For AttendMany: the blocks along a head's rows, and along its values.
  Divisor row_tiles;
  Divisor value_slices;

  // Blocks of keys may be dealt among `parts` thread blocks. A second launch merges their sums.
  int32_t parts;
  bool merges;
  float* partials;

  // If not null, the launch does nothing where this is 0: cuDNN has answered already.
  const uint32_t* needed;
};

// How many tiles of elements a block of the backward pass keeps sums for, in each gradient.
constexpr int kGradientTiles = 2;

struct AttentionGradArguments {
  AttentionArguments forward;
  HeadTensor out_grad, query_grad, key_grad, value_grad;
  FloatFormat query_format;
  FloatFormat key_format;  // Of the gradients of the keys and values.

  // The first blocks own tiles of keys, and the rest tiles of rows.
  int64_t key_blocks;
  Divisor key_tiles, key_slices, query_slices;

  // A first launch finds each row's mean of its weights' gradients.
  bool finds_means;
  HeadTensor mean_slopes;
};

// The address is null if it is absent.
struct FloatMatrix {
  void* address;
  FloatFormat format;
  int64_t row, column;
};

// The most rows that a block of MultiplyFew takes.
constexpr int kFewTokenRows = 4;

struct QuantizedArguments {
  FloatMatrix x, scale, offset, bias, out;
  const uint8_t* codes;
  int64_t first_code, code_row, code_column;  // Counted in codes.
  int64_t rows, columns, depth;
  Divisor group_size;
  Divisor row_blocks;
  // For MultiplyFew: neighbouring threads lie along the depth, and otherwise along the columns.
  bool along_depth;
};
