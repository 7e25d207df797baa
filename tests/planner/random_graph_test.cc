#include "tests/planner/random_graph.h"

#include <gtest/gtest-spi.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/strings/match.h"
#include "opzero/opzero.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using RandomGraphTest = ComputingTest;

int FirstSeed() {
  const char* seed = std::getenv("OPZERO_TEST_FIRST_SEED");
  return seed == nullptr ? 0 : std::stoi(seed);
}

// OPZERO_TEST_GRAPHS asks for a longer run. Each graph costs the simulator a few compilations.
int GraphCount() {
  if (const char* count = std::getenv("OPZERO_TEST_GRAPHS")) return std::stoi(count);
  return std::string(opzGetFlavor()) == "host" ? 3000 : 12;
}

bool Fails(const RandomGraph& graph) {
  testing::TestPartResultArray failures;
  const testing::ScopedFakeTestPartResultReporter reporter(&failures);
  ExpectWrites(graph.body(), graph.arguments());
  return failures.size() > 0;
}

TEST_F(RandomGraphTest, PlansEqualRunningTheCallsOneByOne) {
  for (int seed = FirstSeed(); seed < FirstSeed() + GraphCount(); ++seed) {
    // Before the run, since an overrun into a guard page ends the process.
    std::cout << "seed " << seed << '\r' << std::flush;
    if (!Fails(RandomGraph(seed))) continue;
    const RandomGraph shortest = RandomGraph::Shortest(seed, Fails);
    ExpectWrites(shortest.body(), shortest.arguments());
    FAIL() << "seed " << seed << " fails, and so does this much of it:\n" << shortest.Listing();
  }
}

TEST_F(RandomGraphTest, AFailingGraphShrinksToTheCallsAtFault) {
  const auto sorts = [](const RandomGraph& graph) {
    return absl::StrContains(graph.Listing(), "sort");
  };
  uint64_t seed = 11;
  while (!sorts(RandomGraph(seed))) seed += 12;
  const RandomGraph shortest = RandomGraph::Shortest(seed, sorts);
  EXPECT_TRUE(sorts(shortest));
  EXPECT_EQ(std::ranges::count(shortest.Listing(), '\n'), 2) << shortest.Listing();
  EXPECT_FALSE(Fails(shortest));
}

}  // namespace
}  // namespace harness
