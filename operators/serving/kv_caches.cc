// Moving keys and values into and out of paged caches.
#include <algorithm>
#include <array>
#include <span>

#include "operators/serving/choices.h"
#include "operators/serving/paged_cache.h"
#include "operators/serving/sequences.h"

namespace op {
namespace {

// The caches of `key` and `value`, which are checked against them.
std::array<PagedCache, 2> CachesFor(const Tensor& key, const Tensor& value, const Tensor& key_cache,
                                    const Tensor& value_cache, Word mode) {
  const bool is_chunked = *mode != '\0' && Chosen(mode, {"Norm", "PA_NZ"}) == 1;
  const auto cache_for = [&](const Tensor& tokens, const Tensor& tensor) {
    const PagedCache cache(tensor, is_chunked ? 2 : 1);
    ExpectType(tokens, {tensor.dtype()});
    const bool fits =
        is_chunked ? NumElements(Shape(std::span(tokens.shape()).subspan(1))) == cache.token_size()
                   : tokens.shape() == cache.TokensShape(tokens.length(0));
    Require(fits, tokens.name, " has shape ", tokens.shape(), ", which does not fit ", tensor.name,
            " of shape ", tensor.shape(), " in ", mode.name, is_chunked ? " PA_NZ" : " Norm");
    return cache;
  };
  const PagedCache keys = cache_for(key, key_cache);
  const PagedCache values = cache_for(value, value_cache);
  Require(value.length(0) == key.length(0), value.name, " has ", value.length(0), " tokens, but ",
          key.name, " has ", key.length(0));
  Require(values.block_count() == keys.block_count() && values.block_size() == keys.block_size(),
          value_cache.name, " has shape ", value_cache.shape(), ", with other blocks than ",
          key_cache.name, " of shape ", key_cache.shape());
  return {keys, values};
}

void ExpectOnly(IntList list, int64_t entry) {
  Require(
      list == nullptr || std::ranges::all_of(list->values, [&](int64_t n) { return n == entry; }),
      list.name, " is not supported, and must be null or hold only ", entry);
}

// The slot of each of `count` tokens, and whether the sequences reach that token.
std::array<Tensor, 2> SlotsOfSequences(const PagedCache& cache, const Tensor& tables,
                                       const Sequences& sequences, const Tensor& offsets,
                                       int64_t count) {
  const auto [is_reached, sequence, position] = sequences.OfFirst(count);
  const Tensor passed = WholeBlocks(position, cache.block_size());
  const Tensor first = offsets != nullptr
                           ? WholeBlocks(Take(offsets, 0, sequence), cache.block_size())
                           : Full(tables, {}, 0, DataType::kInt64);
  const int64_t width = tables.length(1);
  const Tensor is_listed = Both(first >= 0, passed < width - first);
  const Tensor entry = Where(is_listed, sequence * width + first + passed, 0);
  const Tensor block =
      Cast(Take(Reshape(tables, {tables.num_elements()}), 0, entry), DataType::kInt64);
  const Tensor is_bad = Where(is_listed, block >= cache.block_count(), true);
  const Tensor slot =
      Where(Both(is_reached, block >= 0), (block - passed) * cache.block_size() + position, -1);
  const char* fault = "a sequence runs past its block table, or a block is past the cache's end";
  return {Lower(l0op::Checked, slot + 1, Both(is_reached, is_bad), fault) - 1, is_reached};
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    (aclnnScatterPaKvCache, Python("scatter_pa_kv_cache_")), "aclnn_scatter_pa_kv_cache.h",
    "puts each token of key and value in its slot, unless that is negative. A cache is [blocks, "
    "slots, heads, size] in cacheMode Norm or none, and [blocks, chunks, slots, chunk] in PA_NZ. "
    "Nothing is compressed",
    (Input, key, kRealNumberTypes, Rank(2, 3), Sample("[4,4,4]")),
    (InOut, keyCache, kRealNumberTypes, Rank(4)), (Input, slots, kIndexTypes, Rank(1)),
    (Input, value, kRealNumberTypes, Rank(2, 3), Sample("[4,4,4]")),
    (InOut, valueCache, kRealNumberTypes, Rank(4)), (OptionalInput, compressLens, kKeywordOnly),
    (OptionalInput, compressSeqOffsets, kKeywordOnly), (OptionalInput, seqLens, kKeywordOnly),
    (Text, cacheMode, Default("''"), Sample("Norm")),
    (Text, scatterMode, Default("''"), kKeywordOnly, Sample("None")),
    (OptionalIntArray, strides, kKeywordOnly), (OptionalIntArray, offsets, kKeywordOnly)) {
  RefuseUnlessNull({compressLens, compressSeqOffsets, seqLens});
  if (*scatterMode != '\0') Chosen(scatterMode, {"None"});
  ExpectOnly(strides, 1);
  ExpectOnly(offsets, 0);
  const auto [keys, values] = CachesFor(key, value, keyCache, valueCache, cacheMode);
  ExpectShape(slots, {key.length(0)});
  const Tensor checked = keys.CheckedSlots(slots);
  keys.Store(checked, key);
  values.Store(checked, value);
}

OPZ_STATELESS_OPERATOR(
    (aclnnGatherPaKvCache, Python("gather_pa_kv_cache_")), "aclnn_gather_pa_kv_cache.h",
    "copies each sequence's tokens from its blocks to key and value, one sequence after another "
    "and as far as they fit. It starts at the block that holds its offset, and a negative block "
    "gives zeros. Cumulative lengths have one more entry, their start",
    (Input, keyCache, kRealNumberTypes, Rank(4)), (Input, valueCache, kRealNumberTypes, Rank(4)),
    (Input, blockTables, kIndexTypes, Rank(2)),
    (Input, seqLens, kIndexTypes, Rank(1), Sample("ones")),
    (InOut, key, kRealNumberTypes, Rank(2, 3), Sample("[4,4,4]")),
    (InOut, value, kRealNumberTypes, Rank(2, 3), Sample("[4,4,4]")),
    (OptionalInput, seqOffset, kIndexTypes, Rank(1)),
    (Text, cacheMode, Default("''"), Sample("Norm")), (Bool, isCumulative, Sample("0"))) {
  const auto [keys, values] = CachesFor(key, value, keyCache, valueCache, cacheMode);
  const int64_t sequences = blockTables.length(0);
  ExpectShape(seqLens, {sequences + (isCumulative ? 1 : 0)});
  ExpectShape(seqOffset, {sequences});
  if (sequences == 0 || key.length(0) == 0) return;
  Require(blockTables.length(1) > 0, "blockTables has shape ", blockTables.shape(),
          ", with no block");
  Tensor lengths = Cast(seqLens, DataType::kInt64);
  if (isCumulative) lengths = Slice(lengths, 0, 1, sequences) - Slice(lengths, 0, 0, sequences);
  const auto [slots, is_reached] =
      SlotsOfSequences(keys, blockTables, Sequences(lengths), seqOffset, key.length(0));
  const auto fill = [&](const Output& out, const PagedCache& cache) {
    Shape column = Shape::Filled(out.rank(), 1);
    column[0] = out.length(0);
    Write(out, Where(Reshape(is_reached, column), Reshape(cache.Load(slots), out.shape()), out));
  };
  fill(key, keys);
  fill(value, values);
}

}  // namespace op
