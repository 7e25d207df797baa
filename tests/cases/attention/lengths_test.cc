// Batches of different lengths: padded, packed and paged. The reference sees them through a mask.
#include <algorithm>
#include <numeric>

#include "tests/cases/attention/problem.h"

namespace harness {
namespace {

using AttentionLengthsTest = DeviceTest;

struct Batches {
  Dims queries, keys;
  int sparse_mode = 0;
  int64_t before = INT32_MAX, after = INT32_MAX;

  int64_t size() const { return std::ssize(queries); }
  bool Sees(int64_t batch, int64_t query, int64_t key) const {
    if (query < 0 || query >= queries[batch] || key < 0 || key >= keys[batch]) return false;
    const int64_t ahead = key - query - (sparse_mode >= 3 ? keys[batch] - queries[batch] : 0);
    return sparse_mode == 0 || (sparse_mode == 4 ? ahead <= after && -ahead <= before : ahead <= 0);
  }
  AttentionProblem Given(const AttentionProblem& problem, const Dims& query_lengths,
                         const Dims& kv_lengths) const {
    return problem.With("mask", nullptr)
        .With("queryLengths", query_lengths)
        .With("kvLengths", kv_lengths)
        .With("sparseMode", sparse_mode)
        .With("tokensBefore", before)
        .With("tokensAfter", after);
  }
};

// What a batch does not have is NaN.
void SpoilPadding(Array& x, const Dims& lengths) {
  ref::ForEachIndex(x.shape(), [&](const Dims& index, int64_t at) {
    if (index[2] >= lengths[index[0]]) x.Set(at, kNan);
  });
}

ref::AttentionInputs Padded(const Batches& batches, Sizes sizes) {
  sizes.batches = batches.size();
  ref::AttentionInputs inputs = RandomInputs(sizes);
  Array mask(ACL_BOOL, {sizes.batches, 1, sizes.queries, sizes.keys});
  ref::ForEachIndex(mask.shape(), [&](const Dims& index, int64_t at) {
    mask.Set(at, !batches.Sees(index[0], index[2], index[3]));
  });
  inputs.mask = mask;
  SpoilPadding(inputs.query, batches.queries);
  SpoilPadding(inputs.key, batches.keys);
  SpoilPadding(inputs.value, batches.keys);
  return inputs;
}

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

// A cache whose pages are in falling order, with NaN in its first.
struct Pages {
  Pages(const Batches& batches, int64_t keys, int64_t size)
      : size(size), table(ACL_INT32, {batches.size(), keys / size}) {
    ref::ForEachIndex(table.shape(), [&](const Dims& index, int64_t at) {
      table.Set(at, index[1] * size < batches.keys[index[0]] ? table.size() - at : -1);
    });
  }

  Tensor Holding(const Array& x, const char* layout) const {
    const Dims& shape = x.shape();
    Array cache(x.dtype(), {table.size() + 1, shape[1], size, shape[3]}, {kNan});
    ref::ForEachIndex(shape, [&](const Dims& index, int64_t at) {
      const int64_t page = table.size() - index[0] * table.shape()[1] - index[2] / size;
      cache.Copy(ref::Flatten({page, index[1], index[2] % size, index[3]}, cache.shape()), x, at);
    });
    return In(InLayout(cache, layout));
  }

  AttentionProblem Given(const AttentionProblem& problem, const ref::AttentionInputs& inputs,
                         const char* layout) const {
    return problem.With("blockTable", In(table, kGapped))
        .With("blockSize", size)
        .With("keys", TensorList{Holding(inputs.key, layout)})
        .With("values", TensorList{Holding(inputs.value, layout)});
  }

  int64_t size;
  Array table;
};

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

Dims EndsOf(Dims lengths) {
  std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
  return lengths;
}

// As one batch, with some tokens left over at the end.
ref::AttentionInputs Packed(const Batches& batches, Sizes sizes, int64_t spare) {
  const Dims query_ends = EndsOf(batches.queries);
  const Dims key_ends = EndsOf(batches.keys);
  sizes.queries = query_ends.back() + spare;
  sizes.keys = key_ends.back() + spare;
  ref::AttentionInputs inputs = RandomInputs(sizes);
  Array mask(ACL_BOOL, {sizes.queries, sizes.keys}, {true});
  ref::ForEachIndex({batches.size(), sizes.queries, sizes.keys}, [&](const Dims& index, int64_t) {
    const int64_t batch = index[0];
    if (batches.Sees(batch, index[1] - query_ends[batch] + batches.queries[batch],
                     index[2] - key_ends[batch] + batches.keys[batch])) {
      mask.Set(index[1] * sizes.keys + index[2], false);
    }
  });
  inputs.mask = mask;
  return inputs;
}

Array WithoutBatch(const Array& bsnd) {
  return bsnd.Reshaped({bsnd.shape().begin() + 1, bsnd.shape().end()});
}

Tensor InTnd(const Array& bnsd) { return In(WithoutBatch(InLayout(bnsd, "BSND"))); }

const Batches kPackedBatches[] = {{{70, 0, 3, 2}, {70, 5, 300, 0}, 3},
                                  {{1, 2, 0, 2}, {9, 260, 0, 1}, 4, 5, 0},
                                  {{33, 66}, {80, 20}, 2}};

TEST_F(AttentionLengthsTest, PackedBatchesSeeOnlyThemselves) {
  for (int64_t spare = 0; const Batches& batches : kPackedBatches) {
    const ref::AttentionInputs inputs = Packed(batches, {.heads = 4, .kv_heads = 2}, spare++);
    ExpectRuns(
        AttentionOperator(),
        batches.Given(AttentionProblem(inputs), EndsOf(batches.queries), EndsOf(batches.keys))
            .WithoutLse()
            .With("layout", "TND")
            .With("query", InTnd(inputs.query))
            .With("keys", TensorList{InTnd(inputs.key)})
            .With("values", TensorList{InTnd(inputs.value)})
            .With("out", Out(WithoutBatch(ref::Attention(inputs, "BSND").out))));
  }
}

TEST_F(AttentionLengthsTest, PackedBatchesHaveTheirOwnGradients) {
  for (int64_t spare = 0; const Batches& batches : kPackedBatches) {
    const ref::AttentionInputs inputs =
        Packed(batches, {.heads = 2, .kv_heads = 1 + spare % 2, .value_size = 24}, spare);
    ++spare;
    const ref::Attended forward = ref::Attention(inputs);
    const Array grad = Random(forward.out.dtype(), forward.out.shape());
    const ref::AttentionGradients wanted = ref::AttentionGrad(inputs, forward.out, grad, "BSND");
    const AttentionProblem problem = batches
                                         .Given(AttentionProblem::Backward(inputs),
                                                EndsOf(batches.queries), EndsOf(batches.keys))
                                         .With("layout", "TND")
                                         .With("softmaxLayout", "same_as_input")
                                         .With("query", InTnd(inputs.query))
                                         .With("key", InTnd(inputs.key))
                                         .With("value", InTnd(inputs.value))
                                         .With("result", InTnd(forward.out))
                                         .With("gradResult", InTnd(grad))
                                         .With("softmaxMax", InTnd(forward.maxima))
                                         .With("softmaxSum", InTnd(forward.totals))
                                         .With("gradQuery", Out(WithoutBatch(wanted.query)))
                                         .With("gradKey", Out(WithoutBatch(wanted.key)))
                                         .With("gradValue", Out(WithoutBatch(wanted.value)));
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
