#include "level0/random.h"

#include "aclnn_kernels/assign.h"

OPZ_STATELESS_OPERATOR(aclnnInplaceUniform, "aclnn_uniform.h",
                       "x.uniform_(low, high), from the Philox sequence of this seed and offset",
                       (InOut, x), (Double, low), (Double, high), (Int, seed), (Int, offset)) {
  op::UniformRule(x, low, high);
  l0op::Assign(l0op::RandomUniform(x, low, high, seed, offset, executor), x, executor);
}

OPZ_STATELESS_OPERATOR(aclnnInplaceNormal, "aclnn_normal.h",
                       "x.normal_(mean, stddev), from the Philox sequence of this seed and offset",
                       (InOut, x), (Float, mean), (Float, stddev), (Int, seed), (Int, offset)) {
  op::NormalRule(x, mean, stddev);
  l0op::Assign(l0op::RandomNormal(x, mean, stddev, seed, offset, executor), x, executor);
}
