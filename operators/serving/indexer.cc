// The indexer of sparse attention, which picks the keys that each query attends to.
#include <algorithm>
#include <cmath>
#include <span>

#include "level0/scatter_elements.h"
#include "level0/sort.h"
#include "operators/serving/choices.h"
#include "operators/serving/paged_cache.h"
#include "operators/serving/products.h"
#include "operators/serving/sequences.h"

namespace op {
namespace {

// Positions are int32, so this reaches every key.
constexpr Default kNoWindow = {"2147483647"};
constexpr Sample kOneKeyHead = {"[4,4,1,4]"};

enum IndexerLayout : uint8_t { kPaddedRows, kPackedRows, kPagedRows };

bool IsCausal(Named<int64_t> mode, std::initializer_list<Named<int64_t>> window) {
  Require(mode == 0 || mode == 3, mode.name, " is ", mode.value, ", not 0 or 3");
  for (const Named<int64_t>& tokens : window) {
    Require(tokens >= INT32_MAX, tokens.name, " is not supported, and must be at least ",
            INT32_MAX);
  }
  return mode == 3;
}

// The queries as [groups, rows], where those of a group have the same keys. Packed queries are each
// a group, since only the device knows their sequences.
struct Indexing {
  int64_t groups;
  int64_t rows;
  int64_t most_keys;
  // int64 that broadcast to [groups, rows, 1], and all but `position` to [groups, 1, 1].
  Tensor sequence;
  Tensor position;
  Tensor query_count;
  Tensor key_count;
  Tensor first_key;  // Among the tokens of keys that are not paged.
};

// `most` for each, if they are not given.
Tensor LengthsWithin(const Tensor& lengths, int64_t count, int64_t most) {
  if (lengths == nullptr) return Full(lengths, {count}, most, DataType::kInt64);
  ExpectShape(lengths, {count});
  const Tensor wide = Cast(lengths, DataType::kInt64);
  return Lower(l0op::Checked, wide, Either(wide<0, wide> most),
               "a sequence's length is negative or too great");
}

Indexing IndexingOf(const Tensor& query, const Tensor& key, const Tensor& weights,
                    const Tensor& query_lengths, const Tensor& key_lengths, const Tensor& tables,
                    int query_layout, int key_layout) {
  const bool is_packed = query_layout == kPackedRows;
  const bool is_paged = key_layout == kPagedRows;
  Require(is_paged || key_layout == query_layout, "keyLayout must be PA_BSND or queryLayout");
  ExpectRank(query, is_packed ? 3 : 4, is_packed ? 3 : 4);
  ExpectRank(key, is_paged ? 4 : query.rank(), is_paged ? 4 : query.rank());
  ExpectType(key, {query.dtype()});
  ExpectShape(weights, Shape(std::span(query.shape()).first(query.rank() - 1)));
  Require(key.length(-2) == 1 && key.length(-1) == query.length(-1) && key.num_elements() > 0,
          key.name, " has shape ", key.shape(), ", but must have tokens of one head of ",
          query.length(-1), ", like ", query.name);
  Require(!is_packed || (query_lengths != nullptr && query_lengths.length(0) > 0),
          query_lengths.name, " is null or empty, but layout TND needs it");
  Require(key_layout == kPaddedRows || key_lengths != nullptr, key_lengths.name,
          " is null, but layouts TND and PA_BSND need it");
  Require(is_paged == (tables != nullptr), tables.name,
          " must be given for PA_BSND, and only then");
  const int64_t count = (is_packed ? query_lengths : query).length(0);
  if (is_paged) ExpectShape(tables, {count, std::max<int64_t>(tables.length(1), 1)});
  if (key_layout == kPaddedRows) ExpectShape(key, {count, key.length(1), 1, key.length(3)});
  const int64_t most_keys =
      is_paged ? NumElements({tables.length(1), key.length(1)}) : key.length(-3);

  Tensor key_counts = LengthsWithin(key_lengths, count, most_keys);
  Tensor first_keys = Iota(query, count) * most_keys;
  if (key_layout == kPackedRows) {
    const Sequences keys = Sequences::EndingAt(key_counts);
    key_counts = keys.lengths();
    first_keys = Minimum(keys.starts(), most_keys - key_counts);
  }
  const int64_t groups = query.length(0);
  const auto column = [&](const Tensor& x) { return Reshape(x, {groups, 1, 1}); };
  if (!is_packed) {
    const int64_t rows = query.length(1);
    return {groups,
            rows,
            most_keys,
            Iota(query, groups, 0, 3),
            Iota(query, rows, 1, 3),
            column(LengthsWithin(query_lengths, count, rows)),
            column(key_counts),
            column(first_keys)};
  }
  const Sequences queries = Sequences::EndingAt(LengthsWithin(query_lengths, count, groups));
  const TokenPlaces places = queries.OfFirst(groups);
  const auto of_sequence = [&](const Tensor& x) { return column(Take(x, 0, places.sequence)); };
  return {groups,
          1,
          most_keys,
          column(places.sequence),
          column(places.position),
          of_sequence(queries.lengths()),
          of_sequence(key_counts),
          of_sequence(first_keys)};
}

Tensor KeyTokens(const Tensor& key) {
  return Reshape(key, {key.num_elements() / key.length(-1), key.length(-1)});
}

// As [groups, most_keys, size]. Those past a sequence's end hold anything.
Tensor KeysOfGroups(const Indexing& in, const Tensor& key, const Tensor& tables) {
  const Shape shape = {in.groups, in.most_keys, key.length(-1)};
  if (tables == nullptr && key.rank() == 4) return Reshape(key, shape);
  const Tensor position = Iota(key, in.most_keys, 1, 3);
  const Tensor is_inside = position < in.key_count;
  if (tables == nullptr) {
    return Reshape(Take(KeyTokens(key), 0, Where(is_inside, in.first_key + position, 0)), shape);
  }
  const PagedCache cache(key, 1);
  const Tensor passed = WholeBlocks(position, cache.block_size());
  const Tensor block = Cast(
      Take(Reshape(tables, {tables.num_elements()}), 0, in.sequence * tables.length(1) + passed),
      DataType::kInt64);
  const Tensor slot = Where(is_inside, (block - passed) * cache.block_size() + position, 0);
  const Tensor is_bad = Both(is_inside, Either(block < 0, block >= cache.block_count()));
  const Tensor slots = Lower(l0op::Checked, slot, is_bad, "a block is outside the cache");
  return Reshape(cache.Load(Reshape(slots, {slots.num_elements()})), shape);
}

// `x` with `filler` after it along its last axis, up to this length.
Tensor FilledUpTo(const Tensor& x, int64_t length, const Scalar& filler) {
  if (length == x.length(-1)) return x;
  const Tensor position = Iota(x, length);
  return Where(position < x.length(-1), Take(x, -1, Minimum(position, x.length(-1) - 1)), filler);
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    aclnnLightningIndexer, "aclnn_lightning_indexer.h",
    "for each query, the positions of the count keys with the highest sum over heads of weights * "
    "relu(query @ key), and then -1. sparseMode 3 is causal, from the sequences' ends. With "
    "writesValues, values gets the sums, and then -inf",
    (Input, query, kProductTypes, Rank(3, 4), Sample("[4,4,4,4]")),
    (Input, key, kProductTypes, Rank(3, 4), kOneKeyHead),
    (Input, weights, kProductTypes, Sample("[4,4,4]")),
    (OptionalInput, queryLengths, kIndexTypes, Rank(1)),
    (OptionalInput, keyLengths, kIndexTypes, Rank(1)),
    (OptionalInput, blockTables, kIndexTypes, Rank(2)),
    (Text, queryLayout, Default("'BSND'"), Sample("BSND")),
    (Text, keyLayout, Default("'BSND'"), Sample("BSND")),
    (Int, count, Default("2048"), Sample("3")), (Int, sparseMode, Default("3")),
    (Int, preTokens, kNoWindow), (Int, nextTokens, kNoWindow),
    (Bool, writesValues, Default("True")), (Output, indices, kSameType), (OptionalOutput, values)) {
  const bool is_causal = IsCausal(sparseMode, {preTokens, nextTokens});
  ExpectWithin(count, 1, INT32_MAX);
  const Indexing in = IndexingOf(query, key, weights, queryLengths, keyLengths, blockTables,
                                 Chosen(queryLayout, {"BSND", "TND"}),
                                 Chosen(keyLayout, {"BSND", "TND", "PA_BSND"}));
  ExpectIndexType({DataType::kInt32, indices.name}, in.most_keys);
  const int64_t heads = query.length(-2);
  const Tensor dots = WideProduct(Reshape(query, {in.groups, in.rows * heads, query.length(-1)}),
                                  Mirrored(KeysOfGroups(in, key, blockTables)));
  const Tensor terms = Relu(Reshape(dots, {in.groups, in.rows, heads, in.most_keys})) *
                       Cast(Reshape(weights, {in.groups, in.rows, heads, 1}), DataType::kFloat32);
  const Tensor later = in.query_count - 1 - in.position;
  const Tensor seen = Where(later < 0, 0, is_causal ? in.key_count - later : in.key_count);
  const Tensor scores = Where(Iota(key, in.most_keys) < seen, Sum(terms, 2, false), -HUGE_VAL);
  const auto [best, positions] =
      Lower(l0op::TopK, scores, std::min(count.value, in.most_keys), -1, true, DataType::kInt32);
  Shape shape = query.shape();
  shape[shape.size() - 2] = 1;
  shape.back() = count;
  Set(indices, Reshape(FilledUpTo(Where(positions < seen, positions, -1), count, -1), shape));
  if (writesValues) Set(values, Reshape(FilledUpTo(best, count, -HUGE_VAL), shape), query.dtype());
}

OPZ_STATELESS_OPERATOR(
    aclnnLightningIndexerGrad, "aclnn_lightning_indexer_grad.h",
    "the gradients of aclnnLightningIndexer's values at indices, of which a negative one has no "
    "part. headCount must be 0 or the query's, and the result is always deterministic",
    (Input, query, kProductTypes, Rank(3, 4), Sample("[4,4,4,4]")),
    (Input, key, kProductTypes, Rank(3, 4), kOneKeyHead), (Input, grad, kProductTypes, kOneKeyHead),
    (Input, indices, kIndexTypes, Rank(2, 4), kOneKeyHead),
    (Input, weights, kProductTypes, Sample("[4,4,4]")),
    (OptionalInput, queryLengths, kIndexTypes, Rank(1)),
    (OptionalInput, keyLengths, kIndexTypes, Rank(1)), (Int, headCount, Default("0"), kKeywordOnly),
    (Text, layout, Default("'BSND'"), Sample("BSND")), (Int, sparseMode, Default("3")),
    (Int, preTokens, kNoWindow), (Int, nextTokens, kNoWindow), (Bool, deterministic),
    (Output, dquery), (Output, dkey), (Output, dweights)) {
  IsCausal(sparseMode, {preTokens, nextTokens});
  const int chosen = Chosen(layout, {"BSND", "TND"});
  const Indexing in = IndexingOf(query, key, weights, queryLengths, keyLengths, {nullptr, executor},
                                 chosen, chosen);
  const int64_t heads = query.length(-2);
  const int64_t size = query.length(-1);
  const int64_t count = indices.length(-1);
  Require(headCount == 0 || headCount == heads, "headCount is ", headCount.value, ", not 0 or ",
          heads);
  Shape shape = weights.shape();
  shape.back() = count;
  if (indices.rank() == query.rank()) shape.insert(shape.size() - 1, 1);
  for (const Tensor& each : {indices, grad}) ExpectShape(each, shape);

  const int64_t tokens = in.groups * in.rows;
  const Tensor at = Cast(Reshape(indices, {in.groups, in.rows, count}), DataType::kInt64);
  const Tensor is_given = Both(at >= 0, in.position < in.query_count);
  const Tensor counts = Lower(l0op::Checked, is_given, Both(is_given, at >= in.key_count),
                              "an index is past the end of its sequence");
  const Tensor rows = Reshape(Where(counts, in.first_key + at, 0), {tokens, count});
  const Tensor is_counted = Reshape(counts, {tokens, count, 1});
  const Tensor keys = Where(is_counted, Take(KeyTokens(key), 0, rows), 0);
  const Tensor queries = Reshape(query, {tokens, heads, size});
  const Tensor slopes =
      Where(is_counted, Cast(Reshape(grad, {tokens, count, 1}), DataType::kFloat32), 0);
  const Tensor dots = WideProduct(keys, Mirrored(queries));
  const Tensor factors = Cast(Reshape(weights, {tokens, 1, heads}), DataType::kFloat32);
  const Tensor of_dots = Where(Both(is_counted, dots >= 0), slopes * factors, 0);
  const Tensor of_query = WideProduct(Mirrored(of_dots), keys);
  const Tensor of_keys = Where(is_counted, WideProduct(of_dots, queries), 0);
  const Tensor of_key =
      Lower(l0op::ScatterSlices, Full(key, KeyTokens(key).shape(), 0, DataType::kFloat32), 0,
            Reshape(rows, {rows.num_elements()}), Reshape(of_keys, {rows.num_elements(), size}),
            l0op::ScatterCombine::kAdd, false);
  Set(dquery, Reshape(of_query, query.shape()), query.dtype());
  Set(dkey, Reshape(of_key, key.shape()), key.dtype());
  Set(dweights, Reshape(Sum(Where(is_counted, Relu(dots) * slopes, 0), 1), weights.shape()),
      weights.dtype());
}

}  // namespace op
