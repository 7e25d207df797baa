// The parameters of the quantised matmul's kernels for decoding and for panels. The host and NVRTC
// both compile this text, after product_arguments.inc.

// A thread that decodes loads a chunk of each of a few columns, which share its loads of x.
constexpr int kChunkBytes = 16;
constexpr int kDecodedColumns = 4;

struct DecodingArguments {
  QuantizedArguments call;
  int32_t chunks;     // In a column.
  int32_t team_bits;  // 2^team_bits threads share the same columns.
  // Always 1. A constant in its place would cost each weight a second instruction, since one holds
  // only one constant.
  uint32_t one;
};

// Some columns of the weight, and for their sums some rows.
struct PanelArguments {
  QuantizedArguments call;
  int64_t first_column;
  Divisor columns;
  void* panel;   // Each column is dense, in x's dtype.
  Divisor runs;  // From one column to the next.

  int64_t first_row, rows;
  const float* sums;  // Each row is dense.
  int64_t sum_row;
};
