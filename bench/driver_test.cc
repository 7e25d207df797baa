#include "bench/driver.h"

#include <array>
#include <bit>
#include <memory>
#include <numeric>
#include <vector>

#include "bench/limits.h"
#include "examples/support.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opzero/opzero.h"

namespace {

using example::FloatTensor;
using testing::ElementsAre;

int64_t Word(const aclTensor* tensor) { return std::bit_cast<int64_t>(tensor); }

// Gives the workspace's size.
uint64_t Execute(const std::vector<BenchCall>& calls, BenchMode mode, int64_t repeats) {
  uint64_t size = 1;
  EXPECT_EQ(BenchRun(calls.data(), calls.size(), mode, repeats, nullptr, &size), ACL_SUCCESS)
      << aclGetRecentErrMsg();
  return size;
}

constexpr BenchMode kModes[] = {BenchMode::kEach, BenchMode::kMerged, BenchMode::kLaunchOnly};

TEST(DriverTest, RunsEachCallAsOftenAsAsked) {
  for (const BenchMode mode : kModes) {
    const FloatTensor x({2}, {1, 3});
    const FloatTensor y({1}, {5});
    const FloatTensor two({1}, {2});
    const int64_t first[] = {Word(x), Word(two), Word(x)};
    const int64_t second[] = {Word(y), Word(two), Word(y)};
    const int64_t mul = BenchFind("aclnnMul", 3);
    Execute({{mul, first}, {mul, second}}, mode, 3);
    EXPECT_THAT(x.Download(), ElementsAre(8, 24));
    EXPECT_THAT(y.Download(), ElementsAre(40));
  }
}

TEST(DriverTest, MergesAChainAgainAndAgain) {
  const FloatTensor x({2}, {2, -1});
  const std::unique_ptr<aclTensor, decltype(&aclDestroyTensor)> square(opzCreateInferredTensor(),
                                                                       aclDestroyTensor);
  const int64_t first[] = {Word(x), Word(x), Word(square.get())};
  const int64_t second[] = {Word(square.get()), Word(x), Word(x)};
  const int64_t mul = BenchFind("aclnnMul", 3);
  EXPECT_EQ(Execute({{mul, first}, {mul, second}}, BenchMode::kMerged, 2), 0);
  EXPECT_THAT(x.Download(), ElementsAre(512, -1));
}

TEST(DriverTest, PassesNumbersAndProvidesAWorkspace) {
  const FloatTensor x({2, 2}, {1, 2, 3, 4});
  const FloatTensor column({2, 1});
  const int64_t slice[] = {Word(x), 1, 1, 2, 1, Word(column)};
  Execute({{BenchFind("aclnnSlice", 6), slice}}, BenchMode::kEach, 1);
  EXPECT_THAT(column.Download(), ElementsAre(2, 4));

  // Onto its own input, a transposition needs a copy.
  const int64_t swap[] = {1, 0};
  const std::unique_ptr<aclIntArray, decltype(&aclDestroyIntArray)> dims(aclCreateIntArray(swap, 2),
                                                                         aclDestroyIntArray);
  const int64_t permute[] = {Word(x), std::bit_cast<int64_t>(dims.get()), Word(x)};
  EXPECT_GT(Execute({{BenchFind("aclnnPermute", 3), permute}}, BenchMode::kEach, 1), 0);
  EXPECT_THAT(x.Download(), ElementsAre(1, 3, 2, 4));
}

TEST(DriverTest, ReportsARefusal) {
  EXPECT_EQ(BenchFind("aclnnMul", 4), -1);
  EXPECT_EQ(BenchFind("aclnnNothing", 3), -1);

  const FloatTensor x({2});
  const FloatTensor y({3});
  const int64_t good[] = {Word(x), Word(x), Word(x)};
  const int64_t bad[] = {Word(x), Word(y), Word(x)};
  const BenchCall calls[] = {{BenchFind("aclnnMul", 3), good}, {BenchFind("aclnnMul", 3), bad}};
  for (const BenchMode mode : kModes) {
    uint64_t size = 0;
    EXPECT_NE(BenchRun(calls, 2, mode, 1, nullptr, &size), ACL_SUCCESS);
    EXPECT_THAT(aclGetRecentErrMsg(), testing::HasSubstr("aclnnMul"));
  }
}

TEST(LimitsTest, TheLoopsDoAllTheirWork) {
  constexpr int kLength = 48;
  alignas(64) std::array<float, size_t{4} * kLength> memory{};
  for (const BenchStores stores : {BenchStores::kCached, BenchStores::kStreamed}) {
    for (const int inputs : {1, 2}) {
      std::iota(memory.begin(), memory.end(), 0.0F);
      BenchMoveBytes(memory.data(), kLength, inputs, stores, 1);
      for (int i = 0; i < kLength; ++i) {
        EXPECT_EQ(memory[inputs * kLength + i], inputs == 1 ? i : 2 * i + kLength);
      }
    }
  }
  memory.fill(1);
  EXPECT_EQ(BenchMoveBytes(memory.data(), kLength, 4, BenchStores::kNone, 3), 3 * memory.size());
  EXPECT_NEAR(BenchMultiplyAdd(10'000'000), 1e7, 1e5);
}

}  // namespace
