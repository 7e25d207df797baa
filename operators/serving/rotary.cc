// Rotary position embeddings.
#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "level0/matmul.h"
#include "operators/serving/choices.h"
#include "operators/serving/products.h"
#include "operators/serving/rotation.h"

namespace op {
namespace {

constexpr Rank kRotaryRanks(1, kMaxRank - 1);

void Embed(const Tensor& x, const Tensor& cos, const Tensor& sin, Named<int64_t> mode,
           const Output& out) {
  ExpectWithin(mode, kHalves, kNeighboursToHalves);
  const DataType dtype = PromotedFor(out, {x, cos, sin});
  Rotate(Shaped(out, x.shape(), dtype), x, cos, sin, mode, dtype);
}

// Sets the gradient of a table that was broadcast to the shape of `terms`.
void SetTableGradient(const Output& out, const Tensor& table, const Tensor& terms) {
  Dims axes;
  for (int axis = 0, missing = terms.rank() - table.rank(); axis < terms.rank(); ++axis) {
    if (axis < missing || table.length(axis - missing) != terms.length(axis)) axes.push_back(axis);
  }
  Set(out, Reshape(SumOver(terms, axes), table.shape()), table.dtype());
}

void RotateInPlace(const Output& query, const Output& key, const Tensor& cos, const Tensor& sin,
                   Named<int64_t> layout, RotaryMode mode) {
  constexpr int64_t kPackedLayout = 4;
  ExpectWithin(layout, 1, kPackedLayout);
  const int rank = layout == kPackedLayout ? 3 : 4;
  for (const Tensor& each : std::initializer_list<Tensor>{query, key, cos, sin}) {
    Require(each.rank() == rank, each.name, " has shape ", each.shape(), ", but layout ",
            layout.value, " has rank ", rank);
  }
  for (const Output& x : {query, key}) Rotate(x, x, cos, sin, mode, ResultType({x, cos, sin}));
}

// For each token, the cosines and the sines of its positions, as [tokens, 1, pairs].
std::array<Tensor, 2> CachedAngles(const Tensor& positions, const Tensor& cache, IntList sections,
                                   bool alternates) {
  Require(cache.length(1) % 2 == 0, cache.name, " has shape ", cache.shape(),
          ", whose last length is odd");
  const int64_t pairs = cache.length(1) / 2;
  const int64_t tokens = positions.length(-1);
  const std::span<const int64_t> lengths = sections->values;
  const auto fits = [&](int64_t length) { return length >= 0 && length <= pairs; };
  const int64_t rows = positions.rank() == 2 ? positions.length(0) : 1;
  if (positions.rank() == 2) {
    Require(std::ssize(lengths) == rows && rows > 0 && std::ranges::all_of(lengths, fits) &&
                std::reduce(lengths.begin(), lengths.end()) == pairs,
            sections.name, " is ", ListOf{lengths}, ", but must have a length for each of the ",
            rows, " rows of ", positions.name, ", and add up to ", pairs);
    Require(!alternates || rows == 3, "cacheMode 1 takes 3 sections, but ", sections.name, " has ",
            rows);
  }
  const auto alternate = [](const Expr& pair, const Param& row, const Param& end) {
    return (pair % 3 == row) & (pair < end);
  };
  const Tensor pair = Iota(cache, pairs);
  const auto from = [&](int64_t column) {
    const auto of_row = [&](int64_t row) {
      const Tensor at = positions.rank() == 2 ? Slice(positions, 0, row, 1) : positions;
      return Take(Slice(cache, 1, column, pairs), 0, Reshape(at, {tokens, 1}), false);
    };
    Tensor table = of_row(0);
    for (int64_t row = 1, start = 0; row < rows; ++row) {
      start += lengths[row - 1];
      const Tensor is_from_row = alternates
                                     ? Map("AlternateSection", alternate, pair, row, 3 * lengths[1])
                                     : pair >= start;
      table = Where(is_from_row, of_row(row), table);
    }
    return table;
  };
  return {from(0), from(pairs)};
}

void RotateByCache(const Tensor& positions, const std::array<Tensor, 2>& inputs,
                   const Tensor& cache, IntList sections, Named<int64_t> head_size, bool is_neox,
                   bool alternates, const std::array<Output, 2>& outputs) {
  const int64_t width = cache.length(1);
  Require(head_size > 0 && head_size >= width, head_size.name, " is ", head_size.value,
          ", but must be above 0, and at least the last length of ", cache.name, ", ", width);
  const auto [cos, sin] = CachedAngles(positions, cache, sections, alternates);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i];
    ExpectType(x, {cache.dtype()});
    Require(x.length(0) == positions.length(-1) && x.length(1) % head_size == 0, x.name,
            " has shape ", x.shape(), ", but must have whole heads of ", head_size.value,
            " for each of ", positions.length(-1), " positions");
    const Shape shape = {x.length(0), x.length(1) / head_size, head_size};
    const Tensor heads = Reshape(x, shape);
    const Tensor turning = Slice(heads, -1, 0, width);
    const Tensor rest = Slice(heads, -1, width, head_size - width);
    const Tensor out = View(Shaped(outputs[i], x.shape(), x.dtype()), shape);
    const Pairing pairing(turning, is_neox ? kHalves : kNeighbours, x.dtype());
    pairing.WriteAfter(Narrow(out, -1, 0, width),
                       Turned(pairing.Before(turning), pairing.Shared(cos), pairing.Shared(sin)));
    Write(Narrow(out, -1, width, head_size - width), rest);
  }
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    aclnnRotaryPositionEmbedding, "aclnn_rotary_position_embedding.h",
    "x * cos + rot(x) * sin, where rot turns each pair (a, b) of the last axis into (-b, a). Mode "
    "0 pairs the two halves, 1 neighbours, and 2 the quarters within each half; 3 is 0 after "
    "moving the even elements to the first half",
    (Input, x, kFloatTypes, kRotaryRanks), (Input, cos, kFloatTypes), (Input, sin, kFloatTypes),
    (Int, mode, Default("0")), (ConstOutput, out)) {
  Embed(x, cos, sin, mode, out);
}

