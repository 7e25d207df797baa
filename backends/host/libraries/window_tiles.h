// A convolution's result cut into tiles, in each of which the pixels of a class are rows for a
// loop. A row's window is a few runs of the source with channels last, in place if it lies so.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "backends/host/libraries/convolution_call.h"
#include "backends/host/libraries/split.h"
#include "backends/host/libraries/window_classes.h"
#include "backends/host/matrices/panels.h"
#include "backends/host/matrices/tap_loops.h"

namespace opzero::host {

// Images here are [N, C, space...], with no axis of groups.
class WindowTiles {
 public:
  struct Group {
    size_t kind;  // Its class.
    std::span<const int64_t> rows;
    const int64_t* sum_rows;
  };

  struct Tile {
    Box box;  // Of the result.
    Range filters;
    const float* source;
    std::span<const Group> groups;
    bool is_first;          // Of its share.
    Stretches next_source;  // What the next pixels read.
  };

  WindowTiles(const op::KernelTensor& source, const op::Shape& result,
              std::span<const int64_t> window, const ConvolutionCall& settings);

  // Whether padding and gaps are left out. If not, a transposed one cannot run.
  bool clips() const { return clips_; }
  int64_t taps() const;
  // The elements of the source that one window spans, with its gaps.
  double window_span() const;

  // `work` is for each result, as in SharesFor. Tiles have about `most_sums` sums at most.
  void Cut(const Split& filters, int64_t most_sums, double work);
  int shares() const { return shares_; }
  op::Shape largest_tile() const;
  Range FiltersAfter(Range filters) const;

  // After Cut, each class's taps in the order of their numbers.
  std::vector<std::vector<Tap>> ListTaps() const;

  int64_t scratch_floats() const {
    return copies_ ? ChannelsLast(PieceOfSource())[0] * pixels_[0].piece() : 0;
  }
  // Sums have these strides, and start at a tile's first pixel.
  void ForEachTile(int share, void* source, const op::Strides& sum_strides, float* scratch,
                   absl::FunctionRef<void(const Tile&)> visit) const;

 private:
  static constexpr int64_t kMostPixels = 512;
  static constexpr size_t kMostClasses = 128;
  // The batch comes first, and has a window of one pixel.
  static constexpr size_t kMostAxes = 4;
  static int TensorAxis(size_t i) { return i == 0 ? 0 : static_cast<int>(i) + 1; }

  void FindClasses();
  size_t class_count() const;
  std::array<const AxisClass*, kMostAxes> ClassAt(size_t kind) const;
  op::Shape PieceOfSource() const;
  int64_t TilePixels() const;
  int64_t tiles() const;
  bool RefinePixels();
  Box BoxOf(int64_t tile) const;
  // The source's part under a box of the result, with the padding or without.
  Box Under(const Box& box, bool padded) const;
  // Sets `origin` to the position in the source of what it returns.
  const float* Fetch(const Box& box, const View& source, float* copy, op::Dims& origin) const;

  absl::InlinedVector<WindowAxis, kMostAxes> axes_;
  std::array<std::vector<AxisClass>, kMostAxes> classes_;
  View source_;  // With no data.
  int64_t channels_;
  op::Shape result_;
  bool clips_ = false;
  bool copies_ = false;
  std::array<Split, kMostAxes> pixels_;
  Split filters_;
  int shares_ = 1;
  op::Strides strides_;  // Of the source or its copy.
};

// Takes the sums of each tile through a call's epilogue.
class TileWriter {
 public:
  // `unit` is what a loop rounds a tile's filters up to.
  TileWriter(const LibraryCall& call, int64_t unit);

  int cost() const { return epilogue_.cost(); }

  struct Sums {
    float* data;
    int64_t companion;  // As in PanelProduct.
    float* spare;       // It lasts through a share.
    Stretches output;   // Where the tile will go, unless the sums are there.
  };

  void Run(const WindowTiles& tiles, const KernelArguments& arguments, int64_t spare_floats,
           absl::FunctionRef<void(const WindowTiles::Tile&, const Sums&)> sum) const;

 private:
  Views views_;  // With no data.
  Epilogue epilogue_;
  bool in_output_;
};

}  // namespace opzero::host
