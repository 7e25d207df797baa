// Operands of any rank, as stacks of matrices.
#pragma once

#include <cstddef>
#include <span>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "backends/host/matrices/matrix.h"
#include "level0/library_families.h"

namespace opzero::host {

struct View {
  std::byte* data;
  op::DataType dtype;
  op::Strides strides;

  View From(const op::Dims& position) const;
};

using Views = absl::InlinedVector<View, kMaxProductOperands>;
using Matrices = absl::InlinedVector<Matrix, kMaxProductOperands>;

// One for each of the call's addresses, with no data yet, and stride 0 on axes of length 1.
Views ViewsOf(const op::KernelCall& call);

// With a launch's addresses.
Views Placed(const Views& views, const op::KernelLaunch& launch);

// Covers `shape` with matrices, one from each view at a time. Their rows run along the memory of
// the last view, and their columns along that of the first if it lies otherwise.
void ForEachPlane(const op::Shape& shape, std::span<const View> views,
                  absl::FunctionRef<void(std::span<const Matrix>, Extent)> visit);

// `to` is float32.
void CopyToFloats(const op::Shape& shape, const View& to, const View& from);

}  // namespace opzero::host
