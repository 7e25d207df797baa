// Other libraries' tensors, borrowed through DLPack.
#pragma once

#include "python/extension/flavor.h"
#include "python/extension/values.h"

namespace opzero::python {

// How to work with one type of tensor: see opzero/_frameworks.py.
struct Framework {
  // Null if it is no tensor.
  static const Framework* Of(nb::handle object);
  static void ForgetAll();

  nb::object type;
  nb::object empty;
  nb::object current_stream;  // May be None, as may the next two.
  nb::object check;
  nb::object alias;
  const DLPackExchangeAPI* exchange = nullptr;
};

// Where a call runs, and what kind of tensor it makes. Its first tensor decides.
struct Place {
  // For a call that has no tensor.
  static Place Default();

  nb::object Empty(std::span<const int64_t> shape, const Dtype& dtype) const;
  // The caller's current one, on a CUDA device.
  aclrtStream Stream() const;

  Flavor* flavor = nullptr;
  int device = kCpu;
  const Framework* framework = nullptr;
  nb::object like;
};

// A tensor's memory, which is valid while `owner` lives.
class Borrowed {
 public:
  Borrowed(nb::handle object, std::string_view name, bool for_writing);

  const nb::object& owner() const { return owner_; }
  // For longer than a call, in which time the tensor may be given other memory.
  nb::object LastingOwner() const;
  void* data() const { return static_cast<std::byte*>(view_.data) + view_.byte_offset; }
  int device() const { return device_; }
  Place place() const { return {&Flavor::For(device_), device_, framework_, nb::borrow(object_)}; }

  Owned<aclTensor> Describe(const Flavor& flavor) const;

 private:
  // Returns whether the memory may be written.
  bool TakeCapsule(std::string_view name);

  nb::handle object_;
  const Framework* framework_;
  nb::object owner_;
  DLTensor view_ = {.device = {kDLCPU, 0}};
  const Dtype* dtype_ = nullptr;
  int device_ = kCpu;
};

std::string DeviceName(int device);

}  // namespace opzero::python
