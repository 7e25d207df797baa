// Level-0 Sort.
#include "aclnn_kernels/contiguous.h"
#include "level0/sort.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0SortTest = DeviceTest;
using op::DataType;

// Returns the indices, and writes the values to a second tensor if there is one.
Body Sort(int64_t dim, bool descending, DataType index_type = DataType::kInt64,
          bool stable = true) {
  return [=](Operands t, aclOpExecutor* e) -> const aclTensor* {
    const auto [values, indices] = l0op::Sort(t[0], dim, descending, stable, index_type, e);
    EXPECT_EQ(values == nullptr, indices == nullptr);
    if (t.size() > 1) l0op::ViewCopy(values, t[1], e);
    return indices;
  };
}

TEST_F(Level0SortTest, TiesKeepTheirOrderEvenWhenStableIsFalse) {
  const Array x = Vector(ACL_FLOAT, {2, kNan, 1, 2});
  for (const bool stable : {true, false}) {
    ExpectResult(Sort(0, false, DataType::kInt64, stable),
                 {x, Out(Vector(ACL_FLOAT, {1, 2, 2, kNan}))}, Vector(ACL_INT64, {2, 0, 3, 1}));
    ExpectResult(Sort(0, true, DataType::kInt32, stable),
                 {x, Out(Vector(ACL_FLOAT, {kNan, 2, 2, 1}))}, Vector(ACL_INT32, {1, 0, 3, 2}));
  }
}

TEST_F(Level0SortTest, AlongAnyAxisOfAView) {
  const Array x = RandomWhole(ACL_FLOAT, {5, 9, 7}, -9, 9);
  const ref::Sorted sorted = ref::Sort(x, 1, true);
  ExpectResult(Sort(-2, true), {In(x, kGapped), Out(sorted.values)}, sorted.indices);
}

TEST_F(Level0SortTest, EmptyAndRankZero) {
  const Array seven(ACL_FLOAT, {}, {7});
  for (const int64_t dim : {0, -1})
    ExpectResult(Sort(dim, false), {seven, Out(seven)}, Array(ACL_INT64, {}));
  ExpectResult(Sort(0, false), {Array(ACL_FLOAT, {3, 0})}, Array(ACL_INT64, {3, 0}), kNoLaunch);
}

TEST_F(Level0SortTest, Errors) {
  const Array x = Iota(ACL_FLOAT, {1});
  ExpectError(Sort(1, false), {x}, {"Sort", "dim", "1"});
  ExpectError(Sort(0, false, DataType::kInt16), {x}, {"Sort", "indicesType", "int16"});
  ExpectError(Sort(0, false), {Iota(ACL_COMPLEX64, {3})}, {"Sort", "self", "complex64"});
  ExpectError(Sort(0, false, DataType::kInt32), {In(x).Expanded({(int64_t{1} << 31) + 1})},
              {"Sort", "indicesType", "int32"});
}

}  // namespace
}  // namespace harness
