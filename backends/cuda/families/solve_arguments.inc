// The parameter of the triangular solve's kernel. The host and NVRTC both compile this text, after
// arguments.inc.

struct Matrices {
  void* address;
  int64_t offset;
  int64_t row_step;
  int64_t column_step;
};

// A block solves a panel of 2^panel_bits columns of one lower triangular system.
struct SolveArguments {
  Lines batches;  // Of a, b and x.
  Matrices a, b, x;
  int64_t n;
  int64_t k;
  Divisor panels;  // Of one system.
  int32_t panel_bits;
  bool unit_diagonal;
};
