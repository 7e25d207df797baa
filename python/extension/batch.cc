#include "python/extension/batch.h"

#include <numeric>
#include <stdexcept>

#include "python/extension/launch.h"

namespace opzero::python {
namespace {

uint64_t batch_count = 0;

}  // namespace

Batch::Batch(bool lasting) : serial_(++batch_count), lasting_(lasting) {}

void Batch::SetPlace(const Place& place) {
  nb::object like = lasting_ ? place.framework->Alias(place.like) : place.like;
  place_ = {place.flavor, place.device, place.framework, std::move(like)};
}

void Batch::Add(const Place& place, OwnedExecutor call, std::span<const Operand> operands) {
  if (!place_) SetPlace(place);
  for (const Operand& operand : operands) Hold(operand);
  calls_.push_back(std::move(call));
}

void Batch::Hold(const Operand& operand) {
  const Framework& framework = *operand.framework;
  KeepMemory(framework, lasting_ ? operand.LastingOwner() : operand.owner);
  writes_operands_ |= operand.written;
  if (Launch::Minds(*place_, operand)) {
    nb::object tensor = lasting_ ? framework.Alias(operand.tensor) : operand.tensor;
    operands_.push_back({&framework, std::move(tensor), {}, operand.written});
  }
}

void Batch::KeepMemory(const Framework& framework, const nb::object& owner) {
  if (memories_.contains(owner.ptr())) return;
  const bool can_move = lasting_ && !framework.extent_of.is_none();
  Memory memory = {&framework, owner, can_move ? framework.extent_of(owner) : nb::object()};
  memories_.emplace(owner.ptr(), std::move(memory));
}

void Batch::Finish() {
  std::vector<OwnedExecutor> calls = std::move(calls_);
  if (calls.empty()) return;
  const Flavor& flavor = *place_->flavor;
  const Engine& engine = flavor.engine();
  std::vector<aclOpExecutor*> parts;
  parts.reserve(calls.size());
  for (const OwnedExecutor& call : calls) parts.push_back(call.get());
  flavor.UseDevice(place_->device);
  const nb::gil_scoped_release no_gil;
  aclOpExecutor* merged = nullptr;
  flavor.Check(engine.opzMergeExecutors(parts.data(), parts.size(), &workspace_size_, &merged));
  for (OwnedExecutor& consumed : calls) std::ignore = consumed.release();
  merged_ = {merged, engine.aclDestroyAclOpExecutor};
  flavor.Check(engine.aclSetAclOpExecutorRepeatable(merged));
}

void Batch::RequireUnmoved() const {
  for (const auto& [key, memory] : memories_) {
    if (memory.extent && !memory.framework->extent_of(memory.owner).equal(memory.extent)) {
      throw std::runtime_error(
          "a tensor's memory has moved since the merge recorded it, as by resize_ or "
          "share_memory_; merge the calls again");
    }
  }
}

void Batch::Run() const {
  if (merged_ == nullptr) return;
  RequireUnmoved();
  Launch launch(*place_, operands_);
  const nb::gil_scoped_release no_gil;
  launch.Reserve(workspace_size_);
  launch.Run(merged_.get());
}

std::string Batch::Describe(const std::string& format) const {
  if (merged_ == nullptr) return "";
  const Flavor& flavor = *place_->flavor;
  const char* description = nullptr;
  flavor.Check(flavor.engine().opzDescribePlan(merged_.get(), format.c_str(), &description));
  return description;
}

uint64_t Batch::launch_count() const {
  uint64_t count = 0;
  if (merged_ != nullptr) {
    place_->flavor->Check(place_->flavor->engine().opzGetLaunchCount(merged_.get(), &count));
  }
  return count;
}

int Batch::Traverse(visitproc visit, void* arg) const {
  if (place_) Py_VISIT(place_->like.ptr());
  for (const auto& [key, memory] : memories_) Py_VISIT(memory.owner.ptr());
  for (const Operand& operand : operands_) Py_VISIT(operand.tensor.ptr());
  return 0;
}

Virtual Virtual::Viewed(aclTensor* view) const {
  return {*flavor_, batch_serial_, {flavor_->Checked(view), tensor_.get_deleter()}};
}

Virtual Virtual::Reshaped(const Integers& shape) const {
  return Viewed(
      flavor_->engine().opzReshapeVirtualTensor(tensor_.get(), shape.data(), shape.size()));
}

Virtual Virtual::Permuted(const Integers& axes) const {
  return Viewed(flavor_->engine().opzPermuteVirtualTensor(tensor_.get(), axes.data(), axes.size()));
}

void Virtual::RequireOf(const Batch* batch, std::string_view name) const {
  op::Require(batch != nullptr && batch->serial() == batch_serial_, name,
              " is virtual, so it exists only in the merge that made it; keep() gives it memory");
}

Owned<aclTensor> Virtual::Describe() const {
  Integers axes(tensor_->rank());
  std::iota(axes.begin(), axes.end(), 0);
  return Permuted(axes).tensor_;
}

}  // namespace opzero::python
