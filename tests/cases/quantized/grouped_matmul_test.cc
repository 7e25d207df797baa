// The grouped matmul's kernels. The factors are whole numbers, so every sum has one right value.
#include <vector>

#include "tests/harness/harness.h"

namespace harness {
namespace {

using GroupedTest = DeviceTest;

enum GroupAxis : uint8_t { kOfRows = 0, kOfDepth = 2 };
enum GroupForm : uint8_t { kEnds, kLengths, kPairs };

Array ListOf(const Dims& entries) {
  Array list(ACL_INT64, {std::ssize(entries)});
  for (int64_t i = 0; i < list.size(); ++i) list.Set(i, entries[i]);
  return list;
}

Array Factor(aclDataType dtype, const Dims& shape) {
  return dtype == ACL_INT8 ? RandomWhole(dtype, shape, -128, 127)
                           : RandomWhole(dtype, shape, -4, 4);
}

std::vector<int64_t> Wholes(const Array& x) {
  std::vector<int64_t> wholes(x.size());
  for (int64_t i = 0; i < x.size(); ++i) wholes[i] = x.GetInteger(i);
  return wholes;
}

// Group i takes matrix experts[i], or matrix i if there are none.
Array GroupedProduct(const Array& x, const Array& weight, const Dims& ends,
                     GroupAxis axis = kOfRows, const Dims& experts = {}) {
  const int64_t rows = x.shape()[0];
  const int64_t depth = x.shape()[1];
  const int64_t columns = weight.shape().back();
  const std::vector<int64_t> a = Wholes(x);
  const std::vector<int64_t> b = Wholes(weight);
  Array out(x.dtype() == ACL_INT8 ? ACL_INT32 : x.dtype(),
            axis == kOfRows ? Dims{rows, columns} : Dims{std::ssize(ends), rows, columns});
  const auto dot = [&](int64_t row, int64_t first_weight, int64_t begin, int64_t end) {
    int64_t sum = 0;
    for (int64_t k = begin; k < end; ++k) sum += a[row * depth + k] * b[first_weight + k * columns];
    return sum;
  };
  for (int64_t group = 0, start = 0; group < std::ssize(ends); start = ends[group++]) {
    if (axis == kOfDepth) {
      for (int64_t i = 0; i < rows * columns; ++i) {
        out.Set(group * rows * columns + i, dot(i / columns, i % columns, start, ends[group]));
      }
      continue;
    }
    const int64_t matrix = (experts.empty() ? group : experts[group]) * depth * columns;
    for (int64_t i = start * columns; i < ends[group] * columns; ++i) {
      out.Set(i, dot(i / columns, matrix + i % columns, 0, depth));
    }
  }
  return out;
}

Operator Grouped() { return OP(aclnnGroupedMatmulV4); }

Arguments GroupedArguments(const Tensor& x, const Tensor& weight, const Tensor& list,
                           const Tensor& out, GroupAxis axis = kOfRows, GroupForm form = kEnds) {
  return {TensorList{x},
          TensorList{weight},
          nullptr,
          nullptr,
          nullptr,
          nullptr,
          nullptr,
          nullptr,
          list,
          nullptr,
          nullptr,
          nullptr,
          2,
          int{axis},
          int{form},
          0,
          TensorList{out},
          nullptr,
          nullptr};
}

// With each matrix stored column after column, as a linear layer's weight is.
Tensor WithDenseColumns(const Array& weight) {
  const Dims& shape = weight.shape();
  Array stored(weight.dtype(), {shape[0], shape[2], shape[1]});
  ref::ForEachIndex(shape, [&](const Dims& at, int64_t position) {
    stored.Copy(ref::Flatten({at[0], at[2], at[1]}, stored.shape()), weight, position);
  });
  return In(stored).View(shape, {shape[1] * shape[2], 1, shape[1]});
}

void ExpectGroups(aclDataType dtype, int64_t rows, int64_t depth, int64_t columns, const Dims& ends,
                  std::source_location where = std::source_location::current()) {
  const Array x = Factor(dtype, {rows, depth});
  const Array weight = Factor(dtype, {std::ssize(ends), depth, columns});
  const Array expected = GroupedProduct(x, weight, ends);
  for (const Tensor& stored : {In(weight), WithDenseColumns(weight)}) {
    ExpectRuns(Grouped(), GroupedArguments(In(x), stored, In(ListOf(ends)), Out(expected)),
               kOneLaunch, where);
  }
}

TEST_F(GroupedTest, GroupsAreEmptyOrEndWithinAndAtTiles) {
  for (const aclDataType dtype : {ACL_BF16, ACL_INT8}) {
    ExpectGroups(dtype, 700, 5, 3, {0, 1, 1, 9, 25, 64, 128, 264, 600, 600});
  }
}

TEST_F(GroupedTest, LongSumsAndWideRows) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_INT8}) {
    ExpectGroups(dtype, 32, 4130, 3, {2, 13, 32});
    ExpectGroups(dtype, 21, 40, 610, {3, 21});
  }
}

