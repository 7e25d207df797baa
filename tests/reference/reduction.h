// Reductions, scans and softmax. An empty `dims` reduces every axis.
#pragma once

#include <cstdint>

#include "tests/reference/array.h"

namespace ref {

// Sums keep their input's dtype. Those of integers are exact, and so are those of whole numbers
// that no order of addition can round. Any other may be off by what a pairwise or blocked sum in
// the compute type can lose: (8 + log2 n) epsilons of the sum of magnitudes.
Array Sum(const Array& x, const Dims& dims, bool keep_dims = false);
Array Cumsum(const Array& x, int64_t dim);
Array Dot(const Array& x, const Array& y);
// The sum's error, and one epsilon for dividing by way of a reciprocal.
Array Mean(const Array& x, const Dims& dims, bool keep_dims = false);

Array Amax(const Array& x, const Dims& dims, bool keep_dims = false);
Array Amin(const Array& x, const Dims& dims, bool keep_dims = false);
// The first maximum, NaN counting as largest; int64.
Array ArgMax(const Array& x, int64_t dim, bool keep_dims = false);

// The sum's relative error, and that of rounding x - max and of a few-ulp exponential.
Array Softmax(const Array& x, int64_t dim);
Array LogSoftmax(const Array& x, int64_t dim);

}  // namespace ref
