// Ops that slide a window over the last two axes of [C, H, W] or [N, C, H, W].
#pragma once

#include <array>
#include <cstdint>
#include <tuple>

#include "opdev/op_executor.h"

namespace l0op {

struct WindowAxis {
  // From the first tap to the last.
  int64_t extent() const { return (kernel - 1) * dilation + 1; }

  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // Padding.
  int64_t after = 0;
};

struct Window {
  std::array<WindowAxis, 2> axes;  // Height and width.
  bool ceil_mode = false;
};

// A height and a width.
using PlaneSize = std::array<int64_t, 2>;

// The rules of the ops below, for operators to apply. Each shape is the result's.
void ExpectWindowOver(op::NamedTensor x, const Window& window);
op::Shape PooledShape(op::NamedTensor x, const Window& window);
op::Shape UnfoldedShape(op::NamedTensor x, const Window& window);
op::Shape ResizedShape(op::NamedTensor x, PlaneSize size);

// torch.nn.functional.max_pool2d, with any amount of padding.
const aclTensor* MaxPool2d(const aclTensor* x, const Window& window, aclOpExecutor* executor);
// Also the position of each maximum in its plane, as int32 or int64.
std::tuple<const aclTensor*, const aclTensor*> MaxPool2dWithIndices(const aclTensor* x,
                                                                    const Window& window,
                                                                    op::DataType indicesType,
                                                                    aclOpExecutor* executor);

// torch.nn.functional.avg_pool2d. A `divisor` of 0 overrides nothing.
const aclTensor* AvgPool2d(const aclTensor* x, const Window& window, bool countIncludePad,
                           int64_t divisor, aclOpExecutor* executor);
const aclTensor* AdaptiveAvgPool2d(const aclTensor* x, PlaneSize size, aclOpExecutor* executor);

// torch.nn.functional.unfold, for any dtype.
const aclTensor* Im2col(const aclTensor* x, const Window& window, aclOpExecutor* executor);

// torch.nn.functional.interpolate(x, size, mode="nearest"), for any dtype.
const aclTensor* UpsampleNearest2d(const aclTensor* x, PlaneSize size, aclOpExecutor* executor);

}  // namespace l0op
