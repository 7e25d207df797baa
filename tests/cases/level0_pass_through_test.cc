// All 49 level-0 functions on legacy: each returns one of its arguments and does nothing else.
#include <string>

#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/contiguous.h"
#include "aclnn_kernels/pad.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/slice.h"
#include "aclnn_kernels/transdata.h"
#include "aclnn_kernels/transpose.h"
#include "level0/add.h"
#include "level0/axpy.h"
#include "level0/broadcast_to.h"
#include "level0/dilation.h"
#include "level0/dot.h"
#include "level0/fill.h"
#include "level0/gather_elements.h"
#include "level0/gather_v2.h"
#include "level0/gather_v3.h"
#include "level0/inplace_index_add.h"
#include "level0/masked_scatter.h"
#include "level0/maximum.h"
#include "level0/minimum.h"
#include "level0/mul.h"
#include "level0/muls.h"
#include "level0/padv3.h"
#include "level0/reduce_mean.h"
#include "level0/reduce_sum_op.h"
#include "level0/shape_op.h"
#include "level0/sort.h"
#include "level0/squeeze.h"
#include "level0/tensor_move.h"
#include "level0/unsqueeze.h"
#include "level0/zero_op.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using PassThroughTest = DeviceTest;
using op::DataType;

// Each function gets `x` where it should return it, `y` for every other tensor, and settings that
// the real one would refuse.
void ExpectEveryFunctionReturns(const aclTensor* x, const aclTensor* y, const aclIntArray* list,
                                aclOpExecutor* e) {
  constexpr int64_t kAxis = 99;
  constexpr op::Format kFormat = op::Format::kFractalZ3D;
  const std::string message = aclGetRecentErrMsg();
  const auto [values, indices] = l0op::Sort(x, kAxis, false, true, DataType::kFloat32, e);
  const std::vector<const aclTensor*> results = {
      l0op::Contiguous(x, e),
      l0op::ViewCopy(x, y, e),
      l0op::PickViewAsContiguous(x, e),
      l0op::ReViewToOut(x, y, e),
      l0op::TensorMove(x, y, e),
      l0op::Cast(x, DataType::kString, e),
      l0op::CastOnlyForConvBackward(x, DataType::kInt8, e),
      l0op::Reshape(x, op::Shape{-5}, e),
      l0op::Reshape(x, list, e),
      l0op::SqueezeNd(x, list, e),
      l0op::SqueezeNd(x, kAxis, e),
      l0op::UnsqueezeNd(x, list, e),
      l0op::UnsqueezeNd(x, kAxis, e),
      l0op::Transpose(x, y, y, e),
      l0op::Transpose(x, list, e),
      l0op::Slice(x, y, y, y, e),
      l0op::Slice(x, list, list, e),
      l0op::BroadcastTo(x, y, y, e),
      l0op::BroadcastTo(x, list, e),
      l0op::Shape_op(x, e),
      l0op::ZerosLike(x, e),
      l0op::Fill(y, x, list, e),
      l0op::Pad(x, y, e),
      l0op::PadV3(x, y, y, "no such mode", true, e),
      l0op::Dilation(x, list, list, 0, e),
      l0op::Add(x, y, e),
      l0op::Mul(x, y, e),
      l0op::Maximum(x, y, e),
      l0op::Minimum(x, y, e),
      l0op::Axpy(x, y, 2, e),
      l0op::Muls(x, 2, e),
      l0op::Dot(x, y, e),
      l0op::ReduceMean(x, list, false, e),
      l0op::ReduceMean(x, list, false, true, e),
      l0op::ReduceSumOp(x, list, false, e),
      values,
      indices,
      l0op::GatherV2(x, kAxis, y, e),
      l0op::GatherV2WithImplMode(x, kAxis, y, 0, e),
      l0op::GatherV3(x, kAxis, y, e),
      l0op::GatherElements(x, kAxis, y, e),
      l0op::MaskedScatter(x, y, y, e),
      l0op::InplaceIndexAddAiCore(x, kAxis, y, y, y, e),
      l0op::InplaceIndexAddAiCpu(x, kAxis, y, y, y, e),
      l0op::InplaceIndexAddWithSorted(x, kAxis, y, y, y, y, e),
      l0op::ReFormat(x, kFormat, e),
      l0op::TransData(x, kFormat, -1, e),
      l0op::TransDataSpecial(x, kFormat, -1, e),
  };
  for (size_t i = 0; i < results.size(); ++i) EXPECT_EQ(results[i], x) << "result " << i;
  EXPECT_EQ(aclGetRecentErrMsg(), message);
}

TEST_F(PassThroughTest, NothingIsCheckedQueuedOrWritten) {
  const Body body = [](Operands t, aclOpExecutor* e) {
    const aclIntArray* list = e->AllocIntArray({99, 99});
    ExpectEveryFunctionReturns(t[0], t[1], list, e);
    ExpectEveryFunctionReturns(t[0], t[1], list, nullptr);
    ExpectEveryFunctionReturns(t[0], nullptr, nullptr, e);
    ExpectEveryFunctionReturns(nullptr, t[1], list, e);
    ExpectEveryFunctionReturns(nullptr, nullptr, nullptr, nullptr);
    return nullptr;
  };
  ExpectWrites(body, {In(Iota(ACL_FLOAT, {2, 3}), kGapped), Blank(ACL_INT8, {5})}, kNoLaunch);
}

TEST_F(PassThroughTest, TheQueriesSayYesAndLeaveTheirParameter) {
  l0op::ContiguousParam param = {.offset = 7};
  EXPECT_TRUE(l0op::CanOptimizeContiguous({3, 2}, {1, 1}, -1, 0, param));
  EXPECT_TRUE(l0op::CanOptimizeView({3, 2}, {0}, -1, param));
  EXPECT_EQ(param.offset, 7);
  EXPECT_TRUE(param.shape.empty());
}

}  // namespace
}  // namespace harness
