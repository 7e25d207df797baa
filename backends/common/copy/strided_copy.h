// A copy between two views, as plain addresses and strides.
#pragma once

#include <cstddef>
#include <optional>

#include "opdev/backend/device.h"
#include "opdev/data_type.h"
#include "opdev/shape.h"

namespace opzero::copy {

struct Side {
  std::byte* data;  // The element at coordinates 0.
  op::DataType dtype;
  op::Strides strides;
};

// Never empty. The source has stride 0 along the axes that repeat it.
struct StridedCopy {
  op::Shape shape;
  Side dst;
  Side src;
};

// The same copy on as few axes as possible, but at least one. They are turned and ordered so that
// `leader` walks its memory forwards.
StridedCopy Simplified(StridedCopy copy, Side StridedCopy::* leader = &StridedCopy::dst);

// Whether a source element is read more than once by broadcasting.
bool Repeats(const StridedCopy& copy);

// The copy as rows of bytes, if it is that and the rows are wide enough to move efficiently.
std::optional<runtime::Transfer> AsTransfer(const StridedCopy& copy);

}  // namespace opzero::copy
