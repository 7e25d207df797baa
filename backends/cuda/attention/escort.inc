// The parameter of escort.cuh. The host and NVRTC both compile this text, after
// fused/parameters.inc.

// How many 16-bit elements move together.
constexpr int kHeadVector = 8;
constexpr int kStatisticLanes = 8;

enum class ScoreFormat : uint8_t { kHalf, kBrain, kSingle };

// The address is null if it is absent.
struct HeadView {
  void* address;
  int64_t batch, head, token, element;
};

// Numbers the parts of the rows of every head of every batch.
struct RowSpace {
  int64_t items;
  Divisor heads, tokens, parts;
};

// One tensor, as the caller has it and as cuDNN does. These may be the same memory.
struct Transfer {
  HeadView given, library;
  RowSpace space;
  bool of_keys;
};

// What a row of the grid does.
enum class Errand : uint8_t {
  // Before cuDNN.
  kWriteLengths,
  kWritePages,
  kWriteBias,
  kWriteLogarithms,
  kPad,
  // After it.
  kCheckPages,
  kFinishRows,
  kUnpad,
};

struct Task {
  Errand errand;
  uint8_t transfer;  // For kPad and kUnpad.
};

constexpr int kMostTasks = 8;
constexpr int kMostTransfers = 8;
constexpr int kOffsetTables = 4;

struct EscortArguments {
  Task tasks[kMostTasks];
  // Becomes 1 if cuDNN's answer cannot be trusted. Null if it always can.
  uint32_t* doubt;
  uint16_t exponent_bits;  // Of the heads' dtype.

  // As in AttentionProblem.
  const int32_t* spans;
  int64_t batches, queries, keys;
  int64_t library_batches;  // Any past ours are empty.
  int64_t before, after;
  bool from_end, ragged;
  bool needs_keys_for_queries;  // cuDNN has a diagonal that ends at the last key.

  int32_t* query_counts;
  int32_t* key_counts;
  // For the query, key, value and result.
  int32_t* offsets[kOffsetTables];
  int64_t token_strides[kOffsetTables];

  HeadView pages;
  int32_t* library_pages;
  Divisor table_width;
  int64_t page_size, page_count;

  HeadView bias, mask, library_bias;
  ScoreFormat bias_format, library_bias_format;
  RowSpace bias_space;

  HeadView out, lse, maxima, totals;
  HeadView library_lse, library_maxima, library_totals;
  RowSpace row_space;
  int32_t value_vectors;

  Transfer transfers[kMostTransfers];
};
