// The parts of a fused kernel's parameter. The host and NVRTC both compile this text, so it
// includes nothing. A parameter is a Domain, an Operand per access, a Pad per axis of each padded
// access, and the scalars; every part is aligned to 8 bytes.

constexpr int kBlockBits = 8;
constexpr int kBlockThreads = 1 << kBlockBits;
constexpr int kMaxAxes = 8;
// A tile is at least this many elements along each side.
constexpr int kMinTileSide = 16;

// How an access moves from one lane to the next.
enum class Walk : uint8_t { kRepeated, kDense, kStrided };

// n / value is (MulHigh(n, multiplier) + n) >> shift, for any n that the kernel's Index holds.
struct Divisor {
  uint64_t value;
  uint64_t multiplier;
  uint64_t shift;
};

// How threads share an axis. Each handles a few points at once, its lanes, and 2^thread_bits
// threads together cover one chunk of the axis.
struct Lanes {
  int64_t extent;
  int32_t thread_bits;
  // A thread's lanes are neighbours, as a vector needs. Otherwise the threads are, so that scalar
  // accesses coalesce.
  bool consecutive;
  bool aligned;  // Every dense access may move whole vectors.
};

struct Domain {
  Divisor counts[kMaxAxes];  // Chunks for an axis with lanes, otherwise the extent.
  Lanes lanes;               // Of the last axis.
  Lanes staged_lanes;        // Of a tile's other axis.
  int64_t blocks;
  int64_t rows;       // The product of the counts of the kept axes.
  int64_t steps;      // And of the reduced ones.
  int32_t step_bits;  // 2^step_bits threads take the steps of a row in turn.
  bool resident;      // No thread has two steps, so what it loads stays in its registers.

  // A split row is shared by `parts` blocks. Launch number `stage` runs only that pass, and leaves
  // its partial results in the workspace, in arrays of `cells` entries.
  int32_t stage;
  int32_t parts;
  int64_t cells;
  char* workspace;

  uint32_t* fault;
};

// The stage of a launch that runs every pass.
constexpr int32_t kUnsplit = -1;

struct Operand {
  char* address;  // Of the element at `offset`.
  int64_t offset;
  int64_t strides[kMaxAxes];
  int64_t gather_stride;
  int64_t gather_length;
  uint32_t gather_fault;
  bool gather_wraps;
};

struct Pad {
  int64_t start;
  int64_t step;
  int64_t length;
};

// An access's pads as a template argument: kPadBits for each axis, from the lowest bits up.
enum class PadKind : uint8_t { kNone, kConstant, kEdge, kReflect, kSymmetric, kCircular };
constexpr int kPadBits = 4;

struct ScalarWords {
  uint64_t words[2];
};
