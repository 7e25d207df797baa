#include "aclnn_kernels/lowering.h"
#include "level0/family_op.h"
#include "level0/pool.h"
#include "level0/pool_families.h"

namespace l0op {
namespace {

const op::Op kUpsampleNearest2d("UpsampleNearest2d", op::kAllTypes);
const FamilyOp<opzero::NearestCall> kNearestFamily(op::kAllTypes);

// For whole factors: a broadcast, whose reshape folds into the store.
Value Repeated(Graph& graph, Value x, const op::Shape& shape) {
  const int height = shape.size() - 2;
  const int width = height + 1;
  op::Shape blocks = graph.shape(x);
  blocks.push_back(shape[width] / blocks[width]);
  blocks.insert(width, shape[height] / blocks[height]);
  AxisMap map = AxisMap::Identity(width);
  map.Set(width, width + 1);
  return graph.Reshape(graph.View(x, map, blocks), shape);
}

// A pixel's channels are then one short run. The family copies those in order, where a broadcast
// would take a tile for every few.
bool HasChannelsLast(const aclTensor* x) {
  constexpr int64_t kLeastChannels = 8;
  const int channel = x->rank() - 3;
  return x->shape()[channel] >= kLeastChannels && x->strides()[channel] == 1 &&
         x->shape().back() > 1;
}

}  // namespace

const aclTensor* UpsampleNearest2d(const aclTensor* x, PlaneSize size, aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& graph) -> const aclTensor* {
    const op::Shape shape = ResizedShape({x, "x"}, size);
    const bool whole = size[0] % x->shape()[x->rank() - 2] == 0 && size[1] % x->shape().back() == 0;
    if (whole && !HasChannelsLast(x) && op::NumElements(shape) != 0) {
      return recorder.Result(Repeated(graph, recorder.Read(x), shape), x);
    }
    return kNearestFamily.Record(executor, {{"x", x}}, {}, [&] {
      return executor->AllocTensor(shape, x->dtype(), x->format());
    });
  };
  return Record(kUpsampleNearest2d, executor, {{"x", x}, {"height", size[0]}, {"width", size[1]}},
                lower);
}

}  // namespace l0op
