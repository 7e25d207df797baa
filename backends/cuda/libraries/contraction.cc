#include "backends/cuda/libraries/contraction.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "backends/cuda/fused/schedule.h"

namespace opzero::cuda::libraries {
namespace {

Storage StorageOf(op::DataType dtype) {
  if (dtype == op::DataType::kFloat32) return Storage::kFloat32;
  return dtype == op::DataType::kFloat16 ? Storage::kFloat16 : Storage::kBFloat16;
}

// The lists given to these two start with the outermost axis.
template <int kCapacity>
Axes<kCapacity> AxesOf(const op::Shape& shape) {
  Axes<kCapacity> axes = {.count = op::NumElements(shape), .rank = shape.size()};
  std::ranges::transform(std::views::reverse(shape), axes.extents, DivisorOf);
  return axes;
}

void Assign(int64_t* strides, const op::Strides& from) { std::ranges::reverse_copy(from, strides); }

// `term(i)` is the epilogue's input number i.
void SetEpilogue(Contraction& p, const std::vector<Action>& steps, const auto& term) {
  size_t inputs = 0;
  for (const Action step : steps) {
    p.steps[p.step_count++] = {step, step == Action::kRelu ? Term{} : term(inputs++)};
  }
}

ContractionCall AsGiven(const Product& product) {
  const auto term = [](const MatrixStack& matrices) {
    Term term = {
        .storage = StorageOf(matrices.dtype), .row = {matrices.row}, .column = matrices.column};
    Assign(term.batch, matrices.batch);
    return term;
  };
  Contraction p = {.batches = AxesOf<kBatchAxes>(product.batch),
                   .rows = AxesOf<kPlaceAxes>({product.rows}),
                   .depths = AxesOf<kPlaceAxes>({product.depth}),
                   .columns = product.columns,
                   .a = term(product.a),
                   .b = term(product.b),
                   .out = term(product.out),
                   .a_along_depth = product.a.column == 1,
                   .b_along_depth = product.b.row == 1,
                   .out_along_rows = product.out.row == 1};
  p.a.depth[0] = product.a.column;
  p.b.depth[0] = product.b.row;
  SetEpilogue(p, product.steps, [&](size_t input) { return term(product.extras[input]); });
  return {p, /*has_windows=*/false, {product.a.slot, product.b.slot, product.out.slot}};
}

// A convolution's tensor with three spatial axes, and its channels divided among the groups.
struct Grouped {
  Storage storage;
  op::Shape shape;  // Of one group.
  op::Strides strides;
  int64_t group_stride;

  // `split` is the axis that the groups divide. `tensor` may repeat where `whole` is longer.
  Grouped(const op::KernelTensor& tensor, const op::Shape& whole, int split, int64_t groups)
      : storage(StorageOf(tensor.dtype)), shape(whole), strides(SteppedStrides(tensor)) {
    if (shape.size() < 2 + kSpaceAxes) {
      shape.insert(2, 1);
      strides.insert(2, 0);
    }
    shape[split] /= groups;
    group_stride = shape[split] * strides[split];
  }

  // The columns run along `column_axis`, 0 or 1. The other of the two and the spatial axes are the
  // rows, or the depths, whichever the kernel reads.
  Term AsTerm(int column_axis) const {
    Term term = {.storage = storage, .batch = {group_stride}, .column = strides[column_axis]};
    op::Strides rest = strides;
    rest.erase(column_axis);
    Assign(term.row, rest);
    Assign(term.depth, rest);
    return term;
  }

