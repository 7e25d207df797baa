// Plans, packs and operands for the fused operations' cases.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "tests/fused_ops/reference.h"
#include "tests/harness/device.h"

namespace harness::fused {

using fused_reference::Arrays;
using fused_reference::Label;
using fused_reference::Scalars;
using Config = opzFusedOpConfig;

inline constexpr opzFusedOp kConvolve = OPZ_FUSED_SCALE_BIAS_ACTIVATION_CONV_BNSTATS;
inline constexpr opzFusedOp kWeightGradient = OPZ_FUSED_SCALE_BIAS_ACTIVATION_WGRAD;
inline constexpr opzFusedOp kTraining = OPZ_FUSED_BN_FINALIZE_STATISTICS_TRAINING;
inline constexpr opzFusedOp kInference = OPZ_FUSED_BN_FINALIZE_STATISTICS_INFERENCE;
inline constexpr opzFusedOp kLayer = OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION;
inline constexpr opzFusedOp kAdd = OPZ_FUSED_SCALE_BIAS_ADD_ACTIVATION_GEN_BITMASK;
inline constexpr opzFusedOp kBackward = OPZ_FUSED_DACTIVATION_FORK_DBATCHNORM;
inline constexpr opzFusedOp kAllOps[] = {kConvolve, kWeightGradient, kTraining, kInference, kLayer,
                                         kAdd,      kBackward};

inline constexpr uint32_t kEq = OPZ_STAGE(OPZ_PTR_BN_EQSCALE) | OPZ_STAGE(OPZ_PTR_BN_EQBIAS);
inline constexpr uint32_t kZ = OPZ_STAGE(OPZ_PTR_ZDATA);
inline constexpr uint32_t kZEq = OPZ_STAGE(OPZ_PTR_BN_Z_EQSCALE) | OPZ_STAGE(OPZ_PTR_BN_Z_EQBIAS);
inline constexpr uint32_t kSums = OPZ_STAGE(OPZ_PTR_YSUM) | OPZ_STAGE(OPZ_PTR_YSQSUM);
inline constexpr uint32_t kBitmask = OPZ_STAGE(OPZ_PTR_ACTIVATION_BITMASK);

// A small float32 NHWC problem with ReLU and every optional stage.
Config FullConfig(opzFusedOp op);

class Plan {
 public:
  explicit Plan(const Config& config);

  opzFusedPlan* get() const { return plan_.get(); }
  uint64_t workspace_size() const;
  uint64_t launch_count() const;
  std::string description() const;

 private:
  std::unique_ptr<opzFusedPlan, decltype(&opzDestroyFusedPlan)> plan_;
};

class Pack {
 public:
  explicit Pack(opzFusedOp op);

  opzVariantPack* get() const { return pack_.get(); }
  void Set(Label label, void* value) const;
  // Those that the operation needs.
  void SetScalars(Scalars scalars) const;
  // A new one of exactly this size, poisoned and misaligned.
  void ProvideWorkspace(size_t size);
  const std::optional<DeviceBuffer>& workspace() const { return workspace_; }

 private:
  opzFusedOp op_;
  std::unique_ptr<opzVariantPack, decltype(&opzDestroyVariantPack)> pack_;
  std::optional<DeviceBuffer> workspace_;
};

// An array on the device, which lies in `format` if it has four axes.
class DeviceArray {
 public:
  DeviceArray(const ref::Array& values, aclFormat format);
  // Poison.
  DeviceArray(aclDataType dtype, const ref::Dims& shape, aclFormat format);

  void* data() const { return buffer_.data(); }
  const ref::Dims& shape() const { return first_.shape(); }
  ref::Dims strides() const;
  ref::Array Read() const;
  bool GuardsAreIntact() const { return buffer_.GuardsAreIntact(); }
  bool IsUntouched() const { return Read().bytes() == first_.bytes() && GuardsAreIntact(); }

 private:
  ref::Array first_;
  bool channels_last_;
  DeviceBuffer buffer_;
};

// Random inputs and poisoned outputs on the device, in a pack that is ready to run.
class Trial {
 public:
  // `given` takes the place of the random inputs with its labels.
  Trial(const Config& config, const Plan& plan, Scalars scalars = {.count = 50}, Arrays given = {});

  Pack& pack() { return pack_; }
  const std::map<Label, DeviceArray>& operands() const { return operands_; }
  // Has an output written over an input of its shape and dtype.
  void Alias(Label output, Label input);

  aclnnStatus Queue(const Stream& stream) const;
  // Queues it, and waits.
  aclnnStatus Run() const;

  // Outputs hold the reference's values, and nothing else has changed. On legacy, IsUntouched.
  testing::AssertionResult HasResults() const;
  testing::AssertionResult IsUntouched() const;

 private:
  const DeviceArray& Holder(Label label) const;

  Config config_;
  opzFusedPlan* plan_;
  Pack pack_;
  Arrays expected_;
  std::map<Label, DeviceArray> operands_;
  std::map<Label, Label> aliases_;
};

}  // namespace harness::fused
