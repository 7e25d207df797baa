// Inputs for cases.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "tests/reference/array.h"

namespace ref {

// Restarts the thread's random sequence, so that a case sees the same data whatever ran before it.
void Reseed();

// Integers over their whole range; floating parts in (-4, 4), using every digit.
Array Random(aclDataType dtype, const Dims& shape);
// Whole numbers from `low` to `high`, both included. Their sums are exact, and they tie in a sort.
Array RandomWhole(aclDataType dtype, const Dims& shape, int64_t low, int64_t high);
// Any bits at all, and so NaNs with payloads; for bool, 0 and 1.
Array RandomBits(aclDataType dtype, const Dims& shape);
// The numbers below `length`, shuffled.
Array RandomPermutation(aclDataType dtype, int64_t length);

// first, first + 1, ..., in row-major order.
Array Iota(aclDataType dtype, const Dims& shape, int64_t first = 0);
// Shape [values.size()].
Array Vector(aclDataType dtype, std::initializer_list<Value> values);
// Each element from its bit pattern; shape [bits.size()].
Array FromBits(aclDataType dtype, std::initializer_list<uint64_t> bits);
// Zeros, infinities, NaN, ties and the neighbours of every dtype's limits, as far as `dtype` holds
// them; rank 1.
Array Extremes(aclDataType dtype);

}  // namespace ref
