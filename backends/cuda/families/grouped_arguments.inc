// The parameters of the grouped matmul. The host and NVRTC both compile this text, after
// product_arguments.inc.

// A stack of matrices. A list is one row. The address is null if it is absent.
struct GroupedTensor {
  void* address;
  int64_t matrix, row, column;
};

// As in GroupedProblem.
struct GroupedArguments {
  GroupedTensor x, weight, ends, experts, out;
  FloatFormat out_format;  // Unless the sums are integers.
  int64_t rows, columns, depth, groups, matrices;
  bool along_depth;
  Divisor seats;  // The blocks for each tile of columns.
  // Where the host knows each group's rows: how many, and their tiles.
  int64_t group_rows;
  Divisor group_tiles;
  uint32_t* fault;
  uint32_t fault_code;
};
