// Linear attention by the gated delta rule, in the chunked form of Yang, Kautz and Hatamizadeh
// (arXiv:2412.06464). Each sequence starts a new chunk, and the chunks of all form one chain.
#include <algorithm>

#include "level0/assign_slices.h"
#include "level0/matmul.h"
#include "level0/triangular_solve.h"
#include "operators/serving/products.h"
#include "operators/serving/sequences.h"

namespace op {
namespace {

constexpr int64_t kLongestChunk = 64;
// Each chunk records a few launches.
constexpr int64_t kMostChunks = 4096;

// As many chunks as any lengths can need, of which the last may be spare.
struct Chunks {
  Chunks(const Sequences& sequences, int64_t tokens)
      : size(std::min(kLongestChunk, tokens)),
        count(std::min(tokens, (tokens + sequences.ends().length(0) * (size - 1)) / size)),
        of_sequences(WholeBlocks(sequences.lengths() + (size - 1), size)),
        places(of_sequences.OfFirst(count)),
        position(Unsqueeze(places.position, 1) * size + Iota(places.position, size)),
        length(Unsqueeze(Take(sequences.lengths(), 0, places.sequence), 1)),
        token(Unsqueeze(Take(sequences.starts(), 0, places.sequence), 1) + position) {}

  // [tokens, heads, n] as float32 [count, heads, size, n], with zeros after a sequence's end.
  Tensor Of(const Tensor& x) const {
    const Tensor is_inside = position < length;
    const Tensor taken = Cast(Take(x, 0, Where(is_inside, token, 0)), DataType::kFloat32);
    return Permute(Where(Reshape(is_inside, {count, size, 1, 1}), taken, 0), {0, 2, 1, 3});
  }

