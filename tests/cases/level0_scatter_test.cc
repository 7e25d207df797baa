// Level-0 MaskedScatter and the three index-adds.
#include "level0/inplace_index_add.h"
#include "level0/masked_scatter.h"
#include "level0/sort.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0ScatterTest = DeviceTest;
using Level0InPlaceTest = ComputingTest;
using op::DataType;

const aclTensor* MaskedScatter(Operands t, aclOpExecutor* e) {
  return l0op::MaskedScatter(t[0], t[1], t[2], e);
}

// The tensors are self, index, source and, if there is a fourth, alpha.
struct IndexAdd {
  const char* name;
  decltype(&l0op::InplaceIndexAddAiCore) function;

  Body operator()(int64_t dim) const {
    return [dim, function = function](Operands t, aclOpExecutor* e) {
      return function(t[0], dim, t[1], t[2], t.size() > 3 ? t[3] : nullptr, e);
    };
  }
};

constexpr std::array<IndexAdd, 2> kIndexAdds = {
    {{"InplaceIndexAddAiCore", l0op::InplaceIndexAddAiCore},
     {"InplaceIndexAddAiCpu", l0op::InplaceIndexAddAiCpu}}};

// The tensors are self, sortedIndices, pos and value; alpha is 2.
const aclTensor* AddSorted(Operands t, aclOpExecutor* e) {
  return l0op::InplaceIndexAddWithSorted(t[0], 0, t[1], t[2], t[3],
                                         e->ConvertToTensor(2, DataType::kInt64), e);
}

Array Ints(std::initializer_list<Value> values) { return Vector(ACL_INT64, values); }

TEST_F(Level0ScatterTest, MaskedScatterIsACopy) {
  const Array self = Iota(ACL_FLOAT, {2, 2}, 1);
  const Array mask = Vector(ACL_BOOL, {0, 1});
  const Array source = Floats({7, 8, 9});
  const Array result(ACL_FLOAT, {2, 2}, {1, 7, 3, 8});
  ExpectResult(MaskedScatter, {self, mask, source}, result);
  ExpectResult(MaskedScatter, {self, Vector(ACL_UINT8, {0, 200}), source.Reshaped({3, 1})}, result);
  ExpectResult(MaskedScatter, {Iota(ACL_FLOAT, {}), Array(ACL_BOOL, {}, {true}), source},
               Array(ACL_FLOAT, {}, {7}));
  ExpectFaultyResult(MaskedScatter, {self, mask, Floats({7})},
                     Array(ACL_FLOAT, {2, 2}, {1, 7, 3, 4}), {"MaskedScatter"});
  ExpectError(MaskedScatter, {self, Vector(ACL_INT8, {0, 1}), source},
              {"MaskedScatter", "mask", "int8"});
  ExpectError(MaskedScatter, {self, Array(ACL_BOOL, {2, 2, 2}), source},
              {"MaskedScatter", "mask", "[2, 2, 2]"});
  ExpectError(MaskedScatter, {self, mask, Ints({7, 8})}, {"MaskedScatter", "source", "int64"});
}

TEST_F(Level0ScatterTest, IndexAddByExample) {
  const Array ones = Floats({1, 1, 1});
  const Array index = Ints({2, 0, 2});
  const Array source = Floats({10, 20, 30});
  for (const IndexAdd& add : kIndexAdds) {
    ExpectWrites(add(0), {InOut(ones, Floats({41, 1, 81})), index, source, Floats({2})});
    ExpectWrites(add(-1), {InOut(ones, Floats({21, 1, 41}), kGapped), index, source});
    ExpectWrites(add(0),
                 {InOut(ones, Floats({1, 11, 1})), Array(ACL_INT32, {}, {1}), Floats({10})});
  }
}

TEST_F(Level0ScatterTest, AlphaIsConvertedToTheDtypeOfTheSum) {
  const Body add = kIndexAdds[0](0);
  const Array first = Ints({0});
  ExpectWrites(add, {InOut(Ints({1}), Ints({21})), first, Ints({10}), Floats({2.9})});
  // float16 sums in float32, which holds this alpha.
  ExpectWrites(add, {InOut(Vector(ACL_FLOAT16, {0}), Vector(ACL_FLOAT16, {10000})), first,
                     Vector(ACL_FLOAT16, {0.125}), Floats({80000})});
}

TEST_F(Level0ScatterTest, IndexAddSkipsABadIndex) {
  for (const IndexAdd& add : kIndexAdds) {
    const Array result = Floats({1, 21, 1});
    ExpectFaultyResult(add(0),
                       {InOut(Floats({1, 1, 1}), result), Ints({-1, 1, 3}), Floats({10, 20, 30})},
                       result, {add.name});
  }
}

