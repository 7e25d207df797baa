#include "level0/grouped_matmul.h"

#include "aclnn_kernels/lowering.h"
#include "level0/family_op.h"
#include "level0/grouped_families.h"
#include "level0/matmul.h"

namespace l0op {
namespace {

constexpr op::DataTypeSet kGroupedTypes = op::kProductTypes | op::DataTypeSet{DataType::kInt8};

const op::Op kGroupedMatMul("GroupedMatMul", kGroupedTypes);
const op::Op kGroupedMatMulAlongDepth("GroupedMatMulAlongDepth", kGroupedTypes);
const FamilyOp<opzero::GroupedMatMulCall> kGroupedFamily(kGroupedTypes);

struct GroupedFactors {
  const aclTensor* x;
  const aclTensor* weight;
  const aclTensor* ends;
  const aclTensor* experts;
  DataType dtype;
};

void ExpectGroupedFactors(const GroupedFactors& factors, int weight_rank) {
  const auto [x, weight, ends, experts, dtype] = factors;
  op::ExpectRank({x, "x"}, 2, 2);
  op::ExpectRank({weight, "weight"}, weight_rank, weight_rank);
  const int64_t depth = weight->shape()[weight_rank - 2];
  Require(x->shape()[1] == depth, "weight has ", depth, " rows, but x has ", x->shape()[1],
          " columns");
  const bool is_exact = x->dtype() == DataType::kInt8;
  if (is_exact) op::ExpectType({weight, "weight"}, {DataType::kInt8});
  Require(is_exact ? dtype == DataType::kInt32 : op::kProductTypes.Contains(dtype), "dtype is ",
          dtype, ", but x has dtype ", x->dtype());
  if (ends == nullptr) return;
  op::ExpectType({ends, "ends"}, {DataType::kInt64});
  op::ExpectRank({ends, "ends"}, 1, 1);
}

const aclTensor* GroupedProducts(Recorder& recorder, const GroupedFactors& factors,
                                 const op::Shape& shape, bool along_depth) {
  const bool has_no_group = factors.ends != nullptr && factors.ends->num_elements() == 0;
  if (op::NumElements(shape) == 0 || factors.weight->num_elements() == 0 || has_no_group) {
    return recorder.Result(recorder.graph().Zeros(shape, factors.dtype));
  }
  return kGroupedFamily.Record(
      &recorder,
      {{"x", factors.x},
       {"weight", factors.weight},
       {"ends", factors.ends, kOptional},
       {"experts", factors.experts, kOptional}},
      {.along_depth = along_depth,
       .fault = recorder.FaultCodeFor("GroupedMatMul: a group is out of order or out of range")},
      [&] { return recorder.AllocTensor(shape, factors.dtype); });
}

}  // namespace

const aclTensor* GroupedMatMul(const aclTensor* x, const aclTensor* weight, const aclTensor* ends,
                               const aclTensor* experts, DataType dtype, aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& /*graph*/) {
    const GroupedFactors factors = {x, weight, ends, experts, dtype};
    ExpectGroupedFactors(factors, 3);
    const int64_t rows = x->shape()[0];
    const int64_t matrices = weight->shape()[0];
    if (experts != nullptr) {
      Require(ends != nullptr, "ends is null, but experts is not");
      op::ExpectInput({experts, "experts"}, ends->shape(), DataType::kInt64);
    } else if (ends != nullptr) {
      op::ExpectInput({ends, "ends"}, {matrices}, DataType::kInt64);
    } else {
      Require(matrices == 0 ? rows == 0 : rows % matrices == 0, "x has ", rows,
              " rows, which weight's ", matrices, " matrices cannot share equally");
    }
    return GroupedProducts(recorder, factors, {rows, weight->shape()[2]}, false);
  };
  return Record(kGroupedMatMul, executor,
                {{"x", x},
                 {"weight", weight},
                 {"ends", ends, kOptional},
                 {"experts", experts, kOptional},
                 {"dtype", dtype}},
                lower);
}

const aclTensor* GroupedMatMulAlongDepth(const aclTensor* x, const aclTensor* weight,
                                         const aclTensor* ends, DataType dtype,
                                         aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& /*graph*/) {
    const GroupedFactors factors = {x, weight, ends, nullptr, dtype};
    ExpectGroupedFactors(factors, 2);
    return GroupedProducts(recorder, factors, {ends->shape()[0], x->shape()[0], weight->shape()[1]},
                           true);
  };
  return Record(kGroupedMatMulAlongDepth, executor,
                {{"x", x}, {"weight", weight}, {"ends", ends, kTensor}, {"dtype", dtype}}, lower);
}

}  // namespace l0op
