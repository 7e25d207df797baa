// The executor's parts that need no back end's kernels.
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

#include "executor/bounded_cache.h"
#include "executor/plan_cache.h"
#include "executor/planner/overlap.h"
#include "executor/planner/planner.h"
#include "executor/planner/workspace.h"
#include "opdev/backend/device.h"
#include "opdev/backend/work.h"
#include "opdev/error.h"

namespace opzero {
namespace {

// Takes programs up to a size, and runs nothing.
class LimitedBackend final : public Backend {
 public:
  explicit LimitedBackend(size_t max_instructions) : max_instructions_(max_instructions) {}

  std::string_view name() const override { return "limited"; }
  uint64_t BindingContext() const override { return 0; }
  std::string Refusal(const Program& program) const override {
    return program.instructions.size() > max_instructions_ ? "too many instructions" : "";
  }
  std::unique_ptr<FusedKernel> Compile(const Program& /*program*/) const override {
    return std::make_unique<Idle>();
  }
  std::unique_ptr<BoundKernel> BindUpload(int64_t /*bytes*/) const override {
    return std::make_unique<Idle>();
  }

 private:
  struct Idle final : FusedKernel, BoundKernel {
    std::unique_ptr<BoundKernel> Bind(const Geometry& /*geometry*/) const override {
      return std::make_unique<Idle>();
    }
    std::unique_ptr<BoundKernel> BindBatch(std::span<const int64_t> /*lengths*/) const override {
      return std::make_unique<Idle>();
    }
    void Run(const KernelArguments& /*arguments*/) const override {}
  };

  size_t max_instructions_;
};

// Squares a [rows, 64] matrix `count` times, and sums its rows.
Graph Squarings(int64_t rows, int count) {
  Graph graph;
  Value value = graph.Load(graph.AddMemory({}), Layout::Dense({rows, 64}), op::DataType::kFloat32);
  for (int i = 0; i < count; ++i) value = graph.Apply(op::Primitive::kMul, value, value);
  graph.Store(graph.AddMemory({}), Layout::Dense({rows}),
              graph.Reduce(op::Primitive::kAdd, value, 2));
  return graph;
}

TEST(PlannerTest, SplitsWhatTheBackendRefuses) {
  const Sketch sketch = Sketch::Of(Squarings(5, 40), {});
  EXPECT_EQ(MakePlan(sketch, LimitedBackend(100)).steps.size(), 1);
  const Plan plan = MakePlan(sketch, LimitedBackend(12));
  EXPECT_EQ(plan.steps.size(), 5);  // Forty squarings, at most ten to a kernel, and the sum.
  for (const Step& step : plan.steps) EXPECT_LE(step.program.instructions.size(), 12);
  EXPECT_THROW(MakePlan(sketch, LimitedBackend(2)), op::Error);
}

TEST(PlanCacheTest, ANewLengthOnlyBinds) {
  const Prepared first = Prepare(Squarings(2, 1), {});
  EXPECT_EQ(first.result, CacheResult::kPlannedAnew);
  for (int64_t rows = 3; rows < 200; ++rows) {
    const Prepared next = Prepare(Squarings(rows, 1), {});
    ASSERT_EQ(next.result, CacheResult::kBoundAnew);
    ASSERT_EQ(&next.plan->plan(), &first.plan->plan());
  }
  EXPECT_EQ(Prepare(Squarings(2, 1), {}).plan, first.plan);
  EXPECT_EQ(Prepare(Squarings(2, 2), {}).result, CacheResult::kPlannedAnew);
}

TEST(BoundedCacheTest, KeepsWhatIsUsedAndStaysSmall) {
  BoundedCache<int> cache(8, 1 << 20);
  cache.Insert(std::string_view("used"), std::make_shared<int>(7));
  for (int i = 0; i < 1000; ++i) {
    cache.Insert(std::string_view(std::to_string(i)), std::make_shared<int>(i));
    ASSERT_NE(cache.Find(std::string_view("used")), nullptr);
    ASSERT_LE(cache.size(), 16);
  }
  EXPECT_EQ(cache.Find(std::string_view("0")), nullptr);
}

std::set<int64_t> BytesOf(const MemoryView& view) {
  std::set<int64_t> bytes;
  for (int64_t flat = 0; flat < op::NumElements(view.layout.shape); ++flat) {
    int64_t position = view.layout.offset;
    for (int64_t rest = flat, axis = 0; axis < view.layout.shape.size(); ++axis) {
      position += rest % view.layout.shape.data()[axis] * view.layout.strides.data()[axis];
      rest /= view.layout.shape.data()[axis];
    }
    for (int64_t i = 0; i < view.element_size; ++i) {
      bytes.insert(view.address + position * view.element_size + i);
    }
  }
  return bytes;
}

TEST(OverlapTest, AgreesWithListingTheBytes) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto any_view = [&] {
    MemoryView view{1000 + between(0, 40), 1 << between(0, 2), {.offset = between(0, 5)}};
    for (int rank = between(0, 3); rank > 0; --rank) {
      view.layout.shape.push_back(between(1, 3));
      view.layout.strides.push_back(between(-12, 12));
    }
    return view;
  };
  for (int round = 0; round < 20000; ++round) {
    const MemoryView a = any_view();
    const MemoryView b = any_view();
    const std::set<int64_t> bytes = BytesOf(a);
    const bool shared =
        std::ranges::any_of(BytesOf(b), [&](int64_t byte) { return bytes.contains(byte); });
    ASSERT_EQ(CompareViews(a, b) != Sharing::kNone, shared) << "round " << round;
  }
}

TEST(OverlapTest, ManyStoresAgreeWithComparingEachPair) {
  std::seed_seq seed{2};
  std::mt19937 random(seed);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int round = 0; round < 200; ++round) {
    Graph graph;
    const int32_t memory = graph.AddMemory({});
    std::vector<Overlap> expected;
    std::vector<std::pair<Value, MemoryView>> stores;
    for (int i = 0; i < 12; ++i) {
      const Layout layout{
          {between(2, 3), between(2, 4)}, {12 * between(-1, 2), between(-2, 2)}, between(40, 64)};
      graph.Store(memory, layout, graph.Zeros(layout.shape, op::DataType::kInt32));
      const MemoryView view{0, 4, layout};
      const size_t first = expected.size();
      for (const auto& [store, earlier] : stores) {
        const Sharing sharing = CompareViews(earlier, view);
        // A store to the very same view hides those before it.
        if (sharing == Sharing::kIdentical) expected.resize(first);
        if (sharing != Sharing::kNone) expected.push_back({store, graph.size() - 1, sharing});
      }
      stores.emplace_back(graph.size() - 1, view);
    }
    std::vector<Overlap> found;
    FindOverlaps(graph, found);
    ASSERT_TRUE(found == expected) << "round " << round;
  }
}

