// One operator, written from level-0 calls. It has no kernel: the planner makes one.
#include "examples/prepare_image.h"

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/slice.h"
#include "aclnn_kernels/transpose.h"
#include "level0/add.h"
#include "level0/mul.h"
#include "level0/padv3.h"
#include "level0/reduce_mean.h"
#include "level0/unsqueeze.h"

constexpr op::DataType kFloat = op::DataType::kFloat32;

OPZ_OPERATOR(aclnnPrepareImage, "prepare_image.h", "prepares an image for a vision model",
             (Input, image), (IntArray, crop), (Input, scale), (Input, shift), (Int, border),
             (Output, out), (OptionalOutput, means)) {
  // The rule, which holds on every flavor.
  op::ExpectRank(image, 3, 3);
  op::Require(crop->values.size() == 4, "crop is ", op::ListOf{crop->values},
              ", not top, left, height, width");
  const int64_t height = crop->values[2];
  const int64_t width = crop->values[3];
  const int64_t channels = image->shape()[2];
  const op::Dims margins = {0, 0, border, border};
  op::ExpectInput(scale, {channels}, kFloat);
  op::ExpectInput(shift, {channels}, kFloat);
  op::ExpectOutput(
      out, op::PaddedShape({1, channels, height, width}, margins, margins, "reflect", border.name),
      kFloat);
  if (means != nullptr) op::ExpectOutput(means, {channels}, kFloat);

  // The body.
  const aclTensor* x =
      l0op::Slice(image, executor->AllocIntArray({crop->values[0], crop->values[1], 0}),
                  executor->AllocIntArray({height, width, channels}), executor);
  x = l0op::Cast(x, kFloat, executor);
  x = l0op::Add(l0op::Mul(x, scale, executor), shift, executor);
  x = l0op::Transpose(x, executor->AllocIntArray({2, 0, 1}), executor);
  x = l0op::UnsqueezeNd(x, int64_t{0}, executor);
  x = l0op::PadV3(x, executor->MakeConstant({0, 0, 0, 0, border, border, border, border}), nullptr,
                  "reflect", /*paddingsContiguous=*/true, executor);
  l0op::Assign(x, out, executor);
  if (means == nullptr) return;
  l0op::Assign(l0op::ReduceMean(x, executor->AllocIntArray({0, 2, 3}), false, executor), means,
               executor);
}