TEST_F(GroupedTest, MoreGroupsThanABlockHasThreads) {
  Dims ends(300, 2);
  std::fill(ends.begin() + 255, ends.end(), 3);
  ends.back() = 5;
  ExpectGroups(ACL_FLOAT, 6, 2, 2, ends);
}

TEST_F(GroupedTest, SumsOfInt8AreExactBeyondFloat32) {
  constexpr int64_t kDepth = 2101;
  const Array x(ACL_INT8, {23, kDepth}, {127});
  const Array weight(ACL_INT8, {2, kDepth, 2}, {127, -127});
  const Array expected(ACL_INT32, {23, 2}, {127 * 127 * kDepth, -127 * 127 * kDepth});
  for (const Tensor& stored : {In(weight), WithDenseColumns(weight)}) {
    ExpectRuns(Grouped(), GroupedArguments(In(x), stored, In(ListOf({2, 23})), Out(expected)));
  }
}

TEST_F(GroupedTest, AnyStrides) {
  const Dims ends = {3, 24};
  for (const aclDataType dtype : {ACL_BF16, ACL_INT8}) {
    const Array x = Factor(dtype, {26, 19});
    const Array weight = Factor(dtype, {2, 19, 18});
    const Array expected = GroupedProduct(x, weight, ends);
    for (size_t i = 0; i < kAllLayouts.size(); ++i) {
      ExpectRuns(
          Grouped(),
          GroupedArguments(In(x, NthLayout(i)), In(weight, NthLayout(i + 1)),
                           In(ListOf(ends), NthLayout(i + 2)), Out(expected, NthLayout(i + 3))),
          kOneLaunch);
    }
  }
}

TEST_F(GroupedTest, GroupsAlongTheDepth) {
  for (const auto& [rows, ends] : {std::pair<int64_t, Dims>{270, {0, 3, 3, 70}}, {5, {17, 550}}}) {
    const Array x = Factor(ACL_FLOAT, {rows, ends.back() + 2});
    const Array weight = Factor(ACL_FLOAT, {ends.back() + 2, 9});
    const Array expected = GroupedProduct(x, weight, ends, kOfDepth);
    ExpectRuns(
        Grouped(),
        GroupedArguments(In(x, kPermuted), In(weight), In(ListOf(ends)), Out(expected), kOfDepth),
        kOneLaunch);
  }
}

TEST_F(GroupedTest, PairsNameTheirExpertsInAnyOrder) {
  const Array x = Factor(ACL_FLOAT, {7, 3});
  const Array weight = Factor(ACL_FLOAT, {3, 3, 2});
  // A group with no rows may name anything.
  const Array pairs = ListOf({2, 3, 99, 0, 0, 1, 2, 2}).Reshaped({4, 2});
  const Array expected = GroupedProduct(x, weight, {3, 4, 6}, kOfRows, {2, 0, 2});
  ExpectRuns(Grouped(),
             GroupedArguments(In(x), In(weight), In(pairs), Out(expected), kOfRows, kPairs));
}

TEST_F(GroupedTest, ABadListIsAFaultAndGivesZeros) {
  const Tensor x = In(Factor(ACL_FLOAT, {70, 70}));
  const Tensor stack = In(Factor(ACL_FLOAT, {2, 70, 3}));
  const Array zeros(ACL_FLOAT, {70, 3});
  const auto expect_fault = [](const Arguments& arguments) {
    ExpectFault(Grouped(), arguments, {"aclnnGroupedMatmulV4", "group"});
  };
  for (const Dims& ends : {Dims{5, 4}, {-1, 4}, {3, 71}, {INT64_MAX, INT64_MIN}}) {
    expect_fault(GroupedArguments(x, stack, In(ListOf(ends)), Out(zeros)));
    expect_fault(GroupedArguments(x, In(Factor(ACL_FLOAT, {70, 3})), In(ListOf(ends)),
                                  Out(Array(ACL_FLOAT, {2, 70, 3})), kOfDepth));
  }
  expect_fault(GroupedArguments(x, stack, In(ListOf({5, -1})), Out(zeros), kOfRows, kLengths));
  for (const int64_t expert : {-1, 2}) {
    const Array pairs = ListOf({0, 3, expert, 1}).Reshaped({2, 2});
    expect_fault(GroupedArguments(x, stack, In(pairs), Out(zeros), kOfRows, kPairs));
  }
}

TEST_F(GroupedTest, AListOfTheWrongLengthIsRefused) {
  ExpectRefused(Grouped(),
                GroupedArguments(In(Factor(ACL_FLOAT, {4, 3})), In(Factor(ACL_FLOAT, {2, 3, 5})),
                                 In(ListOf({1, 2, 4})), Blank(ACL_FLOAT, {4, 5})),
                {"groupList", "3", "weight", "2"});
}

}  // namespace
}  // namespace harness
