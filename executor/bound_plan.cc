#include "executor/bound_plan.h"

#include <bit>
#include <utility>

#include "absl/container/fixed_array.h"
#include "executor/hash_tables.h"
#include "executor/planner/geometry.h"
#include "executor/planner/workspace.h"
#include "opdev/error.h"
#include "opdev/process/profiler.h"

namespace opzero {
namespace {

int64_t BytesOf(const Graph& graph, Value value) {
  int64_t bytes = 0;
  op::Require(!__builtin_mul_overflow(op::NumElements(graph.shape(value)),
                                      op::SizeOf(graph.dtype(value)), &bytes),
              "a temporary of shape ", graph.shape(value), " has more bytes than int64 holds");
  return bytes;
}

// For the profiler, so it saturates rather than fails.
void CountBytes(const op::Shape& shape, const op::Strides& strides, op::DataType dtype,
                bool gathered, int64_t& total) {
  int64_t bytes = op::SizeOf(dtype);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (strides[axis] == 0 && !gathered) continue;
    if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) bytes = INT64_MAX;
  }
  if (__builtin_add_overflow(total, bytes, &total)) total = INT64_MAX;
}

}  // namespace

BoundPlan::BoundPlan(std::shared_ptr<const Plan> plan, const Graph& graph, const Backend& backend,
                     std::unique_ptr<const FittedGraph> fitted)
    : plan_(std::move(plan)), fitted_(std::move(fitted)) {
  steps_.reserve(plan_->steps.size());
  for (const Step& step : plan_->steps) {
    launch_count_ += steps_.emplace_back(BindStep(step, graph, backend)).kernel->launch_count();
  }
  PlaceInWorkspace(graph);
}

BoundPlan::BoundStep BoundPlan::BindStep(const Step& step, const Graph& graph,
                                         const Backend& backend) const {
  BoundStep bound{.name = step.name()};
  bound.addresses.resize(step.operands.size());
  // An offset moves into the address, where a kernel sees its alignment.
  const auto address = [&](size_t slot, int64_t& offset) {
    const Operand& operand = step.operands[slot];
    if (operand.home != kNoValue) offset += graph.offset(operand.home);
    bound.addresses[slot] = {
        operand.access() == kNoValue ? kWorkspace : graph[operand.access()].slot,
        std::exchange(offset, 0) * op::SizeOf(graph.dtype(operand.node))};
  };
  const auto place = [&](size_t slot) {
    Layout layout = LayoutOf(graph, step, slot);
    address(slot, layout.offset);
    CountBytes(layout.shape, layout.strides, graph.dtype(step.operands[slot].node), false,
               bound.bytes);
    return layout;
  };
  for (const Value scalar : step.scalars) bound.scalar_slots.push_back(graph[scalar].slot);
  if (!step.members.empty()) {
    for (size_t slot = 0; slot < step.operands.size(); ++slot) place(slot);
    std::vector<int64_t> lengths;
    lengths.reserve(step.members.size());
    for (const Value member : step.members) lengths.push_back(op::NumElements(graph.shape(member)));
    bound.kernel = step.kernel->BindBatch(lengths);
  } else if (step.kind == Step::Kind::kFused) {
    Geometry geometry = GeometryOf(graph, plan_->paths, step);
    for (size_t slot = 0; slot < step.operands.size(); ++slot) {
      const Operand& operand = step.operands[slot];
      if (!HasMemory(graph, operand)) continue;
      address(slot, geometry.accesses[slot].offset);
      CountBytes(geometry.extents, geometry.accesses[slot].strides, graph.dtype(operand.node),
                 operand.gather != kNoValue, bound.bytes);
    }
    bound.kernel = step.kernel->Bind(geometry);
  } else if (step.kind == Step::Kind::kCall) {
    const std::span<const int64_t> attributes = graph.attributes(step.node);
    op::KernelCall call{.attributes = {attributes.begin(), attributes.end()}};
    for (size_t slot = 0; slot < step.operands.size(); ++slot) {
      const Operand& operand = step.operands[slot];
      const Layout layout = place(slot);
      (operand.written ? call.outputs : call.inputs)
          .push_back({graph.dtype(operand.node), layout.shape, layout.strides});
    }
    if (const FittedCall* fitted = FittedCallOf(step)) {
      bound.scalar_slots.assign(fitted->scalar_slots.begin(), fitted->scalar_slots.end());
      bound.kernel = fitted->library->Bind(
          LibraryCall{std::move(call), fitted->epilogue, fitted->zero_scalars});
    } else {
      bound.kernel = step.call->family->Bind(call);
    }
  } else {
    bound.uploaded_slot = graph[step.node].slot;
    bound.bytes = BytesOf(graph, step.node);
    bound.kernel = backend.BindUpload(bound.bytes);
  }
  return bound;
}

