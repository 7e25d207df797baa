#include "backends/host/libraries/convolution_products.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "backends/host/fused/epilogue.h"
#include "backends/host/libraries/convolution_call.h"
#include "backends/host/libraries/split.h"
#include "backends/host/matrices/product_loops.h"
#include "backends/host/threads.h"

namespace opzero::host {
namespace {

// sums += a b. The sums are float32, and their rows may overlap, as windows do.
void AddProduct(const Matrix& sums, const Matrix& a, const Matrix& b, Extent extent,
                int64_t depth) {
  if (extent.rows > extent.cols) {
    AddProduct(sums.Transposed(), b.Transposed(), a.Transposed(), {extent.cols, extent.rows},
               depth);
    return;
  }
  const bool dots = depth >= 2 * kGranule && (b.row_stride == 1 || extent.cols < kGranule);
  constexpr int64_t kRows = 24;
  constexpr int64_t kSide = 256;
  constexpr int64_t kStride = kSide + kGranule;
  auto* scratch = reinterpret_cast<float*>(Scratch((2 * kRows + kSide) * kStride * sizeof(float)));
  const FloatRows part = {scratch, kStride};
  const FloatRows a_copy = {part[kRows], kStride};
  const FloatRows b_copy = {a_copy[kRows], kStride};

  for (int64_t col = 0; col < extent.cols; col += kSide) {
    for (int64_t k = 0; k < depth; k += kSide) {
      const int64_t cols = std::min(kSide, extent.cols - col);
      const int64_t terms = std::min(kSide, depth - k);
      Matrix factors = b.From(k, col);
      if (dots && b.row_stride != 1) {
        LoadMatrix(b_copy, factors.Transposed(), {cols, terms});
        factors = b_copy.AsMatrix().Transposed();
      } else if (!dots && b.col_stride != 1) {
        LoadMatrix(b_copy, factors, {terms, cols});
        factors = b_copy.AsMatrix();
      }
      for (int64_t row = 0; row < extent.rows; row += kRows) {
        const int64_t rows = std::min(kRows, extent.rows - row);
        LoadMatrix(a_copy, a.From(row, k), {rows, terms});
        for (int64_t i = 0; i < rows; ++i) {
          std::fill_n(part[i], RoundUp(cols, kSumsColumnUnit), 0.0F);
          std::fill_n(a_copy[i] + terms, kGranule, 0.0F);
        }
        (dots ? AddDotProducts : AddScaledRows)({part, a_copy, factors, {rows, cols}, terms});
        const FloatRows to = {reinterpret_cast<float*>(sums.From(row, col).data), sums.row_stride};
        if (sums.col_stride == 1) {
          AddMatrix(to, part, {rows, cols});
          continue;
        }
        for (int64_t i = 0; i < rows; ++i) {
          for (int64_t j = 0; j < cols; ++j) to[i][j * sums.col_stride] += part[i][j];
        }
      }
    }
  }
}

// Adds up one tile of the result. Every index but the group moves through two of the tensors, and
// so is a row, a column or a depth of a product, according to the one that it leaves out.
class TileSum {
 public:
  // The result's view is that of the sums, which hold only its box.
  TileSum(const GroupedCall& call, const std::array<View, 3>& views,
          const std::array<Box, 3>& boxes)
      : call_(call), views_(views), boxes_(boxes) {}

  void Add() {
    // The axis in each tensor of the filter, the image, the channel and the group.
    constexpr int kNone = -1;
    constexpr std::array<std::array<int, 3>, kLeadingLoops> kAxes = {
        {{kNone, 1, 2}, {0, kNone, 0}, {2, 2, kNone}, {1, 0, 1}}};
    Offsets offsets{};
    for (int i = 0; i < kLeadingLoops; ++i) {
      const int along = kAxes[i][call_.result] != kNone ? call_.result : (call_.result + 1) % 3;
      const int64_t first = boxes_[along].start[kAxes[i][along]];
      loops_[i] = {boxes_[along].end[kAxes[i][along]] - first, {}, i};
      for (const Tensor tensor : {kX, kW, kY}) {
        if (kAxes[i][tensor] == kNone) continue;
        loops_[i].strides[tensor] = views_[tensor].strides[kAxes[i][tensor]];
        offsets[tensor] += OffsetOf(tensor, kAxes[i][tensor], first);
      }
    }
    AddRectangles(0, offsets);
  }

