// The parameter of top_k.cuh's kernel. The host and NVRTC both compile this text, after
// arguments.inc.

// A block chooses among this many candidates.
constexpr int kTopKPart = 4096;
// So each round leaves about a quarter of them at most.
constexpr int kLargestTopK = kTopKPart / 4;

// One round. The last has one part to a line, and writes the results.
struct TopKArguments {
  SortArguments sort;
  int64_t candidates;  // In each line.
  Divisor parts;
  int64_t survivors;  // In each line.

  // Positions along each line, in rising order. In the first round all are candidates, and `from`
  // is null.
  const uint32_t* from;
  uint32_t* to;
};
