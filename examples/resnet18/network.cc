#include "examples/resnet18/network.h"

#include <algorithm>
#include <string>

#include "aclnnop/operators.h"

namespace resnet18 {
namespace {

using example::Check;

// A plan with its pack.
class FusedCall {
 public:
  FusedCall(const opzFusedOpConfig& config,
            std::initializer_list<std::pair<opzVariantParamLabel, void*>> parameters) {
    opzFusedPlan* plan = nullptr;
    Check(opzCreateFusedPlan(&config, &plan));
    plan_.reset(plan, opzDestroyFusedPlan);
    opzVariantPack* pack = nullptr;
    Check(opzCreateVariantPack(config.op, &pack));
    pack_.reset(pack, opzDestroyVariantPack);
    for (const auto& [label, value] : parameters) Check(opzSetVariantParam(pack, label, value));
  }

  aclnnStatus operator()(void* workspace, size_t size) const {
    Check(opzSetVariantParam(pack_.get(), OPZ_PTR_WORKSPACE, workspace));
    Check(opzSetVariantParam(pack_.get(), OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES, &size));
    return opzExecuteFusedPlan(plan_.get(), pack_.get(), nullptr);
  }

  uint64_t Ask(aclnnStatus (*query)(const opzFusedPlan*, uint64_t*)) const {
    uint64_t answer = 0;
    Check(query(plan_.get(), &answer));
    return answer;
  }

