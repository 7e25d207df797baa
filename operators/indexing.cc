#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/reshape.h"
#include "level0/gather_elements.h"
#include "level0/gather_v2.h"
#include "level0/inplace_index_add.h"
#include "level0/masked_scatter.h"
#include "level0/scatter_elements.h"

namespace {

using l0op::Assign;
using l0op::ScatterCombine;
using op::NamedTensor;
using op::Shape;
using Axis = op::Named<int64_t>;

// PyTorch indexes a tensor of rank 0 as one of shape [1].
Shape Indexable(const Shape& shape) { return shape.empty() ? Shape{1} : shape; }

// On legacy, Reshape returns its argument; a new tensor has the shape that the rule needs.
NamedTensor Indexable(NamedTensor tensor, aclOpExecutor* executor) {
  if (tensor->rank() != 0) return tensor;
  op::ExpectType(tensor, op::kAllTypes);
  const aclTensor* ranked = executor->AllocTensor({1}, tensor->dtype());
  Assign(tensor, ranked, executor);
  return {ranked, tensor.name};
}

// No kernel runs for an empty result, so none could report these indices.
void ExpectSomewhereToWrite(NamedTensor x, int axis, NamedTensor index) {
  op::Require(op::LengthAlong(x->shape(), axis) > 0 || index->num_elements() == 0, index.name,
              " has ", index->num_elements(), " elements, but x of shape ", x->shape(),
              " has none along dim");
}

void Take(NamedTensor x, int axis, NamedTensor index, bool negative_indices, NamedTensor out,
          aclOpExecutor* executor) {
  op::ExpectMovedTo(out, op::TakenShape(Indexable(x->shape()), axis, index), x);
  Assign(l0op::GatherV2(Indexable(x, executor), axis, index, executor, 0, negative_indices), out,
         executor);
}

void Scatter(NamedTensor x, Axis dim, NamedTensor index, NamedTensor src, ScatterCombine combine,
             NamedTensor out, aclOpExecutor* executor) {
  const int axis = op::AxisArgument(dim, x->rank());
  op::ExpectMovedTo(out, x->shape(), x);
  op::ExpectType(src, {x->dtype()});
  const NamedTensor self = Indexable(x, executor);
  const NamedTensor indices = Indexable(index, executor);
  const NamedTensor source = Indexable(src, executor);
  op::ExpectIndexWithin(indices, self, axis);
  op::ExpectIndexWithin(indices, source, -1);
  ExpectSomewhereToWrite(x, axis, index);
  Assign(l0op::ScatterElements(self, axis, indices, source, combine, true, executor), out,
         executor);
}

// The rule for putting slices of `src` at `index`; returns `src` in the shape of those slices.
const aclTensor* Slices(NamedTensor x, int axis, NamedTensor index, NamedTensor src,
                        aclOpExecutor* executor) {
  const Shape shape = op::SlicesShape(Indexable(x->shape()), axis, index);
  op::ExpectType(x, op::kAllTypes);
  op::ExpectInput(src, src->rank() == 0 && shape == Shape{1} ? Shape{} : shape, x->dtype());
  ExpectSomewhereToWrite(x, axis, index);
  return l0op::Reshape(src, shape, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnGather, "aclnn_gather.h",
                       "torch.gather; negative indices count from the end", (Input, x), (Int, dim),
                       (Input, index), (Output, out)) {
  const int axis = op::AxisArgument(dim, x->rank());
  const NamedTensor self = Indexable(x, executor);
  const NamedTensor indices = Indexable(index, executor);
  op::ExpectIndexWithin(indices, self, axis);
  op::ExpectMovedTo(out, index->shape(), x);
  Assign(l0op::GatherElements(self, axis, indices, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnGatherV2, "aclnn_gather_v2.h", "np.take(x, index, dim)", (Input, x),
                       (Int, dim), (Input, index), (Output, out)) {
  Take(x, op::AxisArgument(dim, x->rank()), index, true, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnIndexSelect, "aclnn_index_select.h", "torch.index_select", (Input, x),
                       (Int, dim), (Input, index), (Output, out)) {
  const int axis = op::AxisArgument(dim, x->rank());
  // Unlike np.take, it keeps the rank of x, even where x or index has rank 0.
  const Shape shape = op::SlicesShape(Indexable(x->shape()), axis, index);
  op::ExpectMovedTo(out, x->rank() == 0 && shape == Shape{1} ? Shape{} : shape, x);
  Take(x, axis, index, false, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnEmbedding, "aclnn_embedding.h",
                       "torch.nn.functional.embedding(indices, weight)", (Input, weight),
                       (Input, indices), (Output, out)) {
  op::ExpectRank(weight, 2, 2);
  Take(weight, 0, indices, false, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnScatter, "aclnn_scatter.h",
                       "torch.scatter; reduce is 0 to overwrite, 1 to add, 2 to multiply",
                       (Input, x), (Int, dim), (Input, index), (Input, src), (Int, reduce),
                       (Output, out)) {
  op::Require(reduce >= 0 && reduce <= 2, "reduce is ", reduce.value, ", not 0, 1 or 2");
  Scatter(x, dim, index, src, static_cast<ScatterCombine>(reduce.value), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnScatterAdd, "aclnn_scatter_add.h", "torch.scatter_add", (Input, x),
                       (Int, dim), (Input, index), (Input, src), (Output, out)) {
  Scatter(x, dim, index, src, ScatterCombine::kAdd, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnIndexAdd, "aclnn_index_add.h", "torch.index_add", (Input, x),
                       (Int, dim), (Input, index), (Input, src), (Scalar, alpha), (Output, out)) {
  const int axis = op::AxisArgument(dim, x->rank());
  const aclTensor* slices = Slices(x, axis, index, src, executor);
  op::ExpectMovedTo(out, x->shape(), x);
  const op::Scalar factor = op::FactorArgument(alpha, x->dtype());
  const aclTensor* scale =
      factor.IsOne() ? nullptr : executor->ConvertToTensor(factor, op::ComputeType(x->dtype()));
  const aclTensor* copy = l0op::Snapshot(Indexable(x, executor), executor);
  Assign(l0op::InplaceIndexAddAiCore(copy, axis, index, slices, scale, executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceIndexCopy, "aclnn_index_copy.h",
                       "x.index_copy_(dim, index, src)", (InOut, x), (Int, dim), (Input, index),
                       (Input, src)) {
  const int axis = op::AxisArgument(dim, x->rank());
  const aclTensor* slices = Slices(x, axis, index, src, executor);
  Assign(l0op::ScatterSlices(Indexable(x, executor), axis, index, slices, ScatterCombine::kAssign,
                             false, executor),
         x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceIndexFillTensor, "aclnn_index_fill_tensor.h",
                       "x.index_fill_(dim, index, value), for indices on the host", (InOut, x),
                       (Int, dim), (IntArray, index), (Scalar, value)) {
  op::ExpectType(x, op::kAllTypes);
  const int axis = op::AxisArgument(dim, x->rank());
  const int64_t length = op::LengthAlong(x->shape(), axis);
  for (const int64_t position : index->values) {
    op::Require(position >= -length && position < length, "index has ", position,
                ", but the axis has length ", length);
  }
  Assign(l0op::ScatterSlices(
             Indexable(x, executor), axis, executor->MakeConstant(index->values),
             executor->ConvertToTensor(op::ElementArgument(value, x->dtype()), x->dtype()),
             ScatterCombine::kAssign, true, executor),
         x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceMaskedScatter, "aclnn_masked_scatter.h",
                       "x.masked_scatter_(mask, src)", (InOut, x), (Input, mask), (Input, src)) {
  op::ExpectType(x, op::kAllTypes);
  op::ExpectType(mask, op::kMaskTypes);
  op::ExpectBroadcastsTo(mask, x->shape());
  op::ExpectType(src, {x->dtype()});
  Assign(l0op::MaskedScatter(x, mask, src, executor), x, executor);
}
