// Attention for some of the rows that share a head of keys, which is read once for all of them.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "backends/host/families/softmax_loops.h"
#include "backends/host/matrices/product_loops.h"
#include "level0/attention_families.h"

namespace opzero::host {

inline constexpr int64_t kQueryBlock = 64;

struct AttentionLaunch {
  // The elements of one token of one head.
  Matrix At(const AttentionOperand& operand, int64_t batch, int64_t head, int64_t token) const {
    const int64_t position = batch * operand.batch + head * operand.head + token * operand.token;
    return {static_cast<std::byte*>(addresses[operand.slot]) + position * op::SizeOf(operand.dtype),
            operand.dtype, operand.token, operand.element};
  }

  const AttentionProblem& call;
  const SoftmaxLoops& softmax;
  std::span<void* const> addresses;
};

struct QueryRows {
  // One of the rows, in a tensor that has the query's heads.
  Matrix In(const AttentionLaunch& launch, const AttentionOperand& operand, int64_t row) const {
    const int64_t group = launch.call.group;
    return launch.At(operand, batch, kv_head * group + (first + row) % group,
                     (first + row) / group);
  }

  int64_t batch;
  int64_t kv_head;
  int64_t first;
  int64_t count;  // Up to kQueryBlock.
};

// The softmax of one row over some of the keys, before its division.
struct RowSums {
  float maximum;
  float total;
  float* values;
};

class QueryTile {
 public:
  struct alignas(kCacheLine) Memory {
    static constexpr int64_t kSide = StrideFor(kQueryBlock);
    using Heads = std::array<float, kSide * l0op::kMaxHeadSize>;
    using Scores = std::array<float, kSide * kKeyBlock>;

    Heads queries, sums, heads;
    Scores scores, bias, transposed_bias;
    std::array<float, kQueryBlock> maxima, totals;
    std::array<Matrix, kQueryBlock> bias_rows, mask_rows;
  };

  QueryTile(const AttentionLaunch& launch, const QueryRows& rows, Memory& memory);

  // Takes in the block of keys that starts at `first`.
  void Attend(int64_t first);

  // After the last block: calls finish(row, sums) for each row.
  void Finish(absl::FunctionRef<void(int64_t, RowSums)> finish) const;

 private:
  // Loads the block's bias, and returns a bit for each key that some row sees.
  uint64_t LoadBias(int64_t first, int64_t count) const;
  FloatRows LoadHeads(const AttentionOperand& operand, int64_t first, int64_t count,
                      int64_t size) const;

  const AttentionLaunch& launch_;
  const AttentionProblem& call_;
  QueryRows rows_;
  Memory& memory_;
  // Many rows lie along the columns of the queries, scores and sums, a vector lane to each. The
  // softmax then never combines lanes, and keys and values need no transposing.
  bool transposed_;
  int64_t lanes_;  // If transposed, the rows up to a whole granule.
  FloatRows queries_, sums_, scores_, bias_;
};

}  // namespace opzero::host
