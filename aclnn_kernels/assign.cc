#include "aclnn_kernels/assign.h"

#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/lowering.h"

namespace l0op {
namespace {

const op::Op kAssign("Assign", op::kAllTypes, {.aliases = true});
const op::Op kSnapshot("Snapshot", op::kAllTypes);

// Only an UnalignedOutput gets this far, and its other checks are done.
bool IsMisaligned(const aclTensor* y) {
  return y != nullptr && y->dtype() == DataType::kFloat32 &&
         !opzero::IsAligned(opzero::DescriptorOf(y).base, y->dtype());
}

// A GPU faults on a misaligned store, but a byte can go anywhere.
void AssignBytes(Recorder& recorder, const aclTensor* x, const aclTensor* y) {
  if (y->num_elements() == 0) return;
  constexpr int64_t kSize = sizeof(float);
  Layout layout = LayoutOf(y);
  for (int axis = 0; axis < y->rank(); ++axis) {
    layout.strides[axis] = layout.shape[axis] == 1 ? 0 : layout.strides[axis] * kSize;
  }
  Graph& graph = recorder.graph();
  const Value bits =
      graph.Bitcast(recorder.Read(Cast(x, y->dtype(), &recorder)), DataType::kUInt32);
  for (uint32_t shift = 0; shift < 8 * kSize; shift += 8, ++layout.offset) {
    opzero::Descriptor* bytes = recorder.View(y, layout);
    bytes->dtype_ = DataType::kUInt8;
    bytes->defect = nullptr;
    const Value count = graph.Scalar(op::Scalar(shift).To(DataType::kUInt32));
    Assign(recorder.Result(graph.Apply(Primitive::kShiftRight, bits, count)), bytes, &recorder);
  }
}

}  // namespace

const aclTensor* Assign(const aclTensor* x, const aclTensor* y, aclOpExecutor* executor) {
  if (IsMisaligned(y)) [[unlikely]] {
    return Record(kAssign, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
      AssignBytes(recorder, x, y);
      return y;
    });
  }
  return Record(kAssign, executor, {{"x", x}, {"y", y, kDestination}},
                [&](Recorder& recorder, Graph& graph) {
                  Value value = recorder.Read(x);
                  if (!op::EqualButForUnitAxes(x->shape(), y->shape())) {
                    op::ExpectBroadcastsTo({x, "x"}, y->shape());
                    value = graph.Broadcast(value, y->shape());
                  }
                  recorder.Write(y, graph.Cast(value, y->dtype()));
                  return y;
                });
}

const aclTensor* Snapshot(const aclTensor* x, aclOpExecutor* executor) {
  return Record(kSnapshot, executor, {{"x", x}},
                [&](Recorder& recorder, Graph&) { return recorder.Result(recorder.Read(x), x); });
}

}  // namespace l0op
