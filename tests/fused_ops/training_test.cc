// One training step of a residual block, against what training_step.py wrote from PyTorch:
//
//   out = relu(bn2(conv2(relu(bn1(conv1(x))))) + bn3(conv3(x)))
#include <cmath>
#include <fstream>

#include "aclnnop/operators.h"
#include "tests/fused_ops/fixture.h"

namespace harness::fused {
namespace {

using ref::Array;
using ref::Dims;
using Names = std::initializer_list<std::pair<Label, std::string>>;

// Each line is "input" or "result", a name, a rank, the shape and the values.
struct Step {
  Step() {
    std::ifstream file("tests/fused_ops/training_step.txt");
    for (std::string role, name; file >> role >> name;) {
      size_t rank = 0;
      file >> rank;
      Dims shape(rank);
      for (int64_t& length : shape) file >> length;
      Array array(ACL_FLOAT, shape);
      double value = 0;
      for (int64_t i = 0; i < array.size() && file >> value; ++i) array.Set(i, value);
      (role == "input" ? inputs : results).emplace(name, array);
    }
  }

  std::map<std::string, Array> inputs;
  std::map<std::string, Array> results;
};

// Tensors go by name. Layer n has the convolution's result yn, and the gradient of t is dt.
class Block {
 public:
  Block(const Step& step, aclFormat format) : format_(format) {
    for (const auto& [name, values] : step.inputs) tensors_.try_emplace(name, values, format);
  }

  void Train() {
    const Dims shape = At("dout").shape();
    for (const char* name : {"y1", "y2", "y3", "out", "dy1", "dy2", "dy3", "dz", "da"}) {
      Make(name, shape);
    }
    for (const char* name : {"mask1", "mask2"})
      Make(name, {(ref::Count(shape) + 7) / 8}, ACL_UINT8);
    for (const char* name : {"dx", "dx1", "dx3"}) Make(name, At("x").shape());

    Forward("1", "x", {});
    Forward("2", "y1",
            {{OPZ_PTR_BN_EQSCALE, "eq_scale1"},
             {OPZ_PTR_BN_EQBIAS, "eq_bias1"},
             {OPZ_PTR_ACTIVATION_BITMASK, "mask1"}});
    Forward("3", "x", {});
    Run({.op = kAdd, .activation = OPZ_ACTIVATION_RELU}, {{OPZ_PTR_XDATA, "y2"},
                                                          {OPZ_PTR_BN_EQSCALE, "eq_scale2"},
                                                          {OPZ_PTR_BN_EQBIAS, "eq_bias2"},
                                                          {OPZ_PTR_ZDATA, "y3"},
                                                          {OPZ_PTR_BN_Z_EQSCALE, "eq_scale3"},
                                                          {OPZ_PTR_BN_Z_EQBIAS, "eq_bias3"},
                                                          {OPZ_PTR_YDATA, "out"},
                                                          {OPZ_PTR_ACTIVATION_BITMASK, "mask2"}});

    NormBackward("2", "dout", {{OPZ_PTR_ACTIVATION_BITMASK, "mask2"}, {OPZ_PTR_DZDATA, "dz"}});
    ConvolutionBackward("2", "y1", "da",
                        {{OPZ_PTR_BN_EQSCALE, "eq_scale1"}, {OPZ_PTR_BN_EQBIAS, "eq_bias1"}});
    NormBackward("1", "da", {{OPZ_PTR_ACTIVATION_BITMASK, "mask1"}});
    ConvolutionBackward("1", "x", "dx1", {});
    NormBackward("3", "dz", {});
    ConvolutionBackward("3", "x", "dx3", {});
    Run({.op = kAdd}, {{OPZ_PTR_XDATA, "dx1"}, {OPZ_PTR_ZDATA, "dx3"}, {OPZ_PTR_YDATA, "dx"}});
  }

  const DeviceArray& At(const std::string& name) const { return tensors_.at(name); }

 private:
  void Make(const std::string& name, const Dims& shape, aclDataType dtype = ACL_FLOAT) {
    tensors_.try_emplace(name, dtype, shape, format_);
  }

  // Each of the block's ReLUs comes with extra operands.
  static opzActivation ActivationWith(Names extra) {
    return extra.size() == 0 ? OPZ_ACTIVATION_IDENTITY : OPZ_ACTIVATION_RELU;
  }

  Config ConvolutionOf(opzFusedOp op, const std::string& n, Names extra) const {
    const Dims& w = At("w" + n).shape();
    const int64_t stride = n == "2" ? 1 : 2;
    return {.op = op,
            .activation = ActivationWith(extra),
            .wShape = {w[0], w[1], w[2], w[3]},
            .stride = {stride, stride},
            .padding = {w[2] / 2, w[3] / 2}};
  }

  void Run(Config config, Names operands, Names extra = {}) {
    const Dims& shape = At("dout").shape();
    config.format = format_;
    config.xShape[1] = shape[1];
    Pack pack(config.op);
    for (const Names names : {operands, extra}) {
      for (const auto& [label, name] : names) {
        Make(name, {shape[1]});  // What is not there yet is a vector.
        if (label == OPZ_PTR_XDATA) std::ranges::copy(At(name).shape(), config.xShape);
        config.stages |= OPZ_STAGE(label);
        pack.Set(label, At(name).data());
      }
    }
    const Plan plan(config);
    pack.SetScalars({.count = ref::Count(shape) / shape[1], .factor = 0.1, .epsilon = 1e-5});
    pack.ProvideWorkspace(plan.workspace_size());
    Succeed(opzExecuteFusedPlan(plan.get(), pack.get(), stream_.get()));
    Succeed(aclrtSynchronizeStream(stream_.get()));
  }

