// Batches of different lengths: padded, packed and paged. The reference sees them through a mask.
#pragma once

#include <numeric>

#include "tests/cases/attention/problem.h"

namespace harness {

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
inline void SpoilPadding(Array& x, const Dims& lengths) {
  ref::ForEachIndex(x.shape(), [&](const Dims& index, int64_t at) {
    if (index[2] >= lengths[index[0]]) x.Set(at, kNan);
  });
}

inline ref::AttentionInputs Padded(const Batches& batches, Sizes sizes) {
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

inline Dims EndsOf(Dims lengths) {
  std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
  return lengths;
}

// As one batch, with some tokens left over at the end.
inline ref::AttentionInputs Packed(const Batches& batches, Sizes sizes, int64_t spare) {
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

inline Array WithoutBatch(const Array& bsnd) {
  return bsnd.Reshaped({bsnd.shape().begin() + 1, bsnd.shape().end()});
}

inline Tensor InTnd(const Array& bnsd) { return In(WithoutBatch(InLayout(bnsd, "BSND"))); }

inline AttentionProblem PackedInference(const Batches& batches,
                                        const ref::AttentionInputs& inputs) {
  return batches.Given(AttentionProblem(inputs), EndsOf(batches.queries), EndsOf(batches.keys))
      .WithoutLse()
      .With("layout", "TND")
      .With("query", InTnd(inputs.query))
      .With("keys", TensorList{InTnd(inputs.key)})
      .With("values", TensorList{InTnd(inputs.value)})
      .With("out", Out(WithoutBatch(ref::Attention(inputs, "BSND").out)));
}

inline AttentionProblem PackedBackward(const Batches& batches, const ref::AttentionInputs& inputs) {
  const ref::Attended forward = ref::Attention(inputs);
  const Array grad = Random(forward.out.dtype(), forward.out.shape());
  const ref::AttentionGradients wanted = ref::AttentionGrad(inputs, forward.out, grad, "BSND");
  return batches
      .Given(AttentionProblem::Backward(inputs), EndsOf(batches.queries), EndsOf(batches.keys))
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
}

}  // namespace harness
