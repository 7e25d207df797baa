// Calls that are recorded rather than run, and then run as one executor.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "python/extension/tensors.h"

namespace opzero::python {

class Batch {
 public:
  // A lasting one may run after other code has, which can give its tensors other memory.
  explicit Batch(bool lasting);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  uint64_t serial() const { return serial_; }
  // The first call decides it, unless it was set before.
  const std::optional<Place>& place() const { return place_; }
  void SetPlace(const Place& place);
  bool writes_operands() const { return writes_operands_; }

  void Add(const Place& place, OwnedExecutor call, std::span<const Operand> operands);
  // `owner` is as Operand::LastingOwner gives it.
  void KeepMemory(const Framework& framework, const nb::object& owner);
  // The rest needs this first.
  void Finish();

  void Run() const;
  std::string Describe(const std::string& format) const;
  uint64_t launch_count() const;
  uint64_t workspace_size() const { return workspace_size_; }

  // For the garbage collector.
  int Traverse(visitproc visit, void* arg) const;

 private:
  struct Memory {
    const Framework* framework;
    nb::object owner;
    nb::object extent;  // Null if it cannot move.
  };

  void Hold(const Operand& operand);
  void RequireUnmoved() const;

  uint64_t serial_;
  bool lasting_;
  bool writes_operands_ = false;
  std::optional<Place> place_;
  std::unordered_map<PyObject*, Memory> memories_;  // By owner.
  std::vector<Operand> operands_;                   // Those that a launch must be told of.
  std::vector<OwnedExecutor> calls_;
  OwnedExecutor merged_{nullptr, nullptr};  // Null too if there were no calls.
  uint64_t workspace_size_ = 0;
};

// A value between a batch's calls, which has no memory.
class Virtual {
 public:
  Virtual(const Flavor& flavor, uint64_t batch_serial, Owned<aclTensor> tensor)
      : flavor_(&flavor), batch_serial_(batch_serial), tensor_(std::move(tensor)) {}

  const aclTensor& tensor() const { return *tensor_; }
  Virtual Reshaped(const Integers& shape) const;
  Virtual Permuted(const Integers& axes) const;

  // Fails unless this batch, which may be null, made it.
  void RequireOf(const Batch* batch, std::string_view name) const;
  // A descriptor of its own for a call, which a list may destroy.
  Owned<aclTensor> Describe() const;

 private:
  Virtual Viewed(aclTensor* view) const;

  const Flavor* flavor_;
  uint64_t batch_serial_;
  Owned<aclTensor> tensor_;
};

}  // namespace opzero::python