 private:
  using Offsets = std::array<int64_t, 3>;

  struct Loop {
    int64_t length = 1;
    Offsets strides{};
    int leaves_out = 0;
  };
  static constexpr int kLeadingLoops = 4;
  using Loops = std::array<Loop, kLeadingLoops + 2 * 3>;

  int64_t OffsetOf(Tensor tensor, int axis, int64_t position) const {
    return (position - boxes_[tensor].start[axis]) * views_[tensor].strides[axis];
  }

  // Along a spatial axis, x's position is y's times the stride, plus w's times the dilation, less
  // the padding. This covers the pairs of y's and w's that meet x with rectangles, of two loops.
  void AddRectangles(int i, const Offsets& offsets) {
    if (i == call_.stride.size()) return AddProducts(offsets);
    const int axis = kFirstSpatialAxis + i;
    const auto start = [&](Tensor tensor) { return boxes_[tensor].start[axis]; };
    const auto end = [&](Tensor tensor) { return boxes_[tensor].end[axis]; };
    const Offsets steps = {0, call_.dilation[i], call_.stride[i]};
    const Tensor few = end(kW) - start(kW) < end(kY) - start(kY) ? kW : kY;
    const Tensor many = few == kW ? kY : kW;
    const auto base = [&](int64_t at) { return at * steps[few] - call_.padding[i]; };
    const auto partners = [&](int64_t at) {
      return std::pair(std::max(start(many), -DivideDown(base(at) - start(kX), steps[many])),
                       std::min(end(many), -DivideDown(base(at) - end(kX), steps[many])));
    };
    const auto loop = [&](Tensor along, int64_t length, Tensor other) {
      Loop result = {length, {}, other};
      if (length > 1) result.strides[kX] = steps[along] * views_[kX].strides[axis];
      result.strides[along] = views_[along].strides[axis];
      return result;
    };
    for (int64_t at = start(few), next = at; at < end(few); at = next) {
      const auto [first, last] = partners(next++);
      if (first >= last) continue;
      while (next < end(few) && partners(next) == std::pair(first, last)) ++next;
      loops_[kLeadingLoops + 2 * i] = loop(few, next - at, many);
      loops_[kLeadingLoops + 2 * i + 1] = loop(many, last - first, few);
      Offsets moved = offsets;
      moved[kX] += OffsetOf(kX, axis, base(at) + first * steps[many]);
      moved[few] += OffsetOf(few, axis, at);
      moved[many] += OffsetOf(many, axis, first);
      AddRectangles(i + 1, moved);
    }
  }

  // The longest loop of each kind goes into the product, and the rest go round it.
  void AddProducts(const Offsets& offsets) const {
    Loops loops = loops_;
    for (int i = kLeadingLoops; i < std::ssize(loops); ++i) {
      Loop& longest = loops[loops[i].leaves_out];
      if (loops[i].length >= longest.length) std::swap(loops[i], longest);
    }
    const int sums = call_.result;
    const int a = (sums + 1) % 3;
    const int b = (sums + 2) % 3;
    const std::span outer = std::span(loops).subspan(3);
    int64_t count = 1;
    for (const Loop& loop : outer) count *= loop.length;
    for (int64_t number = 0; number < count; ++number) {
      Offsets at = offsets;
      int64_t rest = number;
      for (auto loop = outer.rbegin(); rest != 0; ++loop) {
        const int64_t index = std::exchange(rest, rest / loop->length) % loop->length;
        for (const Tensor tensor : {kX, kW, kY}) at[tensor] += index * loop->strides[tensor];
      }
      const auto matrix = [&](int tensor, const Loop& rows, const Loop& cols) {
        const View& view = views_[tensor];
        return Matrix{view.data + at[tensor] * op::SizeOf(view.dtype), view.dtype,
                      rows.strides[tensor], cols.strides[tensor]};
      };
      AddProduct(matrix(sums, loops[b], loops[a]), matrix(a, loops[b], loops[sums]),
                 matrix(b, loops[sums], loops[a]), {loops[b].length, loops[a].length},
                 loops[sums].length);
    }
  }

