#include "level0/random.h"

#include "aclnn_kernels/lowering.h"
#include "level0/family_op.h"
#include "level0/philox/philox.h"

namespace l0op {
namespace {

using opzero::element::Distribution;
using opzero::element::Draw;

const op::Op kRandomUniform("RandomUniform", op::kFloatTypes);
const op::Op kRandomNormal("RandomNormal", op::kFloatTypes);
const FamilyOp<opzero::RandomCall> kRandomFamily(op::kFloatTypes);

// The draw is a host constant, so that new values of it plan and bind nothing.
const aclTensor* Drawn(const aclTensor* like, Distribution distribution, const Draw& draw,
                       aclOpExecutor* executor) {
  const aclTensor* bytes = executor->MakeConstant(&draw, {sizeof draw}, DataType::kUInt8);
  return kRandomFamily.Record(
      executor, {{"draw", bytes, kTensor}}, {.distribution = distribution},
      [&] { return executor->AllocTensor(like->shape(), like->dtype(), like->format()); });
}

}  // namespace

const aclTensor* RandomUniform(const aclTensor* like, double low, double high, int64_t seed,
                               int64_t offset, aclOpExecutor* executor) {
  return kRandomUniform.Record(
      executor,
      {{"like", like},
       {"low", op::Scalar(low)},
       {"high", op::Scalar(high)},
       {"seed", seed},
       {"offset", offset}},
      [&] {
        return Drawn(like, Distribution::kUniform,
                     opzero::UniformDraw(like->dtype(), low, high, seed, offset), executor);
      });
}

const aclTensor* RandomNormal(const aclTensor* like, double mean, double stddev, int64_t seed,
                              int64_t offset, aclOpExecutor* executor) {
  return kRandomNormal.Record(
      executor,
      {{"like", like},
       {"mean", op::Scalar(mean)},
       {"stddev", op::Scalar(stddev)},
       {"seed", seed},
       {"offset", offset}},
      [&] {
        return Drawn(like, Distribution::kNormal,
                     opzero::NormalDraw(like->dtype(), mean, stddev, seed, offset), executor);
      });
}

}  // namespace l0op

namespace op {

void UniformRule(NamedTensor like, double low, double high) {
  ExpectType(like, kFloatTypes);
  opzero::UniformDraw(like->dtype(), low, high, 0, 0);
}

void NormalRule(NamedTensor like, double mean, double stddev) {
  ExpectType(like, kFloatTypes);
  opzero::NormalDraw(like->dtype(), mean, stddev, 0, 0);
}

}  // namespace op