OPZ_STATELESS_OPERATOR(aclnnRotaryPositionEmbeddingV2, "aclnn_rotary_position_embedding_v2.h",
                       "aclnnRotaryPositionEmbedding, where rot(x) is x @ rotate if that is given",
                       (Input, x, kFloatTypes, kRotaryRanks), (Input, cos, kFloatTypes),
                       (Input, sin, kFloatTypes), (Int, mode, Default("0")),
                       (OptionalInput, rotate, kProductTypes), (Output, out)) {
  if (rotate == nullptr) return Embed(x, cos, sin, mode, out);
  ExpectWithin(mode, kHalves, kQuarters);
  ExpectType(x, kProductTypes);
  ExpectShape(rotate, {x.length(-1), x.length(-1)});
  for (const Tensor& table : {cos, sin}) ExpectBroadcastsTo(table, x.shape());
  const DataType dtype = PromotedFor(out, {x, cos, sin});
  const DataType wide = ComputeType(dtype);
  const Tensor turned = WideProduct(x, rotate);
  Set(out, Cast(x, wide) * Cast(cos, wide) + Cast(turned, wide) * Cast(sin, wide), dtype);
}

OPZ_STATELESS_OPERATOR(
    aclnnRotaryPositionEmbeddingGrad, "aclnn_rotary_position_embedding_grad.h",
    "the gradients of aclnnRotaryPositionEmbedding. Without x, those of the tables are not written",
    (Input, grad, kFloatTypes, kRotaryRanks), (Input, cos, kFloatTypes), (Input, sin, kFloatTypes),
    (OptionalInput, x, kFloatTypes, Sample("[4,4]")), (Int, mode, Default("0")), (Output, dx),
    (OptionalOutput, dcos), (OptionalOutput, dsin)) {
  ExpectWithin(mode, kHalves, kNeighboursToHalves);
  ExpectShape(x, grad.shape());
  const DataType dtype = PromotedFor(dx, {grad, cos, sin});
  const DataType wide = ComputeType(dtype);
  const Pairing pairing(grad, mode, wide);
  const Partners slopes = pairing.After(grad);
  const Partners sines = pairing.After(sin);
  const Partners back = Turned(slopes, pairing.After(cos), {-sines[1], -sines[0]});
  if (x != nullptr) {
    const auto [a, b] = pairing.Before(x);
    const auto joined = [&](const Partners& terms) {
      const Tensor whole(executor->AllocTensor(grad.shape(), wide), executor);
      pairing.WriteAfter(whole, terms);
      return whole;
    };
    if (dcos != nullptr) SetTableGradient(dcos, cos, joined({slopes[0] * a, slopes[1] * b}));
    if (dsin != nullptr) SetTableGradient(dsin, sin, joined({-slopes[0] * b, slopes[1] * a}));
  }
  pairing.WriteBefore(Shaped(dx, grad.shape(), dtype), back);
}