TEST(OverlapTest, PairsGrowAsTheAccessesDo) {
  const auto pairs = [](int64_t calls, bool transposes) {
    Graph graph;
    const int32_t memory = graph.AddMemory({});
    for (int64_t i = 0; i < calls; ++i) {
      const Layout written{{50, 50}, {50, 1}, transposes ? 0 : i};
      const Layout read = transposes ? Layout{{50, 50}, {1, 50}} : written;
      graph.Store(memory, written, graph.Load(memory, read, op::DataType::kInt32));
    }
    std::vector<Overlap> found;
    FindOverlaps(graph, found);
    return found.size();
  };
  for (const bool transposes : {false, true}) {
    EXPECT_LT(pairs(2000, transposes), 12 * pairs(200, transposes));
  }
}

TEST(OverlapTest, HalvesOfLargeRowsAreApart) {
  const auto half = [](int64_t offset) {
    return MemoryView{0, 4, {{9000, 32, 64}, {4096, 128, 1}, offset}};
  };
  EXPECT_EQ(CompareViews(half(0), half(64)), Sharing::kNone);
  EXPECT_EQ(CompareViews(half(0), half(63)), Sharing::kPartial);
  EXPECT_EQ(CompareViews(half(64), half(64)), Sharing::kIdentical);
}

TEST(WorkspaceTest, ReusesAGapThatFits) {
  std::vector<Block> blocks = {{1000, 0, 1}, {10, 1, 3}, {2000, 2, 2}, {500, 2, 3}};
  EXPECT_EQ(LayOutBlocks(blocks), 1280 + 2000);
  EXPECT_EQ(blocks[1].offset, 1024);
  EXPECT_EQ(blocks[2].offset, 1280);
  EXPECT_EQ(blocks[3].offset, 0);
}

TEST(Workspace, ASmallBlockDoesNotSplitTheRoomOfLargeOnes) {
  constexpr int64_t kUnit = 1 << 20;
  std::vector<Block> blocks = {{kUnit, 0, 1}, {kUnit, 1, 2}, {4 * kUnit, 2, 3}};
  EXPECT_EQ(LayOutBlocks(blocks), 5 * kUnit);
}

TEST(Workspace, BlocksThatLiveTogetherNeverOverlap) {
  std::mt19937 random(19);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Block> blocks(20);
    for (int32_t step = 0; step < std::ssize(blocks); ++step) {
      blocks[step] = {static_cast<int64_t>(random() % (2U << random() % 24)), step,
                      step + static_cast<int32_t>(random() % 6)};
    }
    const int64_t total = LayOutBlocks(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Block& a = blocks[i];
      ASSERT_TRUE(a.offset % kWorkspaceAlignment == 0 && a.offset + a.bytes <= total);
      for (const Block& b : std::span(blocks).subspan(i + 1)) {
        ASSERT_TRUE(a.last_step < b.first_step || a.bytes == 0 || b.bytes == 0 ||
                    a.offset + a.bytes <= b.offset || b.offset + b.bytes <= a.offset);
      }
    }
  }
}

}  // namespace

const Backend& ActiveBackend() {
  static const LimitedBackend kBackend(100);
  return kBackend;
}

const char* FlavorName() { return "limited"; }

runtime::Runtime& ActiveRuntime() { op::Fail("nothing here launches"); }

}  // namespace opzero
