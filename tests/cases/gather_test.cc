// Gather, GatherV2, IndexSelect and Embedding.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using GatherTest = DeviceTest;
using ref::Negatives;

Array Select(const Array& x, int64_t dim, const Array& index) {
  return ref::Take(x, dim, index, Negatives::kFault);
}

TEST_F(GatherTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    if (!IsSampled(i + 1, 3)) continue;
    const aclDataType index_type = i % 2 == 0 ? ACL_INT32 : ACL_INT64;
    const Array x = RandomBits(ref::kAllTypes[i], {11, 37});
    const Array rows = RandomWhole(index_type, {19}, 0, 10);
    const Array elements = RandomWhole(index_type, {11, 41}, -37, 36);
    ExpectRuns(OP(aclnnIndexSelect), {x, 0, rows, Out(Select(x, 0, rows))}, kOneLaunch);
    ExpectRuns(OP(aclnnGather), {x, 1, elements, Out(ref::Gather(x, 1, elements))}, kOneLaunch);
  }
}

TEST_F(GatherTest, EveryAxis) {
  const Array x = RandomBits(ACL_FLOAT, {5, 6, 7});
  const Array list = RandomWhole(ACL_INT64, {9}, 0, 4);
  const Array table = RandomWhole(ACL_INT32, {2, 3}, -5, 4);
  // Shorter than x on every axis, which Gather allows.
  const Array elements = RandomWhole(ACL_INT64, {4, 3, 6}, -5, 4);
  for (const int64_t dim : {0, -2, 2}) {
    ExpectRuns(OP(aclnnIndexSelect), {x, dim, list, Out(Select(x, dim, list))});
    ExpectRuns(OP(aclnnGatherV2), {x, dim, table, Out(ref::Take(x, dim, table, Negatives::kWrap))});
    ExpectRuns(OP(aclnnGather), {x, dim, elements, Out(ref::Gather(x, dim, elements))});
  }
}

TEST_F(GatherTest, EveryLayout) {
  const Array x = RandomBits(ACL_FLOAT, {9, 21});
  const Array elements = RandomWhole(ACL_INT64, {13, 21}, 0, 8);
  const Array tokens = RandomWhole(ACL_INT32, {3, 1, 5}, 0, 8);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (!IsSampled(i + 1, 2)) continue;
    const Tensor in = In(x, NthLayout(i));
    const Layout out = NthLayout(i + 2);
    ExpectRuns(OP(aclnnGather),
               {in, 0, In(elements, NthLayout(i + 5)), Out(ref::Gather(x, 0, elements), out)});
    ExpectRuns(OP(aclnnEmbedding),
               {in, In(tokens, NthLayout(i + 5)), Out(Select(x, 0, tokens), out)});
  }
  const Tensor repeated = In(RandomWhole(ACL_INT64, {13, 1}, 0, 8)).Expanded({13, 21});
  ExpectRuns(OP(aclnnGather), {x, 0, repeated, Out(ref::Gather(x, 0, repeated.values()))});
}

TEST_F(GatherTest, ManyBlocksAndThreads) {
  const Array weight = RandomBits(ACL_FLOAT16, {1009, 384});
  const Array tokens = RandomWhole(ACL_INT64, {7, 101}, 0, 1008);
  ExpectRuns(OP(aclnnEmbedding), {weight, tokens, Out(Select(weight, 0, tokens))}, kOneLaunch);
  const Array narrow = RandomBits(ACL_FLOAT, {1009, 2});
  const Array many = RandomWhole(ACL_INT32, {70001}, 0, 1008);
  ExpectRuns(OP(aclnnIndexSelect), {narrow, 0, many, Out(Select(narrow, 0, many))}, kOneLaunch);
}

TEST_F(GatherTest, TheOutputIsTheInput) {
  const Tensor x = In(Iota(ACL_INT64, {5003}));
  const Tensor order = In(ref::RandomPermutation(ACL_INT64, 5003));
  ExpectRuns(OP(aclnnIndexSelect), {x, 0, order, x.Becomes(order.values())});
  ExpectRuns(OP(aclnnGather),
             {order, 0, order, order.Becomes(ref::Gather(order.values(), 0, order.values()))});
}

TEST_F(GatherTest, EmptyAndRankZero) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array two(ACL_INT64, {}, {2});
  ExpectRuns(OP(aclnnIndexSelect), {x, 1, two, Out(Array(ACL_FLOAT, {2, 1}, {2, 5}))});
  ExpectRuns(OP(aclnnGatherV2), {x, 1, two, Out(Vector(ACL_FLOAT, {2, 5}))});
  const Array none(ACL_INT64, {0});
  ExpectRuns(OP(aclnnIndexSelect), {x, 1, none, Out(Array(ACL_FLOAT, {2, 0}))}, kNoLaunch);
  ExpectRuns(OP(aclnnEmbedding), {x, none, Out(Array(ACL_FLOAT, {0, 3}))}, kNoLaunch);
  ExpectRuns(OP(aclnnGather), {x, 1, none.Reshaped({2, 0}), Out(Array(ACL_FLOAT, {2, 0}))},
             kNoLaunch);
}

