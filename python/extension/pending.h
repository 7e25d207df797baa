// Results that a merged function has been given, and that no call has written yet. Each is a real
// tensor, for which a virtual one stands in the batch. It is written only if it is still in use.
#pragma once

#include <map>

#include "python/extension/batch.h"

namespace opzero::python {

class PendingResults {
 public:
  // Returns false if the tensor must be written before any call uses it.
  bool Add(const Borrowed& tensor, Virtual value);

  // Whether any of the tensor's elements is a pending result's.
  bool Overlaps(const Borrowed& tensor) const { return Find(tensor) != nullptr; }
  // For a tensor that overlaps. Null unless reshaping and permuting the result gives it.
  Owned<aclTensor> StandInFor(const Borrowed& tensor) const;

  // Records the writes of those that are in use.
  void StoreIn(Batch& batch) const;

 private:
  struct Result {
    const std::byte* end;
    Virtual value;
    Owned<aclTensor> destination;
    const Framework* framework;
    nb::object memory;  // Its owner, or a weak reference to that.
    bool is_weak;
    uint64_t number;

    // None once the function has let go of the result and every view of it.
    nb::object Owner() const { return is_weak ? memory() : memory; }
  };

  const Result* Find(const Borrowed& tensor) const;

  std::map<const std::byte*, Result> by_address_;
  uint64_t count_ = 0;
};

}  // namespace opzero::python