  Axes<kPlaceAxes> AxesBeside(int column_axis) const {
    op::Shape rest = shape;
    rest.erase(column_axis);
    return AxesOf<kPlaceAxes>(rest);
  }
};

}  // namespace

Contraction ContractionCall::WithAddresses(std::span<void* const> addresses) const {
  Contraction p = parameter;
  p.a.address = addresses[slots[0]];
  p.b.address = addresses[slots[1]];
  p.out.address = addresses[slots[2]];
  size_t slot = kFactors;
  for (Step& step : std::span(p.steps, p.step_count)) {
    if (step.action != Action::kRelu) step.term.address = addresses[slot++];
  }
  return p;
}

Divisor DivisorOf(int64_t value) {
  constexpr int kBits = 64;
  return MakeDivisor(value, kBits);
}

bool HasFewRows(const ContractionCall& call) {
  const Contraction& p = call.parameter;
  return !call.has_windows && p.rows.count <= kFewRows && p.a.storage == Storage::kFloat32 &&
         p.b.storage != Storage::kFloat32 && p.a.depth[0] == 1 && p.b.depth[0] == 1;
}

ContractionCall ContractionOf(const Product& product) {
  Product turned = product;
  turned.Transpose();
  ContractionCall transposed = AsGiven(turned);
  return HasFewRows(transposed) ? transposed : AsGiven(product);
}

// Pass             a   rows          depths        b   columns
// forward          x   N, y's space  C, window     w   K
// data gradient    y   N, x's space  K, window     w   C
// weight gradient  x   C, window     N, y's space  y   K
ContractionCall ContractionOfConvolution(const LibraryCall& call) {
  using Pass = ConvolutionCall::Pass;
  const auto convolution = ArgumentsOf<ConvolutionCall>(call);
  const bool of_weights = convolution.pass == Pass::kWeightGradient;
  const size_t a_slot = of_weights ? 1 : 0;
  const size_t b_slot = 1 - a_slot;
  const auto grouped = [&](size_t slot, size_t like) {
    return Grouped(OperandAt(call, slot), OperandAt(call, like).shape,
                   like == convolution.w_slot(call) ? 0 : 1, convolution.groups);
  };
  const size_t out_slot = call.inputs.size();
  const Grouped a = grouped(a_slot, a_slot);
  const Grouped b = grouped(b_slot, b_slot);
  const Grouped out = grouped(out_slot, out_slot);
  const int b_columns = convolution.pass == Pass::kForward ? 0 : 1;
  const int out_columns = of_weights ? 0 : 1;

  Contraction p = {.batches = AxesOf<kBatchAxes>({convolution.groups}),
                   .rows = out.AxesBeside(out_columns),
                   .depths = b.AxesBeside(b_columns),
                   .columns = out.shape[out_columns],
                   .a = {.storage = a.storage, .batch = {a.group_stride}},
                   .b = b.AsTerm(b_columns),
                   .out = out.AsTerm(out_columns),
                   .a_along_depth = of_weights,
                   .b_along_depth = b.strides[b_columns] != 1,
                   .out_along_rows = out.strides[out_columns] != 1};
  p.a.row[kSpaceAxes] = a.strides[1 - out_columns];
  p.a.depth[kSpaceAxes] = a.strides[out_columns];
  for (int axis = 0; axis < kSpaceAxes; ++axis) {
    const auto setting = [&](const op::Dims& list, int64_t otherwise) {
      return axis < list.size() ? list[list.size() - 1 - axis] : otherwise;
    };
    const int64_t stride = setting(convolution.stride, 1);
    const int64_t dilation = setting(convolution.dilation, 1);
    const int64_t padding = setting(convolution.padding, 0);
    // x's position is y's times the stride, plus w's times the dilation, less the padding.
    const std::array<Window, 3> by_pass = {{{stride, dilation, -padding, DivisorOf(1)},
                                            {1, -dilation, padding, DivisorOf(stride)},
                                            {dilation, stride, -padding, DivisorOf(1)}}};
    Window& window = p.windows[axis] = by_pass[static_cast<size_t>(convolution.pass)];
    window.length = a.shape[a.shape.size() - 1 - axis];
    window.stride = a.strides[a.shape.size() - 1 - axis];
  }
  SetEpilogue(p, ActionsOf(call), [&](size_t input) {
    return grouped(kFactors + input, out_slot).AsTerm(out_columns);
  });
  return {p, /*has_windows=*/true, {a_slot, b_slot, out_slot}};
}

}  // namespace opzero::cuda::libraries