TEST_F(GatherTest, NegativeIndicesWrapInGather) {
  const Array x = Vector(ACL_FLOAT, {10, 20, 30});
  for (const Operator& op : {OP(aclnnGather), OP(aclnnGatherV2)}) {
    ExpectRuns(op, {x, 0, Vector(ACL_INT64, {-1, -3}), Out(Vector(ACL_FLOAT, {30, 10}))});
  }
}

TEST_F(GatherTest, ABadIndexGivesZeroAndAFault) {
  const Array x = Vector(ACL_FLOAT, {10, 20, 30});
  const Tensor out = Out(Vector(ACL_FLOAT, {20, 0}));
  for (const int64_t bad :
       {int64_t{3}, int64_t{-4}, (int64_t{1} << 32) + 1, INT64_MAX, INT64_MIN}) {
    const Array index = Vector(ACL_INT64, {1, bad});
    for (const Operator& op : {OP(aclnnGather), OP(aclnnGatherV2), OP(aclnnIndexSelect)}) {
      ExpectFault(op, {x, 0, index, out}, {op.name});
    }
    ExpectFault(OP(aclnnEmbedding), {x.Reshaped({3, 1}), index, out}, {"aclnnEmbedding"});
  }
  const Array negative = Vector(ACL_INT32, {1, -1});
  ExpectFault(OP(aclnnIndexSelect), {x, 0, negative, out}, {"aclnnIndexSelect"});
  ExpectFault(OP(aclnnEmbedding), {x.Reshaped({3, 1}), negative, out}, {"aclnnEmbedding"});
  // An axis of length 0 has no valid index, and no memory to read.
  ExpectFault(OP(aclnnIndexSelect),
              {Array(ACL_FLOAT, {0, 2}), 0, Vector(ACL_INT64, {0}), Out(Array(ACL_FLOAT, {1, 2}))},
              {"aclnnIndexSelect"});
}

TEST_F(GatherTest, OneBadIndexAmongMany) {
  const Array weight = RandomBits(ACL_FLOAT, {50, 67});
  Array tokens = RandomWhole(ACL_INT32, {3001}, 0, 49);
  tokens.Set(2999, 50);
  ExpectFault(OP(aclnnEmbedding), {weight, tokens, Out(Select(weight, 0, tokens))},
              {"aclnnEmbedding"});
}

TEST_F(GatherTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array list(ACL_INT64, {4});
  const Array table(ACL_INT64, {2, 4});
  const Tensor out = Blank(ACL_FLOAT, {2, 4});
  for (const auto& [op, index] : {std::pair(OP(aclnnGather), table),
                                  {OP(aclnnGatherV2), list},
                                  {OP(aclnnIndexSelect), list}}) {
    ExpectNullsRefused(op, {x, 1, index, out}, {"x", "", "index", "out"});
    ExpectRefused(op, {x, 2, index, out}, {"dim", "2"});
    ExpectRefused(op, {x, 1, index, Blank(ACL_FLOAT, {2, 3})}, {"out", "[2, 3]", "[2, 4]"});
    ExpectTypeRefused(op, {x, 1, ref::Cast(index, ACL_INT16), out}, {"index", "int16"});
    ExpectTypeRefused(op, {x, 1, index, Blank(ACL_INT32, {2, 4})}, {"out", "int32"});
  }
  ExpectRefused(OP(aclnnGather), {x, 1, list, Blank(ACL_FLOAT, {4})}, {"index", "[4]"});
  ExpectRefused(OP(aclnnGather), {x, 0, table, out}, {"index", "[2, 4]", "[2, 3]"});
  ExpectRefused(OP(aclnnIndexSelect), {x, 1, table, Blank(ACL_FLOAT, {2, 8})}, {"index", "[2, 4]"});
  ExpectRefused(OP(aclnnGatherV2), {x, 1, Array(ACL_INT64, Dims(8, 1)), Blank(ACL_FLOAT, {2})},
                {"9"});

  const Operator embedding = OP(aclnnEmbedding);
  const Tensor rows = Blank(ACL_FLOAT, {4, 3});
  ExpectNullsRefused(embedding, {x, list, rows}, {"weight", "indices", "out"});
  ExpectRefused(embedding, {Iota(ACL_FLOAT, {6}), list, Blank(ACL_FLOAT, {4})}, {"weight", "[6]"});
  ExpectRefused(embedding, {x, list, out}, {"out", "[2, 4]", "[4, 3]"});
  ExpectTypeRefused(embedding, {x, Array(ACL_FLOAT, {4}), rows}, {"indices", "float32"});
}

}  // namespace
}  // namespace harness
