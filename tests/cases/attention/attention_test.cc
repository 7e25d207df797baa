// What FusedInferAttentionScoreV2 computes. One query takes the kernels for decoding, and 13 or
// more take those for prompts.
#include <array>

#include "tests/cases/attention/problem.h"
#include "tests/harness/simulator.h"

namespace harness {
namespace {

using AttentionTest = DeviceTest;

constexpr std::array<int64_t, 2> kBothPaths = {1, 13};

void ExpectAttends(const AttentionProblem& problem, const Cost& cost = {},
                   std::source_location where = std::source_location::current()) {
  ExpectRuns(AttentionOperator(), problem, cost, where);
}

// Query i sees the keys up to `cached` + i.
Array CausalBias(int64_t queries, int64_t keys, int64_t cached) {
  Array bias(ACL_FLOAT16, {1, 1, queries, keys});
  for (int64_t i = 0; i < bias.size(); ++i) bias.Set(i, i % keys > cached + i / keys ? -kInf : 0);
  return bias;
}

// The values are PyTorch's, from scaled_dot_product_attention with enable_gqa and from logsumexp.
TEST_F(AttentionTest, TheBiasIsAddedAfterScalingAndNeighbouringHeadsShareKeys) {
  const ref::AttentionInputs inputs = {.query = Array(ACL_FLOAT16, {1, 4, 1, 1}, {1, 2, -1, 4}),
                                       .key = Array(ACL_FLOAT16, {1, 2, 2, 1}, {1, 3, 2, 0}),
                                       .value = Array(ACL_FLOAT16, {1, 2, 2, 1}, {1, 2, 3, 5}),
                                       .scale = 0.5,
                                       .bias = Vector(ACL_FLOAT16, {0, -1})};
  const ref::Attended attended = ref::Attention(inputs);
  const Array out = Vector(ACL_FLOAT16, {1.5, 1.7310586, 4, 3.0133857});
  const Array lse = Vector(ACL_FLOAT, {1.1931472, 2.3132617, -0.3068528, 4.0067153});
  for (int64_t i = 0; i < out.size(); ++i) {
    EXPECT_TRUE(attended.out.Accepts(i, out.element(i))) << i;
    EXPECT_TRUE(attended.lse.Accepts(i, lse.element(i))) << i;
  }
  ExpectAttends(AttentionProblem(inputs), kOneLaunch);
}

TEST_F(AttentionTest, EveryDtypeOfHeadsAndOfBias) {
  constexpr std::array kTypes = {ACL_FLOAT16, ACL_BF16, ACL_FLOAT};
  for (size_t i = 0; i < 2 * kTypes.size(); ++i) {
    const int64_t queries = kBothPaths[i % 2];
    ref::AttentionInputs inputs =
        RandomInputs({.queries = queries, .keys = 70, .key_size = 24, .dtype = kTypes[i / 2]});
    inputs.bias = Random(kTypes[i % 3], {2, queries, 70});
    if (i < 2 || IsSampled(i + 1, 3)) ExpectAttends(AttentionProblem(inputs));
  }
}

TEST_F(AttentionTest, EveryLayoutOfAxesAndOfStridesIsOneLaunch) {
  constexpr std::array kAxes = {"BSND", "BNSD", "BSH", "SBH"};
  for (size_t i = 0; i < 2 * kAllLayouts.size(); ++i) {
    const int64_t queries = kBothPaths[i % 2];
    ref::AttentionInputs inputs = RandomInputs({.batches = 2,
                                                .heads = 4,
                                                .kv_heads = 2,
                                                .queries = queries,
                                                .keys = 19,
                                                .key_size = 32,
                                                .value_size = 17});
    inputs.bias = Random(ACL_FLOAT16, {2, 1, queries, 19});
    ExpectAttends(AttentionProblem(inputs, kAxes[(i + i / 4) % 4], NthLayout(i / 2)), kOneLaunch);
  }
}

TEST_F(AttentionTest, HeadSizes) {
  const Dims sizes[] = {{1, 1}, {3, 130}, {64, 64}, {80, 80}, {192, 128}, {576, 512}, {1024, 1024}};
  for (const Dims& size : sizes) {
    for (const int64_t queries : kBothPaths) {
      ExpectAttends(AttentionProblem(RandomInputs({.heads = 1,
                                                   .queries = queries,
                                                   .keys = 9,
                                                   .key_size = size[0],
                                                   .value_size = size[1]})));
    }
  }
}

TEST_F(AttentionTest, EveryNumberOfRowsAndKeysAroundATile) {
  for (const int64_t heads : {2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 63, 65}) {
    ExpectAttends(AttentionProblem(RandomInputs({.heads = heads, .keys = 59 + heads})));
  }
  // A tile's edge falls among the heads of one token.
  ExpectAttends(AttentionProblem(RandomInputs({.heads = 6, .kv_heads = 2, .queries = 45})));
}

TEST_F(AttentionTest, LongSequencesAreSplitAmongThreadsOrBlocks) {
  for (const int64_t queries : kBothPaths) {
    const AttentionProblem problem(
        RandomInputs({.queries = queries, .keys = 2100, .key_size = 32}));
    // The parts meet in the workspace.
    Call call(AttentionOperator(), problem);
    Succeed(call.Plan());
    EXPECT_EQ(call.workspace_size() > 0, Computes());
    ExpectAttends(problem);
  }
}

// With the largest score last, every block rescales the earlier ones; with it first, none does.
TEST_F(AttentionTest, ScoresTooLargeToExponentiate) {
  for (const int64_t queries : kBothPaths) {
    ref::AttentionInputs inputs = RandomInputs({.queries = queries, .keys = 600});
    const Array rising = Iota(ACL_FLOAT, {600}, -300);
    for (const Array& bias : {rising, ref::Flip(rising, {0})}) {
      inputs.bias = bias;
      ExpectAttends(AttentionProblem(inputs));
    }
  }
}

TEST_F(AttentionTest, AsGgmlCallsIt) {
  for (const int64_t queries : {1, 30}) {
    ref::AttentionInputs inputs =
        RandomInputs({.heads = 6, .kv_heads = 2, .queries = queries, .keys = 256, .key_size = 64});
    inputs.bias = CausalBias(queries, 256, 50);
    const bool is_cudnns = queries > 1 && !IsFlavor("host");
    inputs.rounds_weights = is_cudnns;
    // Heads lie apart in the cache, and share one mask through stride 0.
    const auto cache = [](const Array& heads) {
      return TensorList{In(heads).View({1, 256, 2, 64}, {0, 64, int64_t{256} * 64, 1})};
    };
    ExpectAttends(AttentionProblem(inputs)
                      .WithoutLse()
                      .With("keys", cache(inputs.key))
                      .With("values", cache(inputs.value))
                      .With("scoreBias", In(*inputs.bias).Expanded({1, 6, queries, 256}))
                      .With("precisionMode", queries == 1 ? 0 : 2),
                  {.launches = is_cudnns ? 4 : 1});
  }
}

TEST_F(AttentionTest, KeysThatNoQuerySeesMayHoldAnything) {
  constexpr int64_t kKeys = 1700;
  for (const int64_t queries : kBothPaths) {
    ref::AttentionInputs inputs = RandomInputs({.queries = queries, .keys = kKeys, .key_size = 32});
    inputs.bias = Array(ACL_FLOAT, {kKeys});
    for (int64_t key = 0; key < kKeys; ++key) {
      if (key >= 300 && key < 420 && key % 7 != 0) continue;
      inputs.bias->Set(key, -kInf);
      inputs.key.Set(key * 32 + key % 32, kNan);
      inputs.value.Set(key * 32 + key % 32, key % 2 == 0 ? kNan : kInf);
    }
    ExpectAttends(AttentionProblem(inputs));
  }
}

TEST_F(AttentionTest, AQueryThatSeesNothingGivesZeros) {
  for (const int64_t keys : {9, 2100}) {
    for (const int64_t queries : {2, 13}) {
      ref::AttentionInputs inputs =
          RandomInputs({.queries = queries, .keys = keys, .key_size = 32});
      for (const int64_t cached : {-1, -20}) {
        inputs.bias = CausalBias(queries, keys, cached);
        ExpectAttends(AttentionProblem(inputs));
      }
    }
  }
}

TEST_F(AttentionTest, ANanSpoilsOnlyTheQueriesThatSeeIt) {
  for (const int64_t queries : {3, 13}) {
    ref::AttentionInputs inputs = RandomInputs({.queries = queries, .keys = 70});
    inputs.bias = CausalBias(queries, 70, 5);
    inputs.key.Set(int64_t{7} * 16, kNan);
    ExpectAttends(AttentionProblem(inputs));
  }
}

TEST_F(AttentionTest, ATrueMaskHidesAKey) {
  for (const int64_t queries : kBothPaths) {
    ref::AttentionInputs inputs = RandomInputs({.batches = 2, .queries = queries, .keys = 70});
    inputs.mask = RandomWhole(ACL_BOOL, {queries, 70}, 0, 1);
    ExpectAttends(AttentionProblem(inputs));
    inputs.mask = RandomWhole(ACL_INT8, {2, 2, 1, 70}, -1, 1);
    inputs.bias = Random(ACL_FLOAT, {queries, 1});
    ExpectAttends(AttentionProblem(inputs, "BNSD", kGapped));
  }
}

TEST_F(AttentionTest, OneBatchOfKeysServesEveryBatchOfQueries) {
  ref::AttentionInputs inputs = RandomInputs({.kv_heads = 2});
  inputs.query = Random(ACL_FLOAT16, {3, 2, 1, 16});
  ExpectAttends(AttentionProblem(inputs).With("kvHeads", 0), kOneLaunch);
}

TEST_F(AttentionTest, TheOutputMayReplaceTheQuery) {
  const AttentionProblem problem(RandomInputs({.queries = 70}));
  ExpectAttends(
      problem.With("out", problem.tensor("query").Becomes(*problem.tensor("out").expected())));
}

TEST_F(AttentionTest, AnUnwantedLseIsLeftAlone) {
  ExpectAttends(
      AttentionProblem(RandomInputs({})).WithoutLse().With("lseOut", Blank(ACL_FLOAT, {1})),
      kOneLaunch);
}

TEST_F(AttentionTest, Empty) {
  ExpectAttends(AttentionProblem(RandomInputs({.batches = 0})), kNoLaunch);
  ExpectAttends(AttentionProblem(RandomInputs({.queries = 0})), kNoLaunch);
  ExpectAttends(AttentionProblem(RandomInputs({.keys = 0})), kNoWorkspace);
}

TEST_F(AttentionTest, LengthCostsNeitherWorkspaceNorCompilation) {
  const auto workspace_for = [](int64_t queries, int64_t keys) {
    const Tensor one = Blank(ACL_FLOAT16, {1, 1, 1, 16});
    const TensorList cache = {one.Expanded({1, keys, 1, 16})};
    Call call(AttentionOperator(), AttentionProblem(RandomInputs({}))
                                       .WithoutLse()
                                       .With("query", one.Expanded({1, queries, 2, 16}))
                                       .With("keys", cache)
                                       .With("values", cache)
                                       .With("out", Blank(ACL_FLOAT16, {1, queries, 2, 16})));
    Succeed(call.Plan());
    return call.workspace_size();
  };
  for (const int64_t queries : kBothPaths) workspace_for(queries, 2);
  const uint64_t compilations = SimulatedCompilations();
  // The scores would take 8 GiB, and then 64 GiB.
  EXPECT_LT(workspace_for(1, int64_t{1} << 30), 64 << 10);
  EXPECT_EQ(workspace_for(8192, 1 << 20), 0);
  EXPECT_EQ(SimulatedCompilations(), compilations);
}

}  // namespace
}  // namespace harness
