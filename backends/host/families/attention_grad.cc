// Attention's backward pass, as a task for each head of keys, which sums their gradients in the
// workspace. Where heads are too few to share out evenly, each one's tiles of queries are dealt
// among several parts, whose sums are added in order.
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <numeric>

#include "backends/host/families/family.h"
#include "backends/host/families/gradient_tile.h"
#include "backends/host/families/tasks.h"

namespace opzero::host {
namespace {

class AttentionGrad final : public BoundKernel {
 public:
  explicit AttentionGrad(const op::KernelCall& call)
      : call_(AttentionProblem::Of(call, ArgumentsOf<AttentionGradCall>(call))),
        heads_(call_.batches * call_.kv_heads),
        key_width_(RoundUp(call_.key_size, kGranule)),
        value_width_(RoundUp(call_.value_size, kGranule)) {
    constexpr double kWorkOverForward = 2.5;
    constexpr int64_t kTasksForBalance = 4;
    const int64_t tiles = DivideUp(call_.rows(), kQueryBlock);
    shares_ = SharesFor(kWorkOverForward * static_cast<double>(heads_ * tiles) * WorkOfTile(call_));
    if (heads_ < kTasksForBalance * shares_) {
      parts_ = std::min({shares_ / std::gcd(heads_, shares_), tiles,
                         DivideUp(kTasksForBalance * shares_, heads_)});
    }
    shares_ = static_cast<int>(std::min<int64_t>(shares_, heads_ * parts_));
    const int64_t slots = parts_ == 1 ? shares_ : heads_ * parts_;
    workspace_size_ =
        op::NumElements({slots, call_.keys, key_width_ + value_width_, int64_t{sizeof(float)}});
  }

  uint64_t workspace_size() const override { return workspace_size_; }

  void Run(const KernelArguments& arguments) const override {
    const AttentionLaunch launch = {call_, softmax_loops_, arguments.addresses, arguments.fault};
    const auto in_slot = [&](int64_t slot) -> KeyGradients {
      float* keys = static_cast<float*>(arguments.workspace) +
                    slot * call_.keys * (key_width_ + value_width_);
      return {{keys, key_width_}, {keys + call_.keys * key_width_, value_width_}};
    };
    // Whole heads reuse their thread's slot, which stays in its cache.
    struct Memory {
      GradientTile::Memory tile;
      int64_t slot = -1;
    };
    std::atomic<int64_t> slots = 0;
    RunTasks<Memory>(shares_, heads_ * parts_, [&](int64_t task, Memory& memory) {
      if (memory.slot < 0) memory.slot = slots.fetch_add(1, std::memory_order_relaxed);
      const int64_t head = task / parts_;
      const KeyGradients sums = in_slot(parts_ == 1 ? memory.slot : task);
      const AttentionSequence sequence = launch.SequenceOf(head / call_.kv_heads);
      sums.keys.Clear(sequence.keys);
      sums.values.Clear(sequence.keys);
      for (int64_t row = task % parts_ * kQueryBlock; row < sequence.rows;
           row += parts_ * kQueryBlock) {
        GradientTile(launch, QueryRows::Of(launch, head, row), memory.tile).Run(sums);
      }
      if (parts_ == 1) Write(launch, head, {0, sequence.keys}, sums);
    });
    if (parts_ == 1) return;
    const int mergers = SharesFor(static_cast<double>(workspace_size_) / sizeof(float));
    RunShares(mergers, [&](int share) {
      for (int64_t head = 0; head < heads_; ++head) {
        const Range keys = ShareOf(launch.SequenceOf(head / call_.kv_heads).keys, share, mergers);
        if (keys.count == 0) continue;
        const KeyGradients sums = in_slot(head * parts_);
        for (int64_t part = 1; part < parts_; ++part) {
          const KeyGradients more = in_slot(head * parts_ + part);
          AddMatrix(sums.keys.From(keys.first, 0), more.keys.From(keys.first, 0),
                    {keys.count, key_width_});
          AddMatrix(sums.values.From(keys.first, 0), more.values.From(keys.first, 0),
                    {keys.count, value_width_});
        }
        Write(launch, head, keys, sums);
      }
    });
  }

 private:
  void Write(const AttentionLaunch& launch, int64_t head, Range keys,
             const KeyGradients& sums) const {
    if (keys.count == 0) return;
    const int64_t batch = head / call_.kv_heads;
    const int64_t first = launch.SequenceOf(batch).first_key + keys.first;
    const auto write = [&](const AttentionOperand& to, const FloatRows& from, int64_t size) {
      StoreMatrix(launch.At(to, batch, head % call_.kv_heads, first), from.From(keys.first, 0),
                  {keys.count, size});
    };
    write(call_.key_grad, sums.keys, call_.key_size);
    write(call_.value_grad, sums.values, call_.value_size);
  }

  AttentionProblem call_;
  SoftmaxLoops softmax_loops_ = FindSoftmaxLoops();
  int64_t heads_;
  int64_t key_width_;
  int64_t value_width_;
  int64_t parts_ = 1;
  int shares_ = 1;
  uint64_t workspace_size_ = 0;
};

[[maybe_unused]] const bool kAttentionGradRegistered =
    RegisterFamily(AttentionGradCall::kName, BindAs<AttentionGrad>);

}  // namespace
}  // namespace opzero::host
