// All that a file of cases needs. Start at expect.h.
#pragma once

#include <gtest/gtest.h>

#include "aclnnop/operators.h"
#include "tests/harness/call.h"
#include "tests/harness/device.h"
#include "tests/harness/expect.h"
#include "tests/harness/operator.h"
#include "tests/harness/tensor.h"
#include "tests/reference/reference.h"

namespace harness {

using ref::Array;
using ref::Dims;
using ref::Iota;
using ref::kInf;
using ref::kNan;
using ref::Random;
using ref::RandomBits;
using ref::RandomWhole;
using ref::Value;
using ref::Vector;

inline Array Floats(std::initializer_list<Value> values) { return Vector(ACL_FLOAT, values); }

}  // namespace harness
