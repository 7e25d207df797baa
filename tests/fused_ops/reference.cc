#include "tests/fused_ops/reference.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace fused_reference {
namespace {

using ref::Array;
using ref::Dims;

// A sum in float32, in any order, is within this much of its terms' magnitudes.
constexpr double kSumError = 2e-6;

struct Sum {
  void Add(double term) {
    value += term;
    magnitude += std::abs(term);
  }

  double value = 0;
  double magnitude = 0;
};

double At(const Array& array, int64_t position) {
  return static_cast<double>(array.Get(position).real);
}

int64_t OrOne(int64_t value) { return std::max<int64_t>(value, 1); }

Array FromSums(aclDataType dtype, const Dims& shape, const std::vector<Sum>& sums) {
  Array array(dtype, shape);
  for (int64_t i = 0; i < array.size(); ++i) {
    array.SetApproximately(i, sums[i].value, 0, kSumError * sums[i].magnitude);
  }
  return array;
}

class Reference {
 public:
  Reference(const opzFusedOpConfig& config, const Arrays& inputs)
      : config_(config),
        inputs_(inputs),
        x_shape_(config.xShape, config.xShape + 4),
        w_shape_(config.wShape, config.wShape + 4),
        y_shape_(ShapeOfY(config)) {}

  Arrays Convolve() {
    const Array a = Pointwise();
    outputs_.emplace(OPZ_PTR_YDATA, FromSums(config_.dataType, y_shape_, Convolution(a)));
    return outputs_;
  }

  Arrays WeightGradient() {
    const Array a = Pointwise();
    const Array& dy = inputs_.at(OPZ_PTR_DYDATA);
    std::vector<Sum> dw(ref::Count(w_shape_));
    ForEachProduct([&](int64_t x, int64_t w, int64_t y) { dw[w].Add(At(a, x) * At(dy, y)); });
    return {{OPZ_PTR_DWDATA, FromSums(config_.dataType, w_shape_, dw)}};
  }

  Arrays Finalize(const Scalars& scalars, bool training) {
    const auto count = static_cast<double>(scalars.count);
    for (int64_t c = 0; c < x_shape_[1]; ++c) {
      const auto in = [&](Label label) { return Entry(label, c, 0); };
      const auto out = [&](Label label, aclDataType dtype, double value) {
        outputs_.try_emplace(label, dtype, Dims{x_shape_[1]})
            .first->second.SetApproximately(c, value, 0, 1e-9 * (1 + std::abs(value)));
      };
      double mean = in(OPZ_PTR_BN_RUNNING_MEAN);
      double variance = in(OPZ_PTR_BN_RUNNING_VAR);
      if (training) {
        mean = in(OPZ_PTR_YSUM) / count;
        variance = std::max(in(OPZ_PTR_YSQSUM) / count - mean * mean, 0.0);
      }
      const double inverse_std = 1 / std::sqrt(variance + scalars.epsilon);
      const double scale = in(OPZ_PTR_BN_SCALE)*inverse_std;
      out(OPZ_PTR_BN_EQSCALE, config_.eqType, scale);
      out(OPZ_PTR_BN_EQBIAS, config_.eqType, in(OPZ_PTR_BN_BIAS)-mean * scale);
      if (!training) continue;
      const auto blended = [&](Label label, double fresh) {
        return std::pair(label, (1 - scalars.factor) * in(label) + scalars.factor * fresh);
      };
      for (const auto& [label, value] :
           {std::pair(OPZ_PTR_BN_SAVED_MEAN, mean), std::pair(OPZ_PTR_BN_SAVED_INVSTD, inverse_std),
            blended(OPZ_PTR_BN_RUNNING_MEAN, mean),
            blended(OPZ_PTR_BN_RUNNING_VAR,
                    count == 1 ? variance : variance * count / (count - 1))}) {
        if (HasStage(label)) out(label, ACL_FLOAT, value);
      }
    }
    return outputs_;
  }

  Arrays ConvolveAndAdd() const {
    const std::vector<Sum> sums = Convolution(inputs_.at(OPZ_PTR_XDATA));
    Array y(config_.dataType, y_shape_);
    ref::ForEachIndex(y_shape_, [&](const Dims& index, int64_t i) {
      const int64_t k = index[1];
      const double scale = Entry(OPZ_PTR_BN_EQSCALE, k, 1);
      Sum t{sums[i].value * scale, sums[i].magnitude * std::abs(scale)};
      // A call that is split rounds the convolution.
      const double rounding = ref::Epsilon(config_.dataType) / 2 * std::abs(t.value);
      t.Add(Entry(OPZ_PTR_BN_EQBIAS, k, 0));
      t.Add(Entry(OPZ_PTR_ZDATA, i, 0) * Entry(OPZ_PTR_BN_Z_EQSCALE, k, 1));
      t.Add(Entry(OPZ_PTR_BN_Z_EQBIAS, k, 0));
      y.SetApproximately(i, Activated(t.value), 0, kSumError * t.magnitude + rounding);
    });
    return {{OPZ_PTR_YDATA, y}};
  }

