#include "backends/common/copy/host_loops.h"

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "opdev/graph/element.h"

namespace opzero::copy {
namespace {

// Strides are in elements.
using RowLoop = void (*)(std::byte* dst, int64_t dst_stride, const std::byte* src,
                         int64_t src_stride, int64_t count);

template <typename To, typename From>
void CastRow(std::byte* dst, int64_t dst_stride, const std::byte* src, int64_t src_stride,
             int64_t count) {
  if (std::is_same_v<To, From> && dst_stride == 1 && src_stride == 1) {
    std::memcpy(dst, src, count * sizeof(To));
    return;
  }
  auto* to = reinterpret_cast<To*>(dst);
  const auto* from = reinterpret_cast<const From*>(src);
  for (int64_t i = 0; i < count; ++i) to[i * dst_stride] = element::Cast<To>(from[i * src_stride]);
}

RowLoop LoopFor(op::DataType to, op::DataType from) {
  return element::VisitType(to, [from]<typename To>() {
    return element::VisitType(from, []<typename From>() -> RowLoop { return CastRow<To, From>; });
  });
}

void Walk(const StridedCopy& copy, RowLoop loop, int axis, std::byte* dst, const std::byte* src) {
  const int64_t dst_stride = copy.dst.strides[axis];
  const int64_t src_stride = copy.src.strides[axis];
  if (axis == copy.shape.size() - 1) {
    loop(dst, dst_stride, src, src_stride, copy.shape[axis]);
    return;
  }
  const int64_t dst_step = dst_stride * op::SizeOf(copy.dst.dtype);
  const int64_t src_step = src_stride * op::SizeOf(copy.src.dtype);
  for (int64_t i = 0; i < copy.shape[axis]; ++i) {
    Walk(copy, loop, axis + 1, dst + (i * dst_step), src + (i * src_step));
  }
}

}  // namespace

void RunOnHost(const StridedCopy& copy) {
  const StridedCopy simple = Simplified(copy);
  Walk(simple, LoopFor(copy.dst.dtype, copy.src.dtype), 0, simple.dst.data, simple.src.data);
}

}  // namespace opzero::copy
