// What both libraries' families need to know of a call's operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backends/cuda/libraries/actions.h"
#include "level0/library_families.h"

namespace opzero::cuda::libraries {

// No kernel of either library asks more of an address.
inline constexpr int kFullAlignment = 16;

// What a plan may assume of every address.
enum class Alignment : uint8_t { kFull, kElement };

inline int BytesOf(Alignment alignment, op::DataType dtype) {
  return alignment == Alignment::kFull ? kFullAlignment : static_cast<int>(op::SizeOf(dtype));
}

// Equal for two calls of a family only if they mean the same.
std::vector<int64_t> KeyOf(const LibraryCall& call);

// `order` lists the axes, outermost first.
op::Strides DenseStridesIn(const op::Shape& shape, const op::Dims& order);

// The dtype in which a library can take both factors: their own, or the 16-bit one of the two if
// the mode lets the other be rounded to it.
std::optional<op::DataType> CommonType(const LibraryCall& call, MathMode mode);

// The libraries write the factors' dtype or float32, which the planner's copy then rounds once.
inline op::DataType ResultType(op::DataType factors, op::DataType wanted) {
  return wanted == factors ? wanted : op::DataType::kFloat32;
}

// TF32 has float16's precision and a wider range, so whatever allows one allows the other.
inline bool AllowsTf32(MathMode mode) { return mode != MathMode::kExact; }

}  // namespace opzero::cuda::libraries
