#include "opdev/op.h"

#include <algorithm>
#include <bit>
#include <string>

#include "absl/strings/str_cat.h"
#include "opdev/backend/registry.h"
#include "opdev/process/last_error.h"
#include "opdev/process/per_thread.h"
#include "opdev/recording/recorder.h"

namespace op {
namespace {

using Kind = Argument::Kind;
using opzero::Recorder;
using opzero::Value;

bool LacksATensor(std::span<const Argument> arguments) {
  return std::ranges::any_of(arguments, [](const Argument& argument) {
    return argument.is_tensor() && argument.kind != Kind::kOptional && argument.tensor == nullptr;
  });
}

KernelTensor DenseLike(const aclTensor* tensor) {
  const Shape shape = opzero::DescriptorOf(tensor).stored_layout().shape;
  return {tensor->dtype(), shape, DenseStrides(shape)};
}

void AppendAttribute(const Argument& argument, std::vector<int64_t>& attributes) {
  const auto append_all = [&](const auto& entries) {
    attributes.push_back(std::ssize(entries));
    attributes.insert(attributes.end(), entries.begin(), entries.end());
  };
  if (argument.kind == Kind::kInteger) {
    attributes.push_back(argument.integer);
  } else if (argument.kind == Kind::kScalar) {
    attributes.push_back(std::bit_cast<int64_t>(argument.scalar->ToDouble()));
  } else if (argument.kind == Kind::kText) {
    append_all(*argument.text);
  } else if (argument.array != nullptr) {
    append_all(argument.array->values);
  } else {
    attributes.push_back(0);
  }
}

// Gives the call to the newest kernel of this flavor that takes it.
void OfferToKernels(const opzero::RegistryEntry& entry, OpTraits traits,
                    std::span<const Argument> arguments, Results& results, Recorder& recorder) {
  if (results.tensors[0]->num_elements() == 0) return;
  KernelCall& call = opzero::PerThread<KernelCall>();  // Kept for its storage.
  call.inputs.clear();
  call.outputs.clear();
  call.attributes.clear();
  absl::InlinedVector<Value, 8> inputs;
  Value initial = opzero::kNoValue;
  for (const Argument& argument : arguments) {
    if (!argument.is_tensor()) {
      AppendAttribute(argument, call.attributes);
    } else if (argument.kind == Kind::kDestination) {
      return;
    } else if (traits.updates_first && initial == opzero::kNoValue) {
      initial = recorder.Read(argument.tensor);
    } else if (argument.tensor != nullptr) {
      call.inputs.push_back(DenseLike(argument.tensor));
      inputs.push_back(recorder.Read(argument.tensor));
    }
  }
  for (const aclTensor* result : results.tensors) {
    if (result != nullptr) call.outputs.push_back(DenseLike(result));
  }

  std::string refusals;
  for (const auto* kernel = entry.newest_kernel.load(); kernel != nullptr; kernel = kernel->older) {
    if (kernel->flavor != opzero::ActiveBackend().name()) continue;
    if (const std::string refusal = kernel->family->Refusal(call); !refusal.empty()) {
      absl::StrAppend(&refusals, "; ", refusal);
      continue;
    }
    Value output = recorder.graph().Call(kernel->number, inputs, call, initial);
    for (const aclTensor*& result : results.tensors) {
      if (result != nullptr) result = recorder.ResultLaidOutLike(output++, result);
    }
    return;
  }
  if (traits.needs_kernel && entry.pass_through != nullptr) {
    // Nothing will run, so any value of the right shape will do.
    for (const aclTensor*& result : results.tensors) {
      if (result == nullptr) continue;
      const opzero::Value zeros = recorder.graph().Zeros(DenseLike(result).shape, result->dtype());
      result = recorder.ResultLaidOutLike(zeros, result);
    }
  } else if (traits.needs_kernel) {
    const KernelTensor& typed =
        call.inputs.empty() || traits.updates_first ? call.outputs.front() : call.inputs.front();
    FailWith(ACL_ERROR_OP_NOT_FOUND, "no implementation for dtype ", typed.dtype, " on flavor ",
             opzero::FlavorName(), refusals);
  }
}

}  // namespace

Op::Op(std::string_view name, DataTypeSet dtypes, OpTraits traits)
    : entry_(&opzero::DeclareOp(name, dtypes, traits)), dtypes_(dtypes), traits_(traits) {}

bool Op::PassesThrough(aclOpExecutor* executor) const {
  if (entry_->pass_through == nullptr) return false;
  if (executor == nullptr) return true;
  if (executor->formula_depth > 0) return false;
  Recorder::Of(executor).has_gaps_ = true;
  return true;
}

std::string_view Op::name() const { return entry_->name; }

void Op::Check(const aclOpExecutor* executor, std::span<const Argument> arguments) const {
  for (const Argument& argument : arguments) {
    if (!argument.is_tensor()) {
      Require(argument.kind != Kind::kArray || argument.array != nullptr, argument.name,
              " is null");
      continue;
    }
    if (argument.tensor == nullptr) {
      Require(argument.kind == Kind::kOptional, argument.name, " is null");
      continue;
    }
    const opzero::Descriptor& tensor = opzero::DescriptorOf(argument.tensor);
    Require(tensor.owner == nullptr || tensor.owner == executor, argument.name,
            " belongs to another executor");
    if (argument.kind == Kind::kDestination) {
      tensor.CheckWritable(argument.name);
    } else {
      tensor.CheckUsable(argument.name);
    }
    const DataTypeSet allowed = argument.kind == Kind::kData ? dtypes_ : kAllTypes;
    if (!allowed.Contains(tensor.dtype())) {
      FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, argument.name, " has dtype ", tensor.dtype(),
               ", for which flavor ", opzero::FlavorName(), " has no implementation; it takes ",
               allowed);
    }
    Require(!tensor.is_blocked() || traits_.takes_blocked, argument.name,
            " has the blocked format ", tensor.storage_format());
  }
}

Results Op::Record(aclOpExecutor* executor, std::span<const Argument> arguments,
                   const std::function<Results()>& lower) const {
  if (PassesThrough(executor)) return entry_->pass_through.load()(arguments);
  if (executor == nullptr) {
    opzero::Guard(name(), [] { Fail("executor is null"); });
    return {};
  }
  Recorder& recorder = Recorder::Of(executor);
  const int depth = recorder.op_depth_++;
  const Value begin = recorder.graph().size();
  try {
    Check(executor, arguments);
    Results results = lower();
    Require(results.tensors[0] != nullptr, "the lowering returned no tensor");
    if (traits_.needs_kernel || (entry_->newest_kernel != nullptr && !traits_.aliases)) {
      OfferToKernels(*entry_, traits_, arguments, results, recorder);
    }
    if (depth == 0) recorder.recorded_ops_.push_back({entry_, begin, recorder.graph().size()});
    recorder.op_depth_ = depth;
    return results;
  } catch (...) {
    recorder.op_depth_ = depth;
    if (depth > 0) throw opzero::CurrentError(name());
    // A null that an earlier failure returned must not replace that failure's message.
    if (recorder.first_error_ && LacksATensor(arguments)) return {};
    const Error error = opzero::CurrentError(name());
    opzero::RecordError(error);
    recorder.NoteError(error);
    return {};
  }
}

}  // namespace op
