#include "aclnn_kernels/assign.h"
#include "level0/relu.h"

namespace {

void Relu(op::NamedTensor x, op::NamedTensor out, aclOpExecutor* executor) {
  op::ExpectType(x, op::kIntegerTypes | op::kFloatTypes);
  op::ExpectOutputHolds(out, x->shape(), x->dtype());
  l0op::Assign(l0op::Relu(x, executor), out, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnRelu, "aclnn_relu.h", "torch.relu", (Input, x), (Output, out)) {
  Relu(x, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceRelu, "aclnn_relu.h", "x.relu_()", (InOut, x)) {
  Relu(x, x, executor);
}
