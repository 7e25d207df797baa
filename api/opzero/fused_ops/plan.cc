// A plan is an executor that was recorded at made-up addresses, and is rebound for each run.
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "api/opzero/fused_ops/graphs.h"
#include "api/opzero/fused_ops/pack.h"
#include "executor/executor.h"
#include "opdev/process/last_error.h"
#include "opdev/process/process_lock.h"

namespace fused = opzero::fused;

using fused::Label;
using op::Require;
using opzero::Executor;
using opzero::Guard;

struct opzFusedPlan {
  struct ScalarSlot {
    Label label;
    size_t slot;  // Among the graph's scalars.
  };

  const fused::Operation* operation;
  Executor::Owner executor;
  std::vector<Label> tensors;  // Of the executor's arguments, in order.
  std::vector<ScalarSlot> scalars;
  mutable opzero::ObjectMutex mutex;
};

namespace {

// Descriptors that do not overlap, at addresses that are never touched.
class Placeholders {
 public:
  const aclTensor* Add(const fused::Problem& problem, Label label) {
    const op::Shape shape = problem.ShapeOf(label);
    const op::DataType dtype = problem.TypeOf(label);
    const int64_t count = op::NumElements(shape);
    Require(count < kSpacing / op::SizeOf(dtype), fused::NameOf(label), " has shape ", shape,
            ", which is too large");
    opzero::Descriptor& tensor = tensors_.emplace_back();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void* address = reinterpret_cast<void*>(kSpacing * (label + 1));
    tensor.Init(shape.data(), shape.size(), static_cast<aclDataType>(dtype), nullptr, 0,
                ACL_FORMAT_ND, nullptr, 0, address);
    return &tensor;
  }

 private:
  static constexpr int64_t kSpacing = int64_t{1} << 56;

  std::deque<opzero::Descriptor> tensors_;
};

std::unique_ptr<opzFusedPlan> MakePlan(const fused::Problem& problem) {
  auto plan = std::make_unique<opzFusedPlan>();
  plan->operation = &problem.operation;
  Placeholders placeholders;
  fused::Operands operands{};
  std::vector<op::Parameter> parameters;
  std::vector<void*> arguments;
  for (int index = 0; index < fused::kLabelCount; ++index) {
    const Label label = fused::LabelAt(index);
    if (!problem.operands.Contains(label)) continue;
    if (!fused::IsPointer(label)) {
      plan->scalars.push_back({label});
      continue;
    }
    using enum op::ParameterKind;
    operands[index] = placeholders.Add(problem, label);
    plan->tensors.push_back(label);
    parameters.push_back(
        {problem.operation.written.Contains(label) ? kInOut : kInput, fused::NameOf(label)});
    arguments.push_back(static_cast<void*>(&operands[index]));
  }

  const auto body = [&](aclOpExecutor* executor) {
    for (opzFusedPlan::ScalarSlot& scalar : plan->scalars) {
      // Nothing computes in a wider dtype, so no cast moves it to another slot.
      scalar.slot = opzero::Recorder::Of(executor).graph().scalars().size();
      operands[fused::IndexOf(scalar.label)] = executor->ConvertToTensor(1, op::DataType::kFloat64);
    }
    fused::RecordGraph(problem, operands, executor);
  };
  uint64_t workspace_size = 0;
  aclOpExecutor* handle = nullptr;
  const op::OperatorInfo info = {.name = problem.operation.name, .parameters = parameters};
  const aclnnStatus status = op::detail::RunPhase1(info, arguments, body, &workspace_size, &handle);
  if (status != ACL_SUCCESS) op::FailWith(status, opzero::LastErrorMessage());
  plan->executor.reset(&Executor::Of(handle));
  plan->executor->MakeRepeatable();
  return plan;
}

void Bind(opzFusedPlan& plan, const opzVariantPack& pack) {
  Require(pack.operation == plan.operation, "pack is for ", pack.operation->name,
          ", but plan is for ", plan.operation->name);
  Executor& executor = *plan.executor;
  absl::InlinedVector<Executor::Binding, fused::kPointerCount> bindings;
  for (const Label label : plan.tensors) {
    const Executor::TensorArgument& argument = executor.arguments()[bindings.size()];
    void* address = pack.Address(label);
    Require(opzero::IsAligned(address, argument.dtype), fused::NameOf(label), " is ", address,
            ", which is not aligned for dtype ", argument.dtype);
    bindings.push_back({&argument, address});
  }
  for (const auto& [label, slot] : plan.scalars) {
    executor.graph().scalars()[slot] = pack.Scalar(label).To(op::DataType::kFloat64).bits();
  }
  executor.Rebind(bindings);
}

void* WorkspaceOf(const opzVariantPack& pack, uint64_t needed) {
  constexpr Label kSize = OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES;
  if (needed == 0) return nullptr;
  const uint64_t size = pack.Scalar(kSize).bits().words[0];
  Require(size >= needed, fused::NameOf(kSize), " is ", size, ", but the plan needs ", needed,
          " bytes");
  return pack.Address(OPZ_PTR_WORKSPACE);
}

// The body of a C function that takes a plan.
template <typename Body>
aclnnStatus WithExecutor(const char* function, const opzFusedPlan* plan, const Body& body) {
  return Guard(function, [&] {
    Require(plan != nullptr, "plan is null");
    const std::scoped_lock lock(plan->mutex);
    Require(!plan->mutex.was_abandoned(),
            "another thread was using plan when this process was forked; create it again");
    body(*plan->executor);
  });
}

}  // namespace

aclnnStatus opzCreateFusedPlan(const opzFusedOpConfig* config, opzFusedPlan** plan) {
  return Guard(__func__, [&] {
    Require(config != nullptr, "config is null");
    Require(plan != nullptr, "plan is null");
    *plan = MakePlan(fused::Problem(*config)).release();
  });
}

aclnnStatus opzDestroyFusedPlan(opzFusedPlan* plan) {
  if (plan == nullptr) return ACL_SUCCESS;
  {
    const std::scoped_lock lock(plan->mutex);
    if (plan->mutex.was_abandoned()) return ACL_SUCCESS;  // Its parts may be half made.
  }
  delete plan;
  return ACL_SUCCESS;
}

aclnnStatus opzGetFusedWorkspaceSize(const opzFusedPlan* plan, uint64_t* size) {
  return WithExecutor(__func__, plan, [&](const Executor& executor) {
    Require(size != nullptr, "size is null");
    *size = executor.plan().workspace_size();
  });
}

aclnnStatus opzGetFusedLaunchCount(const opzFusedPlan* plan, uint64_t* count) {
  return WithExecutor(__func__, plan, [&](const Executor& executor) {
    Require(count != nullptr, "count is null");
    *count = executor.plan().launch_count();
  });
}

aclnnStatus opzDescribeFusedPlan(opzFusedPlan* plan, const char* format, const char** description) {
  return WithExecutor(__func__, plan, [&](Executor& executor) {
    Require(format != nullptr, "format is null");
    Require(description != nullptr, "description is null");
    *description = executor.Describe(format).c_str();
  });
}

aclnnStatus opzExecuteFusedPlan(opzFusedPlan* plan, const opzVariantPack* pack,
                                aclrtStream stream) {
  return WithExecutor(__func__, plan, [&](Executor& executor) {
    Require(pack != nullptr, "pack is null");
    Bind(*plan, *pack);
    const uint64_t size = executor.plan().workspace_size();
    executor.Launch(WorkspaceOf(*pack, size), size, stream);
  });
}
