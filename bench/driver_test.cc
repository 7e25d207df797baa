#include "bench/driver.h"

#include <bit>
#include <memory>

#include "examples/support.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {

using example::FloatTensor;
using testing::ElementsAre;

int64_t Word(const aclTensor* tensor) { return std::bit_cast<int64_t>(tensor); }

TEST(DriverTest, RunsEachCallAsOftenAsAsked) {
  const FloatTensor x({2}, {1, 3});
  const FloatTensor y({1}, {5});
  const FloatTensor two({1}, {2});
  const int64_t words[] = {Word(x), Word(two), Word(x), Word(y), Word(two), Word(y)};
  const BenchCalls calls{"aclnnMul", words, 3, 2};
  double seconds = -1;
  ASSERT_EQ(BenchBothPhases(&calls, 3, nullptr, &seconds), ACL_SUCCESS) << aclGetRecentErrMsg();
  EXPECT_GT(seconds, 0);
  EXPECT_THAT(x.Download(), ElementsAre(8, 24));
  EXPECT_THAT(y.Download(), ElementsAre(40));

  ASSERT_EQ(BenchLaunches(&calls, 2, nullptr, &seconds), ACL_SUCCESS) << aclGetRecentErrMsg();
  EXPECT_THAT(x.Download(), ElementsAre(32, 96));
  EXPECT_THAT(y.Download(), ElementsAre(40));
}

TEST(DriverTest, PassesNumbersAndProvidesAWorkspace) {
  const FloatTensor x({2, 2}, {1, 2, 3, 4});
  const FloatTensor column({2, 1});
  const int64_t slice[] = {Word(x), 1, 1, 2, 1, Word(column)};
  const BenchCalls slices{"aclnnSlice", slice, 6, 1};
  double seconds = 0;
  ASSERT_EQ(BenchBothPhases(&slices, 1, nullptr, &seconds), ACL_SUCCESS) << aclGetRecentErrMsg();
  EXPECT_THAT(column.Download(), ElementsAre(2, 4));

  // Onto its own input, a transposition needs a copy.
  const int64_t swap[] = {1, 0};
  const std::unique_ptr<aclIntArray, decltype(&aclDestroyIntArray)> dims(aclCreateIntArray(swap, 2),
                                                                         aclDestroyIntArray);
  const int64_t permute[] = {Word(x), std::bit_cast<int64_t>(dims.get()), Word(x)};
  const BenchCalls permutes{"aclnnPermute", permute, 3, 1};
  ASSERT_EQ(BenchBothPhases(&permutes, 1, nullptr, &seconds), ACL_SUCCESS) << aclGetRecentErrMsg();
  EXPECT_THAT(x.Download(), ElementsAre(1, 3, 2, 4));
}

TEST(DriverTest, ReportsARefusal) {
  EXPECT_TRUE(BenchKnows("aclnnMul", 3));
  EXPECT_FALSE(BenchKnows("aclnnMul", 4));
  EXPECT_FALSE(BenchKnows("aclnnNothing", 3));

  const FloatTensor x({2});
  const FloatTensor y({3});
  const int64_t words[] = {Word(x), Word(y), Word(x)};
  const BenchCalls calls{"aclnnMul", words, 3, 1};
  double seconds = 0;
  EXPECT_NE(BenchBothPhases(&calls, 1, nullptr, &seconds), ACL_SUCCESS);
  EXPECT_THAT(aclGetRecentErrMsg(), testing::HasSubstr("aclnnMul"));
  EXPECT_NE(BenchLaunches(&calls, 1, nullptr, &seconds), ACL_SUCCESS);
}

}  // namespace