OPZ_STATELESS_OPERATOR(aclnnInterleaveRope, "aclnn_interleave_rope.h",
                       "aclnnRotaryPositionEmbedding in mode 3",
                       (Input, x, kFloatTypes, kRotaryRanks), (Input, cos, kFloatTypes),
                       (Input, sin, kFloatTypes), (Output, out)) {
  Embed(x, cos, sin, {kNeighboursToHalves, "mode"}, out);
}

OPZ_STATELESS_OPERATOR(
    (aclnnApplyRotaryPosEmb, Python("apply_rotary_pos_emb_")), "aclnn_apply_rotary_pos_emb.h",
    "aclnnRotaryPositionEmbedding of query and key in place, in mode 0. Layouts 1 to 3 have rank "
    "4, and layout 4 rank 3",
    (InOut, query, kFloatTypes, Rank(3, 4)), (InOut, key, kFloatTypes, Rank(3, 4)),
    (Input, cos, kFloatTypes, Rank(3, 4)), (Input, sin, kFloatTypes, Rank(3, 4)),
    (Int, layout, Default("1"), Sample("4"))) {
  RotateInPlace(query, key, cos, sin, layout, kHalves);
}

OPZ_STATELESS_OPERATOR(
    (aclnnApplyRotaryPosEmbV2, Python("apply_rotary_pos_emb_v2_")),
    "aclnn_apply_rotary_pos_emb_v2.h",
    "aclnnApplyRotaryPosEmb in mode 0, 1 or 2, which are named half, interleave and quarter",
    (InOut, query, kFloatTypes, Rank(3, 4)), (InOut, key, kFloatTypes, Rank(3, 4)),
    (Input, cos, kFloatTypes, Rank(3, 4)), (Input, sin, kFloatTypes, Rank(3, 4)),
    (Int, layout, Default("1"), Sample("4")),
    (Text, rotaryMode, Default("'half'"), Sample("half"))) {
  const int mode = Chosen(rotaryMode, {"half", "interleave", "quarter"});
  RotateInPlace(query, key, cos, sin, layout, static_cast<RotaryMode>(mode));
}

OPZ_STATELESS_OPERATOR(
    aclnnRopeWithSinCosCache, "aclnn_rope_with_sin_cos_cache.h",
    "turns the start of each head by the cosines and then sines in cache[positions]. Neox pairs "
    "halves, and otherwise neighbours. Each of several rows of positions serves its section of the "
    "pairs",
    (Input, positions, kIndexTypes, Rank(1, 2), Sample("[4]")),
    (Input, query, kFloatTypes, Rank(2)), (Input, key, kFloatTypes, Rank(2)),
    (Input, cache, kFloatTypes, Rank(2)), (IntArray, sections), (Int, headSize, Sample("4")),
    (Bool, isNeox, Default("True")), (Output, queryOut, kSameType), (Output, keyOut, kSameType)) {
  RotateByCache(positions, {query, key}, cache, sections, headSize, isNeox, false,
                {queryOut, keyOut});
}

OPZ_STATELESS_OPERATOR(
    aclnnRopeWithSinCosCacheV2, "aclnn_rope_with_sin_cos_cache_v2.h",
    "aclnnRopeWithSinCosCache. In cacheMode 1 three rows of positions take turns for the first "
    "3 * sections[1] pairs, and the first row serves the rest",
    (Input, positions, kIndexTypes, Rank(1, 2), Sample("[4]")),
    (Input, query, kFloatTypes, Rank(2)), (Input, key, kFloatTypes, Rank(2)),
    (Input, cache, kFloatTypes, Rank(2)), (IntArray, sections), (Int, headSize, Sample("4")),
    (Bool, isNeox, Default("True")), (Int, cacheMode, Default("0")), (Output, queryOut, kSameType),
    (Output, keyOut, kSameType)) {
  ExpectWithin(cacheMode, 0, 1);
  RotateByCache(positions, {query, key}, cache, sections, headSize, isNeox, cacheMode == 1,
                {queryOut, keyOut});
}

}  // namespace op
