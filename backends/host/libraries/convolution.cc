// Each tile's pieces are copied to float32 with their channels last, reordered if oneDNN wants them
// otherwise, convolved, and written through the epilogue, all while they are in cache.
#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "backends/host/libraries/convolution_tiles.h"
#include "backends/host/libraries/epilogue.h"
#include "backends/host/libraries/family.h"
#include "backends/host/libraries/onednn.h"
#include "backends/host/libraries/view.h"
#include "backends/host/threads.h"
#include "opdev/error.h"
#include "opdev/layout.h"

namespace opzero::host {
namespace {

using dnnl::memory;
constexpr op::DataType kFloat32 = op::DataType::kFloat32;

// oneDNN's numbers for x, w and y, by the tensor that is the result.
constexpr std::array<std::array<int, 3>, 3> kArguments = {{
    {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
    {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST},
}};

memory::dims DimsOf(const op::Dims& dims) { return {dims.begin(), dims.end()}; }

// A tile's piece of a tensor. oneDNN has no axis of groups but in w, and there only for several.
memory::dims DimsOf(Tensor tensor, op::Shape piece) {
  const int axis = GroupedAxis(tensor);
  if (tensor != kW || piece[axis] == 1) {
    piece[axis + 1] *= piece[axis];
    piece.erase(axis);
  }
  return DimsOf(piece);
}

// Empty if oneDNN has nothing for inputs of this dtype.
dnnl::primitive_desc Describe(const ConvolutionTiles& tiles, op::DataType dtype) {
  const auto layout = [&](Tensor tensor, op::DataType type) {
    const memory::dims dims = DimsOf(tensor, tiles.PieceShape(tensor));
    const auto channels_last =
        dims.size() == 4 ? memory::format_tag::nhwc : memory::format_tag::ndhwc;
    // Images stay as they are copied, except for the weight gradient, which gains by blocking them.
    const bool chooses = tensor == kW || tiles.result() == kW;
    return memory::desc(dims, onednn::TypeOf(type),
                        chooses ? memory::format_tag::any : channels_last);
  };
  const ConvolutionCall call = tiles.tile_call();
  const memory::dims stride = DimsOf(call.stride);
  const memory::dims padding = DimsOf(call.padding);
  memory::dims gaps = DimsOf(call.dilation);
  for (int64_t& gap : gaps) --gap;
  const dnnl::primitive_attr attributes = onednn::Attributes(call.math_mode);
  const dnnl::engine& engine = onednn::Engine();
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  constexpr bool kAllowEmpty = true;

  const bool forward = tiles.result() == kY;
  dnnl::convolution_forward::primitive_desc of_y(
      engine, forward ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training,
      kDirect, layout(kX, dtype), layout(kW, dtype), layout(kY, forward ? kFloat32 : dtype), stride,
      gaps, padding, padding, attributes, kAllowEmpty);
  if (forward || !of_y) return of_y;
  if (tiles.result() == kX) {
    return dnnl::convolution_backward_data::primitive_desc(
        engine, kDirect, layout(kX, kFloat32), layout(kW, dtype), layout(kY, dtype), stride, gaps,
        padding, padding, of_y, attributes, kAllowEmpty);
  }
  return dnnl::convolution_backward_weights::primitive_desc(
      engine, kDirect, layout(kX, dtype), layout(kW, kFloat32), layout(kY, dtype), stride, gaps,
      padding, padding, of_y, attributes, kAllowEmpty);
}

dnnl::primitive_desc DescribeBest(const ConvolutionTiles& tiles, const op::KernelCall& call) {
  const op::Shape x = tiles.PieceShape(kX);
  const op::Dims padding = tiles.tile_call().padding;
  for (int i = 0; i < padding.size(); ++i) {
    // oneDNN keeps coordinates in 32 bits. Strides and dilations are no longer than this.
    const int64_t length = x[kFirstSpatialAxis + i] + 2 * padding[i];
    op::Require(length <= std::numeric_limits<int32_t>::max(), "a padded axis of length ", length,
                " is too long for a convolution on the host");
  }
  const op::DataType dtype = call.inputs[0].dtype;
  if (dtype != kFloat32 && dtype == call.inputs[1].dtype) {
    dnnl::primitive_desc narrow = Describe(tiles, dtype);
    if (onednn::IsOptimized(narrow)) return narrow;
  }
  dnnl::primitive_desc wide = Describe(tiles, kFloat32);
  op::Require(static_cast<bool>(wide), "oneDNN has no convolution for these sizes");
  return wide;
}

// Those of a piece's float32 copy. That of w has its filters last and otherwise keeps the order of
// the caller's, which makes the copy one transposition.
op::Strides CopyStrides(Tensor tensor, const op::Shape& piece, const op::Strides& given) {
  op::Dims order = {0};
  if (tensor == kW) {
    for (const int64_t axis : AxesByStride(given)) {
      if (axis > 1) order.push_back(axis);
    }
    order.push_back(1);
  } else {
    for (int axis = kFirstSpatialAxis; axis < piece.size(); ++axis) order.push_back(axis);
    order.push_back(1);
    order.push_back(2);
  }
  op::Strides strides = piece;
  int64_t size = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(order[i]);
    strides[axis] = std::exchange(size, size * piece[axis]);
  }
  return strides;
}

op::Dims Difference(op::Dims a, const op::Dims& b) {
  for (int i = 0; i < a.size(); ++i) a[i] -= b[i];
  return a;
}

class Convolution final : public BoundKernel {
 public:
  explicit Convolution(const op::KernelCall& call)
      : tiles_(call), views_(ViewsOf(call)), epilogue_(call) {
    const ConvolutionCall convolution = ConvolutionCall::Of(call);
    pieces_[kX].slot = convolution.x_slot(call);
    pieces_[kW].slot = convolution.w_slot(call);
    pieces_[kY].slot = convolution.y_slot(call);
    for (size_t slot = 0; slot < views_.size(); ++slot) {
      // The epilogue's operands are shaped like the result.
      Tensor tensor = tiles_.result();
      for (const Tensor other : {kX, kW, kY}) {
        if (pieces_[other].slot == slot) tensor = other;
      }
      const int axis = GroupedAxis(tensor);
      op::Strides& strides = views_[slot].strides;
      strides.insert(axis, strides[axis] * tiles_.shape(tensor)[axis + 1]);
    }

    const onednn::OneThread one_thread;
    const dnnl::primitive_desc description = DescribeBest(tiles_, call);
    const std::array<int, 3>& arguments = kArguments[tiles_.result()];
    primitive_.emplace(description,
                       std::initializer_list<int>{arguments[kX], arguments[kW], arguments[kY]});
    int64_t scratchpad_size = primitive_->scratchpad_size();
    for (const Tensor tensor : {kX, kW, kY}) {
      Place(tensor, description.query_md(dnnl::query::exec_arg_md, arguments[tensor]));
      if (const auto& reorder = pieces_[tensor].reorder) {
        scratchpad_size = std::max(scratchpad_size, reorder->scratchpad_size());
      }
    }
    if (tiles_.terms() > 1) term_ = slab_.Reserve(pieces_[kW].wanted_bytes);
    scratchpad_ = slab_.Reserve(scratchpad_size);
  }

