#include <algorithm>
#include <optional>
#include <ranges>

#include "aclnn_kernels/contiguous.h"
#include "aclnn_kernels/lowering.h"

namespace l0op {
namespace {

const op::Op kCanOptimizeContiguous("CanOptimizeContiguous", op::kAllTypes, {.aliases = true});
const op::Op kCanOptimizeView("CanOptimizeView", op::kAllTypes, {.aliases = true});
const op::Op kPickViewAsContiguous("PickViewAsContiguous", op::kAllTypes, {.aliases = true});
const op::Op kReViewToOut("ReViewToOut", op::kAllTypes, {.aliases = true});

__extension__ using Wide = __int128;

// Drops axes of length 1 and merges those that continue one another. Fails if a length overflows.
bool Simplify(const op::Shape& shape, const op::Strides& strides, ContiguousParam& view) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!view.shape.empty() && view.strides.back() == Wide{strides[axis]} * shape[axis]) {
      if (__builtin_mul_overflow(view.shape.back(), shape[axis], &view.shape.back())) return false;
      view.strides.back() = strides[axis];
    } else {
      view.shape.push_back(shape[axis]);
      view.strides.push_back(strides[axis]);
    }
  }
  if (view.shape.empty()) view.shape = view.strides = {1};
  return true;
}

std::optional<ContiguousParam> Describe(const op::Shape& shape, const op::Strides& strides,
                                        int64_t offset, int64_t storage_size) {
  const auto negative = [](int64_t number) { return number < 0; };
  if (shape.size() != strides.size() || std::ranges::any_of(shape, negative) ||
      std::ranges::any_of(strides, negative) || offset < 0 || storage_size < 0) {
    return std::nullopt;
  }
  if (std::ranges::count(shape, 0) != 0) return ContiguousParam{{0}, {1}, offset};
  ContiguousParam view{.offset = offset};
  if (!Simplify(shape, strides, view)) return std::nullopt;

  Wide span = 1;
  Wide elements = 1;
  int64_t inner_axis = op::kMaxRank;
  const op::Dims order = opzero::AxesByStride(view.strides);
  for (const int64_t axis : std::views::reverse(order)) {
    const int64_t stride = view.strides.data()[axis];
    const int64_t length = view.shape.data()[axis];
    view.broadcast |= stride == 0;
    if (stride == 0) continue;
    if (stride < span) return std::nullopt;
    span += Wide{length - 1} * stride;
    if (span > storage_size) return std::nullopt;
    elements *= length;
    view.permuted |= axis > std::exchange(inner_axis, axis);
  }
  if (offset + span > storage_size) return std::nullopt;
  view.gapped = span > elements;
  return view;
}

void ExpectPermutedDense(op::NamedTensor tensor) {
  ContiguousParam view;
  Require(
      CanOptimizeView(tensor->shape(), tensor->strides(), tensor->offset(), view) && !view.gapped,
      tensor.name, " of shape ", tensor->shape(), " has strides ", tensor->strides(),
      ", which are not those of a permuted dense tensor");
}

}  // namespace

bool CanOptimizeContiguous(const op::Shape& viewShape, const op::Strides& strides, int64_t offset,
                           int64_t storageSize, ContiguousParam& param) {
  if (kCanOptimizeContiguous.PassesThrough()) return true;
  const std::optional<ContiguousParam> view = Describe(viewShape, strides, offset, storageSize);
  param = view.value_or(ContiguousParam{});
  return view.has_value();
}

bool CanOptimizeView(const op::Shape& viewShape, const op::Strides& strides, int64_t offset,
                     ContiguousParam& param) {
  if (kCanOptimizeView.PassesThrough()) return true;
  if (CanOptimizeContiguous(viewShape, strides, offset, INT64_MAX, param) && !param.broadcast) {
    return true;
  }
  param = {};
  return false;
}

const aclTensor* PickViewAsContiguous(const aclTensor* x, aclOpExecutor* executor) {
  return Record(kPickViewAsContiguous, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
    ExpectPermutedDense({x, "x"});
    opzero::Descriptor* view =
        recorder.View(x, opzero::PermuteLayout(LayoutOf(x), opzero::AxesByStride(x->strides())));
    view->SetFormat(op::Format::kND);
    return view;
  });
}

const aclTensor* ReViewToOut(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor) {
  return Record(
      kReViewToOut, executor, {{"x", x}, {"y", y, kTensor}}, [&](Recorder& recorder, Graph&) {
        Require(IsDense(x), "x is not dense: it has strides ", x->strides());
        Require(x->num_elements() == y->num_elements(), "y has ", y->num_elements(),
                " elements, but x has ", x->num_elements());
        ExpectPermutedDense({y, "y"});
        opzero::Descriptor* view = recorder.View(x, {y->shape(), y->strides(), x->offset()});
        view->SetFormat(y->format());
        return view;
      });
}

}  // namespace l0op
