#include <cstdlib>
#include <string>

#include "backends/cuda/testing/run.h"
#include "backends/cuda/testing/samples.h"
#include "gtest/gtest.h"

namespace opzero::cuda {
namespace {

// Each costs a compilation. Set OPZERO_RANDOM_KERNELS for a longer search.
int SeedCount() {
  const char* count = std::getenv("OPZERO_RANDOM_KERNELS");
  return count == nullptr ? 40 : std::stoi(count);
}

class RandomKernelsTest : public testing::TestWithParam<int> {};

TEST_P(RandomKernelsTest, MatchTheEvaluator) {
  const Sample sample = RandomSample(GetParam());
  ExpectMatches(sample);
  ExpectMatches(sample, {.tuning = kCrampedTuning, .misalignment = GetParam() % 2});
}

INSTANTIATE_TEST_SUITE_P(, RandomKernelsTest, testing::Range(0, SeedCount()));

}  // namespace
}  // namespace opzero::cuda
