// The parameter of the kernels before and after a split product. The host and NVRTC both compile
// this text, after contraction.inc.

// So many numbers of either 16-bit dtype hold a float32's 24 bits.
constexpr int kTerms = 3;

struct RowScale {
  float unit;  // The power of two by which the row was divided.
  // A sum of the divided row that is smaller than this may lack bits which no term could hold.
  float least_trusted;
};

// A block of a product whose `a` is float32. It starts at the product's first_batch.
struct SplitBlock {
  Contraction product;
  int64_t first_row, first_column;
  int64_t batches;
  Divisor rows, columns;

  RowScale* scales;  // [batches, rows]
  uint16_t* terms;   // [batches, kTerms * rows, depth]
  int64_t term_row;
  const float* sums;  // [batches, kTerms * rows, columns]
  int64_t sum_batch, sum_row, sum_column;
};
