#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/contiguous.h"
#include "aclnn_kernels/lowering.h"

namespace l0op {
namespace {

constexpr op::OpTraits kAnyLayout = {.aliases = true, .takes_blocked = true};

const op::Op kContiguous("Contiguous", op::kAllTypes, kAnyLayout);
const op::Op kViewCopy("ViewCopy", op::kAllTypes, kAnyLayout);
const op::Op kCast("Cast", op::kAllTypes, {.takes_blocked = true});
const op::Op kCastOnlyForConvBackward("CastOnlyForConvBackward", op::kAllTypes,
                                      {.takes_blocked = true});

const aclTensor* CastWith(const op::Op& op, const aclTensor* self, DataType dtype,
                          aclOpExecutor* executor) {
  return Record(op, executor, {{"self", self}, {"dstDtype", dtype}},
                [&](Recorder& recorder, Graph& graph) -> const aclTensor* {
                  if (self->dtype() == dtype) return self;
                  op::TypeArgument({static_cast<aclDataType>(dtype), "dstDtype"});
                  Require(&op != &kCast || !self->is_blocked() ||
                              BlockLength(self->dtype()) == BlockLength(dtype),
                          "dstDtype ", dtype, " would change the block length of self, which is ",
                          self->storage_format(), " of ", self->dtype());
                  return recorder.ResultLaidOutLike(graph.Cast(recorder.Read(self), dtype), self);
                });
}

}  // namespace

const aclTensor* Contiguous(const aclTensor* x, aclOpExecutor* executor) {
  return Record(kContiguous, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
    return IsDense(x) ? x : recorder.Result(recorder.Read(x), x);
  });
}

const aclTensor* ViewCopy(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor) {
  return Record(kViewCopy, executor, {{"x", x}, {"y", y, kDestination}},
                [&](Recorder& recorder, Graph&) {
                  Require(x->shape() == y->shape(), "y has shape ", y->shape(),
                          ", but x has shape ", x->shape());
                  return WriteAsStored(recorder, x, y);
                });
}

const aclTensor* Cast(const aclTensor* self, DataType dstDtype, aclOpExecutor* executor) {
  return CastWith(kCast, self, dstDtype, executor);
}

const aclTensor* CastOnlyForConvBackward(const aclTensor* self, DataType dstDtype,
                                         aclOpExecutor* executor) {
  return CastWith(kCastOnlyForConvBackward, self, dstDtype, executor);
}

}  // namespace l0op