  const GroupedCall& call_;
  const std::array<View, 3>& views_;
  const std::array<Box, 3>& boxes_;
  Loops loops_;
};

class ConvolutionByProducts final : public BoundKernel {
 public:
  explicit ConvolutionByProducts(const LibraryCall& call)
      : call_(call), epilogue_(call), piece_(call_.shapes[call_.result]), shares_(call_.Shares()) {
    constexpr int64_t kCachedSize = 64 << 10;
    const auto size = [&] { return op::NumElements(piece_); };
    while (size() > kCachedSize || (size() > 1 && !SharesEvenly(tiles(), shares_))) {
      int64_t& longest = *std::ranges::max_element(piece_);
      longest = DivideUp(longest, 2);
    }
    shares_ = static_cast<int>(std::min<int64_t>(shares_, tiles()));
    share_size_ = RoundUp(size(), kGranule);
  }

  uint64_t workspace_size() const override { return shares_ * share_size_ * sizeof(float); }

  void Run(const KernelArguments& arguments) const override {
    const Views views = Placed(call_.views, arguments);
    RunShares(shares_, [&](int share) {
      const Range mine = ShareOf(tiles(), share, shares_);
      for (int64_t tile = mine.first; tile < mine.first + mine.count; ++tile) {
        RunTile(BoxOf(tile), views, arguments.scalars,
                static_cast<float*>(arguments.workspace) + share * share_size_);
      }
    });
  }

 private:
  int64_t CountAlong(int axis) const {
    return DivideUp(call_.shapes[call_.result][axis], piece_[axis]);
  }

  int64_t tiles() const {
    int64_t tiles = 1;
    for (int axis = 0; axis < piece_.size(); ++axis) tiles *= CountAlong(axis);
    return tiles;
  }

  Box BoxOf(int64_t tile) const {
    Box box = {piece_, call_.shapes[call_.result]};
    for (int axis = piece_.size() - 1; axis >= 0; tile /= CountAlong(axis--)) {
      box.start[axis] *= tile % CountAlong(axis);
      box.end[axis] = std::min(box.end[axis], box.start[axis] + piece_[axis]);
    }
    return box;
  }

  void RunTile(const Box& box, const Views& views, std::span<const op::ScalarBits> scalars,
               float* sums) const {
    std::fill_n(sums, share_size_, 0.0F);
    const View result = {reinterpret_cast<std::byte*>(sums), kFloat32, op::DenseStrides(piece_)};
    std::array<View, 3> tensors;
    std::array<Box, 3> boxes;
    for (const Tensor tensor : {kX, kW, kY}) {
      const Box whole = {op::Dims::Filled(piece_.size(), 0), call_.shapes[tensor]};
      tensors[tensor] = tensor == call_.result ? result : views[call_.slots[tensor]];
      boxes[tensor] = tensor == call_.result ? box : whole;
    }
    TileSum(call_, tensors, boxes).Add();
    WriteBox(epilogue_, box, result, views, scalars);
  }

  GroupedCall call_;
  Epilogue epilogue_;
  op::Shape piece_;  // Of the result, in a tile.
  int shares_;
  int64_t share_size_ = 0;
};

}  // namespace

std::unique_ptr<BoundKernel> BindConvolutionByProducts(const LibraryCall& call) {
  return std::make_unique<ConvolutionByProducts>(call);
}

}  // namespace opzero::host
