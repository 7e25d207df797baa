// One reduction over the tiles of a block.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/host/fused/access.h"
#include "backends/host/fused/schedule.h"
#include "backends/host/fused/tiling.h"

namespace opzero::host {

// Combines the tiles in a tree, so that rounding errors grow with the logarithm of their number.
// Its state is all in registers; the caller counts the tiles.
class Accumulator {
 public:
  // `width` is the number of rows of the domain in the block.
  Accumulator(const Reduction& reduction, const Tiling& tiling, std::byte* registers,
              int64_t width);

  void Add(Value value, const Tile& tile, int64_t tiles_before) const;
  // In place of Add, where a routine has left the sums of so many rows in the result's register.
  void AddSums(int64_t rows, int64_t tiles_before) const;
  // Returns the result's register, which holds `width` elements.
  std::byte* Finish(int64_t tiles) const;

 private:
  std::byte* Partial(int level) const { return spare_ + (1 + level) * register_bytes_; }
  void Carry(int64_t tiles_before) const;
  void AddRows(Value value, const Tile& tile) const;
  void Take(Source elements, int64_t count) const;
  void Reset(std::byte* partial) const;
  void Combine(std::byte* partial, Source source, int64_t count) const;

  const Reduction& reduction_;
  Mode mode_;
  bool single_tile_;
  bool adds_runs_;
  int64_t group_;
  int64_t width_;   // In columns, which is more than was given if they come in groups.
  int64_t height_;  // A partial result has this many elements for each row of the domain.
  int64_t count_;   // And this many in all.
  int64_t register_bytes_;
  std::byte* result_;
  std::byte* spare_;
};

}  // namespace opzero::host
