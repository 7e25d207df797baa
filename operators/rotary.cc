// Rotary position embedding. Both elements of a pair are computed at one point of the kernel and
// stored through two views, so the output may be the input with no copy.
#include <array>

#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/rearrange.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/view.h"
#include "level0/broadcast_to.h"

namespace {

using op::Expr;
using op::Shape;

enum Mode : uint8_t { kHalves, kNeighbours, kQuarters, kNeighboursToHalves };

const op::Elementwise kTurnFirst("RotaryFirst", [](const Expr& a, const Expr& b, const Expr& cos,
                                                   const Expr& sin) { return a * cos - b * sin; });
const op::Elementwise kTurnSecond("RotarySecond",
                                  [](const Expr& a, const Expr& b, const Expr& cos,
                                     const Expr& sin) { return b * cos + a * sin; });

// `shape` with its last axis split into groups. In each, the first half pairs with the second.
Shape Grouped(Shape shape, int64_t mode) {
  const int64_t length = shape.back();
  if (mode == kNeighbours) {
    shape.back() = length / 2;
    shape.push_back(2);
  } else {
    shape.back() = mode == kQuarters ? 2 : 1;
    shape.push_back(length / shape.back());
  }
  return shape;
}

// The first and the second element of each pair, both reshaped to `pairs`.
std::array<const aclTensor*, 2> Partners(const aclTensor* x, const Shape& grouped,
                                         const Shape& pairs, op::DataType dtype,
                                         aclOpExecutor* executor) {
  const aclTensor* groups = l0op::Reshape(x, grouped, executor);
  const int64_t width = grouped.back() / 2;
  const auto from = [&](int64_t start) {
    const aclTensor* half = l0op::StridedSlice(groups, -1, start, width, 1, executor);
    return l0op::Cast(l0op::Reshape(half, pairs, executor), dtype, executor);
  };
  return {from(0), from(width)};
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    aclnnRotaryPositionEmbedding, "aclnn_rotary_position_embedding.h",
    "x * cos + rot(x) * sin, where rot turns each pair (a, b) of the last axis into (-b, a). Mode "
    "0 "
    "pairs the two halves, 1 neighbours, and 2 the quarters within each half; 3 is 0 after moving "
    "the even elements to the first half",
    (Input, x), (Input, cos), (Input, sin), (Int, mode), (ConstOutput, out)) {
  op::Require(mode >= kHalves && mode <= kNeighboursToHalves, "mode is ", mode.value,
              ", not 0 to 3");
  op::ExpectRank(x, 1, op::kMaxRank - 1);
  const int64_t parts = mode == kQuarters ? 4 : 2;
  op::Require(x->shape().back() % parts == 0, "x has shape ", x->shape(),
              ", whose last length must be a multiple of ", parts, " in mode ", mode.value);
  for (const op::NamedTensor& input : {x, cos, sin}) {
    op::ExpectType(input, op::kFloatTypes);
    op::ExpectBroadcastsTo(input, x->shape());
  }
  const op::DataType dtype = op::PointwiseRule(out, {x, cos, sin});

  const Shape grouped = Grouped(x->shape(), mode);
  Shape pairs = grouped;
  const int64_t width = pairs.back() /= 2;
  const auto factors = [&](const aclTensor* table) {
    const aclTensor* full = l0op::BroadcastTo(table, executor->AllocIntArray(x->shape()), executor);
    return Partners(full, grouped, pairs, dtype, executor);
  };
  const auto [a, b] =
      Partners(x, mode == kNeighboursToHalves ? Grouped(x->shape(), kNeighbours) : grouped, pairs,
               dtype, executor);
  const auto [cos_a, cos_b] = factors(cos);
  const auto [sin_a, sin_b] = factors(sin);
  const aclTensor* groups = l0op::View(out, grouped, executor);
  l0op::Assign(kTurnFirst(executor, {a, b, cos_a, sin_a}),
               l0op::Narrow(groups, -1, 0, width, executor), executor);
  l0op::Assign(kTurnSecond(executor, {a, b, cos_b, sin_b}),
               l0op::Narrow(groups, -1, width, width, executor), executor);
}
