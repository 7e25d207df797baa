// Attention for some of the rows that share a head of keys, which is read once for all of them.
#pragma once

#include <array>
#include <cstdint>

#include "backends/host/families/key_blocks.h"
#include "backends/host/matrices/product_loops.h"

namespace opzero::host {

// The softmax of some rows over some of the keys, before its division.
struct RowSums {
  float* maxima;
  float* totals;
  FloatRows values;  // With room for whole granules.
};

class QueryTile {
 public:
  struct alignas(kCacheLine) Memory {
    HeadsTile queries, sums, heads;
    ScoresTile scores;
    std::array<float, kQueryBlock> maxima, totals;
    KeyBlocks::Memory blocks;
  };

  QueryTile(const AttentionLaunch& launch, const QueryRows& rows, Memory& memory);

  // Takes in one in every `parts` of the blocks of keys.
  void Attend(int64_t part, int64_t parts);

  // After the last block.
  RowSums Finish() const;

 private:
  SoftmaxStep StepOf(const KeyBlock& block, Range lanes, int64_t keys) const;
  // Each overwrites the other.
  FloatRows LoadKeys(const KeyBlock& block) const;
  FloatRows LoadValues(const KeyBlock& block) const;
  void AttendByRows(const KeyBlock& block);
  void AttendByColumns(const KeyBlock& block);

  const AttentionLaunch& launch_;
  const AttentionProblem& call_;
  QueryRows rows_;
  Memory& memory_;
  // Many rows lie along the columns of the queries, scores and sums, a vector lane to each. The
  // softmax then never combines lanes, and keys and values need no transposing.
  bool transposed_;
  int64_t lanes_;  // If transposed, the rows up to a whole granule.
  FloatRows queries_, sums_, scores_;
  KeyBlocks blocks_;
};

}  // namespace opzero::host
