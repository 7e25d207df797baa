// Calls that are recorded rather than run, and then run as one executor.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "python/extension/tensors.h"

namespace opzero::python {

class Merge {
 public:
  // The one that this thread is recording into, if any.
  static Merge* Current();

  // Without a tensor to be like, the first call decides the place.
  explicit Merge(nb::handle like);
  Merge(const Merge&) = delete;
  Merge& operator=(const Merge&) = delete;

  void Begin();
  // Stops recording, and merges the calls unless they are abandoned.
  void End(bool abandon);
  void Run();

  uint64_t serial() const { return serial_; }
  const std::optional<Place>& place() const { return place_; }
  // `owners` keep the call's memory alive.
  void Add(const Place& place, OwnedExecutor call, std::span<const nb::object> owners);

  std::string Describe(const std::string& format) const;
  uint64_t launch_count() const;
  uint64_t workspace_size() const;

 private:
  enum class State : uint8_t { kNew, kRecording, kMerged, kAbandoned };

  void RequireMerged() const;

  uint64_t serial_;
  State state_ = State::kNew;
  std::optional<Place> place_;
  std::vector<nb::object> owners_;
  std::vector<OwnedExecutor> calls_;
  OwnedExecutor merged_{nullptr, nullptr};  // Null too if there were no calls.
  uint64_t workspace_size_ = 0;
};

// A value between merged calls, which has no memory.
class Virtual {
 public:
  Virtual(const Flavor& flavor, uint64_t merge_serial, Owned<aclTensor> tensor)
      : flavor_(&flavor), merge_serial_(merge_serial), tensor_(std::move(tensor)) {}

  const aclTensor& tensor() const { return *tensor_; }
  Virtual Reshaped(const Integers& shape) const;
  Virtual Permuted(const Integers& axes) const;

  // Fails unless its own merge is recording.
  void RequireLive(std::string_view name) const;
  // A descriptor of its own for a call, which a list may destroy.
  Owned<aclTensor> Describe() const;

 private:
  Virtual Viewed(aclTensor* view) const;

  const Flavor* flavor_;
  uint64_t merge_serial_;
  Owned<aclTensor> tensor_;
};

}  // namespace opzero::python
