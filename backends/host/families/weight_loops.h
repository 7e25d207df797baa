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

// Columns are regular if they are dense, start on a byte and have no offsets, and their depth and
// groups are whole runs of this many weights.
inline constexpr int64_t kWeightRun = 32;

// Memory comes twice as fast from a few distant places, each read in order, as from one.
inline constexpr int kStrands = 4;

// sums += x times regular columns, which go straight from memory to registers. It takes `count` of
// them from the start of each strand.
struct StrandProduct {
  FloatRows sums;
  FloatRows x;
  bool is_dealt;  // By WeightLoops::deal.
  Codes codes;
  Scaling scaling;  // With the lines of strand after strand.
  int64_t rows;
  int64_t depth;
  int64_t count;
  int64_t strand_length;
  int64_t last_column;  // It stands in for any after it.
};

struct WeightLoops {
  // Each line is followed by zeros up to a whole granule.
  void (*unpack)(FloatRows out, const Codes& codes, int64_t lines, int64_t length);
  // Offset and scale unpacked lines that are columns, or rows.
  void (*scale_columns)(FloatRows weights, const Scaling& scaling, int64_t lines, int64_t length);
  void (*scale_rows)(FloatRows weights, const Scaling& scaling, int64_t lines, int64_t length);
  // Unpacks and scales regular columns.
  void (*unpack_regular)(FloatRows out, const Codes& codes, const Scaling& scaling, int64_t lines,
                         int64_t length);
  // Puts rows of x in the order in which nibbles are quickest to take apart, and returns whether
  // that pays. It also scales them, which is exact for values that were float16.
  bool (*deal)(FloatRows x, int64_t rows, int64_t depth);
  void (*add_strands)(const StrandProduct& product);
};

WeightLoops FindWeightLoops();

}  // namespace opzero::host
