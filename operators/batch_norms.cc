#include <tuple>

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "level0/axpy.h"
#include "level0/batch_norm.h"
#include "level0/muls.h"
#include "opdev/recording/descriptor.h"
#include "operators/gradients.h"

namespace {

using l0op::Assign;
using l0op::Cast;
using op::NamedTensor;

// Returns the number of channels.
int64_t BatchRule(NamedTensor x, std::initializer_list<NamedTensor> per_channel) {
  op::ExpectType(x, op::kFloatTypes);
  op::ExpectRank(x, 2, op::kMaxRank);
  op::ExpectChannelsFirst(x);
  for (const NamedTensor& tensor : per_channel) op::ExpectPerChannel(tensor, x->shape()[1]);
  return x->shape()[1];
}

void ExpectStatistics(NamedTensor first, NamedTensor second, bool training) {
  for (const NamedTensor& tensor : {first, second}) {
    op::Require(tensor != nullptr, tensor.name, " is null, but ",
                training ? "training" : "inference", " needs it");
  }
}

void ExpectLikeX(NamedTensor out, NamedTensor x) {
  op::ExpectOutput(out, x->shape(), x->dtype(), op::kFloatTypes);
  op::ExpectChannelsFirst(out);
}

// So that a result is rounded once, to the dtype of `out`.
const aclTensor* WidenedFor(const aclTensor* out, const aclTensor* x, aclOpExecutor* executor) {
  return Cast(x, op::PromoteTypes(x->dtype(), out->dtype()), executor);
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    aclnnBatchNorm, "aclnn_batch_norm.h",
    "torch.native_batch_norm; meanOut and invStdOut get the statistics that were "
    "used, in inference too",
    (Input, x), (OptionalInput, weight), (OptionalInput, bias), (OptionalInOut, runningMean),
    (OptionalInOut, runningVar), (Bool, training), (Double, momentum), (Double, eps), (Output, out),
    (OptionalOutput, meanOut), (OptionalOutput, invStdOut)) {
  const int64_t channels = BatchRule(x, {weight, bias, runningMean, runningVar});
  const int64_t count = op::NumElements(op::ReducedShape(x->shape(), 1U << 1, false));
  if (training) {
    const int64_t least = runningVar == nullptr ? 1 : 2;
    op::Require(count >= least, "x has shape ", x->shape(), ", but training needs ", least,
                " or more values per channel");
    for (const NamedTensor running : {runningMean, runningVar}) {
      if (running != nullptr) opzero::DescriptorOf(running).CheckWritable(running.name);
    }
  } else {
    ExpectStatistics(runningMean, runningVar, training);
  }
  ExpectLikeX(out, x);
  const op::DataType dtype = op::ComputeType(x->dtype());
  for (const NamedTensor statistic : {meanOut, invStdOut}) {
    if (statistic != nullptr) op::ExpectOutput(statistic, {channels}, dtype, op::kFloatTypes);
  }

  const auto held = [&](const aclTensor* running) {
    return l0op::Snapshot(Cast(running, dtype, executor), executor);
  };
  const aclTensor* wide = WidenedFor(out, x, executor);
  const auto [mean, variance] = training ? l0op::ChannelMoments(wide, executor)
                                         : std::tuple(held(runningMean), held(runningVar));
  const aclTensor* inv_std = l0op::InverseStd(variance, eps, executor);
  const auto blended = [&](const aclTensor* running, const aclTensor* batch, double share) {
    return l0op::AddScaled(l0op::Scale(held(running), 1 - momentum, executor), batch, share,
                           executor);
  };
  const bool updates_mean = training && runningMean != nullptr;
  const bool updates_variance = training && runningVar != nullptr;
  const auto values = static_cast<double>(count);
  const aclTensor* new_mean = updates_mean ? blended(runningMean, mean, momentum) : nullptr;
  const aclTensor* new_variance =
      updates_variance ? blended(runningVar, variance, momentum * values / (values - 1)) : nullptr;

  Assign(l0op::BatchNorm(wide, weight, bias, mean, inv_std, executor), out, executor);
  if (meanOut != nullptr) Assign(mean, meanOut, executor);
  if (invStdOut != nullptr) Assign(inv_std, invStdOut, executor);
  if (updates_mean) Assign(new_mean, runningMean, executor);
  if (updates_variance) Assign(new_variance, runningVar, executor);
}

OPZ_STATELESS_OPERATOR(aclnnBatchNormBackward, "aclnn_batch_norm_backward.h",
                       "torch.ops.aten.native_batch_norm_backward; wanted has a flag for each "
                       "gradient",
                       (Input, gradOut), (Input, x), (OptionalInput, weight),
                       (OptionalInput, runningMean), (OptionalInput, runningVar),
                       (OptionalInput, savedMean), (OptionalInput, savedInvStd), (Bool, training),
                       (Double, eps), (BoolArray, wanted), (OptionalOutput, gradX),
                       (OptionalOutput, gradWeight), (OptionalOutput, gradBias)) {
  const NamedTensor mean = training ? savedMean : runningMean;
  const NamedTensor spread = training ? savedInvStd : runningVar;
  const int64_t channels = BatchRule(x, {weight, mean, spread});
  ExpectStatistics(mean, spread, training);
  // The pair that goes unused may be empty, as PyTorch's is.
  for (const NamedTensor& statistic : {runningMean, runningVar, savedMean, savedInvStd}) {
    if (statistic != nullptr) op::ExpectType(statistic, op::kFloatTypes);
  }
  op::ExpectType(gradOut, op::kFloatTypes);
  op::ExpectInput(gradOut, x->shape(), gradOut->dtype());
  op::ExpectChannelsFirst(gradOut);
  opzero::ExpectWanted(wanted, {gradX, gradWeight, gradBias});
  const op::DataType parameter_type = weight != nullptr ? weight->dtype() : x->dtype();
  if (wanted->values[0]) ExpectLikeX(gradX, x);
  if (wanted->values[1]) op::ExpectOutput(gradWeight, {channels}, parameter_type, op::kFloatTypes);
  if (wanted->values[2]) op::ExpectOutput(gradBias, {channels}, parameter_type, op::kFloatTypes);

  const aclTensor* wide = wanted->values[0] ? WidenedFor(gradX, x, executor) : x.value;
  const aclTensor* inv_std =
      training
          ? spread.value
          : l0op::InverseStd(Cast(spread, op::ComputeType(x->dtype()), executor), eps, executor);
  const auto [of_x, of_weight, of_bias] =
      l0op::BatchNormBackward(gradOut, wide, weight, mean, inv_std, training, executor);
  opzero::AssignWanted(wanted, {of_x, of_weight, of_bias}, {gradX, gradWeight, gradBias}, executor);
}
