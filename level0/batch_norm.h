// The steps of batch normalisation, made of reductions and expressions so that they fuse. x is
// [N, C, space...] whatever its strides, and statistics, weights and biases are [C]. They compute
// in x's op::ComputeType, and results of shape [C] have that dtype.
#pragma once

#include <tuple>

#include "opdev/op_executor.h"

namespace op {

// Axis 1 holds the channels, so this refuses a format such as NHWC, which says that another does.
void ExpectChannelsFirst(NamedTensor tensor);

// `tensor` is null, or has shape [channels] and one of `dtypes`.
void ExpectPerChannel(NamedTensor tensor, int64_t channels, DataTypeSet dtypes = kFloatTypes);

}  // namespace op

namespace l0op {

// A [C] tensor as [1, C, 1...], to broadcast against one of this rank.
const aclTensor* AlongChannels(const aclTensor* values, int rank, aclOpExecutor* executor);

// The sum over every axis but the channels'.
const aclTensor* ChannelSum(const aclTensor* x, aclOpExecutor* executor);

// Each channel's mean and biased variance, as Moments gives them.
std::tuple<const aclTensor*, const aclTensor*> ChannelMoments(const aclTensor* x,
                                                              aclOpExecutor* executor);

// 1 / sqrt(variance + eps), in the op::ComputeType of `variance`.
const aclTensor* InverseStd(const aclTensor* variance, double eps, aclOpExecutor* executor);

// (x - mean) * (inv_std * weight) + bias, in the dtype of `x`. `weight` and `bias` may be null.
// After a convolution it can run in the library's epilogue.
const aclTensor* BatchNorm(const aclTensor* x, const aclTensor* weight, const aclTensor* bias,
                           const aclTensor* mean, const aclTensor* inv_std,
                           aclOpExecutor* executor);

// The gradients of BatchNorm's x, weight and bias; any that is not used costs nothing. `training`
// says that `mean` and `inv_std` are those of `x`, rather than constants. `weight` may be null.
std::tuple<const aclTensor*, const aclTensor*, const aclTensor*> BatchNormBackward(
    const aclTensor* grad, const aclTensor* x, const aclTensor* weight, const aclTensor* mean,
    const aclTensor* inv_std, bool training, aclOpExecutor* executor);

}  // namespace l0op
