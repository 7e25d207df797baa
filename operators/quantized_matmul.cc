#include "level0/quantized_matmul.h"

#include "aclnn_kernels/assign.h"

OPZ_STATELESS_OPERATOR(aclnnWeightQuantBatchMatmulV2, "aclnn_weight_quant_batch_matmul_v2.h",
                       "x @ ((weight + weightOffset) * weightScale) + bias for an int8 or int4 "
                       "weight, with a scale for every groupSize rows, or for all if that is 0. "
                       "outScale and outOffset are refused",
                       (Input, x), (Input, weight), (Input, weightScale),
                       (OptionalInput, weightOffset), (OptionalInput, outScale),
                       (OptionalInput, outOffset), (OptionalInput, bias), (Int32, groupSize),
                       (Output, out)) {
  for (const op::NamedTensor& option : {outScale, outOffset}) {
    op::Require(option == nullptr, option.name, " is not supported, and must be null");
  }
  op::ExpectOutput(out,
                   l0op::QuantizedMatMulRule(x, weight, weightScale, weightOffset, bias, groupSize),
                   x->dtype());
  l0op::Assign(
      l0op::QuantizedMatMul(x, weight, weightScale, weightOffset, bias, groupSize, executor), out,
      executor);
}
