// Each tile's pieces are copied to float32 with their channels last, reordered if oneDNN wants them
// otherwise, convolved, and written through the epilogue, all while they are in cache.
#include "backends/host/libraries/onednn_convolution.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "backends/host/compiler/compiled_loop.h"
#include "backends/host/fused/epilogue.h"
#include "backends/host/libraries/convolution_tiles.h"
#include "backends/host/libraries/onednn.h"
#include "backends/host/libraries/view.h"
#include "backends/host/threads.h"
#include "opdev/graph/layout.h"

namespace opzero::host {
namespace {

using dnnl::memory;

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

bool IsUsable(const dnnl::primitive_desc& description, const ConvolutionTiles& tiles) {
  if (!onednn::IsOptimized(description)) return false;
  const int64_t summed_channels = tiles.PieceShape(kW)[tiles.result() == kY ? 2 : 1];
  return tiles.result() == kW || !onednn::MixesRows(description, summed_channels);
}

dnnl::primitive_desc DescribeBest(const ConvolutionTiles& tiles, const LibraryCall& call) {
  const op::DataType dtype = call.inputs[0].dtype;
  if (dtype != kFloat32 && dtype == call.inputs[1].dtype) {
    dnnl::primitive_desc narrow = Describe(tiles, dtype);
    if (IsUsable(narrow, tiles)) return narrow;
  }
  return Describe(tiles, kFloat32);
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

class Convolution final : public BoundKernel {
 public:
  Convolution(const LibraryCall& call, const ConvolutionTiles& tiles,
              const dnnl::primitive_desc& description)
      : call_(call), tiles_(tiles), epilogue_(call) {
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
    const Views views = Placed(call_.views, arguments);
    RunShares(tiles_.shares(), [&](int share) {
      RunTiles(ShareOf(tiles_.results(), share, tiles_.shares()), views, arguments.scalars,
               slab_.Of(share, arguments));
    });
  }

 private:
  // A tensor's piece has a float32 copy, and one as oneDNN wants it, which may be the same.
  struct Piece {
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
    piece.copy_strides = CopyStrides(tensor, shape, call_.views[call_.slots[tensor]].strides);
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

  void RunTiles(Range results, const Views& views, std::span<const op::ScalarBits> scalars,
                std::byte* slab) const {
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
        AddMatrix({reinterpret_cast<float*>(w), 0}, {reinterpret_cast<float*>(slab + term_), 0},
                  {1, pieces_[kW].wanted_bytes / op::SizeOf(kFloat32)});
      }
      if ((tile + 1) % terms == 0) Write(tile, views, scalars, slab);
    }
  }

  // The float32 copy, from the tensor's element at `start` on.
  View CopyFrom(Tensor tensor, int64_t tile, const op::Dims& start, std::byte* slab) const {
    const Piece& piece = pieces_[tensor];
    const Box before = {tiles_.Origin(tensor, tile), start};
    return View{slab + piece.copy, kFloat32, piece.copy_strides}.From(before.shape());
  }

  void Load(Tensor tensor, int64_t tile, const Views& views, std::byte* slab) const {
    const Piece& piece = pieces_[tensor];
    const Box box = tiles_.Inside(tensor, tile);
    const op::Shape shape = box.shape();
    if (shape != tiles_.PieceShape(tensor)) std::memset(slab + piece.copy, 0, piece.copy_bytes);
    if (op::NumElements(shape) != 0) {
      CopyToFloats(shape, CopyFrom(tensor, tile, box.start, slab),
                   views[call_.slots[tensor]].From(box.start));
    }
    if (piece.reorder) {
      piece.reorder->Run({slab + piece.copy, slab + piece.wanted, slab + scratchpad_});
    }
  }

  void Write(int64_t tile, const Views& views, std::span<const op::ScalarBits> scalars,
             std::byte* slab) const {
    const Tensor tensor = tiles_.result();
    const Piece& piece = pieces_[tensor];
    if (piece.reorder) {
      piece.reorder->Run({slab + piece.wanted, slab + piece.copy, slab + scratchpad_});
    }
    const Box box = tiles_.Inside(tensor, tile);
    WriteBox(epilogue_, box, CopyFrom(tensor, tile, box.start, slab), views, scalars);
  }

  GroupedCall call_;
  ConvolutionTiles tiles_;
  Epilogue epilogue_;
  std::optional<onednn::Primitive> primitive_;
  std::array<Piece, 3> pieces_{};
  onednn::Slab slab_;
  int64_t term_ = 0;  // Of a weight gradient's sum, after the first.
  int64_t scratchpad_ = 0;
};

// Past these bounds, the time that oneDNN takes to describe and compile a convolution grows with
// its settings. It also keeps coordinates in 32 bits.
bool SuitsOneDnn(const GroupedCall& call) {
  constexpr int64_t kMostStride = 32;
  constexpr int64_t kMostWindow = 128;
  constexpr int64_t kMostTaps = 1024;
  // Its depthwise kernels are the exception, and compile quickly for long windows.
  constexpr int64_t kMostDepthwiseTaps = 4096;
  const op::Shape& w = call.shapes[kW];
  const bool depthwise = w[0] > 1 && w[1] == 1 && w[2] == 1;
  int64_t taps = 1;
  for (int i = 0; i < call.stride.size(); ++i) {
    const int64_t length = call.shapes[kX][kFirstSpatialAxis + i];
    const int64_t window = w[kFirstSpatialAxis + i];
    if (call.stride[i] > kMostStride || (window > kMostWindow && !depthwise) ||
        call.padding[i] > std::max(length, kMostWindow / 2) ||
        length + 2 * call.padding[i] > INT32_MAX) {
      return false;
    }
    taps *= window;
  }
  return taps <= (depthwise ? kMostDepthwiseTaps : kMostTaps);
}

// It plans each block of a row separately, and rows are cut only in images of a single one.
bool SuitsOneDnn(const ConvolutionTiles& tiles) {
  constexpr int64_t kLongestRow = 128 << 10;
  return tiles.result() == kW || tiles.PieceShape(kX).back() <= kLongestRow;
}

double WorkspaceLimit(const GroupedCall& call, int shares) {
  constexpr double kPerShare = 4 << 20;
  constexpr double kPerElement = 8 * sizeof(float);
  double limit = kPerShare * shares;
  for (const op::Shape& shape : call.shapes) {
    limit += kPerElement * static_cast<double>(op::NumElements(shape));
  }
  return limit;
}

}  // namespace

std::unique_ptr<BoundKernel> BindConvolutionOnOneDnn(const LibraryCall& call) {
  const GroupedCall grouped(call);
  if (!SuitsOneDnn(grouped) || grouped.HasShortY(call)) return nullptr;
  const ConvolutionTiles tiles(grouped);
  if (!SuitsOneDnn(tiles) || !CompiledLoop::IsAllowed()) return nullptr;
  const onednn::Visit visit;
  const dnnl::primitive_desc description = DescribeBest(tiles, call);
  if (!IsUsable(description, tiles)) return nullptr;
  auto kernel = std::make_unique<Convolution>(call, tiles, description);
  const auto workspace = static_cast<double>(kernel->workspace_size());
  return workspace <= WorkspaceLimit(grouped, tiles.shares()) ? std::move(kernel) : nullptr;
}

}  // namespace opzero::host
