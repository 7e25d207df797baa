// Cat and Stack.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using JoinTest = DeviceTest;

std::vector<Array> ValuesOf(const TensorList& tensors) {
  std::vector<Array> values;
  for (const Tensor& tensor : tensors) values.push_back(tensor.values());
  return values;
}

void ExpectCat(const TensorList& inputs, int64_t dim, Layout layout = kDense) {
  ExpectRuns(OP(aclnnCat), {inputs, dim, Out(ref::Cat(ValuesOf(inputs), dim), layout)},
             kNoWorkspace);
}

void ExpectStack(const TensorList& inputs, int64_t dim) {
  ExpectRuns(OP(aclnnStack), {inputs, dim, Out(ref::Stack(ValuesOf(inputs), dim))}, kNoWorkspace);
}

Tensor Floats(const Dims& shape, Layout layout = kDense) {
  return In(RandomBits(ACL_FLOAT, shape), layout);
}

TEST_F(JoinTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    if (!IsSampled(i + 1, 3)) continue;
    const aclDataType dtype = ref::kAllTypes[i];
    ExpectCat({In(RandomBits(dtype, {3, 37})), In(RandomBits(dtype, {3, 1})),
               In(RandomBits(dtype, {3, 64}))},
              1);
  }
}

TEST_F(JoinTest, InputsPromote) {
  const Tensor ints = In(Random(ACL_INT32, {5}));
  ExpectCat({ints, In(Random(ACL_FLOAT16, {3})), In(Random(ACL_FLOAT, {2}))}, 0);
  ExpectStack({ints, In(Random(ACL_INT64, {5}))}, 0);
}

TEST_F(JoinTest, EveryAxisAndLayout) {
  const TensorList inputs = {Floats({3, 5, 7}), Floats({3, 5, 7})};
  for (const int64_t dim : {0, -2, 2}) ExpectCat(inputs, dim);
  for (const int64_t dim : {0, 2, -1}) ExpectStack(inputs, dim);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (!IsSampled(i, 3)) continue;
    ExpectCat({Floats({5, 1, 7}, NthLayout(i)), Floats({5, 3, 7}, NthLayout(i + 3))}, 1,
              NthLayout(i + 5));
  }
}

TEST_F(JoinTest, OneManyAndLargeInputs) {
  ExpectCat({Floats({3, 5})}, 1);
  ExpectStack({Floats({3, 5})}, 1);
  TensorList many;
  for (int64_t i = 0; i < 150; ++i) many.push_back(Floats({2 + i % 3, 5}));
  ExpectCat(many, 0);
  ExpectStack(TensorList(70, Floats({5})), 0);
  ExpectCat({Floats({301, 517}), Floats({301, 259})}, 1);
}

TEST_F(JoinTest, TheOutputOverlapsTheInputs) {
  const Tensor line = Floats({2002});
  const Tensor front = line.View({1001}, {1});
  const Tensor back = line.View({1001}, {1}, 1001);
  ExpectRuns(OP(aclnnCat), {TensorList{back, front}, 0,
                            line.Becomes(ref::Cat({back.values(), front.values()}, 0))});
}

TEST_F(JoinTest, EmptyAndRankZero) {
  ExpectCat({Floats({2, 0}), Floats({2, 3}), Floats({2, 0})}, 1);
  ExpectRuns(OP(aclnnCat),
             {TensorList{Floats({0, 2}), Floats({0, 3})}, 1, Out(Array(ACL_FLOAT, {0, 5}))},
             kNoLaunch);
  ExpectStack({Floats({}), Floats({}), Floats({})}, 0);
}

TEST_F(JoinTest, NothingLeaks) {
  constexpr int kRounds = 100000;
  const TensorList inputs = {In(Vector(ACL_FLOAT, {1, 2})), In(Vector(ACL_FLOAT, {3}))};
  const Tensor out = Out(Vector(ACL_FLOAT, {1, 2, 3}));
  const Call memory(OP(aclnnCat), {inputs, 0, out});
  const Stream stream;
  // One round in three is refused, one is planned and dropped, and one runs.
  const auto play = [&](int round) {
    const std::array members = {inputs[0].CreateDescriptor(memory.base(0, 0)),
                                inputs[1].CreateDescriptor(memory.base(0, 1))};
    const aclTensorList* list = aclCreateTensorList(members.data(), members.size());
    aclTensor* result = out.CreateDescriptor(memory.base(2));
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    const bool refused = round % 3 == 0;
    ASSERT_EQ(
        aclnnCatGetWorkspaceSize(list, refused ? 1 : 0, result, &size, &executor) != ACL_SUCCESS,
        refused);
    if (round % 3 == 1) {
      Succeed(aclSetAclOpExecutorRepeatable(executor));
      Succeed(aclDestroyAclOpExecutor(executor));
    } else if (!refused) {
      Succeed(aclnnCat(nullptr, size, executor, stream.get()));
      Succeed(aclrtSynchronizeStream(stream.get()));
    }
    aclDestroyTensorList(list);
    aclDestroyTensor(result);
  };
  for (int round = 0; round < 1000; ++round) play(round);
  const int64_t heap = LiveHeapBytes();
  for (int round = 0; round < kRounds && !HasFailure(); ++round) play(round);
  EXPECT_LT(LiveHeapBytes() - heap, kRounds);
  EXPECT_TRUE(memory.HasResults());
}

TEST_F(JoinTest, BadArgumentsAreRefused) {
  const Tensor x = Floats({2, 3});
  for (const auto& [op, shape] :
       {std::pair(OP(aclnnCat), Dims{4, 3}), {OP(aclnnStack), {2, 2, 3}}}) {
    const Tensor out = Blank(ACL_FLOAT, shape);
    ExpectNullsRefused(op, {TensorList{x, x}, 0, out}, {"inputs", "", "out"});
    ExpectRefused(op, {TensorList{}, 0, out}, {"inputs", "empty"});
    ExpectRefused(op, {TensorList{x, x}, 3, out}, {"dim", "3"});
    ExpectRefused(op, {TensorList{x, Floats({2, 4})}, 0, out}, {"inputs", "[2, 4]", "[2, 3]"});
    ExpectRefused(op, {TensorList{x, Floats({6})}, 0, out}, {"inputs", "[6]", "[2, 3]"});
    ExpectRefused(op, {TensorList{x, x, x}, 0, out}, {"out", ref::ToString(shape)});
    ExpectTypeRefused(op, {TensorList{x, x}, 0, Blank(ACL_INT32, shape)}, {"out", "int32"});
  }
  ExpectRefused(OP(aclnnCat), {TensorList{Floats({}), Floats({})}, 0, Blank(ACL_FLOAT, {2})},
                {"dim", "0"});
  ExpectRefused(OP(aclnnStack), {TensorList{Floats(Dims(8, 1))}, 0, Blank(ACL_FLOAT, {1})},
                {"inputs", "[1, 1, 1, 1, 1, 1, 1, 1]"});
}

}  // namespace
}  // namespace harness
