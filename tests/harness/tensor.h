// A tensor argument as a case describes it: a view of a storage whose first contents are known,
// and for an output the values that it must end up with.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>

#include "aclnn/aclnn_base.h"
#include "tests/harness/device.h"
#include "tests/reference/array.h"

namespace harness {

enum Layout : uint8_t {
  kDense,
  kOffset,      // Dense, starting at element 3 of its storage.
  kShifted,     // Dense, and aligned only to the element, or to a complex one's parts.
  kPermuted,    // Column-major.
  kPaddedRows,  // Dense along the last axis, with gaps between the rows.
  kGapped,      // Every other element, with gaps along every axis too.
  kReversed,    // Every stride negative.
  kJunk,        // Dense, with absurd strides on the axes of length 1.
};

inline constexpr std::array kAllLayouts = {kDense,      kOffset, kShifted,  kPermuted,
                                           kPaddedRows, kGapped, kReversed, kJunk};

// Goes round the layouts.
inline Layout NthLayout(size_t n) { return kAllLayouts[n % kAllLayouts.size()]; }

// Tensors that share a Storage share device memory.
struct Storage {
  Bytes contents;
  size_t shift = 0;
};

class Tensor {
 public:
  // What lies in the storage's gaps is poison.
  Tensor(const ref::Array& values, Layout layout);
  Tensor(const Tensor& other);
  Tensor& operator=(const Tensor& other);
  ~Tensor();

  // Another view of the same storage, which need not be a valid one.
  Tensor View(ref::Dims shape, ref::Dims strides, int64_t offset = 0) const;
  // Stride 0 along the axes that broadcasting adds or stretches.
  Tensor Expanded(const ref::Dims& shape) const;
  // The same bytes, labelled otherwise.
  Tensor WithDataType(aclDataType dtype) const;
  Tensor WithFormat(aclFormat format) const;
  // By default a descriptor's storage shape is the storage's element count.
  Tensor WithStorageShape(ref::Dims storage_shape) const;
  // The same view as an output, which must hold `expected` afterwards, in row-major order.
  Tensor Becomes(const ref::Array& expected) const;

  // What the view holds before the call.
  ref::Array values() const;
  // Visits each element's row-major position, and its offset in the storage in bytes.
  void ForEachElement(const std::function<void(int64_t position, int64_t offset)>& visit) const;
  // The caller destroys it.
  aclTensor* CreateDescriptor(void* base) const;

  const Storage& storage() const { return *storage_; }
  // Null for an input.
  const ref::Array* expected() const { return expected_.get(); }

  friend std::ostream& operator<<(std::ostream& out, const Tensor& tensor);
  friend Tensor Blank(aclDataType dtype, const ref::Dims& shape, Layout layout);

 private:
  Tensor(aclDataType dtype, ref::Dims shape, Layout layout);

  std::shared_ptr<Storage> storage_;
  aclDataType dtype_;
  aclFormat format_ = ACL_FORMAT_ND;
  ref::Dims shape_;
  ref::Dims strides_;
  int64_t offset_ = 0;
  ref::Dims storage_shape_;
  std::shared_ptr<const ref::Array> expected_;
};

Tensor In(const ref::Array& values, Layout layout = kDense);
// Poison that must stay so.
Tensor Blank(aclDataType dtype, const ref::Dims& shape, Layout layout = kDense);
// Poison that must become `expected`.
Tensor Out(const ref::Array& expected, Layout layout = kDense);
Tensor InOut(const ref::Array& before, const ref::Array& after, Layout layout = kDense);

}  // namespace harness
