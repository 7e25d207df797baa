// Loops over int8 and int4 weights. A line is a row or a column, whichever is the denser.
#pragma once

#include <cstdint>

#include "backends/host/matrices/matrix.h"

namespace opzero::host {

// Positions and strides count codes of `bits` bits.
struct Codes {
  const uint8_t* bytes;
  int bits;
  int64_t first;
  int64_t line_stride;
  int64_t step;
};

// Where the groups end along the depth, counted from a tile's start.
struct Groups {
  int64_t first_end;
  int64_t size;
};

// A scale for each group and column of a tile, laid out as its lines are.
struct Scaling {
  FloatRows scales;
  FloatRows offsets;  // Its data may be null.
  Groups groups;
};

// add_columns takes this many weights at once.
inline constexpr int64_t kWeightRun = 32;

struct WeightLoops {
  // Each line is followed by zeros up to a whole granule.
  void (*unpack)(FloatRows out, const Codes& codes, int64_t lines, int64_t length);
  // Offset and scale unpacked lines that are columns, or rows.
  void (*scale_columns)(FloatRows weights, const Scaling& scaling, int64_t lines, int64_t length);
  void (*scale_rows)(FloatRows weights, const Scaling& scaling, int64_t lines, int64_t length);
  // sums += x times dense columns, which go straight from memory to registers. They start on a
  // byte and have no offsets, and their depth and groups are whole runs.
  void (*add_columns)(FloatRows sums, FloatRows x, const Codes& codes, const Scaling& scaling,
                      int64_t rows, int64_t columns, int64_t depth);
};

WeightLoops FindWeightLoops();

}  // namespace opzero::host
