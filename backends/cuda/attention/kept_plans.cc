#include "backends/cuda/attention/kept_plans.h"

#include <algorithm>
#include <atomic>

#include "backends/cuda/runtime/beside_capture.h"

namespace opzero::cuda::attention {

KeptPlan::KeptPlan(const AttentionGraph& graph, std::unique_ptr<AttentionPlan> plan)
    : graph_(graph), plan_(std::move(plan)), last_launch_(nullptr, {CurrentDevice()}) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  last_launch_.reset(event);
}

void KeptPlan::NoteLaunch(cudaStream_t stream) {
  if (is_untracked_) return;
  is_untracked_ = true;  // It stays so if a call below fails.
  if (IsCapturing(stream)) return;
  if (stream != last_stream_) {
    const BesideCapture scope;
    if (!IsDone(cudaEventQuery(last_launch_.get()), "cudaEventQuery")) return;
  }
  Check(cudaEventRecord(last_launch_.get(), stream), "cudaEventRecord");
  last_stream_ = stream;
  is_untracked_ = false;
}

bool KeptPlan::MayRun() const {
  return is_untracked_ || !IsDone(cudaEventQuery(last_launch_.get()), "cudaEventQuery");
}

std::shared_ptr<KeptPlan> KeptPlans::For(const AttentionGraph& graph) {
  const auto found = std::ranges::find(plans_, graph, &KeptPlan::graph);
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front();
  }
  size_t unheld = 0;
  plans_.remove_if([&](const std::shared_ptr<KeptPlan>& plan) {
    if (plan.use_count() > 1) return false;
    // Its last holder may have launched it on another thread.
    std::atomic_thread_fence(std::memory_order_acquire);
    return ++unheld > most_spare_ && !plan->MayRun();
  });
  return plans_.emplace_front(std::make_shared<KeptPlan>(graph, planner_->Plan(graph)));
}

}  // namespace opzero::cuda::attention
