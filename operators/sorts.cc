#include "aclnn_kernels/assign.h"
#include "level0/sort.h"

namespace {

using l0op::Assign;

int64_t SortedLength(op::NamedTensor x, op::Named<int64_t> dim) {
  op::ExpectType(x, op::kRealTypes);
  return op::LengthAlong(x->shape(), op::AxisArgument(dim, x->rank()));
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnSort, "aclnn_sort.h", "torch.sort, always stable", (Input, x),
                       (Bool, stable), (Int, dim), (Bool, descending), (Output, valuesOut),
                       (Output, indicesOut)) {
  const int64_t length = SortedLength(x, dim);
  op::ExpectMovedTo(valuesOut, x->shape(), x);
  op::ExpectPositions(indicesOut, x->shape(), length);
  const auto [values, indices] =
      l0op::Sort(x, dim, descending, stable, indicesOut->dtype(), executor);
  Assign(values, valuesOut, executor);
  Assign(indices, indicesOut, executor);
}

OPZ_STATELESS_OPERATOR(aclnnArgsort, "aclnn_argsort.h", "torch.argsort, always stable", (Input, x),
                       (Int, dim), (Bool, descending), (Output, out)) {
  op::ExpectPositions(out, x->shape(), SortedLength(x, dim));
  Assign(std::get<1>(l0op::Sort(x, dim, descending, true, out->dtype(), executor)), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnTopk, "aclnn_topk.h", "torch.topk, always sorted and stable",
                       (Input, x), (Int, k), (Int, dim), (Bool, largest), (Bool, sorted),
                       (Output, valuesOut), (Output, indicesOut)) {
  const int64_t length = SortedLength(x, dim);
  op::Require(k >= (x->rank() == 0 ? 1 : 0) && k <= length, "k is ", k.value,
              ", but the axis has length ", length);
  op::Shape shape = x->shape();
  if (!shape.empty()) shape[op::AxisArgument(dim, x->rank())] = k;
  op::ExpectMovedTo(valuesOut, shape, x);
  op::ExpectPositions(indicesOut, shape, length);
  const auto [values, indices] = l0op::TopK(x, k, dim, largest, indicesOut->dtype(), executor);
  Assign(values, valuesOut, executor);
  Assign(indices, indicesOut, executor);
}
