#include "python/extension/merge.h"

#include <numeric>
#include <stdexcept>

#include "python/extension/launch.h"

namespace opzero::python {
namespace {

thread_local Merge* current_merge = nullptr;
uint64_t merge_count = 0;

}  // namespace

Merge* Merge::Current() { return current_merge; }

Merge::Merge(nb::handle like) : serial_(++merge_count) {
  if (!like.is_none()) place_ = Borrowed(like, "like", /*for_writing=*/false).place();
}

void Merge::Begin() {
  if (current_merge != nullptr) throw std::runtime_error("this thread is already in a merge");
  if (state_ != State::kNew) throw std::runtime_error("a merge can be entered only once");
  state_ = State::kRecording;
  // So that the thread's pointer cannot outlive it.
  nb::find(this).inc_ref();
  current_merge = this;
}

void Merge::End(bool abandon) {
  if (current_merge != this) throw std::runtime_error("this thread is not in this merge");
  current_merge = nullptr;
  nb::find(this).dec_ref();
  state_ = State::kAbandoned;
  std::vector<OwnedExecutor> calls = std::move(calls_);
  if (abandon) return;
  if (!calls.empty()) {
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
  state_ = State::kMerged;
}

void Merge::Run() {
  RequireMerged();
  if (current_merge != nullptr) throw std::runtime_error("a merge cannot run inside another");
  if (merged_ == nullptr) return;
  Launch launch(*place_);
  const nb::gil_scoped_release no_gil;
  launch.Reserve(workspace_size_);
  launch.Run(merged_.get());
}

void Merge::Add(const Place& place, OwnedExecutor call, std::span<const nb::object> owners) {
  if (!place_) place_ = place;
  owners_.insert(owners_.end(), owners.begin(), owners.end());
  calls_.push_back(std::move(call));
}

std::string Merge::Describe(const std::string& format) const {
  RequireMerged();
  if (merged_ == nullptr) return "";
  const Flavor& flavor = *place_->flavor;
  const char* description = nullptr;
  flavor.Check(flavor.engine().opzDescribePlan(merged_.get(), format.c_str(), &description));
  return description;
}

uint64_t Merge::launch_count() const {
  RequireMerged();
  uint64_t count = 0;
  if (merged_ != nullptr) {
    place_->flavor->Check(place_->flavor->engine().opzGetLaunchCount(merged_.get(), &count));
  }
  return count;
}

uint64_t Merge::workspace_size() const {
  RequireMerged();
  return workspace_size_;
}

void Merge::RequireMerged() const {
  if (state_ != State::kMerged) {
    throw std::runtime_error("a merge has a plan only once its block has ended without an error");
  }
}

Virtual Virtual::Viewed(aclTensor* view) const {
  return {*flavor_, merge_serial_, {flavor_->Checked(view), tensor_.get_deleter()}};
}

Virtual Virtual::Reshaped(const Integers& shape) const {
  return Viewed(
      flavor_->engine().opzReshapeVirtualTensor(tensor_.get(), shape.data(), shape.size()));
}

Virtual Virtual::Permuted(const Integers& axes) const {
  return Viewed(flavor_->engine().opzPermuteVirtualTensor(tensor_.get(), axes.data(), axes.size()));
}

void Virtual::RequireLive(std::string_view name) const {
  op::Require(current_merge != nullptr && current_merge->serial() == merge_serial_, name,
              " is virtual, so it exists only in the merge that made it; keep() gives it memory");
}

Owned<aclTensor> Virtual::Describe() const {
  Integers axes(tensor_->rank());
  std::iota(axes.begin(), axes.end(), 0);
  return Permuted(axes).tensor_;
}

}  // namespace opzero::python
