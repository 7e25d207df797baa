// What both passes of attention need to know of a tile of rows: where they lie, which keys of each
// block they see, and which weights are dropped.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "backends/host/families/softmax_loops.h"
#include "backends/host/matrices/matrix.h"
#include "backends/host/threads.h"
#include "level0/attention_families.h"

namespace opzero::host {

inline constexpr int64_t kQueryBlock = 64;
inline constexpr int64_t kQueryGranules = kQueryBlock / kGranule;

// Room for a block of heads or of scores, either way round.
using HeadsTile = std::array<float, StrideFor(kQueryBlock) * l0op::kMaxHeadSize>;
using ScoresTile = std::array<float, StrideFor(kQueryBlock) * kKeyBlock>;

// Counted as for SharesFor: that of a tile's rows meeting all the keys and values once.
inline double WorkOfTile(const AttentionProblem& call) {
  constexpr double kProductsPerMove = 4;
  const auto rows = static_cast<double>(std::min(call.rows(), kQueryBlock));
  return static_cast<double>(call.keys) * static_cast<double>(call.key_size + call.value_size) *
         (1 + rows / kProductsPerMove);
}

// What a batch has of the call's tokens.
struct AttentionSequence {
  int64_t first_query, queries, first_key, keys;
  int64_t rows;           // Those of padding too, which see no key.
  int64_t before, after;  // The window, from the start.
};

struct AttentionLaunch {
  AttentionSequence SequenceOf(int64_t batch) const;

  // The elements of one token of one head.
  Matrix At(const AttentionOperand& operand, int64_t batch, int64_t head, int64_t token) const {
    const int64_t position = batch * operand.batch + head * operand.head + token * operand.token;
    return {static_cast<std::byte*>(addresses[operand.slot]) + position * op::SizeOf(operand.dtype),
            operand.dtype, operand.token, operand.element};
  }

  const AttentionProblem& call;
  const SoftmaxLoops& softmax;
  std::span<void* const> addresses;
  uint32_t* fault;
};

struct QueryRows {
  // The rows from `first` on, in a head of keys that is counted through every batch.
  static QueryRows Of(const AttentionLaunch& launch, int64_t head, int64_t first) {
    const int64_t batch = head / launch.call.kv_heads;
    const AttentionSequence sequence = launch.SequenceOf(batch);
    return {sequence, batch, head % launch.call.kv_heads, first,
            std::clamp<int64_t>(sequence.rows - first, 0, kQueryBlock)};
  }

  int64_t Head(const AttentionProblem& call, int64_t row) const {
    return kv_head * call.group + (first + row) % call.group;
  }
  int64_t Token(const AttentionProblem& call, int64_t row) const {
    return (first + row) / call.group;
  }
  // One of the rows, in a tensor that has the query's heads.
  Matrix In(const AttentionLaunch& launch, const AttentionOperand& operand, int64_t row) const {
    return launch.At(operand, batch, Head(launch.call, row),
                     sequence.first_query + Token(launch.call, row));
  }
  // All of them, as LoadPadded and StoreMatrix.
  void Load(const FloatRows& to, const AttentionLaunch& launch, const AttentionOperand& operand,
            int64_t size) const;
  void Store(const AttentionLaunch& launch, const AttentionOperand& operand, const FloatRows& from,
             int64_t size) const;

  AttentionSequence sequence;
  int64_t batch;
  int64_t kv_head;
  int64_t first;
  int64_t count;  // Up to kQueryBlock, and 0 past the end of a short batch.
};

// Its data may be null.
inline FloatRows ColumnsFrom(const FloatRows& tile, int64_t col) {
  return tile.data == nullptr ? tile : tile.From(0, col);
}

// The part of a block from the first to the last key that some row sees.
struct KeyBlock {
  // A weight of 0 would not stop a NaN in one of these.
  void ClearHidden(const FloatRows& heads) const;

  // Calls visit(rows, count) for whole granules of the first `lanes` rows, which see none but the
  // first `count` keys. So little of what a causal mask hides is multiplied.
  void ForEachStrip(int64_t lanes, const auto& visit) const {
    for (int64_t begin = 0, end = 0; begin < lanes; begin = end) {
      const int64_t keys = counts[begin / kGranule];
      while (end < lanes && counts[end / kGranule] == keys) end += kGranule;
      if (keys > 0) visit(Range{begin, end - begin}, keys);
    }
  }

  int64_t first = 0;
  int64_t count = 0;
  uint64_t visible = 0;  // A bit for each key.
  std::array<int64_t, kQueryGranules> counts = {};
  // These have no data if they would change nothing. `kept` has a factor for each weight.
  FloatRows bias = {};
  FloatRows kept = {};
};

class KeyBlocks {
 public:
  struct alignas(kCacheLine) Memory {
    ScoresTile bias, transposed_bias, kept;
    std::array<uint64_t, kQueryBlock> draw_rows, seen;
    std::array<int64_t, kQueryBlock> tokens;
    std::array<Matrix, kQueryBlock> bias_rows, mask_rows;
  };

  // If `transposed`, which dropout needs, a block's tiles have a column for each row, up to a whole
  // granule.
  KeyBlocks(const AttentionLaunch& launch, const QueryRows& rows, bool transposed, Memory& memory);

  // The keys in the window of any row, from the start of a block.
  Range keys() const { return keys_; }
  // The block that starts at `first`. It lasts until the next.
  KeyBlock Load(int64_t first) const;
  void LoadHeads(const FloatRows& to, const AttentionOperand& operand, const KeyBlock& block,
                 int64_t size) const;

 private:
  // A bit for each key of a block that the windows and the mask leave to the rows.
  struct Seen {
    std::array<uint64_t, kQueryGranules> by_any;  // In each granule of them.
    uint64_t by_all;
  };

  // Each row's own bits stay in the memory.
  Seen FindSeen(int64_t first, int64_t count) const;
  void LoadBias(int64_t first, int64_t count, Seen seen) const;
  FloatRows DrawKept(int64_t first, int64_t count) const;

  const AttentionLaunch& launch_;
  const AttentionProblem& call_;
  QueryRows rows_;
  Memory& memory_;
  int64_t lanes_;  // 0 unless transposed.
  FloatRows bias_;
  Range keys_ = {};
};

}  // namespace opzero::host
