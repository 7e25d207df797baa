#include "tests/planner/random_graph.h"

#include <cstdlib>
#include <string>

#include "opzero/opzero.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using RandomGraphTest = ComputingTest;

// OPZERO_TEST_GRAPHS asks for a longer run. Each graph costs the simulator a few compilations.
int GraphCount() {
  if (const char* count = std::getenv("OPZERO_TEST_GRAPHS")) return std::stoi(count);
  return std::string(opzGetFlavor()) == "host" ? 3000 : 12;
}

TEST_F(RandomGraphTest, PlansEqualRunningTheCallsOneByOne) {
  for (int seed = 0; seed < GraphCount() && !HasFailure(); ++seed) {
    const RandomGraph graph(seed, 1 + seed % 12);
    SCOPED_TRACE("seed " + std::to_string(seed) + ":\n" + graph.listing());
    ExpectWrites(graph.body(), graph.arguments());
  }
}

}  // namespace
}  // namespace harness
