#include <optional>

#include "api/opzero/copy/routes.h"
#include "backends/common/copy/strided_copy.h"
#include "opdev/process/last_error.h"
#include "opdev/recording/descriptor.h"
#include "opdev/rules.h"
#include "opzero/opzero.h"
#include "runtime/queues.h"

namespace opzero::copy {
namespace {

const Descriptor& Checked(const aclTensor* tensor, const char* name) {
  op::Require(tensor != nullptr, name, " is null");
  const Descriptor& descriptor = DescriptorOf(tensor);
  descriptor.CheckUsable(name);
  op::ExpectType({tensor, name}, op::kAllTypes);
  op::Require(descriptor.base != nullptr || tensor->num_elements() == 0, name,
              " has no memory of its own");
  return descriptor;
}

// Blocked tensors are copied as they are stored.
void RequireStoredAlike(const Descriptor& dst, const Descriptor& src) {
  op::Require(dst.storage_format() == src.storage_format() && dst.shape() == src.shape() &&
                  dst.storage_shape() == src.storage_shape(),
              "dst is ", dst.shape(), " stored as ", dst.storage_format(), " ", dst.storage_shape(),
              " but src is ", src.shape(), " stored as ", src.storage_format(), " ",
              src.storage_shape(), "; a copy does not change a blocked format");
}

Side SideOf(const Descriptor& tensor, const op::Shape& shape) {
  const Layout layout = tensor.stored_layout();
  Side side{tensor.base + (layout.offset * op::SizeOf(tensor.dtype())), tensor.dtype(),
            op::Strides::Filled(shape.size(), 0)};
  const int added = shape.size() - layout.shape.size();
  for (int axis = 0; axis < layout.shape.size(); ++axis) {
    if (layout.shape[axis] != 1) side.strides[added + axis] = layout.strides[axis];
  }
  return side;
}

// Nothing if there are no elements.
std::optional<StridedCopy> Describe(const aclTensor* dst_tensor, const aclTensor* src_tensor) {
  const Descriptor& dst = Checked(dst_tensor, "dst");
  const Descriptor& src = Checked(src_tensor, "src");
  dst.CheckWritable("dst");
  if (dst.is_blocked() || src.is_blocked()) RequireStoredAlike(dst, src);
  op::ExpectBroadcastsTo({src_tensor, "src"}, dst.shape());
  const op::Shape shape = dst.stored_layout().shape;
  if (dst.num_elements() == 0 || op::NumElements(shape) == 0) return std::nullopt;
  return Simplified({shape, SideOf(dst, shape), SideOf(src, shape)});
}

}  // namespace

extern "C" {

aclnnStatus opzCopy(const aclTensor* dst, const aclTensor* src) {
  return Guard(__func__, [&] {
    const std::optional<StridedCopy> copy = Describe(dst, src);
    runtime::Queue& queue = runtime::DefaultQueue();
    queue.RequireNotCapturing("given a blocking copy");
    if (copy) Route(*copy, queue, Mode::kBlocking);
    queue.Synchronize();
  });
}

aclnnStatus opzCopyAsync(const aclTensor* dst, const aclTensor* src, aclrtStream stream) {
  return Guard(__func__, [&] {
    const std::optional<StridedCopy> copy = Describe(dst, src);
    runtime::Queue& queue = runtime::QueueOf(stream);
    if (copy) Route(*copy, queue, Mode::kAsync);
  });
}

}  // extern "C"
}  // namespace opzero::copy
