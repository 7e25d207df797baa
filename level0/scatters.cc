#include <utility>

#include "aclnn_kernels/lowering.h"
#include "level0/assign_slices.h"
#include "level0/families.h"
#include "level0/family_op.h"
#include "level0/inplace_index_add.h"
#include "level0/masked_scatter.h"
#include "level0/scatter_elements.h"

namespace l0op {
namespace {

const FaultingOp kScatterElements{{"ScatterElements", op::kAllTypes},
                                  "ScatterElements: an index is out of range"};
const FaultingOp kScatterSlices{{"ScatterSlices", op::kAllTypes},
                                "ScatterSlices: an index is out of range"};
const op::Op kAssignSlices("AssignSlices", op::kAllTypes, {.aliases = true});
const op::Op kMaskedScatter("MaskedScatter", op::kAllTypes);
const FaultingOp kAiCore{{"InplaceIndexAddAiCore", op::kAllTypes, {.aliases = true}},
                         "InplaceIndexAddAiCore: an index is out of range"};
const FaultingOp kAiCpu{{"InplaceIndexAddAiCpu", op::kAllTypes, {.aliases = true}},
                        "InplaceIndexAddAiCpu: an index is out of range"};
const op::Op kWithSorted("InplaceIndexAddWithSorted", op::kAllTypes, {.aliases = true});
const FamilyOp<opzero::ScatterCall> kScatterFamily(op::kAllTypes, /*updates_first=*/true);
const FamilyOp<opzero::MaskedScatterCall> kMaskedScatterFamily(op::kAllTypes,
                                                               /*updates_first=*/true);

struct Scattering {
  int axis;
  ScatterCombine combine;
  bool wraps;
  const char* fault;  // If null, the family gets the code 0, and reports nothing.
};

// `initial` with `source` put at `index`. The last two have one shape. ScatterCall says
// which dtypes go together.
Value RunScatter(Recorder& recorder, Value initial, Value index, Value source,
                 const Scattering& how) {
  const aclTensor* self = recorder.Result(initial);
  const aclTensor* indices = recorder.Result(index);
  const aclTensor* values = recorder.Result(source);
  return recorder.Read(
      kScatterFamily.Record(&recorder, {{"self", self}, {"index", indices}, {"source", values}},
                            {.axis = how.axis,
                             .combine = how.combine,
                             .wraps = how.wraps,
                             .fault = how.fault != nullptr ? recorder.FaultCodeFor(how.fault) : 0},
                            [&] { return recorder.AllocTensor(self->shape(), self->dtype()); }));
}

// The same for a tensor of any dtype. Sums and products are rounded once, at the end.
Value Scattered(Recorder& recorder, const aclTensor* self, Value index, Value source,
                const Scattering& how) {
  Graph& graph = recorder.graph();
  if (op::NumElements(graph.shape(index)) == 0) return recorder.Read(self);
  const DataType dtype =
      how.combine == ScatterCombine::kAssign ? self->dtype() : op::ComputeType(self->dtype());
  const Value initial = graph.Cast(recorder.Read(self), dtype);
  // The kernel widens a 16-bit term as it adds it.
  const bool widens =
      how.combine == ScatterCombine::kAdd && op::kHalfTypes.Contains(graph.dtype(source));
  if (!widens) source = graph.Cast(source, dtype);
  return graph.Cast(RunScatter(recorder, initial, index, source, how), self->dtype());
}

// A list of indices, laid along one axis of `shape`.
Value AlongAxis(Graph& graph, Value list, int axis, const op::Shape& shape) {
  AxisMap map;
  map.Set(0, axis);
  return graph.View(graph.Reshape(list, {shape[axis]}), map, shape);
}

int AxisOf(const aclTensor* self, int64_t dim) {
  op::ExpectRank({self, "self"}, 1, op::kMaxRank);
  return op::NormalizeAxis(dim, self->rank(), "dim");
}

// Adds a few slices to a large tensor of 16-bit floats, and widens only those. Equal indices share
// a float32 sum, which lies where the last of them does.
Value AddFewSlices(Recorder& recorder, const aclTensor* self, int axis, Value list, Value source,
                   const char* fault) {
  Graph& graph = recorder.graph();
  const op::Shape shape = graph.shape(source);
  const AxisMap in_place = AxisMap::Identity(shape.size());
  list = graph.Reshape(list, {shape[axis]});
  // Counted from 1, so that the 0 that a bad index gathers becomes a bad index too.
  const Value numbers =
      graph.Apply(Primitive::kAdd, graph.Index({shape[axis]}, 0), graph.Scalar(1));
  const Value last = RunScatter(recorder, graph.Zeros({self->shape()[axis]}, DataType::kInt64),
                                list, numbers, {0, ScatterCombine::kAssign, false, fault});
  const Value shared =
      graph.Apply(Primitive::kSub, graph.Gather(last, 0, {}, list, {}), graph.Scalar(1));

  const Value index = AlongAxis(graph, list, axis, shape);
  const Value sum_index = AlongAxis(graph, shared, axis, shape);
  const Value touched = graph.Gather(recorder.Read(self), axis, in_place, index, {});
  const Value sums = RunScatter(recorder, graph.Cast(touched, DataType::kFloat32), sum_index,
                                graph.Cast(source, DataType::kFloat32),
                                {axis, ScatterCombine::kAdd, false, fault});
  const Value rounded =
      graph.Cast(graph.Gather(sums, axis, in_place, sum_index, {}), self->dtype());
  return RunScatter(recorder, recorder.Read(self), index, rounded,
                    {axis, ScatterCombine::kAssign, false, fault});
}

const aclTensor* AddSlices(Recorder& recorder, const aclTensor* self, int axis, Value list,
                           Value source, const aclTensor* alpha, const char* fault) {
  Graph& graph = recorder.graph();
  if (alpha != nullptr) {
    const DataType dtype = op::ComputeType(self->dtype());
    const Value factor = graph.Cast(ReadSingle(recorder, {alpha, "alphaTensor"}), dtype);
    source = graph.Apply(Primitive::kMul, factor, graph.Cast(source, dtype));
  }
  const op::Shape shape = graph.shape(source);
  const bool few = op::kHalfTypes.Contains(self->dtype()) && op::NumElements(shape) > 0 &&
                   shape[axis] < self->shape()[axis] / 4;
  recorder.Write(self, few ? AddFewSlices(recorder, self, axis, list, source, fault)
                           : Scattered(recorder, self, AlongAxis(graph, list, axis, shape), source,
                                       {axis, ScatterCombine::kAdd, false, fault}));
  return self;
}

const aclTensor* AddAt(const FaultingOp& variant, const aclTensor* self, int64_t dim,
                       const aclTensor* index, const aclTensor* source, const aclTensor* alpha,
                       aclOpExecutor* executor) {
  return Record(
      variant.op, executor,
      {{"self", self, kDestination},
       {"index", index, kTensor},
       {"source", source},
       {"alphaTensor", alpha, kOptional}},
      [&](Recorder& recorder, Graph&) {
        const int axis = AxisOf(self, dim);
        op::ExpectInput({source, "source"}, op::SlicesShape(self->shape(), axis, {index, "index"}),
                        self->dtype());
        const Value list = recorder.Read(index);
        return AddSlices(recorder, self, axis, list, recorder.Read(source), alpha, variant.fault);
      });
}

// The sorted indices, with -1 wherever they decrease or `pos` is out of range.
Value CheckedSortedIndices(Graph& graph, Value sorted, Value pos) {
  const op::Shape shape = graph.shape(sorted);
  const Value previous = graph.Pad(sorted, {1}, shape, PadMode::kEdge);
  const Value position = graph.Cast(pos, DataType::kInt64);
  Value valid = graph.Apply(Primitive::kLessEqual, previous, sorted);
  valid = graph.Apply(Primitive::kAnd, valid,
                      graph.Apply(Primitive::kLessEqual, graph.Scalar(0), position));
  valid = graph.Apply(Primitive::kAnd, valid,
                      graph.Apply(Primitive::kLess, position, graph.Scalar(shape[0])));
  return graph.Apply(Primitive::kSelect, valid, sorted,
                     graph.Scalar(op::Scalar(-1).To(graph.dtype(sorted))));
}

// On bool, the extremes are the sum and the product.
ScatterCombine ForKernel(ScatterCombine combine, DataType dtype) {
  if (dtype != DataType::kBool || combine < ScatterCombine::kMax) return combine;
  return combine == ScatterCombine::kMax ? ScatterCombine::kAdd : ScatterCombine::kMultiply;
}

// Records a scatter into a copy. `place` checks the index and the source, and gives them one shape.
template <typename Place>
const aclTensor* Scatter(const FaultingOp& variant, const aclTensor* self, int64_t dim,
                         const aclTensor* index, const aclTensor* source, ScatterCombine combine,
                         bool negative_indices, aclOpExecutor* executor, const Place& place) {
  const auto lower = [&](Recorder& recorder, Graph& graph) {
    const int axis = AxisOf(self, dim);
    Require(combine <= ScatterCombine::kMin, "combine is ", static_cast<int>(combine),
            ", not 0 to 4");
    if (combine >= ScatterCombine::kMax) op::ExpectType({self, "self"}, op::kRealTypes);
    op::ExpectType({source, "source"}, {self->dtype()});
    const auto [indices, values] = place(recorder, graph, axis);
    const Scattering how = {axis, ForKernel(combine, self->dtype()), negative_indices,
                            variant.fault};
    return recorder.Result(Scattered(recorder, self, indices, values, how), self);
  };
  return Record(variant.op, executor,
                {{"self", self},
                 {"dim", dim},
                 {"index", index, kTensor},
                 {"source", source},
                 {"combine", static_cast<int>(combine)},
                 {"negative_indices", negative_indices}},
                lower);
}

}  // namespace

const aclTensor* ScatterElements(const aclTensor* self, int64_t dim, const aclTensor* index,
                                 const aclTensor* source, ScatterCombine combine,
                                 bool negative_indices, aclOpExecutor* executor) {
  const auto place = [&](Recorder& recorder, Graph& graph, int axis) {
    op::ExpectIndexWithin({index, "index"}, {self, "self"}, axis);
    op::ExpectIndexWithin({index, "index"}, {source, "source"}, -1);
    return std::pair{recorder.Read(index),
                     graph.Slice(recorder.Read(source), op::Dims::Filled(self->rank(), 0),
                                 op::Dims::Filled(self->rank(), 1), index->shape())};
  };
  return Scatter(kScatterElements, self, dim, index, source, combine, negative_indices, executor,
                 place);
}

const aclTensor* ScatterSlices(const aclTensor* self, int64_t dim, const aclTensor* index,
                               const aclTensor* source, ScatterCombine combine,
                               bool negative_indices, aclOpExecutor* executor) {
  const auto place = [&](Recorder& recorder, Graph& graph, int axis) {
    const op::Shape shape = op::SlicesShape(self->shape(), axis, {index, "index"});
    op::ExpectBroadcastsTo({source, "source"}, shape);
    return std::pair{AlongAxis(graph, recorder.Read(index), axis, shape),
                     graph.Broadcast(recorder.Read(source), shape)};
  };
  return Scatter(kScatterSlices, self, dim, index, source, combine, negative_indices, executor,
                 place);
}

const aclTensor* AssignSlices(const aclTensor* self, const aclTensor* index,
                              const aclTensor* source, aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& graph) {
    const op::Shape shape = op::SlicesShape(self->shape(), AxisOf(self, 0), {index, "index"});
    op::ExpectInput({source, "source"}, shape, self->dtype());
    const Value indices = AlongAxis(graph, recorder.Read(index), 0, shape);
    recorder.Write(self, Scattered(recorder, self, indices, recorder.Read(source),
                                   {0, ScatterCombine::kAssign, false, nullptr}));
    return self;
  };
  return Record(kAssignSlices, executor,
                {{"self", self, kDestination}, {"index", index, kTensor}, {"source", source}},
                lower);
}

