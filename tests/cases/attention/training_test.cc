// FlashAttentionScoreV4 and its gradient. Each case runs both, against one reference.
#include <array>
#include <cmath>
#include <utility>

#include "tests/cases/attention/problem.h"
#include "tests/harness/simulator.h"

namespace harness {
namespace {

using TrainingAttentionTest = DeviceTest;
using Changes = std::initializer_list<std::pair<const char*, Argument>>;

std::array<AttentionProblem, 2> BothPasses(const ref::AttentionInputs& inputs,
                                           const char* layout = "BNSD", Layout strides = kDense) {
  return {AttentionProblem::Forward(inputs, layout, strides),
          AttentionProblem::Backward(inputs, layout, strides)};
}

void ExpectTrains(const std::array<AttentionProblem, 2>& passes, Changes changes = {},
                  std::source_location where = std::source_location::current()) {
  for (AttentionProblem pass : passes) {
    for (const auto& [parameter, argument] : changes) pass = pass.With(parameter, argument);
    ExpectRuns(pass.op(), pass, {}, where);
  }
}

ref::AttentionInputs WithDropout(ref::AttentionInputs inputs, double keep = 0.7) {
  inputs.keep = keep;
  inputs.seed = -0x123456789ABCDEF;
  inputs.offset = (int64_t{5} << 32) + 4;
  return inputs;
}

// Query i sees the keys from i + first to i + last.
Array BandMask(int64_t queries, int64_t keys, int64_t first, int64_t last) {
  Array mask(ACL_BOOL, {queries, keys});
  for (int64_t i = 0; i < mask.size(); ++i) {
    const int64_t ahead = i % keys - i / keys;
    mask.Set(i, ahead < first || ahead > last);
  }
  return mask;
}

// The softmax of two keys is a sigmoid.
TEST_F(TrainingAttentionTest, TheReferenceHasTheGradientsOfASigmoid) {
  const ref::AttentionInputs inputs = {.query = Array(ACL_FLOAT, {1, 1, 1, 1}, {2}),
                                       .key = Array(ACL_FLOAT, {1, 1, 2, 1}, {1, 0}),
                                       .value = Array(ACL_FLOAT, {1, 1, 2, 1}, {1, 0}),
                                       .scale = 0.5};
  const ref::Attended attended = ref::Attention(inputs);
  const ref::AttentionGradients gradients =
      ref::AttentionGrad(inputs, attended.out, Array(ACL_FLOAT, {1, 1, 1, 1}, {1}), "BNSD");
  const double sigmoid = 1 / (1 + std::exp(-1.0));
  const double slope = sigmoid * (1 - sigmoid);
  const auto accepts = [](const Array& array, int64_t position, double value) {
    return array.Accepts(position, Floats({value}).element(0));
  };
  EXPECT_TRUE(accepts(attended.maxima, 7, 1));
  EXPECT_TRUE(accepts(attended.totals, 7, 1 / sigmoid));
  EXPECT_TRUE(accepts(gradients.query, 0, slope / 2));
  EXPECT_TRUE(accepts(gradients.key, 0, slope));
  EXPECT_TRUE(accepts(gradients.key, 1, -slope));
  EXPECT_TRUE(accepts(gradients.value, 1, 1 - sigmoid));
}

TEST_F(TrainingAttentionTest, EveryDtype) {
  for (const aclDataType dtype : {ACL_FLOAT16, ACL_FLOAT, ACL_BF16}) {
    ExpectTrains(BothPasses(
        WithDropout(RandomInputs({.queries = 35, .keys = 70, .key_size = 24, .dtype = dtype}))));
  }
}

TEST_F(TrainingAttentionTest, NoLayoutOfAxesOrOfStridesIsCopied) {
  constexpr std::array kAxes = {"BSND", "BNSD", "BSH", "SBH"};
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    ref::AttentionInputs inputs = RandomInputs({.batches = 2,
                                                .heads = 4,
                                                .kv_heads = 2,
                                                .queries = i < 4 ? 9 : 2,
                                                .keys = 19,
                                                .value_size = 5});
    inputs.mask = RandomWhole(ACL_BOOL, {2, 1, 1, 19}, 0, 1);
    const auto [forward, backward] = BothPasses(inputs, kAxes[i % 4], NthLayout(i));
    ExpectRuns(forward.op(), forward, kOneLaunch);
    ExpectRuns(backward.op(), backward, {.launches = IsFlavor("host") ? 1 : 2});
  }
}

TEST_F(TrainingAttentionTest, HeadSizes) {
  const Dims sizes[] = {{1, 1}, {3, 130}, {64, 64}, {192, 80}, {1024, 1024}};
  for (const Dims& size : sizes) {
    ref::AttentionInputs inputs = RandomInputs(
        {.heads = 1, .queries = 13, .keys = 5, .key_size = size[0], .value_size = size[1]});
    // cuDNN takes the middle ones.
    inputs.rounds_weights = !IsFlavor("host") && size[0] >= 64 && size[0] < 1024;
    ExpectTrains(BothPasses(inputs));
  }
}

// One head is split among threads or blocks, and twelve are not. Tiles end among a token's heads.
TEST_F(TrainingAttentionTest, DropoutDependsOnlyOnThePositionSeedAndOffset) {
  for (const Sizes& sizes :
       {Sizes{.heads = 3, .queries = 50, .keys = 131, .key_size = 8},
        Sizes{.batches = 2, .heads = 6, .kv_heads = 6, .queries = 30, .keys = 65},
        Sizes{.heads = 2, .queries = 1, .keys = 2101, .key_size = 32}}) {
    ExpectTrains(BothPasses(WithDropout(RandomInputs(sizes))));
  }
  ref::AttentionInputs inputs = WithDropout(RandomInputs({.queries = 3, .keys = 9}), 0.25);
  ExpectTrains(BothPasses(inputs));
  const uint64_t compilations = SimulatedCompilations();
  inputs.offset += 4;
  ExpectTrains(BothPasses(inputs));
  inputs.seed = 1;
  ExpectTrains(BothPasses(inputs));
  EXPECT_EQ(SimulatedCompilations(), compilations);
}

TEST_F(TrainingAttentionTest, SparseModes) {
  const Tensor triangle = Blank(ACL_BOOL, {1, 1}).Expanded({2048, 2048});
  struct Window {
    int64_t mode, before, after, first, last;
  };
  for (const auto [queries, keys] : {std::pair{70, 135}, {135, 70}, {3, 300}}) {
    const int64_t shift = keys - queries;
    for (const Window& window :
         {Window{0, 5, 66, -5, 66}, Window{1, 0, 0, -999, 999}, Window{2, 1, 1, -999, 0},
          Window{3, 1, 1, -999, shift}, Window{4, 21, -2, shift - 21, shift - 2}}) {
      SCOPED_TRACE(window.mode);
      ref::AttentionInputs inputs = RandomInputs(
          {.heads = window.mode == 4 ? 2 : 1, .queries = queries, .keys = keys, .key_size = 4});
      if (window.mode == 4 || keys == 70) inputs = WithDropout(inputs);
      inputs.mask = BandMask(queries, keys, window.first, window.last);
      ExpectTrains(BothPasses(inputs),
                   {{"sparseMode", window.mode},
                    {"tokensBefore", window.before},
                    {"tokensAfter", window.after},
                    {"mask", window.mode < 2 ? In(Array(ACL_BOOL, {1, 1})) : triangle}});
    }
  }
}

// A block whose rows all see the same run of keys needs no bias.
TEST_F(TrainingAttentionTest, PaddingAtEitherEnd) {
  for (const int64_t queries : {1, 13}) {
    ref::AttentionInputs inputs = RandomInputs({.batches = 2, .queries = queries, .keys = 100});
    inputs.mask = Array(ACL_INT8, {2, 1, 1, 100});
    for (int64_t key = 0; key < 27; ++key) {
      inputs.mask->Set(key, -128);
      inputs.mask->Set(199 - key, 1 + key);
    }
    ExpectTrains(BothPasses(queries == 1 ? inputs : WithDropout(inputs)));
  }
}

TEST_F(TrainingAttentionTest, WindowsAtTheirExtremes) {
  ref::AttentionInputs inputs = RandomInputs({.queries = 7, .keys = 9});
  // Mode 0 has none without a mask.
  ExpectTrains(BothPasses(inputs), {{"tokensBefore", 0}, {"tokensAfter", 0}});
  ExpectTrains(BothPasses(inputs),
               {{"sparseMode", 4}, {"tokensBefore", INT64_MAX}, {"tokensAfter", INT64_MAX}});
  inputs.mask = Array(ACL_BOOL, {1, 1}, {true});
  for (const char* side : {"tokensBefore", "tokensAfter"}) {
    ExpectTrains(BothPasses(inputs), {{"sparseMode", 4}, {"mask", nullptr}, {side, INT64_MIN}});
  }
}

TEST_F(TrainingAttentionTest, HiddenRowsGiveZerosAndHiddenKeysMayHoldAnything) {
  constexpr int64_t kKeys = 150;
  for (const int64_t queries : {2, 13}) {
    ref::AttentionInputs inputs = RandomInputs({.queries = queries, .keys = kKeys});
    inputs.mask = RandomWhole(ACL_UINT8, {queries, kKeys}, 0, 1);
    for (int64_t key = 0; key < kKeys; ++key) {
      inputs.mask->Set(kKeys + key, 1);
      if (key > 70 && key % 7 != 0) continue;
      for (int64_t row = 0; row < queries; ++row) inputs.mask->Set(row * kKeys + key, 1);
      inputs.key.Set(key * 16 + key % 16, kNan);
      inputs.value.Set(key * 16 + key % 16, key % 2 == 0 ? kNan : kInf);
    }
    ExpectTrains(BothPasses(queries == 2 ? inputs : WithDropout(inputs)));
  }
}

TEST_F(TrainingAttentionTest, KeysThatServeEveryBatchGetTheSumOfItsGradients) {
  ref::AttentionInputs inputs = RandomInputs({.kv_heads = 2});
  inputs.query = Random(ACL_FLOAT16, {3, 2, 4, 16});
  ExpectTrains(BothPasses(inputs, "SBH"));
}

TEST_F(TrainingAttentionTest, Empty) {
  for (const Sizes& sizes : {Sizes{.batches = 0}, Sizes{.queries = 0}, Sizes{.keys = 0}}) {
    ExpectTrains(BothPasses(WithDropout(RandomInputs(sizes))));
  }
}

TEST_F(TrainingAttentionTest, TheWorkspaceIsInProportionToTheOperands) {
  constexpr int64_t kTokens = 1 << 14;  // The scores would take 1 GiB, and a mask of bits 32 MiB.
  const Tensor heads = Blank(ACL_FLOAT16, {1, 1, 1, 1}).Expanded({1, 1, kTokens, 16});
  const auto written = [](aclDataType dtype, int64_t size) {
    return Blank(dtype, {1, 1, kTokens, size});
  };
  const auto workspace_of = [&](AttentionProblem pass, Changes changes) {
    for (const char* name : {"query", "key", "value"}) pass = pass.With(name, heads);
    for (const char* name : {"softmaxMax", "softmaxSum"})
      pass = pass.With(name, written(ACL_FLOAT, 8));
    for (const auto& [parameter, argument] : changes) pass = pass.With(parameter, argument);
    Call call(pass.op(), pass);
    Succeed(call.Plan());
    return call.workspace_size();
  };
  const auto [forward, backward] = BothPasses(WithDropout(RandomInputs({.heads = 1})));
  EXPECT_LT(workspace_of(forward, {{"out", written(ACL_FLOAT16, 16)}}), 1024);
  // On the host each of the three threads has float32 sums for the keys and values.
  EXPECT_LT(workspace_of(backward, {{"result", heads},
                                    {"gradResult", heads},
                                    {"gradQuery", written(ACL_FLOAT16, 16)},
                                    {"gradKey", written(ACL_FLOAT16, 16)},
                                    {"gradValue", written(ACL_FLOAT16, 16)}}),
            3 * kTokens * 32 * sizeof(float) + 1024);
}

TEST_F(TrainingAttentionTest, Refusals) {
  const auto passes =
      BothPasses(RandomInputs({.batches = 2, .heads = 4, .kv_heads = 2, .queries = 3}));
  const auto refused = [](const AttentionProblem& pass, const char* name, const Argument& argument,
                          std::string_view words) {
    ExpectRefused(pass.op(), pass.With(name, argument), {name, words});
  };
  const Tensor one = Blank(ACL_FLOAT16, {1});
  for (const AttentionProblem& pass : passes) {
    for (const char* name : {"scoreBias", "dropMask", "paddingMask", "queryRope", "keyRope",
                             "queryScale", "keyScale", "valueScale"}) {
      refused(pass, name, one, "not supported");
    }
    for (const char* name :
         {"prefixLengths", "queryLengths", "kvLengths", "queryStarts", "kvStarts"}) {
      refused(pass, name, Dims{3}, "not supported");
    }
    for (const double keep : {0.0, 1.5, double{kNan}}) refused(pass, "keepProb", keep, "above 0");
    refused(pass, "layout", "NTD", "NTD");
    refused(pass, "softmaxLayout", "same_as_input", "same_as_input");
    refused(pass, "sparseMode", 5, "5");
    refused(pass, "outType", 1, "only 0");
    refused(pass, "biasMode", 2, "2");
    refused(pass, "heads", 0, "positive");
    refused(pass, "key", Blank(ACL_FLOAT16, {2, 3, 5, 16}), "divide");
    refused(pass, "mask", Blank(ACL_BOOL, {2048, 2048}), "[2, 4, 3, 5]");
    refused(pass.With("sparseMode", 2), "mask", Blank(ACL_BOOL, {3, 5}), "[2048, 2048]");
    refused(pass, "softmaxSum", Blank(ACL_FLOAT, {2, 4, 3, 1}), "[2, 4, 3, 8]");
  }
  const auto& [forward, backward] = passes;
  refused(forward, "sink", one, "[4]");
  refused(forward, "softmaxOut", one, "not supported");
  for (const char* name : {"softmax", "sink", "gradScale", "resultScale", "gradQueryRope",
                           "gradKeyRope", "gradScoreBias", "gradSink"}) {
    refused(backward, name, one, "not supported");
  }
  for (const char* name : {"result", "gradResult", "gradQuery"}) {
    refused(backward, name, Blank(ACL_FLOAT16, {2, 4, 2, 16}), "[2, 4, 3, 16]");
  }
}

}  // namespace
}  // namespace harness
