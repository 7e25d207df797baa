// One plane of a two-dimensional convolution's result, or for a weight gradient, of y, cut into
// tiles. The source under a tile is copied with its padding, and with the columns of each phase of
// the stride together, so that a tap meets each row of the tile in one run.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/host/libraries/split.h"
#include "backends/host/libraries/view.h"
#include "backends/host/libraries/window_classes.h"
#include "backends/host/matrices/tap_loops.h"

namespace opzero::host {

inline Matrix PlaneOf(const View& view, int64_t image, int64_t channel) {
  return {view.From({image, channel}).data, view.dtype, view.strides[2], view.strides[3]};
}

class PlaneTiles {
 public:
  struct Tile {
    Range rows;
    Range cols;
  };

  static bool Suits(const LibraryCall& call, const ConvolutionCall& settings);

  // A tile covers about `most_pixels` of the source.
  PlaneTiles(const LibraryCall& call, const ConvolutionCall& settings, int64_t most_pixels);

  int64_t count() const { return rows_.count() * cols_.count(); }
  Tile operator[](int64_t i) const { return {rows_[i / cols_.count()], cols_[i % cols_.count()]}; }
  Extent largest() const { return {rows_.piece(), RoundUp(cols_.piece(), kGranule)}; }
  Extent window() const { return {down_.window, across_.window}; }
  int64_t tap_count() const { return std::ssize(taps_); }
  int64_t copy_size() const { return RoundUp(across_.stride * phase_size_, kGranule); }

  // Where a tile's rows start, if they have this stride.
  std::vector<int64_t> RowsBy(int64_t stride) const;
  // With no y.
  TappedRows RowsOf(const Tile& tile, const float* copy) const;
  // The zeros are in place if `copy` last held the same tile of another plane.
  void Fetch(const Matrix& source, const Tile& tile, float* copy, bool has_zeros) const;

 private:
  WindowAxis down_;
  WindowAxis across_;
  Split rows_;
  Split cols_;
  int64_t pitch_;
  int64_t phase_size_;
  std::vector<int64_t> source_rows_;
  std::vector<Tap> taps_;
};

}  // namespace opzero::host