const aclTensor* MaskedScatter(const aclTensor* self, const aclTensor* mask,
                               const aclTensor* source, aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& graph) {
    op::ExpectType({mask, "mask"}, op::kMaskTypes);
    op::ExpectBroadcastsTo({mask, "mask"}, self->shape());
    op::ExpectType({source, "source"}, {self->dtype()});
    const aclTensor* spread = recorder.Result(graph.Broadcast(recorder.Read(mask), self->shape()));
    const aclTensor* flat =
        recorder.Result(graph.Reshape(recorder.Read(source), {source->num_elements()}));
    const uint32_t fault =
        recorder.FaultCodeFor("MaskedScatter: source has fewer elements than mask selects");
    return kMaskedScatterFamily.Record(
        executor, {{"self", self}, {"mask", spread}, {"source", flat}}, {.fault = fault},
        [&] { return executor->AllocTensor(self->shape(), self->dtype(), self->format()); });
  };
  return Record(kMaskedScatter, executor,
                {{"self", self}, {"mask", mask, kTensor}, {"source", source}}, lower);
}

const aclTensor* InplaceIndexAddAiCore(const aclTensor* self, int64_t dim, const aclTensor* index,
                                       const aclTensor* source, const aclTensor* alphaTensor,
                                       aclOpExecutor* executor) {
  return AddAt(kAiCore, self, dim, index, source, alphaTensor, executor);
}

