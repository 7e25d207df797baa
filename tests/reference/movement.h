// Operators that move elements to places that their arguments fix. They keep every bit.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "tests/reference/array.h"

namespace ref {

// `to_source` turns an index of the result into one of `x`. Where it returns false, the element is
// `fill`.
Array Rearrange(const Array& x, const Dims& shape,
                const std::function<bool(Dims& index)>& to_source, const Value& fill = 0);

Array Permute(const Array& x, const Dims& dims);
Array Expand(const Array& x, const Dims& shape);
// Python's x[start:end:step] along `dim`.
Array Slice(const Array& x, int64_t dim, int64_t start, int64_t end, int64_t step = 1);
// The box of `sizes` whose first corner is at `offsets`.
Array Crop(const Array& x, const Dims& offsets, const Dims& sizes);
Array Flip(const Array& x, const Dims& dims);
// With no `dims`, rolls the flattened array.
Array Roll(const Array& x, const Dims& shifts, const Dims& dims);
Array Repeat(const Array& x, const Dims& repeats);
Array RepeatInterleave(const Array& x, int64_t repeats, int64_t dim);
// Inputs are promoted to one dtype.
Array Cat(const std::vector<Array>& inputs, int64_t dim);
Array Stack(const std::vector<Array>& inputs, int64_t dim);

// l0op::PadV3: a (before, after) pair for every axis, first axis first.
Array Pad(const Array& x, const Dims& pairs, std::string_view mode, const Value& fill = 0);
// torch.nn.functional.pad: pairs for the last axes only, last axis first.
Array PadLastAxes(const Array& x, const Dims& pairs, std::string_view mode, const Value& fill = 0);
Array Dilate(const Array& x, const Dims& steps, const Dims& pairs, const Value& fill);

}  // namespace ref