  Arrays AddWithBitmask() {
    const Array y = Pointwise();
    outputs_.emplace(OPZ_PTR_YDATA, y);
    return outputs_;
  }

  Arrays Backward() {
    const int64_t channels = x_shape_[1];
    const auto count = static_cast<double>(x_shape_[0] * x_shape_[2] * x_shape_[3]);
    const auto normalised = [&](int64_t i, int64_t c) {
      return (Entry(OPZ_PTR_XDATA, i, 0) - Entry(OPZ_PTR_BN_SAVED_MEAN, c, 0)) *
             Entry(OPZ_PTR_BN_SAVED_INVSTD, c, 0);
    };
    Array g(config_.dataType, x_shape_);
    std::vector<Sum> dbias(channels);
    std::vector<Sum> dscale(channels);
    ref::ForEachIndex(x_shape_, [&](const Dims& index, int64_t i) {
      const int64_t bit = BitOf(index);
      const auto byte = static_cast<int>(Entry(OPZ_PTR_ACTIVATION_BITMASK, bit / 8, 255));
      if ((byte >> bit % 8 & 1) != 0) g.Copy(i, inputs_.at(OPZ_PTR_DYDATA), i);
      dbias[index[1]].Add(At(g, i));
      dscale[index[1]].Add(At(g, i) * normalised(i, index[1]));
    });
    Array dx(config_.dataType, x_shape_);
    ref::ForEachIndex(x_shape_, [&](const Dims& index, int64_t i) {
      const int64_t c = index[1];
      const double factor = Entry(OPZ_PTR_BN_SCALE, c, 0) * Entry(OPZ_PTR_BN_SAVED_INVSTD, c, 0);
      const double x = normalised(i, c);
      const double magnitude =
          std::abs(At(g, i)) + (dbias[c].magnitude + std::abs(x) * dscale[c].magnitude) / count;
      dx.SetApproximately(i, factor * (At(g, i) - (dbias[c].value + x * dscale[c].value) / count),
                          0, kSumError * std::abs(factor) * magnitude);
    });
    if (HasStage(OPZ_PTR_DZDATA)) outputs_.emplace(OPZ_PTR_DZDATA, g);
    outputs_.emplace(OPZ_PTR_DXDATA, dx);
    outputs_.emplace(OPZ_PTR_BN_DBIAS, FromSums(ACL_FLOAT, {channels}, dbias));
    outputs_.emplace(OPZ_PTR_BN_DSCALE, FromSums(ACL_FLOAT, {channels}, dscale));
    return outputs_;
  }

 private:
  bool HasStage(Label label) const { return (config_.stages & OPZ_STAGE(label)) != 0; }

  double Entry(Label label, int64_t position, double if_absent) const {
    const auto found = inputs_.find(label);
    return found == inputs_.end() ? if_absent : At(found->second, position);
  }

  double Activated(double t) const {
    return config_.activation == OPZ_ACTIVATION_RELU && t <= 0 ? 0 : t;
  }

  int64_t BitOf(const Dims& index) const {
    return ((index[0] * x_shape_[2] + index[2]) * x_shape_[3] + index[3]) * x_shape_[1] + index[1];
  }

  // act(x·eqScale + eqBias + (z·zEqScale + zEqBias)), with each of float32's roundings, so that it
  // and its bitmask are exact.
  Array Pointwise() {
    Array y(config_.dataType, x_shape_);
    Array bitmask(ACL_UINT8, {(y.size() + 7) / 8});
    ref::ForEachIndex(x_shape_, [&](const Dims& index, int64_t i) {
      const auto affine = [&](Label data, Label scale, Label bias) {
        return static_cast<float>(Entry(data, i, 0) * Entry(scale, index[1], 1)) +
               static_cast<float>(Entry(bias, index[1], -0.0));
      };
      float t = affine(OPZ_PTR_XDATA, OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS);
      if (HasStage(OPZ_PTR_ZDATA)) {
        t += affine(OPZ_PTR_ZDATA, OPZ_PTR_BN_Z_EQSCALE, OPZ_PTR_BN_Z_EQBIAS);
      }
      y.Set(i, Activated(t));
      const int64_t bit = BitOf(index);
      if (t > 0) *bitmask.element(bit / 8) |= std::byte{1} << bit % 8;
    });
    if (HasStage(OPZ_PTR_ACTIVATION_BITMASK)) outputs_.emplace(OPZ_PTR_ACTIVATION_BITMASK, bitmask);
    return y;
  }

