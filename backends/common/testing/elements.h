// Buffers of any dtype, for tests of kernels.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "opdev/data_type.h"

namespace opzero {

using Bytes = std::vector<std::byte>;

// Small numbers mostly, and among them the extremes of the type and random bits.
Bytes RandomElements(op::DataType dtype, int64_t count, std::mt19937_64& random);

// Whether the bits are the same, but for which NaN they hold.
testing::AssertionResult SameElements(const Bytes& actual, const Bytes& expected,
                                      op::DataType dtype);

}  // namespace opzero
