// Attention on cuDNN. The simulator assumes the worst of what cuDNN does with hidden keys, blind
// rows and lengths, and a GPU shows whether the back end's way round is enough.
#include <deque>
#include <functional>
#include <thread>

#include "tests/cases/attention/lengths.h"
#include "tests/harness/simulator.h"

namespace harness {
namespace {

using LibraryAttentionTest = DeviceTest;
using Maker = std::function<AttentionProblem(const ref::AttentionInputs&)>;

constexpr int kMayRound = 2;
constexpr Sizes kGrouped = {.heads = 4, .kv_heads = 2, .key_size = 32};

Sizes WithTokens(int64_t queries, int64_t keys, Sizes sizes = kGrouped) {
  sizes.queries = queries;
  sizes.keys = keys;
  return sizes;
}

bool HasResults(const AttentionProblem& problem) {
  const Stream stream;
  Call call(problem.op(), problem);
  Succeed(call.Plan());
  Succeed(call.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
  return call.HasResults();
}

// Only cuDNN rounds the weights. So results that need the wider bound are its own, and our kernel
// has not replaced them.
void ExpectLibraryAnswers(ref::AttentionInputs inputs, const Maker& make, const Cost& cost = {},
                          std::source_location where = std::source_location::current()) {
  EXPECT_FALSE(HasResults(make(inputs))) << "line " << where.line();
  inputs.rounds_weights = true;
  const AttentionProblem problem = make(inputs);
  ExpectRuns(problem.op(), problem, cost, where);
}

// A GPU's cuDNN may be spared what the simulator's is not, so either may answer.
void ExpectEitherAnswers(ref::AttentionInputs inputs, const Maker& make,
                         std::source_location where = std::source_location::current()) {
  inputs.rounds_weights = !IsSimulated();
  const AttentionProblem problem = make(inputs);
  ExpectRuns(problem.op(), problem, {}, where);
}

AttentionProblem Inferring(const ref::AttentionInputs& inputs) {
  return AttentionProblem(inputs).With("precisionMode", kMayRound);
}

Maker Training(bool backward, const Batches& window, const char* layout = "BNSD") {
  return [=](const ref::AttentionInputs& inputs) {
    const AttentionProblem pass = backward ? AttentionProblem::Backward(inputs, layout)
                                           : AttentionProblem::Forward(inputs, layout);
    return window.sparse_mode == 0 ? pass : window.Given(pass, {}, {});
  };
}

// The padding is finite.
ref::AttentionInputs Masked(const Batches& batches, Sizes sizes) {
  sizes.batches = batches.size();
  ref::AttentionInputs inputs = RandomInputs(sizes);
  inputs.mask = Padded(batches, sizes).mask;
  return inputs;
}

// Makes keys and values NaN from `first` on.
ref::AttentionInputs Spoilt(ref::AttentionInputs inputs, int64_t first) {
  for (Array* x : {&inputs.key, &inputs.value}) SpoilPadding(*x, Dims(x->shape()[0], first));
  return inputs;
}

// Besides cuDNN, each pass has only a launch for the statistics.
TEST_F(LibraryAttentionTest, CausalTraining) {
  const Batches causal = {{128}, {128}, 2};
  Sizes sizes = WithTokens(128, 128);
  sizes.dtype = ACL_BF16;
  const ref::AttentionInputs inputs = Masked(causal, sizes);
  for (const bool backward : {false, true}) {
    ExpectLibraryAnswers(inputs, Training(backward, causal, "BSH"), {.launches = 2});
  }
}

// The scores' gradients pass 65,504, and the tiny queries and keys bring theirs back in range.
TEST_F(LibraryAttentionTest, Float16GradientsThatOverflowOnTheWayAreFinite) {
  ref::AttentionInputs inputs = RandomInputs(WithTokens(128, 128));
  const auto scale = [](Array& x, double factor) {
    for (int64_t at = 0; at < x.size(); ++at)
      x.Set(at, static_cast<double>(x.Get(at).real) * factor);
  };
  scale(inputs.query, 1e-5);
  scale(inputs.key, 1e-5);
  scale(inputs.value, 4000);
  inputs.scale = 1000;
  ExpectEitherAnswers(inputs, Training(true, {}));
}

TEST_F(LibraryAttentionTest, AnUnmaskedPromptIsCudnnAlone) {
  ExpectLibraryAnswers(
      RandomInputs(
          {.queries = 37, .keys = 50, .key_size = 40, .value_size = 72, .dtype = ACL_BF16}),
      [](const auto& inputs) { return Inferring(inputs).WithoutLse(); }, {.launches = 1});
}

TEST_F(LibraryAttentionTest, ABandFromTheEndOfOddLengths) {
  const Batches band = {{45, 45}, {70, 70}, 4, 30, 2};
  Sizes sizes = WithTokens(45, 70);
  sizes.dtype = ACL_BF16;
  for (const bool backward : {false, true}) {
    ExpectLibraryAnswers(Masked(band, sizes), Training(backward, band, "SBH"));
  }
}

TEST_F(LibraryAttentionTest, KeysPastTheLastQueryMayHoldAnything) {
  const Batches causal = {{20}, {50}, 2};
  const ref::AttentionInputs inputs = Masked(causal, WithTokens(20, 50));
  for (const bool backward : {false, true}) {
    ExpectLibraryAnswers(inputs, Training(backward, causal));
    ExpectEitherAnswers(Spoilt(inputs, 20), Training(backward, causal));
  }
}

// As with padding on the left, which must not cost cuDNN's speed.
TEST_F(LibraryAttentionTest, RowsThatAMaskBlindsGiveZeros) {
  const ref::AttentionInputs inputs = Masked({{30, 11}, {33, 9}}, WithTokens(30, 43));
  for (const bool backward : {false, true}) {
    ExpectLibraryAnswers(inputs, Training(backward, {}));
    ExpectEitherAnswers(Spoilt(inputs, 33), Training(backward, {}));
  }
}

// In a part of a tile, a missing key would get the weight exp(120).
TEST_F(LibraryAttentionTest, VeryLowScoresHaveFiniteGradients) {
  ref::AttentionInputs inputs = Masked({{64}, {64}}, WithTokens(64, 64));
  inputs.scale = 0.125;
  for (int64_t at = 0; at < inputs.query.size(); at += 32) inputs.query.Set(at, 30);
  for (int64_t at = 0; at < inputs.key.size(); at += 32) inputs.key.Set(at, -32);
  inputs.rounds_weights = true;
  const AttentionProblem backward = AttentionProblem::Backward(inputs);
  ExpectRuns(backward.op(), backward);
}

ref::AttentionInputs GgmlPrompt(int64_t queries, int64_t keys, int64_t cached) {
  ref::AttentionInputs inputs = RandomInputs(WithTokens(queries, keys));
  Array& bias = inputs.bias.emplace(ACL_FLOAT16, Dims{1, 1, queries, keys});
  for (int64_t i = 0; i < bias.size(); ++i) bias.Set(i, i % keys > cached + i / keys ? -kInf : 0);
  return inputs;
}

TEST_F(LibraryAttentionTest, ABiasThatHidesKeys) {
  const ref::AttentionInputs inputs = GgmlPrompt(30, 256, 50);
  // The last launch is our own kernel's, which finds nothing to do.
  ExpectLibraryAnswers(inputs, Inferring, {.launches = 4});
  ExpectEitherAnswers(Spoilt(inputs, 80), Inferring);
  // The last rows see a NaN, and the others do not.
  ref::AttentionInputs seen = inputs;
  seen.key.Set(int64_t{70} * 32, kNan);
  ExpectEitherAnswers(seen, Inferring);
  ExpectLibraryAnswers(GgmlPrompt(30, 43, -5), Inferring);
}

TEST_F(LibraryAttentionTest, ABiasOfAnotherDtypeWithAMask) {
  ref::AttentionInputs inputs = Masked({{9, 20}, {35, 3}}, WithTokens(20, 35));
  inputs.bias = Random(ACL_FLOAT, {4, 1, 35});
  ExpectLibraryAnswers(inputs, Inferring);
  // It hides nothing, but a kernel that works in powers of two would make it minus infinity.
  inputs.bias = Vector(ACL_FLOAT, {-3e38});
  inputs.query = Array(ACL_FLOAT16, inputs.query.shape());
  const AttentionProblem lowest = Inferring(inputs);
  inputs.bias.reset();
  ExpectEitherAnswers(inputs, [&](const auto& unbiased) {
    return Inferring(unbiased).WithoutLse().With("scoreBias", lowest.tensor("scoreBias"));
  });
}

Maker WithLengths(const Batches& batches, int64_t page_size = 0) {
  return [=](const ref::AttentionInputs& inputs) {
    AttentionProblem problem = batches.Given(Inferring(inputs), batches.queries, batches.keys);
    if (page_size == 0) return problem;
    return Pages(batches, inputs.key.shape()[2], page_size).Given(problem, inputs, "BSH");
  };
}

TEST_F(LibraryAttentionTest, PaddedBatches) {
  const Batches batches = {{20, 0, 2, 5}, {70, 7, 0, 33}, 3};
  ExpectLibraryAnswers(Masked(batches, WithTokens(20, 70)), WithLengths(batches));
  ExpectEitherAnswers(Padded(batches, WithTokens(20, 70)), WithLengths(batches));
  // cuDNN takes no batch with more queries than keys.
  const Batches short_of_keys = {{20, 9}, {70, 4}, 3};
  ExpectEitherAnswers(Masked(short_of_keys, WithTokens(20, 70)), WithLengths(short_of_keys));
}

// The cache's first page is NaN, and the entries that no batch needs are -1.
TEST_F(LibraryAttentionTest, Decoding) {
  const Batches batches = {{1, 1, 1}, {290, 41, 1}, 3};
  for (const int64_t page_size : {0, 16}) {
    ExpectLibraryAnswers(Masked(batches, WithTokens(1, 320)), WithLengths(batches, page_size));
    ExpectEitherAnswers(Padded(batches, WithTokens(1, 320)), WithLengths(batches, page_size));
  }
}

TEST_F(LibraryAttentionTest, ABadPageIsReportedAndNotRead) {
  const Batches batches = {{1}, {40}};
  const ref::AttentionInputs inputs = Masked(batches, WithTokens(1, 48));
  for (const int64_t bad : {-1, 4, INT32_MAX}) {
    Pages pages(batches, 48, 16);
    const AttentionProblem good = pages.Given(WithLengths(batches)(inputs), inputs, "BSH");
    pages.table.Set(2, bad);
    // The page that stands in for it is finite, so only the table's check can notice.
    const TensorList cache = {In(Random(ACL_FLOAT16, {4, 16, 64}))};
    ExpectFault(AttentionOperator(),
                good.WithoutLse()
                    .With("blockTable", pages.table)
                    .With("keys", cache)
                    .With("values", cache)
                    .With("out", Out(ref::Attention(inputs, "BSND").out.Unspecified())),
                {"page is out of range"});
  }
}

// As in a captured step, which cannot be given new lengths.
TEST_F(LibraryAttentionTest, AMaskMayEndTheKeysBeforeTheTableDoes) {
  const Batches batches = {{1, 1}, {40, 17}};
  ExpectLibraryAnswers(Masked(batches, WithTokens(1, 64)), [&](const auto& inputs) {
    const AttentionProblem problem = Pages(batches, 64, 16).Given(Inferring(inputs), inputs, "BSH");
    // Page 0, which stands in for the spare ones, must be finite too.
    const auto finite = [&](const char* name) {
      Array cache = problem.tensor(name).values();
      for (int64_t at = 0; at < int64_t{16} * 64; ++at) cache.Set(at, 0);
      return TensorList{In(cache)};
    };
    return problem.With("keys", finite("keys")).With("values", finite("values"));
  });
}

const Batches kPackedPrompts = {{40, 0, 3, 2, 1}, {40, 5, 90, 0, 7}, 3};

TEST_F(LibraryAttentionTest, PackedBatches) {
  const ref::AttentionInputs inputs = Packed(kPackedPrompts, kGrouped, 0);
  ExpectLibraryAnswers(inputs, [](const auto& packed) {
    return PackedInference(kPackedPrompts, packed).With("precisionMode", kMayRound);
  });
  ExpectLibraryAnswers(inputs,
                       [](const auto& packed) { return PackedBackward(kPackedPrompts, packed); });
}

// With one head, the reference's statistics are already in the order of packed ones.
TEST_F(LibraryAttentionTest, PackedBatchesHaveTheirOwnStatistics) {
  ExpectLibraryAnswers(Packed(kPackedPrompts, {.heads = 1, .key_size = 32}, 0),
                       [](const auto& inputs) {
                         const ref::Attended wanted = ref::Attention(inputs, "BSND");
                         const Dims rows = {inputs.query.shape()[2], 1, 8};
                         return kPackedPrompts
                             .Given(AttentionProblem::Forward(inputs),
                                    EndsOf(kPackedPrompts.queries), EndsOf(kPackedPrompts.keys))
                             .With("layout", "TND")
                             .With("softmaxLayout", "same_as_input")
                             .With("query", InTnd(inputs.query))
                             .With("key", InTnd(inputs.key))
                             .With("value", InTnd(inputs.value))
                             .With("out", Out(WithoutBatch(wanted.out)))
                             .With("softmaxMax", Out(wanted.maxima.Reshaped(rows)))
                             .With("softmaxSum", Out(wanted.totals.Reshaped(rows)));
                       });
}

TEST_F(LibraryAttentionTest, PackedQueriesWithPages) {
  for (const int64_t queries : {1, 9}) {
    const Batches batches = {{queries, queries}, {60, 17}, 3};
    ExpectLibraryAnswers(Masked(batches, WithTokens(queries, 64)), [&](const auto& inputs) {
      const Dims packed = {2 * queries, 4, 32};
      return WithLengths(batches, 16)(inputs)
          .WithoutLse()
          .With("layout", "TND")
          .With("queryLengths", EndsOf(batches.queries))
          .With("query", InLayout(inputs.query, "BSND").Reshaped(packed))
          .With("out", Out(ref::Attention(inputs, "BSND").out.Reshaped(packed)));
    });
  }
}

TEST_F(LibraryAttentionTest, AGrowingSequenceCompilesNothing) {
  const auto plan_all = [](int64_t tokens) {
    const Batches causal = {{tokens}, {tokens}, 2};
    const ref::AttentionInputs prompt = RandomInputs(WithTokens(tokens, tokens));
    const Batches step = {{1}, {9 * tokens}};
    for (const AttentionProblem& problem :
         {Training(false, causal)(prompt), Training(true, causal)(prompt),
          Inferring(GgmlPrompt(tokens, 3 * tokens, tokens)),
          WithLengths(step, 16)(RandomInputs(WithTokens(1, 16 * tokens)))}) {
      Call call(problem.op(), problem);
      Succeed(call.Plan());
      EXPECT_GT(call.LaunchCount(), 1);
    }
  };
  plan_all(9);
  const uint64_t compilations = SimulatedCompilations();
  for (const int64_t tokens : {10, 16, 61}) plan_all(tokens);
  EXPECT_EQ(SimulatedCompilations(), compilations);
}

TEST_F(LibraryAttentionTest, OnlyTheBackwardPassCompilesAgainAndOnlyForANewBucket) {
  const auto compiles = [](const AttentionProblem& problem) {
    const uint64_t before = SimulatedCompilations();
    Call call(problem.op(), problem);
    Succeed(call.Plan());
    return SimulatedCompilations() > before;
  };
  const Sizes sizes = {.heads = 1, .key_size = 48};
  const auto causal = [&](bool backward, int64_t tokens) {
    return Training(backward,
                    {{tokens}, {tokens}, 2})(RandomInputs(WithTokens(tokens, tokens, sizes)));
  };
  const auto packed = [&](size_t count) {
    const Batches batches = {Dims(count, 3), Dims(count, 3), 3};
    return PackedBackward(batches, Packed(batches, sizes, 0));
  };
  for (const AttentionProblem& first : {causal(false, 100), causal(true, 100), packed(5)}) {
    EXPECT_EQ(compiles(first), IsSimulated());
  }
  EXPECT_FALSE(compiles(causal(false, 300)));
  EXPECT_EQ(compiles(causal(true, 130)), IsSimulated());
  EXPECT_FALSE(compiles(causal(true, 250)));
  EXPECT_FALSE(compiles(packed(6)));
}

TEST_F(LibraryAttentionTest, WhatCudnnWouldAnswerDifferentlyStaysOurs) {
  ref::AttentionInputs inputs = RandomInputs(WithTokens(20, 30));
  ExpectRuns(AttentionOperator(), AttentionProblem(inputs), kOneLaunch);
  EXPECT_TRUE(HasResults(AttentionProblem(inputs, "BSND", kShifted).With("precisionMode", 2)));
  inputs.scale = -inputs.scale;
  ExpectRuns(AttentionOperator(), Inferring(inputs), kOneLaunch);
  inputs.scale = -inputs.scale;
  inputs.keep = 0.5;
  const AttentionProblem dropping = AttentionProblem::Forward(inputs);
  ExpectRuns(dropping.op(), dropping);
}

TEST_F(LibraryAttentionTest, AThreadEndsWhileItsAttentionsAreQueued) {
  ref::AttentionInputs inputs = GgmlPrompt(31, 256, 50);
  inputs.rounds_weights = true;
  const AttentionProblem problem = Inferring(inputs);
  const Stream stream;
  // A GPU must be kept busy. The simulator runs nothing until it is waited for.
  std::deque<Call> calls;
  while (calls.size() < (IsSimulated() ? 1 : 200)) calls.emplace_back(problem.op(), problem);
  std::thread([&] {
    ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
    for (Call& call : calls) ASSERT_EQ(call.Plan(), ACL_SUCCESS) << aclGetRecentErrMsg();
    for (Call& call : calls) ASSERT_EQ(call.Launch(stream), ACL_SUCCESS) << aclGetRecentErrMsg();
  }).join();
  ASSERT_EQ(aclrtSynchronizeStream(stream.get()), ACL_SUCCESS) << aclGetRecentErrMsg();
  for (const Call& call : calls) ASSERT_TRUE(call.HasResults());
}

}  // namespace
}  // namespace harness
