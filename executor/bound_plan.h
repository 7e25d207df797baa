// A plan for exact sizes: all that a launch needs but addresses and scalar values.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "executor/planner/plan.h"
#include "executor/rewrites/libraries.h"

namespace opzero {

class BoundPlan {
 public:
  BoundPlan(std::shared_ptr<const Plan> plan, const Graph& graph, const Backend& backend,
            std::unique_ptr<const FittedGraph> fitted);

  const Plan& plan() const { return *plan_; }
  // The graph that was planned, where that is not the recorded one.
  const FittedGraph* fitted() const { return fitted_.get(); }
  // Null unless the step calls a library.
  const FittedCall* FittedCallOf(const Step& step) const {
    return fitted_ != nullptr ? fitted_->CallAt(step.node) : nullptr;
  }
  // What a step reads and writes, counting a repeated element once.
  int64_t bytes_moved(size_t step) const { return steps_[step].bytes; }
  uint64_t scratch_size(size_t step) const { return steps_[step].kernel->workspace_size(); }
  // It has room to align a workspace that starts anywhere.
  uint64_t workspace_size() const { return workspace_size_; }
  uint64_t launch_count() const { return launch_count_; }

  void Run(std::span<const Memory> memories, std::span<const op::ScalarBits> scalars,
           void* workspace, void* native_stream, uint32_t* fault) const;

 private:
  static constexpr int32_t kWorkspace = -1;

  struct Address {
    int32_t memory = kWorkspace;
    int64_t offset = 0;  // In bytes.
  };

  struct BoundStep {
    std::unique_ptr<const BoundKernel> kernel;
    absl::InlinedVector<Address, 4> addresses;
    absl::InlinedVector<int32_t, 4> scalar_slots;
    int32_t uploaded_slot = -1;
    int64_t scratch_offset = 0;
    const char* name = nullptr;
    int64_t bytes = 0;
  };

  BoundStep BindStep(const Step& step, const Graph& graph, const Backend& backend) const;
  void PlaceInWorkspace(const Graph& graph);

  // Declared first, so that its kernels outlive those that they bound.
  std::shared_ptr<const Plan> plan_;
  std::unique_ptr<const FittedGraph> fitted_;
  absl::InlinedVector<BoundStep, 1> steps_;
  uint64_t workspace_size_ = 0;
  uint64_t launch_count_ = 0;
};

}  // namespace opzero
