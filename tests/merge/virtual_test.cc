// Virtual tensors and their views, and what a merge refuses.
#include <array>

#include "tests/merge/calls.h"

namespace harness {
namespace {

class VirtualTest : public DeviceTest {
 protected:
  // Phase 1 of a call that must fail.
  template <typename Phase1, typename... Arguments>
  static testing::AssertionResult Refuses(Mentions mentions, Phase1* phase1,
                                          Arguments... arguments) {
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    if (phase1(arguments..., &size, &executor) == ACL_SUCCESS)
      return testing::AssertionFailure() << "it succeeded";
    return LastErrorMentions(mentions);
  }

  static testing::AssertionResult MergeRefuses(const std::vector<aclOpExecutor*>& executors,
                                               Mentions mentions) {
    return Refuses(mentions, opzMergeExecutors, executors.data(), executors.size());
  }

  Calls calls_{true};
};

TEST_F(VirtualTest, TakesShapeAndDtypeFromItsFirstWriter) {
  aclTensor* x = calls_.Holding(Random(ACL_FLOAT16, {3, 1}));
  aclTensor* product = calls_.Own(opzCreateInferredTensor());
  EXPECT_TRUE(Refuses({"x", "virtual", "shape"}, aclnnMulGetWorkspaceSize, product, x, x));
  EXPECT_TRUE(Refuses({"k"}, aclnnTopkGetWorkspaceSize, x, 9, 0, true, true, product, x));
  EXPECT_TRUE(Refuses({"twice"}, aclnnTopkGetWorkspaceSize, x, 2, 0, true, true, product, product));
  EXPECT_TRUE(Refuses({"indicesOut"}, aclnnTopkGetWorkspaceSize, x, 2, 0, true, true, product, x));
  EXPECT_EQ(TypeOf(product), ACL_DT_UNDEFINED);

  ADD(calls_, aclnnMul, x, calls_.Holding(Random(ACL_FLOAT, {4})), product);
  EXPECT_EQ(ShapeOf(product), (Dims{3, 4}));
  EXPECT_EQ(TypeOf(product), ACL_FLOAT);
  EXPECT_TRUE(Refuses({"out", "[3, 4]"}, aclnnMulGetWorkspaceSize, x, x, product));
  aclTensor* positions = calls_.Own(opzCreateInferredTensor());
  ADD(calls_, aclnnArgMax, product, 0, false, positions);
  EXPECT_EQ(ShapeOf(positions), Dims{4});
  EXPECT_EQ(TypeOf(positions), ACL_INT64);
}

TEST_F(VirtualTest, ViewsShareItsElementsAndOutliveIt) {
  aclTensor* whole = opzCreateInferredTensor();
  ADD(calls_, aclnnCast, calls_.Holding(Iota(ACL_INT32, {6})), ACL_INT32, whole);
  aclTensor* turned = calls_.Transposed(calls_.Reshaped(whole, {-1, 3}));
  aclDestroyTensor(whole);
  aclTensor* out = calls_.Poisoned(ACL_INT32, {3, 2});
  ADD(calls_, aclnnInplaceCopy, out, turned);
  calls_.Run();
  EXPECT_EQ(calls_.Read(out),
            Computes() ? Vector(ACL_INT32, {0, 3, 1, 4, 2, 5}).bytes() : Bytes(24, kPoison));
  EXPECT_EQ(calls_.WorkspaceSize(), 0);
}

TEST_F(VirtualTest, IsFilledInPlaceButNotUpdatedBeforeItIsWritten) {
  aclTensor* twos = calls_.Virtual(ACL_FLOAT, {3});
  aclTensor* out = calls_.Poisoned(ACL_FLOAT, {3});
  ADD(calls_, aclnnInplaceFillScalar, twos, calls_.Number(2));
  ADD(calls_, aclnnInplaceMuls, twos, calls_.Number(3));
  ADD(calls_, aclnnInplaceCopy, out, twos);
  if (!Computes()) return;
  EXPECT_TRUE(MergeRefuses({calls_.executors()[1]}, {"aclnnInplaceMuls", "no earlier call"}));
  calls_.Run();
  EXPECT_EQ(calls_.Read(out), Array(ACL_FLOAT, {3}, {6}).bytes());
}

TEST_F(VirtualTest, MayBeEmpty) {
  aclTensor* none = calls_.Inferred(ACL_FLOAT, {});
  ADD(calls_, aclnnCast, calls_.Poisoned(ACL_INT32, {2, 0}), ACL_FLOAT, none);
  aclTensor* out = calls_.Poisoned(ACL_FLOAT, {2});
  ADD(calls_, aclnnReduceSum, none, calls_.Ints({1}), false, ACL_FLOAT, out);
  calls_.Run();
  EXPECT_EQ(calls_.Read(out), Bytes(8, Computes() ? std::byte{0} : kPoison));
}

TEST_F(VirtualTest, BadOnesAreNotMade) {
  const auto refused = [](const aclTensor* tensor, Mentions mentions) {
    return tensor == nullptr ? LastErrorMentions(mentions)
                             : testing::AssertionFailure() << "it was made";
  };
  const Dims lengths = {6, -2, 1, 1, 1, 1, 1, 1, 1};
  const Dims huge = {int64_t{1} << 62};
  EXPECT_TRUE(refused(opzCreateVirtualTensor(nullptr, 1, ACL_FLOAT), {"shape", "null"}));
  EXPECT_TRUE(refused(opzCreateVirtualTensor(lengths.data(), 2, ACL_FLOAT), {"negative"}));
  EXPECT_TRUE(refused(opzCreateVirtualTensor(lengths.data(), 9, ACL_FLOAT), {"rank", "9"}));
  EXPECT_TRUE(refused(opzCreateVirtualTensor(huge.data(), 1, ACL_FLOAT), {"overflows"}));
  EXPECT_TRUE(refused(opzCreateVirtualTensor(lengths.data(), 1, ACL_DT_UNDEFINED), {"type"}));

  const aclTensor* matrix = calls_.Virtual(ACL_FLOAT, {2, 3});
  const Dims twice = {0, 0};
  EXPECT_TRUE(refused(opzReshapeVirtualTensor(matrix, huge.data(), 1), {"shape", "[2, 3]"}));
  EXPECT_TRUE(
      refused(opzReshapeVirtualTensor(calls_.Transposed(matrix), lengths.data(), 1), {"strides"}));
  EXPECT_TRUE(refused(opzPermuteVirtualTensor(matrix, twice.data(), 2), {"axes"}));
  EXPECT_TRUE(refused(opzPermuteVirtualTensor(nullptr, twice.data(), 2), {"tensor", "null"}));
  EXPECT_TRUE(refused(opzReshapeVirtualTensor(calls_.Poisoned(ACL_FLOAT, {6}), lengths.data(), 1),
                      {"not virtual"}));
  EXPECT_TRUE(refused(opzReshapeVirtualTensor(calls_.Inferred(ACL_FLOAT, {}), lengths.data(), 1),
                      {"shape yet"}));
  EXPECT_EQ(opzCopy(calls_.Poisoned(ACL_FLOAT, {2, 3}), matrix), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(LastErrorMentions({"src", "no memory"}));
}

TEST_F(VirtualTest, AFailedMergeLeavesTheExecutorsAsTheyWere) {
  aclTensor* x = calls_.Holding(Vector(ACL_INT32, {2, 3}));
  aclTensor* square = calls_.Virtual(ACL_INT32, {2});
  ADD(calls_, aclnnMul, x, x, square);
  ADD(calls_, aclnnMul, square, x, x);
  aclOpExecutor* const writer = calls_.executors()[0];
  aclOpExecutor* const reader = calls_.executors()[1];

  EXPECT_EQ(aclnnMul(nullptr, 0, writer, nullptr), ACLNN_ERR_PARAM_INVALID);
  EXPECT_TRUE(LastErrorMentions({"virtual", "merged"}));
  EXPECT_TRUE(MergeRefuses({reader, writer}, {"executors[0]", "aclnnMul", "no earlier call"}));
  EXPECT_TRUE(MergeRefuses({writer, writer}, {"executors[1]", "twice"}));
  EXPECT_TRUE(MergeRefuses({writer, nullptr}, {"executors[1]", "null"}));
  EXPECT_TRUE(MergeRefuses({}, {"count", "0"}));
  EXPECT_TRUE(MergeRefuses(std::vector(16385, writer), {"count", "16384"}));

  calls_.Run();
  EXPECT_EQ(calls_.Read(x),
            (Computes() ? Vector(ACL_INT32, {8, 27}) : Vector(ACL_INT32, {2, 3})).bytes());
  EXPECT_EQ(aclSetAclOpExecutorRepeatable(reader), ACLNN_ERR_PARAM_INVALID);
}

}  // namespace
}  // namespace harness
