#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "examples/resnet18/checkpoint.h"
#include "examples/support.h"
#include "opzero/fused_ops.h"

namespace resnet18 {

// ResNet-18 for one square image, in float32 with the channels last. The layers' widths and the
// number of classes are the checkpoint's.
class Network {
 public:
  // Uploads the weights, folds each batch norm into a scale and a bias, and plans every layer.
  Network(const Checkpoint& checkpoint, int64_t side);

  // From [side, side, 3] on the host to the logits on the host.
  std::vector<float> Run(std::span<const float> image) const;

  int64_t classes() const { return logits_.channels; }
  uint64_t launch_count() const { return launch_count_; }

 private:
  // [side, side, channels] on the device.
  struct Features {
    int64_t side;
    int64_t channels;
    void* data;
  };

  struct LayerOptions {
    int64_t window = 3;
    int64_t stride = 1;
    int64_t filters = 0;  // 0 for as many as the checkpoint has.
    const Features* residual = nullptr;
    opzActivation activation = OPZ_ACTIVATION_RELU;
  };

  Features AddBlock(const Checkpoint& checkpoint, const std::string& name, const Features& x,
                    int64_t stride);
  Features AddLayer(const Checkpoint& checkpoint, const std::string& convolution,
                    const std::string& norm, const Features& x, const LayerOptions& options);
  // Returns the scale and the bias.
  std::pair<void*, void*> FoldBatchNorm(const Checkpoint& checkpoint, const std::string& name,
                                        int64_t channels);
  Features AddMaxPool(const Features& x);
  Features AddClassifier(const Checkpoint& checkpoint, const Features& x);
  template <typename Phase1, typename... Arguments>
  void AddOperator(Phase1* phase1, const Arguments&... arguments);

  void* Allocate(size_t bytes);
  Features NewFeatures(int64_t side, int64_t channels);
  void* Upload(std::span<const float> values);

  std::vector<example::DeviceMemory> memory_;
  // Each queues its work on the default stream. They share one workspace.
  std::vector<std::function<aclnnStatus(void* workspace, size_t size)>> steps_;
  size_t workspace_size_ = 0;
  void* workspace_ = nullptr;
  uint64_t launch_count_ = 0;
  Features input_{};
  Features logits_{};
};

}  // namespace resnet18