  // Visits the positions in x, w and y of each product of the convolution.
  void ForEachProduct(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
    const int64_t filters_per_group = w_shape_[0] / OrOne(config_.groups);
    const Dims window = {w_shape_[1], w_shape_[2], w_shape_[3]};
    const int64_t window_size = ref::Count(window);
    Dims x(4);
    ref::ForEachIndex(y_shape_, [&](const Dims& y, int64_t y_position) {
      ref::ForEachIndex(window, [&](const Dims& tap, int64_t tap_position) {
        x[0] = y[0];
        x[1] = y[1] / filters_per_group * w_shape_[1] + tap[0];
        for (int i = 0; i < 2; ++i) {
          x[2 + i] = y[2 + i] * OrOne(config_.stride[i]) + tap[1 + i] * OrOne(config_.dilation[i]) -
                     config_.padding[i];
          if (x[2 + i] < 0 || x[2 + i] >= x_shape_[2 + i]) return;
        }
        visit(ref::Flatten(x, x_shape_), y[1] * window_size + tap_position, y_position);
      });
    });
  }

  std::vector<Sum> Convolution(const Array& a) const {
    const Array& weight = inputs_.at(OPZ_PTR_WDATA);
    std::vector<Sum> sums(ref::Count(y_shape_));
    ForEachProduct([&](int64_t x, int64_t w, int64_t y) { sums[y].Add(At(a, x) * At(weight, w)); });
    return sums;
  }

  const opzFusedOpConfig& config_;
  const Arrays& inputs_;
  Dims x_shape_;
  Dims w_shape_;
  Dims y_shape_;
  Arrays outputs_;
};

}  // namespace

Dims ShapeOfY(const opzFusedOpConfig& config) {
  Dims shape(config.xShape, config.xShape + 4);
  if (config.op > OPZ_FUSED_SCALE_BIAS_ACTIVATION_WGRAD &&
      config.op != OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION) {
    return shape;
  }
  shape[1] = config.wShape[0];
  for (int i = 0; i < 2; ++i) {
    const int64_t reach = OrOne(config.dilation[i]) * (config.wShape[2 + i] - 1) + 1;
    shape[2 + i] = (shape[2 + i] + 2 * config.padding[i] - reach) / OrOne(config.stride[i]) + 1;
  }
  return shape;
}

Arrays Outputs(const opzFusedOpConfig& config, const Arrays& inputs, const Scalars& scalars) {
  Reference reference(config, inputs);
  switch (config.op) {
    case OPZ_FUSED_SCALE_BIAS_ACTIVATION_CONV_BNSTATS:
      return reference.Convolve();
    case OPZ_FUSED_SCALE_BIAS_ACTIVATION_WGRAD:
      return reference.WeightGradient();
    case OPZ_FUSED_BN_FINALIZE_STATISTICS_TRAINING:
      return reference.Finalize(scalars, /*training=*/true);
    case OPZ_FUSED_BN_FINALIZE_STATISTICS_INFERENCE:
      return reference.Finalize(scalars, /*training=*/false);
    case OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION:
      return reference.ConvolveAndAdd();
    case OPZ_FUSED_SCALE_BIAS_ADD_ACTIVATION_GEN_BITMASK:
      return reference.AddWithBitmask();
    default:
      return reference.Backward();
  }
}

Arrays Sums(const opzFusedOpConfig& config, const Array& y) {
  Arrays outputs;
  for (const Label label : {OPZ_PTR_YSUM, OPZ_PTR_YSQSUM}) {
    if ((config.stages & OPZ_STAGE(label)) == 0) continue;
    std::vector<Sum> sums(y.shape()[1]);
    ref::ForEachIndex(y.shape(), [&](const Dims& index, int64_t i) {
      sums[index[1]].Add(label == OPZ_PTR_YSUM ? At(y, i) : At(y, i) * At(y, i));
    });
    outputs.emplace(label, FromSums(ACL_FLOAT, {y.shape()[1]}, sums));
  }
  return outputs;
}

}  // namespace fused_reference
