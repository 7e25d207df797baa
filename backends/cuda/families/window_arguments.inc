// The parameters of the kernels of windows.cuh. The host and NVRTC both compile this text, after
// arguments.inc and taps.inc.

// Where an element of the output is, and what it reads. The last two are a position in the input's
// plane for an unfold, and otherwise in the output's.
struct Place {
  int64_t plane;
  int64_t out;
  int64_t indices;
  int64_t row;
  int64_t column;
};

// A thread has this many places, so that it seldom has to divide.
constexpr int kPlacesPerThread = 4;
constexpr int kMaxPlaceAxes = 6;

// The output's elements in the order of its memory. extents[0] threads share the innermost axis,
// and take its `length` places in turn.
struct Places {
  int64_t threads;
  int64_t length;
  int32_t rank;
  Place origin;
  Divisor extents[kMaxPlaceAxes];  // Innermost first.
  Place steps[kMaxPlaceAxes];
};

struct Planes {
  const void* address;
  int64_t row_step;
  int64_t column_step;
};

struct PoolArguments {
  Places places;
  Planes x;
  void* out;
  void* indices;  // Null if there are none.
  Sweep down, across;
  int64_t divisor;
  bool averages;
  bool wide_indices;
};

struct UnfoldArguments {
  Places places;
  Planes x;
  void* out;
  int64_t height;
  int64_t width;
};

struct NearestArguments {
  Places places;
  Planes x;
  void* out;
  Resizing down, across;
};
