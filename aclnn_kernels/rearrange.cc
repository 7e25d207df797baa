#include "aclnn_kernels/rearrange.h"

#include <algorithm>

#include "aclnn_kernels/lowering.h"

namespace l0op {
namespace {

const op::Op kStridedSlice("StridedSlice", op::kAllTypes);
const op::Op kFlip("Flip", op::kAllTypes);
const op::Op kRoll("Roll", op::kAllTypes);
const op::Op kTile("Tile", op::kAllTypes);
const op::Op kRepeatElements("RepeatElements", op::kAllTypes);

enum class Repetition : uint8_t { kWholeAxis, kEachElement };

// A repeated axis is a broadcast axis next to it, and a reshape that merges the two.
Value Repeated(Graph& graph, Value value, const op::Dims& repeats, Repetition repetition) {
  const op::Shape shape = graph.shape(value);
  op::Shape result = shape;
  int split_rank = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    Require(repeats[axis] >= 0, "repeats has the negative count ", repeats[axis]);
    Require(!__builtin_mul_overflow(shape[axis], repeats[axis], &result[axis]),
            "repeats has the count ", repeats[axis], ", which overflows int64");
    split_rank += (shape[axis] != 1 ? 1 : 0) + (repeats[axis] != 1 ? 1 : 0);
  }
  if (op::NumElements(result) == 0) return graph.Zeros(result, graph.dtype(value));
  if (split_rank > op::kMaxRank) {
    // Too many axes at once, so take them one by one, with the others merged.
    op::Shape grown = shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const int64_t outer = op::NumElements(op::Shape(std::span(grown.data(), axis)));
      const int64_t inner = op::NumElements(grown) / outer / grown[axis];
      value = Repeated(graph, graph.Reshape(value, {outer, grown[axis], inner}),
                       {1, repeats[axis], 1}, repetition);
      grown[axis] = result[axis];
    }
    return graph.Reshape(value, result);
  }
  op::Shape split;
  AxisMap map;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (repeats[axis] != 1 && repetition == Repetition::kWholeAxis) split.push_back(repeats[axis]);
    if (shape[axis] != 1) {
      map.Set(axis, split.size());
      split.push_back(shape[axis]);
    }
    if (repeats[axis] != 1 && repetition == Repetition::kEachElement)
      split.push_back(repeats[axis]);
  }
  return graph.Reshape(graph.View(value, map, split), result);
}

}  // namespace

const aclTensor* StridedSlice(const aclTensor* x, int64_t axis, int64_t start, int64_t length,
                              int64_t step, aclOpExecutor* executor) {
  return Record(
      kStridedSlice, executor,
      {{"x", x}, {"axis", axis}, {"start", start}, {"length", length}, {"step", step}},
      [&](Recorder& recorder, Graph& graph) {
        const int along = op::NormalizeAxis(axis, x->rank(), "axis");
        op::Shape shape = x->shape();
        const auto inside = [&](auto position) { return position >= 0 && position < shape[along]; };
        __extension__ const __int128 last = start + (__int128{length} - 1) * step;
        Require(step != 0 && length >= 0 && (length == 0 || (inside(start) && inside(last))),
                "start ", start, ", length ", length, " and step ", step,
                " leave an axis of length ", shape[along]);
        op::Dims starts = op::Dims::Filled(x->rank(), 0);
        op::Dims steps = op::Dims::Filled(x->rank(), 1);
        starts[along] = start;
        steps[along] = step;
        shape[along] = length;
        return recorder.Result(graph.Slice(recorder.Read(x), starts, steps, shape), x);
      });
}

const aclTensor* Flip(const aclTensor* x, const aclIntArray* dims, aclOpExecutor* executor) {
  return Record(kFlip, executor, {{"x", x}, {"dims", dims}}, [&](Recorder& recorder, Graph& graph) {
    const op::AxisSet axes = op::NormalizeAxes(dims->values, std::max(x->rank(), 1), "dims");
    op::Dims starts;
    op::Dims steps;
    for (int axis = 0; axis < x->rank(); ++axis) {
      starts.push_back(op::HasAxis(axes, axis) ? x->shape()[axis] - 1 : 0);
      steps.push_back(op::HasAxis(axes, axis) ? -1 : 1);
    }
    return recorder.Result(graph.Slice(recorder.Read(x), starts, steps, x->shape()), x);
  });
}

const aclTensor* Roll(const aclTensor* x, const aclIntArray* shifts, aclOpExecutor* executor) {
  return Record(kRoll, executor, {{"x", x}, {"shifts", shifts}},
                [&](Recorder& recorder, Graph& graph) {
                  op::Dims before = PerAxis(shifts->values, x->rank(), "shifts");
                  for (int axis = 0; axis < x->rank(); ++axis) {
                    before[axis] %= std::max<int64_t>(x->shape()[axis], 1);
                  }
                  return recorder.Result(
                      graph.Pad(recorder.Read(x), before, x->shape(), PadMode::kCircular), x);
                });
}

const aclTensor* Tile(const aclTensor* x, const aclIntArray* repeats, aclOpExecutor* executor) {
  return Record(kTile, executor, {{"x", x}, {"repeats", repeats}},
                [&](Recorder& recorder, Graph& graph) {
                  const op::Dims counts = PerAxis(repeats->values, x->rank(), "repeats");
                  return recorder.Result(
                      Repeated(graph, recorder.Read(x), counts, Repetition::kWholeAxis), x);
                });
}

const aclTensor* RepeatElements(const aclTensor* x, int64_t repeats, int64_t axis,
                                aclOpExecutor* executor) {
  return Record(kRepeatElements, executor, {{"x", x}, {"repeats", repeats}, {"axis", axis}},
                [&](Recorder& recorder, Graph& graph) {
                  op::Dims counts = op::Dims::Filled(x->rank(), 1);
                  counts[op::NormalizeAxis(axis, x->rank(), "axis")] = repeats;
                  return recorder.Result(
                      Repeated(graph, recorder.Read(x), counts, Repetition::kEachElement), x);
                });
}

}  // namespace l0op
