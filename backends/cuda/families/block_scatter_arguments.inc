// The parameter of block_scatter.cuh's kernel. The host and NVRTC both compile this text, after
// arguments.inc.

// The updates that a thread, and a block, holds at once.
constexpr int kHeldUpdates = 4;
constexpr int kBlockUpdates = kHeldUpdates * kBlockThreads;

// An update's key is destination * kBlockUpdates + its place among those held. The highest key
// stands for none, and takes one destination with it.
constexpr uint32_t kNoUpdate = ~uint32_t{0};
constexpr int64_t kMostBlockDestinations = kNoUpdate / kBlockUpdates;

struct BlockScatterArguments {
  ScatterArguments scatter;
  int32_t team_bits;  // 2^team_bits neighbouring threads share a line.
};
