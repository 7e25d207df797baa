#include "level0/random.h"

#include "operators/common.h"

namespace op {

OPZ_STATELESS_OPERATOR(aclnnInplaceUniform, "aclnn_uniform.h",
                       "x.uniform_(low, high), from the Philox sequence of this seed and offset",
                       (InOut, x, kFloatTypes), (Double, low, Default("0")),
                       (Double, high, Default("1")), (Int, seed), (Int, offset, Default("0"))) {
  UniformRule(x, low, high);
  Set(x, Lower(l0op::RandomUniform, x, low, high, seed, offset));
}

OPZ_STATELESS_OPERATOR(aclnnInplaceNormal, "aclnn_normal.h",
                       "x.normal_(mean, stddev), from the Philox sequence of this seed and offset",
                       (InOut, x, kFloatTypes), (Float, mean, Default("0")),
                       (Float, stddev, Default("1")), (Int, seed), (Int, offset, Default("0"))) {
  NormalRule(x, mean, stddev);
  Set(x, Lower(l0op::RandomNormal, x, mean, stddev, seed, offset));
}

}  // namespace op
