// The attention plans of one thread's handles. Each holds a loaded kernel, and a prompt takes one
// for its length, so they cannot all stay.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <list>
#include <memory>
#include <utility>

#include "backends/cuda/attention/plan.h"
#include "backends/cuda/runtime/owned.h"

namespace opzero::cuda::attention {

class KeptPlan {
 public:
  KeptPlan(const AttentionGraph& graph, std::unique_ptr<AttentionPlan> plan);

  const AttentionGraph& graph() const { return graph_; }
  const AttentionPlan& plan() const { return *plan_; }

  // After each execution, under the handles' launch mutex.
  void NoteLaunch(cudaStream_t stream);
  // Whether a stream, or somebody's graph, may still be about to run its code.
  bool MayRun() const;

 private:
  AttentionGraph graph_;
  std::unique_ptr<AttentionPlan> plan_;
  Owned<cudaEvent_t, cudaEventDestroy> last_launch_;
  cudaStream_t last_stream_ = nullptr;
  bool is_untracked_ = false;  // That event does not cover all that may run it.
};

// For phase 1, inside a BesideCapture.
class KeptPlans {
 public:
  // `most_spare` plans may stay that nobody holds and nothing can run.
  KeptPlans(std::unique_ptr<AttentionPlanner> planner, size_t most_spare)
      : planner_(std::move(planner)), most_spare_(most_spare) {}

  std::shared_ptr<KeptPlan> For(const AttentionGraph& graph);
  size_t size() const { return plans_.size(); }

 private:
  std::unique_ptr<AttentionPlanner> planner_;
  size_t most_spare_;
  std::list<std::shared_ptr<KeptPlan>> plans_;  // Newest first.
};

}  // namespace opzero::cuda::attention
