// From an attention graph to cuDNN's plan for it. Given a description of one, it needs no device.
#pragma once

#include <cudnn_graph.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "backends/cuda/attention/graph.h"

namespace opzero::cuda::attention {

using PortAddresses = std::array<void*, kPorts>;

// Destroying one unloads its code without waiting: see kept_plans.h.
class AttentionPlan {
 public:
  virtual ~AttentionPlan() = default;

  virtual uint64_t workspace_size() const = 0;
  // On the handle's stream.
  virtual void Execute(cudnnHandle_t handle, const PortAddresses& addresses, float scale,
                       void* workspace) const = 0;
};

struct PlanningTarget {
  int architecture;  // 90 for sm_90.
  // One of these: the device's handle, or its description as cuDNN serialises it.
  cudnnHandle_t handle = nullptr;
  std::string description;
};

class AttentionPlanner {
 public:
  static std::unique_ptr<AttentionPlanner> For(const PlanningTarget& target);
  virtual ~AttentionPlanner() = default;

  // A deterministic plan, or it fails with ACL_ERROR_FEATURE_UNSUPPORTED and cuDNN's reason. A
  // forward graph reuses the kernel of one with other lengths; a backward graph always compiles.
  virtual std::unique_ptr<AttentionPlan> Plan(const AttentionGraph& graph) = 0;
};

}  // namespace opzero::cuda::attention
