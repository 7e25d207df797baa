#include "tests/harness/tensor.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <ostream>
#include <stdexcept>
#include <utility>

namespace harness {
namespace {

using ref::Dims;

Dims StridesOf(const Dims& shape, Layout layout) {
  constexpr std::array<int64_t, 4> kJunkStrides = {std::numeric_limits<int64_t>::max(), -77, 0,
                                                   std::numeric_limits<int64_t>::min()};
  Dims strides(shape.size());
  const int64_t gap = layout == kPaddedRows || layout == kGapped ? 3 : 0;
  int64_t stride = layout == kGapped ? 2 : 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    const size_t axis = layout == kPermuted ? i : shape.size() - 1 - i;
    strides[axis] = layout == kReversed ? -stride : stride;
    if (layout == kJunk && shape[axis] == 1)
      strides[axis] = kJunkStrides[axis % kJunkStrides.size()];
    stride = stride * std::max<int64_t>(shape[axis], 1) + gap;
  }
  return strides;
}

}  // namespace

// The storage ends at the last element, so that a guard comes right after it.
Tensor::Tensor(aclDataType dtype, Dims shape, Layout layout)
    : storage_(std::make_shared<Storage>()),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(StridesOf(shape_, layout)),
      storage_shape_{0} {
  if (ref::Count(shape_) == 0) return;
  int64_t span = 1;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] > 1) span += (shape_[axis] - 1) * std::abs(strides_[axis]);
  }
  const int64_t lead = layout == kOffset ? 3 : 0;
  offset_ = layout == kReversed ? span - 1 : lead;
  storage_shape_ = {lead + span};
  storage_->contents.assign((lead + span) * ref::SizeOf(dtype), kPoison);
  const bool complex = dtype == ACL_COMPLEX64 || dtype == ACL_COMPLEX128;
  if (layout == kShifted) storage_->shift = ref::SizeOf(dtype) / (complex ? 2 : 1);
}

Tensor::Tensor(const ref::Array& values, Layout layout)
    : Tensor(values.dtype(), values.shape(), layout) {
  const int64_t size = ref::SizeOf(dtype_);
  ForEachElement([&](int64_t position, int64_t offset) {
    std::memcpy(&storage_->contents.at(offset), values.element(position), size);
  });
}

// Out of line, since cases make tensors by the hundred and would compile these each time.
Tensor::Tensor(const Tensor& other) = default;
Tensor& Tensor::operator=(const Tensor& other) = default;
Tensor::~Tensor() = default;

Tensor Tensor::View(Dims shape, Dims strides, int64_t offset) const {
  Tensor view = *this;
  view.shape_ = std::move(shape);
  view.strides_ = std::move(strides);
  view.offset_ = offset;
  view.expected_ = nullptr;
  return view;
}

Tensor Tensor::Expanded(const Dims& shape) const {
  Dims strides(shape.size());
  const size_t added = shape.size() - shape_.size();
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (shape_[axis] != 1) strides[added + axis] = strides_[axis];
  }
  return View(shape, strides, offset_);
}

Tensor Tensor::WithDataType(aclDataType dtype) const {
  Tensor tensor = *this;
  tensor.dtype_ = dtype;
  return tensor;
}

Tensor Tensor::WithFormat(aclFormat format) const {
  Tensor tensor = *this;
  tensor.format_ = format;
  return tensor;
}

Tensor Tensor::WithStorageShape(Dims storage_shape) const {
  Tensor tensor = *this;
  tensor.storage_shape_ = std::move(storage_shape);
  return tensor;
}

Tensor Tensor::Becomes(const ref::Array& expected) const {
  if (expected.dtype() != dtype_ || expected.size() != ref::Count(shape_)) {
    throw std::invalid_argument("the expected values do not fit their tensor");
  }
  Tensor tensor = *this;
  tensor.expected_ = std::make_shared<const ref::Array>(expected);
  return tensor;
}

ref::Array Tensor::values() const {
  ref::Array result(dtype_, shape_);
  const int64_t size = ref::SizeOf(dtype_);
  ForEachElement([&](int64_t position, int64_t offset) {
    std::memcpy(result.element(position), &storage_->contents.at(offset), size);
  });
  return result;
}

void Tensor::ForEachElement(const std::function<void(int64_t, int64_t)>& visit) const {
  const int64_t size = ref::SizeOf(dtype_);
  ref::ForEachIndex(shape_, [&](const Dims& index, int64_t position) {
    int64_t element = offset_;
    for (size_t axis = 0; axis < index.size(); ++axis) element += index[axis] * strides_[axis];
    visit(position, element * size);
  });
}

aclTensor* Tensor::CreateDescriptor(void* base) const {
  aclTensor* descriptor =
      aclCreateTensor(shape_.data(), shape_.size(), dtype_, strides_.data(), offset_, format_,
                      storage_shape_.data(), storage_shape_.size(), base);
  if (descriptor == nullptr) throw std::runtime_error(aclGetRecentErrMsg());
  return descriptor;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (std::ranges::find(ref::kAllTypes, tensor.dtype_) != ref::kAllTypes.end()) {
    out << ref::NameOf(tensor.dtype_);
  } else {
    out << "dtype " << tensor.dtype_;
  }
  out << ref::ToString(tensor.shape_);
  out << " strides " << ref::ToString(tensor.strides_);
  if (tensor.offset_ != 0) out << " offset " << tensor.offset_;
  return out << (tensor.storage_->shift != 0 ? " shifted" : "");
}

Tensor In(const ref::Array& values, Layout layout) { return {values, layout}; }

Tensor Blank(aclDataType dtype, const Dims& shape, Layout layout) { return {dtype, shape, layout}; }

Tensor Out(const ref::Array& expected, Layout layout) {
  return Blank(expected.dtype(), expected.shape(), layout).Becomes(expected);
}

Tensor InOut(const ref::Array& before, const ref::Array& after, Layout layout) {
  return In(before, layout).Becomes(after);
}

}  // namespace harness
