#include "tests/planner/random_graph.h"

#include <gtest/gtest-spi.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>

#include "absl/strings/match.h"
#include "opzero/opzero.h"
#include "tests/harness/harness.h"
#include "tests/harness/history.h"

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

// Runs one graph for every `period` that are asked for.
void ExpectGraphsRun(int64_t elements, int period) {
  for (int number = FirstSeed(); number < FirstSeed() + GraphCount() / period; ++number) {
    // Before the run, since an overrun into a guard page ends the process.
    std::cout << "seed " << number << '\r' << std::flush;
    const RandomGraph::Seed seed = {static_cast<uint64_t>(number), elements};
    const auto fails = [&](const RandomGraph& graph) {
      MakeOtherCalls(seed.number);
      return Fails(graph);
    };
    if (!fails(RandomGraph(seed))) continue;
    const RandomGraph shortest = RandomGraph::Shortest(seed, fails);
    MakeOtherCalls(seed.number);
    ExpectWrites(shortest.body(), shortest.arguments());
    FAIL() << "seed " << number << " fails, and so does this much of it:\n" << shortest.Listing();
  }
}

TEST_F(RandomGraphTest, PlansEqualRunningTheCallsOneByOne) { ExpectGraphsRun(0, 1); }

TEST_F(RandomGraphTest, AndSoOverSeveralTiles) { ExpectGraphsRun(5000, IsSampled(1, 2) ? 30 : 6); }

TEST_F(RandomGraphTest, AndSoOnSeveralThreads) {
  if (!IsFlavor("host")) GTEST_SKIP() << "the sizes are those where the host changes its ways";
  ExpectGraphsRun(100000, 250);
}

// Outputs of 8 MiB are streamed, and from 2^20 elements a costly function is a table.
TEST_F(RandomGraphTest, AndSoWithStreamsAndTables) {
  if (!IsFlavor("host")) GTEST_SKIP() << "the sizes are those where the host changes its ways";
  ExpectGraphsRun(1 << 21, 1500);
}

TEST_F(RandomGraphTest, AFailingGraphShrinksToTheCallsAtFault) {
  const auto sorts = [](const RandomGraph& graph) {
    return absl::StrContains(graph.Listing(), "sort");
  };
  RandomGraph::Seed seed = {11};
  while (!sorts(RandomGraph(seed))) seed.number += 12;
  const RandomGraph shortest = RandomGraph::Shortest(seed, sorts);
  EXPECT_TRUE(sorts(shortest));
  EXPECT_EQ(std::ranges::count(shortest.Listing(), '\n'), 2) << shortest.Listing();
  EXPECT_FALSE(Fails(shortest));
}

}  // namespace
}  // namespace harness
