#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "level0/add.h"
#include "level0/broadcast_to.h"
#include "level0/matmul.h"
#include "level0/mul.h"
#include "level0/muls.h"
#include "level0/unsqueeze.h"
#include "opdev/process/last_error.h"

namespace {

using l0op::Assign;
using l0op::Cast;
using op::DataType;

// Returns the result's shape.
op::Shape ProductRule(op::NamedTensor a, op::NamedTensor b, op::NamedTensor out,
                      op::Named<int8_t> math_mode) {
  op::ExpectType(a, op::kProductTypes);
  op::ExpectType(b, op::kProductTypes);
  op::ExpectMathMode(math_mode);
  const op::Shape shape = op::MatMulShape(a, b);
  op::ExpectOutput(out, shape, op::ResultType({a, b}), op::kProductTypes);
  return shape;
}

void Multiply(op::NamedTensor a, op::NamedTensor b, op::NamedTensor out,
              op::Named<int8_t> math_mode, aclOpExecutor* executor) {
  ProductRule(a, b, out, math_mode);
  Assign(l0op::MatMul(a, b, out->dtype(), math_mode, executor), out, executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(aclnnMatmul, "aclnn_matmul.h", "torch.matmul", (Input, a), (Input, b),
                       (Output, out), (Int8, mathMode)) {
  Multiply(a, b, out, mathMode, executor);
}

OPZ_STATELESS_OPERATOR(aclnnMm, "aclnn_mm.h", "torch.mm", (Input, a), (Input, b), (Output, out),
                       (Int8, mathMode)) {
  op::ExpectRank(a, 2, 2);
  op::ExpectRank(b, 2, 2);
  Multiply(a, b, out, mathMode, executor);
}

OPZ_STATELESS_OPERATOR(aclnnMv, "aclnn_mv.h", "torch.mv", (Input, matrix), (Input, vector),
                       (Output, out), (Int8, mathMode)) {
  op::ExpectRank(matrix, 2, 2);
  op::ExpectRank(vector, 1, 1);
  Multiply(matrix, vector, out, mathMode, executor);
}

OPZ_STATELESS_OPERATOR(aclnnBatchMatMul, "aclnn_batch_matmul.h",
                       "torch.bmm, where a batch of 1 broadcasts", (Input, a), (Input, b),
                       (Output, out), (Int8, mathMode)) {
  op::ExpectRank(a, 3, 3);
  op::ExpectRank(b, 3, 3);
  Multiply(a, b, out, mathMode, executor);
}

OPZ_STATELESS_OPERATOR(aclnnAddmm, "aclnn_addmm.h", "torch.addmm", (Input, x), (Input, a),
                       (Input, b), (Scalar, beta), (Scalar, alpha), (Output, out),
                       (Int8, mathMode)) {
  op::ExpectType(x, op::kProductTypes);
  op::ExpectRank(a, 2, 2);
  op::ExpectRank(b, 2, 2);
  const op::Shape shape = ProductRule(a, b, out, mathMode);
  op::ExpectBroadcastsTo(x, shape);
  const auto in_float32 = [](op::Named<const aclScalar*> factor) {
    return op::FactorArgument(factor, DataType::kFloat32).To(DataType::kFloat32).ToDouble();
  };
  const double x_factor = in_float32(beta);
  const double product_factor = in_float32(alpha);
  const auto scaled = [&](const aclTensor* term, double factor) {
    if (factor == 1) return term;
    return l0op::Scale(Cast(term, DataType::kFloat32, executor), factor, executor);
  };
  // In float32, so that the result is rounded once even where no epilogue takes the other steps.
  // A term whose factor is 0 is not read, so it may hold a NaN.
  const aclTensor* result =
      product_factor == 0
          ? executor->ConvertToTensor(0, DataType::kFloat32)
          : scaled(l0op::MatMul(a, b, DataType::kFloat32, mathMode, executor), product_factor);
  if (x_factor != 0) result = l0op::Add(result, scaled(x, x_factor), executor);
  if (product_factor == 0)
    result = l0op::BroadcastTo(result, executor->AllocIntArray(shape), executor);
  Assign(result, out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnGer, "aclnn_ger.h", "torch.outer", (Input, x), (Input, y),
                       (Output, out)) {
  op::ExpectRank(x, 1, 1);
  op::ExpectRank(y, 1, 1);
  const DataType dtype = op::PromotedFor(out, {x, y});
  op::ExpectOutputHolds(out, {x->num_elements(), y->num_elements()}, dtype);
  const aclTensor* column = Cast(l0op::UnsqueezeNd(x, 1, executor), dtype, executor);
  Assign(l0op::Mul(column, Cast(y, dtype, executor), executor), out, executor);
}

OPZ_STATELESS_OPERATOR(aclnnTransMatmulWeight, "aclnn_trans_matmul_weight.h",
                       "Leaves weight as it is: matmuls read it by its strides, even when it is "
                       "then labelled FRACTAL_NZ",
                       (InOut, weight)) {
  op::ExpectType(weight, op::kAllTypes);
  op::ExpectRank(weight, 2, op::kMaxRank);
}

extern "C" aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray* shape, aclDataType type,
                                                        uint64_t* size) {
  return opzero::Guard("aclnnCalculateMatmulWeightSizeV2", [&] {
    op::Require(shape != nullptr, "shape is null");
    op::Require(size != nullptr, "size is null");
    const DataType dtype =
        op::TypeArgument({type, "type"}, op::kAllTypes | op::DataTypeSet{DataType::kInt4});
    const op::Shape lengths(shape->values);
    int64_t bits = 0;
    op::Require(!__builtin_mul_overflow(op::NumElements(lengths), op::BitsOf(dtype), &bits),
                "shape ", lengths, " of ", dtype, " has more bits than int64 holds");
    *size = (static_cast<uint64_t>(bits) + 7) / 8;
  });
}
