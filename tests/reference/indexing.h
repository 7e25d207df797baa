// Gathers and scatters. An index out of range gathers a zero and scatters nothing, which is what
// the library leaves behind when it reports the fault.
#pragma once

#include <cstdint>

#include "tests/reference/array.h"

namespace ref {

enum class Negatives : uint8_t { kWrap, kFault };
// Numbered as aclnnScatter's `reduce`.
enum class Combine : uint8_t { kOverwrite, kAdd, kMultiply };

// torch.gather. Negative indices wrap.
Array Gather(const Array& x, int64_t dim, const Array& index);
// numpy.take, with TensorFlow's batch dimensions.
Array Take(const Array& x, int64_t dim, const Array& index, Negatives negatives,
           int64_t batch_dims = 0);

// torch.scatter. Repeated indices apply in order of position, in the compute type, and the result
// is rounded once.
Array Scatter(const Array& x, int64_t dim, const Array& index, const Array& src, Combine combine,
              Negatives negatives = Negatives::kWrap);
Array IndexAdd(const Array& x, int64_t dim, const Array& index, const Array& src,
               const Value& alpha = 1);
Array IndexCopy(const Array& x, int64_t dim, const Array& index, const Array& src);
Array IndexFill(const Array& x, int64_t dim, const Dims& index, const Value& value);
// Positions that `src` does not reach keep their values.
Array MaskedScatter(const Array& x, const Array& mask, const Array& src);

}  // namespace ref