  void Forward(const std::string& n, const std::string& x, Names extra) {
    Run(ConvolutionOf(kConvolve, n, extra),
        {{OPZ_PTR_XDATA, x},
         {OPZ_PTR_WDATA, "w" + n},
         {OPZ_PTR_YDATA, "y" + n},
         {OPZ_PTR_YSUM, "sum"},
         {OPZ_PTR_YSQSUM, "squares"}},
        extra);
    Run({.op = kTraining}, {{OPZ_PTR_YSUM, "sum"},
                            {OPZ_PTR_YSQSUM, "squares"},
                            {OPZ_PTR_BN_SCALE, "scale" + n},
                            {OPZ_PTR_BN_BIAS, "bias" + n},
                            {OPZ_PTR_BN_RUNNING_MEAN, "running_mean" + n},
                            {OPZ_PTR_BN_RUNNING_VAR, "running_var" + n},
                            {OPZ_PTR_BN_SAVED_MEAN, "mean" + n},
                            {OPZ_PTR_BN_SAVED_INVSTD, "inverse_std" + n},
                            {OPZ_PTR_BN_EQSCALE, "eq_scale" + n},
                            {OPZ_PTR_BN_EQBIAS, "eq_bias" + n}});
  }

  void NormBackward(const std::string& n, const std::string& gradient, Names extra) {
    Run({.op = kBackward, .activation = ActivationWith(extra)},
        {{OPZ_PTR_DYDATA, gradient},
         {OPZ_PTR_XDATA, "y" + n},
         {OPZ_PTR_BN_SCALE, "scale" + n},
         {OPZ_PTR_BN_SAVED_MEAN, "mean" + n},
         {OPZ_PTR_BN_SAVED_INVSTD, "inverse_std" + n},
         {OPZ_PTR_DXDATA, "dy" + n},
         {OPZ_PTR_BN_DSCALE, "dscale" + n},
         {OPZ_PTR_BN_DBIAS, "dbias" + n}},
        extra);
  }

  void ConvolutionBackward(const std::string& n, const std::string& x, const std::string& dx,
                           Names extra) {
    const Config config = ConvolutionOf(kWeightGradient, n, extra);
    Make("dw" + n, At("w" + n).shape());
    Run(config, {{OPZ_PTR_XDATA, x}, {OPZ_PTR_DYDATA, "dy" + n}, {OPZ_PTR_DWDATA, "dw" + n}},
        extra);

    const auto tensor = [&](const std::string& name) {
      const DeviceArray& array = At(name);
      return std::shared_ptr<aclTensor>(
          aclCreateTensor(array.shape().data(), 4, ACL_FLOAT, array.strides().data(), 0,
                          ACL_FORMAT_ND, nullptr, 0, array.data()),
          aclDestroyTensor);
    };
    const auto pair = [](const int64_t* values) {
      return std::shared_ptr<aclIntArray>(aclCreateIntArray(values, 2), aclDestroyIntArray);
    };
    constexpr int64_t kOnes[] = {1, 1};
    constexpr int64_t kZeros[] = {0, 0};
    constexpr bool kOnlyX[] = {true, false, false};
    const std::shared_ptr<aclBoolArray> wanted(aclCreateBoolArray(kOnlyX, 3), aclDestroyBoolArray);
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    Succeed(aclnnConvolutionBackwardGetWorkspaceSize(
        tensor("dy" + n).get(), tensor(x).get(), tensor("w" + n).get(), nullptr,
        pair(config.stride).get(), pair(config.padding).get(), pair(kOnes).get(), false,
        pair(kZeros).get(), 1, wanted.get(), 0, tensor(dx).get(), nullptr, nullptr, &size,
        &executor));
    const DeviceBuffer workspace(Bytes(size, kPoison));
    Succeed(aclnnConvolutionBackward(workspace.data(), size, executor, stream_.get()));
    Succeed(aclrtSynchronizeStream(stream_.get()));
  }

  aclFormat format_;
  Stream stream_;
  std::map<std::string, DeviceArray> tensors_;
};

using FusedTraining = DeviceTest;

TEST_F(FusedTraining, AResidualBlockMatchesPyTorch) {
  const Step step;
  ASSERT_EQ(step.results.size(), 17);
  size_t index = 0;
  for (const aclFormat format : {ACL_FORMAT_NHWC, ACL_FORMAT_NCHW}) {
    if (!IsSampled(index++, 2)) continue;
    Block block(step, format);
    block.Train();
    for (const auto& [name, expected] : step.results) {
      if (!Computes()) {
        EXPECT_TRUE(block.At(name).IsUntouched()) << name;
        continue;
      }
      const Array actual = block.At(name).Read();
      ASSERT_EQ(actual.shape(), expected.shape()) << name;
      for (int64_t i = 0; i < expected.size(); ++i) {
        const auto value = static_cast<double>(expected.Get(i).real);
        ASSERT_NEAR(static_cast<double>(actual.Get(i).real), value, 1e-5 * (1 + std::abs(value)))
            << name << "[" << i << "] in format " << format;
      }
    }
  }
}

}  // namespace
}  // namespace harness::fused