  int64_t size;
  int64_t count;
  Sequences of_sequences;
  TokenPlaces places;
  // Of each element of each chunk.
  Tensor position;
  Tensor length;
  Tensor token;
};

}  // namespace

OPZ_STATELESS_OPERATOR(
    aclnnChunkGatedDeltaRule, "aclnn_chunk_gated_delta_rule.h",
    "for each token of each packed sequence, S *= exp(g), then S += beta * outer(value - S @ key, "
    "key), and out = scale * S @ query. S starts as the sequence's state, and ends as stateOut",
    (Input, query, kProductTypes, Rank(3)), (Input, key, kProductTypes, Rank(3)),
    (Input, value, kProductTypes, Rank(3)), (Input, beta, kProductTypes, Rank(2)),
    (Input, state, kProductTypes, Rank(4)), (Input, lengths, kIndexTypes, Rank(1), Sample("ones")),
    (Float, scale, Default("1")), (OptionalInput, g, kProductTypes, Sample("zeros")),
    (Output, out, kProductTypes), (Output, stateOut, kProductTypes)) {
  const int64_t tokens = value.length(0);
  const int64_t heads = value.length(1);
  const int64_t key_heads = key.length(1);
  Require(key.length(0) == tokens && key_heads > 0 && heads % key_heads == 0, "key has shape ",
          key.shape(), ", but must have the tokens of value ", value.shape(),
          ", and heads that divide its heads");
  ExpectShape(query, key.shape());
  for (const Tensor& each : {beta, g}) ExpectShape(each, {tokens, heads});
  ExpectShape(state, {lengths.length(0), heads, value.length(2), key.length(2)});
  if (value.num_elements() == 0 || state.num_elements() == 0) {
    Set(out, Full(value, value.shape(), 0, value.dtype()));
    return Set(stateOut, state);
  }
  Require(tokens / kLongestChunk + lengths.length(0) <= kMostChunks, "value has ", tokens,
          " tokens in ", lengths.length(0), " sequences, which may need more than ", kMostChunks,
          " chunks of ", kLongestChunk);
  const Tensor is_too_long =
      Sum(Minimum(Maximum(Cast(lengths, DataType::kInt64), 0), tokens + 1), 0) > tokens;
  const Sequences sequences(
      Lower(l0op::Checked, lengths, is_too_long, "lengths add up to more than the tokens"));
  const Chunks chunks(sequences, tokens);
  const int64_t size = chunks.size;

  const auto for_each_head = [&](const Tensor& x) {
    return Take(x, 1, WholeBlocks(Iota(x, heads), heads / key_heads));
  };
  const Tensor q = chunks.Of(for_each_head(query)) * scale;
  const Tensor k = chunks.Of(for_each_head(key));
  const Tensor strength = chunks.Of(Unsqueeze(beta, 2));
  const Tensor gates = g != nullptr ? chunks.Of(Unsqueeze(g, 2))
                                    : Full(value, strength.shape(), 0, DataType::kFloat32);
  // The logarithm of the decay since the chunk's start.
  const Tensor aged = Lower(l0op::Cumsum, gates, 2);
  // The decay since each earlier token. A difference of those sums would lose what follows a reset.
  const Tensor lag = Iota(value, size, 0, 2) - Iota(value, size, 1, 2);
  const Tensor decay = Where(lag >= 0, Exp(Lower(l0op::Cumsum, Where(lag > 0, gates, 0), 2)), 0);
  const Tensor scores = WideProduct(q, Mirrored(k)) * decay;
  // Each token's update depends on the earlier ones of its chunk, through this triangle.
  const Tensor overlaps = WideProduct(k, Mirrored(k)) * decay * strength;
  const auto solved = [&](const Tensor& x) {
    return Lower(l0op::TriangularSolve, x * strength, overlaps, false, false, true);
  };
  const Tensor fresh = solved(chunks.Of(value));
  const Tensor recalled = solved(k * Exp(aged));
  const Tensor asking = q * Exp(aged);
  const Tensor whole_age = Slice(aged, 2, size - 1, 1);
  const Tensor kept = k * Mirrored(Slice(decay, 2, size - 1, 1));

  const Tensor is_last =
      Both(chunks.places.is_reached,
           Reshape(Slice(chunks.position, 1, size - 1, 1) + 1 >= chunks.length, {chunks.count}));
  const Tensor ending = Where(is_last, chunks.places.sequence, -1);
  const auto new_tensor = [&](const Shape& shape, DataType dtype) {
    return Tensor(executor->AllocTensor(shape, dtype), executor);
  };
  const Tensor results =
      new_tensor({chunks.count, size, heads, value.length(2)}, DataType::kFloat32);
  const Tensor finals = new_tensor(state.shape(), state.dtype());
  Write(finals, state);
  Tensor carried = Full(value, {}, 0, DataType::kFloat32);
  for (int64_t n = 0; n < chunks.count; ++n) {
    const auto now = [&](const Tensor& x) { return Slice(x, 0, n, 1); };
    const Tensor first = Cast(Take(state, 0, now(chunks.places.sequence)), DataType::kFloat32);
    const Tensor before = Where(Eq(now(chunks.places.position), 0), first, carried);
    const Tensor updates = now(fresh) - WideProduct(now(recalled), Mirrored(before));
    const Tensor result =
        WideProduct(now(asking), Mirrored(before)) + WideProduct(now(scores), updates);
    carried = before * Exp(now(whole_age)) + WideProduct(Mirrored(updates), now(kept));
    Write(Narrow(results, 0, n, 1), Permute(result, {0, 2, 1, 3}));
    Lower(l0op::AssignSlices, finals, now(ending), Cast(carried, state.dtype()));
  }

  const TokenPlaces places = sequences.OfFirst(tokens);
  const Tensor row =
      Take(chunks.of_sequences.starts(), 0, places.sequence) * size + places.position;
  const Tensor rows = Reshape(results, {chunks.count * size, heads, value.length(2)});
  const Tensor taken = Take(rows, 0, Where(places.is_reached, row, 0));
  Set(out, Where(Reshape(places.is_reached, {tokens, 1, 1}), taken, 0), value.dtype());
  Set(stateOut, finals);
}

}  // namespace op