  uint64_t workspace_size() const override { return tiles_.shares() * slab_.size(); }

  void Run(const KernelArguments& arguments) const override {
    Views views = views_;
    for (size_t slot = 0; slot < views.size(); ++slot) {
      views[slot].data = static_cast<std::byte*>(arguments.addresses[slot]);
    }
    RunShares(tiles_.shares(), [&](int share) {
      RunTiles(ShareOf(tiles_.results(), share, tiles_.shares()), views,
               slab_.Of(share, arguments));
    });
  }

 private:
  // A tensor's piece has a float32 copy, and one as oneDNN wants it, which may be the same.
  struct Piece {
    size_t slot;
    op::Strides copy_strides;
    int64_t copy;
    int64_t copy_bytes;
    int64_t wanted;
    int64_t wanted_bytes;
    std::optional<onednn::Primitive> reorder;
  };

  void Place(Tensor tensor, const memory::desc& wanted) {
    Piece& piece = pieces_[tensor];
    const op::Shape shape = tiles_.PieceShape(tensor);
    piece.copy_strides = CopyStrides(tensor, shape, views_[piece.slot].strides);
    op::Strides strides = piece.copy_strides;
    if (wanted.get_ndims() < strides.size()) strides.erase(GroupedAxis(tensor));
    const memory::desc copy(wanted.get_dims(), memory::data_type::f32, DimsOf(strides));
    piece.copy_bytes = static_cast<int64_t>(copy.get_size());
    piece.wanted_bytes = static_cast<int64_t>(wanted.get_size());
    piece.wanted = piece.copy = slab_.Reserve(piece.copy_bytes);
    if (wanted == copy) return;
    piece.wanted = slab_.Reserve(piece.wanted_bytes);
    piece.reorder = tensor == tiles_.result() ? onednn::Primitive::Reorder(wanted, copy)
                                              : onednn::Primitive::Reorder(copy, wanted);
  }