TEST_F(Level0ScatterTest, IndexAddsErrors) {
  const Array self = Iota(ACL_FLOAT, {2, 3});
  const Array index = Ints({0, 1, 0, 1});
  const Array source = Iota(ACL_FLOAT, {4, 3});
  for (const IndexAdd& add : kIndexAdds) {
    ExpectError(add(2), {self, index, source}, {add.name, "dim", "2"});
    ExpectError(add(1), {self, index, source}, {add.name, "source", "[4, 3]"});
    ExpectError(add(0), {self, index.Reshaped({2, 2}), source}, {add.name, "index", "[2, 2]"});
    ExpectError(add(0), {self, Floats({0, 1, 0, 1}), source}, {add.name, "index", "float32"});
    ExpectError(add(0), {self, index, ref::Cast(source, ACL_DOUBLE)},
                {add.name, "source", "float64"});
    ExpectError(add(0), {self, index, source, Floats({1, 2})}, {add.name, "alphaTensor", "2"});
    ExpectError(add(0), {In(self).View({2, 3}, {0, 1}), index, source},
                {add.name, "self", "stride 0"});
    ExpectError(add(0), {Iota(ACL_FLOAT, {}), Ints({0}), Iota(ACL_FLOAT, {})}, {add.name});
  }
}

TEST_F(Level0ScatterTest, IndexAddWithSortedByExample) {
  ExpectWrites(AddSorted, {InOut(Floats({1, 1, 1}), Floats({41, 1, 81})), Ints({0, 2, 2}),
                           Ints({1, 0, 2}), Floats({10, 20, 30})});
}

TEST_F(Level0ScatterTest, IndexAddWithSortedTakesSortsOutputs) {
  const Array self = Random(ACL_FLOAT, {5, 37, 3});
  const Array index = RandomWhole(ACL_INT32, {301}, 0, 36);
  const Array value = Random(ACL_FLOAT, {5, 301, 3});
  const Body sort_and_add = [](Operands t, aclOpExecutor* e) {
    const auto [sorted, pos] = l0op::Sort(t[1], 0, false, true, DataType::kInt32, e);
    return l0op::InplaceIndexAddWithSorted(t[0], 1, sorted, pos, t[2], nullptr, e);
  };
  ExpectWrites(sort_and_add,
               {InOut(self, ref::IndexAdd(self, 1, index, value), kPermuted), index, value});
}

TEST_F(Level0ScatterTest, IndexAddWithSortedsFaults) {
  const Array ones = Floats({1, 1, 1});
  const Array value = Floats({10, 20, 30});
  const auto expect_fault = [&](const Array& sorted, const Array& pos, const Array& result) {
    ExpectFaultyResult(AddSorted, {InOut(ones, result), sorted, pos, value}, result,
                       {"InplaceIndexAddWithSorted"});
  };
  expect_fault(Ints({0, 2, 2}), Ints({1, 3, 2}), Floats({41, 1, 61}));
  expect_fault(Ints({0, 2, 2}), Ints({-1, 0, 2}), Floats({1, 1, 81}));
  expect_fault(Ints({-1, 2, 3}), Ints({1, 0, 2}), Floats({1, 1, 21}));
  expect_fault(Ints({2, 0, 2}), Ints({0, 1, 2}), ones.Unspecified());
}

TEST_F(Level0ScatterTest, IndexAddWithSortedsErrors) {
  const Array x = Floats({1, 1, 1});
  const Array list = Ints({0, 1, 2});
  constexpr const char* kName = "InplaceIndexAddWithSorted";
  ExpectError(AddSorted, {x, list, Ints({0, 1}), x}, {kName, "pos", "[2]"});
  ExpectError(AddSorted, {x, list, x, x}, {kName, "pos", "float32"});
  ExpectError(AddSorted, {x, Array(ACL_INT64, {}), Array(ACL_INT64, {}), Floats({1})},
              {kName, "sortedIndices", "[]"});
  ExpectError(AddSorted, {x, list, list, Floats({1, 1})}, {kName, "value", "[2]"});
}

TEST_F(Level0InPlaceTest, SelfIsTheResult) {
  Inspect({Floats({1}), Ints({0}), Floats({1})}, [](Operands t, aclOpExecutor* e) {
    for (const IndexAdd& add : kIndexAdds) EXPECT_EQ(add(0)(t, e), t[0]);
    EXPECT_EQ(l0op::InplaceIndexAddWithSorted(t[0], 0, t[1], t[1], t[2], nullptr, e), t[0]);
  });
}

}  // namespace
}  // namespace harness