 private:
  std::shared_ptr<opzFusedPlan> plan_;
  std::shared_ptr<opzVariantPack> pack_;
};

std::shared_ptr<aclTensor> Describe(void* data, const Shape& shape, const Shape& strides) {
  return {aclCreateTensor(shape.data(), shape.size(), ACL_FLOAT, strides.data(), 0, ACL_FORMAT_ND,
                          nullptr, 0, data),
          aclDestroyTensor};
}

std::shared_ptr<aclIntArray> IntArray(const Shape& values) {
  return {aclCreateIntArray(values.data(), values.size()), aclDestroyIntArray};
}

// From [K, C, R, S] to [K, R, S, C].
std::vector<float> ChannelsLast(const Weights& filters) {
  const size_t channels = filters.shape[1];
  const size_t taps = filters.shape[2] * filters.shape[3];
  std::vector<float> moved(filters.values.size());
  for (size_t filter = 0; filter < moved.size(); filter += channels * taps) {
    for (size_t c = 0; c < channels; ++c) {
      for (size_t tap = 0; tap < taps; ++tap) {
        moved[filter + tap * channels + c] = filters.values[filter + c * taps + tap];
      }
    }
  }
  return moved;
}

// Every window here has an odd length, and half of that as padding.
int64_t SideAfter(int64_t side, int64_t stride) { return (side - 1) / stride + 1; }

}  // namespace

Network::Network(const Checkpoint& checkpoint, int64_t side) {
  input_ = NewFeatures(side, 3);
  Features x = AddLayer(checkpoint, "conv1", "bn1", input_, {.window = 7, .stride = 2});
  x = AddMaxPool(x);
  for (int stage = 1; stage <= 4; ++stage) {
    const std::string name = "layer" + std::to_string(stage);
    x = AddBlock(checkpoint, name + ".0.", x, stage == 1 ? 1 : 2);
    x = AddBlock(checkpoint, name + ".1.", x, 1);
  }
  logits_ = AddClassifier(checkpoint, x);
  workspace_ = Allocate(workspace_size_);
}

std::vector<float> Network::Run(std::span<const float> image) const {
  const size_t capacity = input_.side * input_.side * input_.channels * sizeof(float);
  Check(aclrtMemcpy(input_.data, capacity, image.data(), image.size_bytes(),
                    ACL_MEMCPY_HOST_TO_DEVICE));
  for (const auto& step : steps_) Check(step(workspace_, workspace_size_));
  Check(aclrtSynchronizeStream(nullptr));
  std::vector<float> logits(classes());
  const size_t bytes = logits.size() * sizeof(float);
  Check(aclrtMemcpy(logits.data(), bytes, logits_.data, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  return logits;
}

Network::Features Network::AddBlock(const Checkpoint& checkpoint, const std::string& name,
                                    const Features& x, int64_t stride) {
  const Features shortcut =
      stride == 1
          ? x
          : AddLayer(checkpoint, name + "downsample.0", name + "downsample.1", x,
                     {.window = 1, .stride = stride, .activation = OPZ_ACTIVATION_IDENTITY});
  const Features inner = AddLayer(checkpoint, name + "conv1", name + "bn1", x, {.stride = stride});
  return AddLayer(checkpoint, name + "conv2", name + "bn2", inner,
                  {.filters = shortcut.channels, .residual = &shortcut});
}

// Convolution, batch norm, residual and ReLU are one fused operation.
Network::Features Network::AddLayer(const Checkpoint& checkpoint, const std::string& convolution,
                                    const std::string& norm, const Features& x,
                                    const LayerOptions& options) {
  const auto [window, stride, filters, residual, activation] = options;
  const Weights w = checkpoint.Read(convolution + ".weight", {filters, x.channels, window, window});
  const Features y = NewFeatures(SideAfter(x.side, stride), w.shape[0]);
  const auto [scale, bias] = FoldBatchNorm(checkpoint, norm, y.channels);
  const FusedCall call({.op = OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION,
                        .stages = OPZ_STAGE(OPZ_PTR_BN_EQSCALE) | OPZ_STAGE(OPZ_PTR_BN_EQBIAS) |
                                  (residual != nullptr ? OPZ_STAGE(OPZ_PTR_ZDATA) : 0),
                        .activation = activation,
                        .format = ACL_FORMAT_NHWC,
                        .xShape = {1, x.channels, x.side, x.side},
                        .wShape = {y.channels, x.channels, window, window},
                        .stride = {stride, stride},
                        .padding = {window / 2, window / 2}},
                       {{OPZ_PTR_XDATA, x.data},
                        {OPZ_PTR_WDATA, Upload(ChannelsLast(w))},
                        {OPZ_PTR_BN_EQSCALE, scale},
                        {OPZ_PTR_BN_EQBIAS, bias},
                        {OPZ_PTR_ZDATA, residual != nullptr ? residual->data : nullptr},
                        {OPZ_PTR_YDATA, y.data}});
  workspace_size_ = std::max(workspace_size_, call.Ask(opzGetFusedWorkspaceSize));
  launch_count_ += call.Ask(opzGetFusedLaunchCount);
  steps_.emplace_back(call);
  return y;
}

std::pair<void*, void*> Network::FoldBatchNorm(const Checkpoint& checkpoint,
                                               const std::string& name, int64_t channels) {
  const auto upload = [&](const char* part) {
    return Upload(checkpoint.Read(name + part, {channels}).values);
  };
  void* scale = Allocate(channels * sizeof(float));
  void* bias = Allocate(channels * sizeof(float));
  double epsilon = 1e-5;
  const FusedCall call({.op = OPZ_FUSED_BN_FINALIZE_STATISTICS_INFERENCE, .xShape = {1, channels}},
                       {{OPZ_PTR_BN_SCALE, upload(".weight")},
                        {OPZ_PTR_BN_BIAS, upload(".bias")},
                        {OPZ_PTR_BN_RUNNING_MEAN, upload(".running_mean")},
                        {OPZ_PTR_BN_RUNNING_VAR, upload(".running_var")},
                        {OPZ_SCALAR_DOUBLE_BN_EPSILON, &epsilon},
                        {OPZ_PTR_BN_EQSCALE, scale},
                        {OPZ_PTR_BN_EQBIAS, bias}});
  const size_t size = call.Ask(opzGetFusedWorkspaceSize);
  Check(call(Allocate(size), size));
  return {scale, bias};
}

Network::Features Network::AddMaxPool(const Features& x) {
  const Features y = NewFeatures(SideAfter(x.side, 2), x.channels);
  const auto describe = [](const Features& f) {
    return Describe(f.data, {1, f.channels, f.side, f.side},
                    {f.side * f.side * f.channels, 1, f.side * f.channels, f.channels});
  };
  AddOperator(aclnnMaxPoolGetWorkspaceSize, describe(x).get(), IntArray({3, 3}).get(),
              IntArray({2, 2}).get(), /*autoPad=*/0, IntArray({1, 1}).get(), IntArray({1, 1}).get(),
              /*ceilMode=*/false, describe(y).get());
  return y;
}

Network::Features Network::AddClassifier(const Checkpoint& checkpoint, const Features& x) {
  const auto matrix = [](const Features& f) {
    return Describe(f.data, {f.side * f.side, f.channels}, {f.channels, 1});
  };
  const Features mean = NewFeatures(1, x.channels);
  AddOperator(aclnnMeanGetWorkspaceSize, matrix(x).get(), IntArray({0}).get(), /*keepDim=*/true,
              ACL_FLOAT, matrix(mean).get());

  const Weights w = checkpoint.Read("fc.weight", {0, x.channels});
  const Features logits = NewFeatures(1, w.shape[0]);
  const Features bias = {1, logits.channels,
                         Upload(checkpoint.Read("fc.bias", {logits.channels}).values)};
  const auto transposed =
      Describe(Upload(w.values), {x.channels, logits.channels}, {1, x.channels});
  const float value = 1;
  const std::shared_ptr<aclScalar> one(aclCreateScalar(&value, ACL_FLOAT), aclDestroyScalar);
  AddOperator(aclnnAddmmGetWorkspaceSize, matrix(bias).get(), matrix(mean).get(), transposed.get(),
              one.get(), one.get(), matrix(logits).get(), /*mathMode=*/int8_t{0});
  return logits;
}

template <typename Phase1, typename... Arguments>
void Network::AddOperator(Phase1* phase1, const Arguments&... arguments) {
  uint64_t needed = 0;
  uint64_t launches = 0;
  aclOpExecutor* handle = nullptr;
  Check(phase1(arguments..., &needed, &handle));
  const std::shared_ptr<aclOpExecutor> executor(handle, aclDestroyAclOpExecutor);
  Check(aclSetAclOpExecutorRepeatable(handle));
  Check(opzGetLaunchCount(handle, &launches));
  workspace_size_ = std::max(workspace_size_, needed);
  launch_count_ += launches;
  steps_.emplace_back([executor](void* workspace, size_t size) {
    return opzExecute(workspace, size, executor.get(), nullptr);
  });
}

void* Network::Allocate(size_t bytes) {
  return memory_.emplace_back(example::Allocate(bytes)).get();
}

Network::Features Network::NewFeatures(int64_t side, int64_t channels) {
  return {side, channels, Allocate(side * side * channels * sizeof(float))};
}

void* Network::Upload(std::span<const float> values) {
  const size_t bytes = values.size_bytes();
  void* data = Allocate(bytes);
  Check(aclrtMemcpy(data, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  return data;
}

}  // namespace resnet18
