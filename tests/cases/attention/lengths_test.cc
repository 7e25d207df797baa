#include "tests/cases/attention/lengths.h"

namespace harness {
namespace {

using AttentionLengthsTest = DeviceTest;

TEST_F(AttentionLengthsTest, PaddingIsHiddenInEveryMode) {
  for (const int mode : {0, 2, 3, 4}) {
    for (const int64_t queries : {3, 40}) {
      const Batches batches = {{queries, 0, 2, 1}, {300, 7, 0, 65}, mode, 20, 1};
      const AttentionProblem problem(
          Padded(batches, {.heads = 4, .kv_heads = 2, .queries = queries, .keys = 300}),
          mode % 2 == 0 ? "BSH" : "BNSD");
      ExpectRuns(AttentionOperator(),
                 (mode == 0 ? Batches{} : batches).Given(problem, batches.queries, batches.keys));
    }
  }
}

TEST_F(AttentionLengthsTest, PagesOfAnySizeInEitherLayout) {
  for (const int64_t size : {1, 5, 16, 160}) {
    for (const int64_t queries : {1, 35}) {
      const Batches batches = {{queries, 1, queries}, {290, 0, 41}, 3};
      const ref::AttentionInputs inputs = Padded(
          batches, {.heads = 4, .kv_heads = 2, .queries = queries, .keys = 320, .key_size = 48});
      const AttentionProblem problem =
          batches.Given(AttentionProblem(inputs), batches.queries, batches.keys);
      ExpectRuns(AttentionOperator(),
                 Pages(batches, 320, size).Given(problem, inputs, size % 2 == 0 ? "BSH" : "BNSD"));
    }
  }
}

TEST_F(AttentionLengthsTest, ABadPageIsReportedOnlyIfAKeyInItIsSeen) {
  for (const int64_t queries : {1, 13}) {
    const Batches batches = {{queries}, {6}};
    ref::AttentionInputs inputs = Padded(batches, {.queries = queries, .keys = 12});
    Pages pages(batches, 12, 3);
    pages.table.Set(2, INT32_MAX);
    const AttentionProblem masked = pages.Given(AttentionProblem(inputs), inputs, "BSH");
    ExpectRuns(AttentionOperator(), masked);
    ExpectFault(AttentionOperator(),
                masked.WithoutLse()
                    .With("mask", nullptr)
                    .With("out", Out(ref::Attention(inputs, "BSND").out.Unspecified())),
                {"page is out of range"});
  }
}

const Batches kPackedBatches[] = {{{70, 0, 3, 2}, {70, 5, 300, 0}, 3},
                                  {{1, 2, 0, 2}, {9, 260, 0, 1}, 4, 5, 0},
                                  {{33, 66}, {80, 20}, 2}};

TEST_F(AttentionLengthsTest, PackedBatchesSeeOnlyThemselves) {
  for (int64_t spare = 0; const Batches& batches : kPackedBatches) {
    const ref::AttentionInputs inputs = Packed(batches, {.heads = 4, .kv_heads = 2}, spare++);
    ExpectRuns(AttentionOperator(), PackedInference(batches, inputs));
  }
}

TEST_F(AttentionLengthsTest, PackedBatchesHaveTheirOwnGradients) {
  for (int64_t spare = 0; const Batches& batches : kPackedBatches) {
    const ref::AttentionInputs inputs =
        Packed(batches, {.heads = 2, .kv_heads = 1 + spare % 2, .value_size = 24}, spare);
    ++spare;
    const AttentionProblem problem = PackedBackward(batches, inputs);
    ExpectRuns(problem.op(), problem);
  }
}

TEST_F(AttentionLengthsTest, Refusals) {
  const Batches batches = {{3, 3}, {4, 2}};
  const ref::AttentionInputs inputs = Padded(batches, {.queries = 3, .keys = 4});
  const AttentionProblem padded = batches.Given(AttentionProblem(inputs), {}, batches.keys);
  const auto refused = [](const AttentionProblem& problem, const char* name,
                          const Argument& argument, std::string_view words) {
    ExpectRefused(problem.op(), problem.With(name, argument), {name, words});
  };
  refused(padded, "kvLengths", Dims{4, 5}, "there are 4");
  refused(padded, "queryLengths", Dims{-1}, "-1");
  refused(padded, "sparseMode", 5, "5");
  refused(padded.With("sparseMode", 3), "mask", Blank(ACL_BOOL, {3, 4}), "[2048, 2048]");

  const AttentionProblem paged = Pages(batches, 4, 2).Given(padded, inputs, "BSH");
  refused(paged, "blockSize", 4, "pages of 2");
  refused(paged, "blockTable", Blank(ACL_INT32, {1, 2}), "2 batches");
  refused(paged, "blockTable", Blank(ACL_INT32, {4}), "rank");
  refused(paged.With("blockTable", Blank(ACL_INT32, {2, 1})), "kvLengths", Dims{3}, "there are 2");
  ExpectTypeRefused(paged.op(), paged.With("blockTable", Blank(ACL_INT64, {2, 2})), {"blockTable"});

  const AttentionProblem step = paged.With("query", Blank(ACL_FLOAT16, {2, 1, 2, 16}));
  refused(step, "mask", Blank(ACL_BOOL, {3, 4}), "[2, 2, 1, 4]");
  refused(padded, "blockSize", -7, "negative");

  const TensorList tokens = {Blank(ACL_FLOAT16, {6, 1, 16})};
  const AttentionProblem packed = batches.Given(padded, {3, 6}, {4, 6})
                                      .With("layout", "TND")
                                      .With("query", Blank(ACL_FLOAT16, {6, 2, 16}))
                                      .With("keys", tokens)
                                      .With("values", tokens);
  refused(packed, "queryLengths", nullptr, "TND needs it");
  refused(packed, "queryLengths", Dims{4, 3}, "running sums");
  refused(packed, "kvLengths", Dims{4, 7}, "running sums");
  refused(packed, "kvLengths", Dims{6}, "2 batches");
}

}  // namespace
}  // namespace harness