void BoundPlan::PlaceInWorkspace(const Graph& graph) {
  std::vector<Block> blocks;
  std::vector<std::pair<int64_t*, size_t>> offsets_into_blocks;
  HashMap<std::pair<bool, int32_t>, size_t> block_of;  // A temporary, or a memory.
  for (int32_t number = 0; number < std::ssize(steps_); ++number) {
    BoundStep& bound = steps_[number];
    const std::vector<Operand>& operands = plan_->steps[number].operands;
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      const Operand& operand = operands[slot];
      Address& address = bound.addresses[slot];
      if (!HasMemory(graph, operand)) continue;
      const bool is_own = operand.access() == kNoValue;
      const int64_t bytes =
          is_own ? BytesOf(graph, operand.node) : graph.memories()[address.memory].workspace_bytes;
      if (bytes == 0) continue;
      const auto [entry, added] =
          block_of.try_emplace({is_own, is_own ? operand.node : address.memory}, blocks.size());
      if (added) blocks.push_back({bytes, number, number});
      blocks[entry->second].last_step = number;
      address.memory = kWorkspace;
      offsets_into_blocks.emplace_back(&address.offset, entry->second);
    }
    if (const uint64_t scratch = bound.kernel->workspace_size(); scratch > 0) {
      offsets_into_blocks.emplace_back(&bound.scratch_offset, blocks.size());
      blocks.push_back({static_cast<int64_t>(scratch), number, number});
    }
  }
  if (blocks.empty()) return;
  workspace_size_ = LayOutBlocks(blocks) + kWorkspaceAlignment - 1;
  for (const auto& [offset, block] : offsets_into_blocks) *offset += blocks[block].offset;
}

void BoundPlan::Run(std::span<const Memory> memories, std::span<const op::ScalarBits> scalars,
                    void* workspace, void* native_stream, uint32_t* fault) const {
  // Integers, because the workspace may be null and an unused address may lie outside its memory.
  const uintptr_t origin =
      (reinterpret_cast<uintptr_t>(workspace) + kWorkspaceAlignment - 1) & -kWorkspaceAlignment;
  const auto pointer = [](uintptr_t address) { return std::bit_cast<void*>(address); };
  for (const BoundStep& step : steps_) {
    TraceSpan span("kernel", step.name);
    span.set_bytes(step.bytes);
    absl::FixedArray<void*, kMaxBatchSlots> addresses(step.addresses.size());
    for (size_t slot = 0; slot < addresses.size(); ++slot) {
      const auto [memory, offset] = step.addresses[slot];
      addresses[slot] = pointer(offset + (memory == kWorkspace
                                              ? origin
                                              : reinterpret_cast<uintptr_t>(memories[memory].base) +
                                                    memories[memory].byte_offset));
    }
    absl::FixedArray<op::ScalarBits, kMaxBatchSlots> own_scalars(step.scalar_slots.size());
    for (size_t slot = 0; slot < own_scalars.size(); ++slot) {
      own_scalars[slot] = scalars[step.scalar_slots[slot]];
    }
    step.kernel->Run({{addresses, pointer(origin + step.scratch_offset), native_stream, fault},
                      step.uploaded_slot >= 0 ? scalars.subspan(step.uploaded_slot)
                                              : std::span<const op::ScalarBits>(own_scalars)});
  }
}

}  // namespace opzero
