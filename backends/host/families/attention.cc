// Attention, as a task for each tile of queries. Where those are too few to share out evenly, the
// keys are dealt among several parts, whose sums meet in the workspace.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "backends/host/families/family.h"
#include "backends/host/families/query_tile.h"
#include "backends/host/families/tasks.h"

namespace opzero::host {
namespace {

void WriteRows(const AttentionLaunch& launch, const QueryRows& rows, const RowSums& sums) {
  const AttentionProblem& call = launch.call;
  launch.softmax.divide_rows(sums.values, sums.totals, {rows.count, call.value_size});
  rows.Store(launch, call.out, sums.values, call.value_size);
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto write = [&](const AttentionOperand& statistic, float value, int64_t copies) {
      auto* to = reinterpret_cast<float*>(rows.In(launch, statistic, row).data);
      for (int64_t i = 0; i < copies; ++i) to[i * statistic.element] = value;
    };
    if (call.lse.present()) write(call.lse, sums.maxima[row] + std::log(sums.totals[row]), 1);
    if (call.maxima.present()) {
      write(call.maxima, sums.maxima[row], l0op::kStatisticCopies);
      write(call.totals, sums.totals[row], l0op::kStatisticCopies);
    }
  }
}

class Attention final : public BoundKernel {
 public:
  explicit Attention(const AttentionProblem& call)
      : call_(call),
        tiles_per_head_(DivideUp(call_.rows(), kQueryBlock)),
        tiles_(call_.batches * call_.kv_heads * tiles_per_head_),
        tile_rows_(std::min(call_.rows(), kQueryBlock)) {
    constexpr int64_t kTasksForBalance = 4;
    shares_ = SharesFor(static_cast<double>(tiles_) * WorkOfTile(call));
    if (tiles_ < kTasksForBalance * shares_) {
      parts_ = std::min(shares_ / std::gcd(tiles_, shares_), DivideUp(call_.keys, kKeyBlock));
    }
  }

  uint64_t workspace_size() const override {
    return parts_ == 1 ? 0 : tiles_ * parts_ * part_size() * sizeof(float);
  }

  void Run(const KernelArguments& arguments) const override {
    const AttentionLaunch launch = {call_, softmax_loops_, arguments.addresses, arguments.fault};
    const FloatRows parts = {static_cast<float*>(arguments.workspace), part_size()};
    RunTasks<QueryTile::Memory>(shares_, tiles_ * parts_, [&](int64_t task, auto& memory) {
      const QueryRows rows = RowsOf(launch, task / parts_);
      if (rows.count == 0) return;
      QueryTile queries(launch, rows, memory);
      queries.Attend(task % parts_, parts_);
      if (parts_ == 1) return WriteRows(launch, rows, queries.Finish());
      Save(queries.Finish(), rows.count, PartAt(parts[task]));
    });
    if (parts_ == 1) return;
    const int mergers = SharesFor(static_cast<double>(workspace_size()) / sizeof(float));
    RunShares(mergers, [&](int share) {
      for (int64_t tile = share; tile < tiles_; tile += mergers) {
        const QueryRows rows = RowsOf(launch, tile);
        if (rows.count == 0) continue;
        const RowSums sums = PartAt(parts[tile * parts_]);
        for (int64_t part = 1; part < parts_; ++part)
          Merge(PartAt(parts[tile * parts_ + part]), rows.count, sums);
        WriteRows(launch, rows, sums);
      }
    });
  }

 private:
  // What a part leaves for a tile.
  int64_t part_size() const { return tile_rows_ * (2 + RoundUp(call_.value_size, kGranule)); }
  RowSums PartAt(float* part) const {
    return {part, part + tile_rows_, {part + 2 * tile_rows_, RoundUp(call_.value_size, kGranule)}};
  }

  // The last rows first: under a causal mask they take longest.
  QueryRows RowsOf(const AttentionLaunch& launch, int64_t tile) const {
    return QueryRows::Of(launch, tile / tiles_per_head_,
                         (tiles_per_head_ - 1 - tile % tiles_per_head_) * kQueryBlock);
  }

  void Save(const RowSums& sums, int64_t rows, const RowSums& part) const {
    std::copy_n(sums.maxima, rows, part.maxima);
    std::copy_n(sums.totals, rows, part.totals);
    LoadPadded(part.values, sums.values.AsMatrix(), {rows, call_.value_size});
  }

  void Merge(const RowSums& part, int64_t rows, const RowSums& sums) const {
    for (int64_t row = 0; row < rows; ++row) {
      const float maximum = std::max(sums.maxima[row], part.maxima[row]);
      const float kept = std::exp(sums.maxima[row] - maximum);
      const float added = std::exp(part.maxima[row] - maximum);
      sums.maxima[row] = maximum;
      sums.totals[row] = sums.totals[row] * kept + part.totals[row] * added;
      for (int64_t i = 0; i < call_.value_size; ++i) {
        sums.values[row][i] = sums.values[row][i] * kept + part.values[row][i] * added;
      }
    }
  }

  AttentionProblem call_;
  SoftmaxLoops softmax_loops_ = FindSoftmaxLoops();
  int64_t tiles_per_head_;
  int64_t tiles_;
  int64_t tile_rows_;
  int64_t parts_ = 1;
  int shares_ = 1;
};

template <typename Arguments>
std::unique_ptr<BoundKernel> BindAttention(const op::KernelCall& call) {
  return std::make_unique<Attention>(AttentionProblem::Of(call, ArgumentsOf<Arguments>(call)));
}

[[maybe_unused]] const bool kAttentionRegistered =
    RegisterFamily(AttentionCall::kName, BindAttention<AttentionCall>) &&
    RegisterFamily(TrainingAttentionCall::kName, BindAttention<TrainingAttentionCall>);

}  // namespace
}  // namespace opzero::host