const aclTensor* InplaceIndexAddAiCpu(const aclTensor* self, int64_t dim, const aclTensor* index,
                                      const aclTensor* source, const aclTensor* alphaTensor,
                                      aclOpExecutor* executor) {
  return AddAt(kAiCpu, self, dim, index, source, alphaTensor, executor);
}

const aclTensor* InplaceIndexAddWithSorted(const aclTensor* self, int64_t dim,
                                           const aclTensor* sortedIndices, const aclTensor* pos,
                                           const aclTensor* value, const aclTensor* alphaTensor,
                                           aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& graph) {
    const int axis = AxisOf(self, dim);
    op::ExpectRank({sortedIndices, "sortedIndices"}, 1, 1);
    const op::Shape shape = op::SlicesShape(self->shape(), axis, {sortedIndices, "sortedIndices"});
    op::ExpectType({pos, "pos"}, op::kIndexTypes);
    op::ExpectInput({pos, "pos"}, sortedIndices->shape(), pos->dtype());
    op::ExpectInput({value, "value"}, shape, self->dtype());
    const Value positions = recorder.Read(pos);
    const Value unsorted = recorder.Read(value);
    const Value source = graph.Gather(unsorted, axis, AxisMap::Identity(shape.size()),
                                      AlongAxis(graph, positions, axis, shape), {});
    return AddSlices(recorder, self, axis,
                     CheckedSortedIndices(graph, recorder.Read(sortedIndices), positions), source,
                     alphaTensor,
                     "InplaceIndexAddWithSorted: an index or a pos is out of range, or "
                     "sortedIndices decreases");
  };
  return Record(kWithSorted, executor,
                {{"self", self, kDestination},
                 {"sortedIndices", sortedIndices, kTensor},
                 {"pos", pos, kTensor},
                 {"value", value},
                 {"alphaTensor", alphaTensor, kOptional}},
                lower);
}

}  // namespace l0op