  void RunTiles(Range results, const Views& views, std::byte* slab) const {
    const int64_t terms = tiles_.terms();
    std::array<op::Dims, 3> loaded;
    for (int64_t tile = results.first * terms; tile < (results.first + results.count) * terms;
         ++tile) {
      for (const Tensor tensor : {kX, kW, kY}) {
        if (tensor == tiles_.result()) continue;
        const op::Dims origin = tiles_.Origin(tensor, tile);
        if (std::exchange(loaded[tensor], origin) != origin) Load(tensor, tile, views, slab);
      }
      const bool adds = tile % terms != 0;
      std::byte* w = slab + pieces_[kW].wanted;
      primitive_->Run({slab + pieces_[kX].wanted, adds ? slab + term_ : w,
                       slab + pieces_[kY].wanted, slab + scratchpad_});
      if (adds) {
        ApplyStep(EpilogueStep::kAdd, {reinterpret_cast<float*>(w), 0},
                  {slab + term_, kFloat32, 0, 1},
                  {1, pieces_[kW].wanted_bytes / op::SizeOf(kFloat32)});
      }
      if ((tile + 1) % terms == 0) Write(tile, views, slab);
    }
  }

  // The float32 copy, from the tensor's element at `start` on.
  View CopyFrom(Tensor tensor, int64_t tile, const op::Dims& start, std::byte* slab) const {
    const Piece& piece = pieces_[tensor];
    return View{slab + piece.copy, kFloat32, piece.copy_strides}.From(
        Difference(start, tiles_.Origin(tensor, tile)));
  }

  void Load(Tensor tensor, int64_t tile, const Views& views, std::byte* slab) const {
    const Piece& piece = pieces_[tensor];
    const auto [start, end] = tiles_.Inside(tensor, tile);
    const op::Shape shape = Difference(end, start);
    if (shape != tiles_.PieceShape(tensor)) std::memset(slab + piece.copy, 0, piece.copy_bytes);
    if (op::NumElements(shape) != 0) {
      const std::array ends = {views[piece.slot].From(start), CopyFrom(tensor, tile, start, slab)};
      ForEachPlane(shape, ends, [](std::span<const Matrix> planes, Extent extent) {
        CopyToFloats(planes[1], planes[0], extent);
      });
    }
    if (piece.reorder) {
      piece.reorder->Run({slab + piece.copy, slab + piece.wanted, slab + scratchpad_});
    }
  }

  // Where overhang leaves one element of the copy's last axis, its rows are not contiguous.
  static void CopyToFloats(const Matrix& to, const Matrix& from, Extent extent) {
    auto* floats = reinterpret_cast<float*>(to.data);
    if (to.col_stride == 1) {
      LoadMatrix({floats, to.row_stride}, from, extent);
      return;
    }
    for (int64_t row = 0; row < extent.rows; ++row) {
      LoadMatrix({floats + row * to.row_stride, to.col_stride}, from.From(row, 0).Transposed(),
                 {extent.cols, 1});
    }
  }

  void Write(int64_t tile, const Views& views, std::byte* slab) const {
    const Tensor tensor = tiles_.result();
    const Piece& piece = pieces_[tensor];
    if (piece.reorder) {
      piece.reorder->Run({slab + piece.wanted, slab + piece.copy, slab + scratchpad_});
    }
    const auto [start, end] = tiles_.Inside(tensor, tile);
    Views parts = {CopyFrom(tensor, tile, start, slab)};
    for (size_t slot = kLibraryInputs; slot < views.size(); ++slot) {
      parts.push_back(views[slot].From(start));
    }
    ForEachPlane(Difference(end, start), parts, [&](std::span<const Matrix> planes, Extent extent) {
      epilogue_.Write(planes[0], planes.subspan(1), extent);
    });
  }

  ConvolutionTiles tiles_;
  Views views_;
  Epilogue epilogue_;
  std::optional<onednn::Primitive> primitive_;
  std::array<Piece, 3> pieces_{};
  onednn::Slab slab_;
  int64_t term_ = 0;  // Of a weight gradient's sum, after the first.
  int64_t scratchpad_ = 0;
};

std::unique_ptr<BoundKernel> BindConvolution(const op::KernelCall& call) {
  return std::make_unique<Convolution>(call);
}

[[maybe_unused]] const bool kRegistered =
    RegisterLibraryFamily<BindConvolution>(ConvolutionCall::kName);

}  // namespace
}  // namespace opzero::host
