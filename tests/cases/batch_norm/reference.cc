#include "tests/cases/batch_norm/reference.h"

#include <cmath>
#include <functional>
#include <vector>

namespace ref {
namespace {

// The positions of one channel's elements.
class Channel {
 public:
  struct Mean {
    Real value = 0;
    Real magnitude = 0;  // The mean of the terms' absolute values.
  };

  Channel(const Array& x, int64_t channel) : epsilon_(Epsilon(ComputeType(x.dtype()))) {
    ForEachIndex(x.shape(), [&](const Dims& index, int64_t position) {
      if (index[1] == channel) positions_.push_back(position);
    });
  }

  const Dims& positions() const { return positions_; }
  Real count() const { return static_cast<Real>(positions_.size()); }

  Mean MeanOf(const std::function<Real(int64_t position)>& term) const {
    Mean mean;
    for (const int64_t position : positions_) {
      mean.value += term(position) / count();
      mean.magnitude += std::abs(term(position)) / count();
    }
    return mean;
  }

  // Allows for a few operations, and a sum in blocks, on numbers of this magnitude.
  void Set(Array& result, int64_t position, Real value, Real magnitude) const {
    result.SetApproximately(position, value, 0,
                            (4 + std::log2(1 + count())) * epsilon_ * std::abs(magnitude));
  }

 private:
  Real epsilon_;
  Dims positions_;
};

Real At(const Array& x, int64_t position) { return x.Get(position).real; }

}  // namespace

BatchNormResults BatchNorm(const Array& x, const BatchNormParameters& parameters, bool training) {
  const Array statistic(ComputeType(x.dtype()), {x.shape()[1]});
  BatchNormResults results{x, statistic, statistic, parameters.running_mean,
                           parameters.running_var};
  for (int64_t c = 0; c < statistic.size(); ++c) {
    const Channel channel(x, c);
    Channel::Mean mean = {At(parameters.running_mean, c), std::abs(At(parameters.running_mean, c))};
    Real variance = At(parameters.running_var, c);
    if (training) {
      mean = channel.MeanOf([&](int64_t i) { return At(x, i); });
      variance =
          channel.MeanOf([&](int64_t i) { return std::pow(At(x, i) - mean.value, 2); }).value;
      const auto blend = [&](Array& running, Real batch, Real magnitude) {
        const Real kept = (1 - parameters.momentum) * At(running, c);
        channel.Set(running, c, kept + parameters.momentum * batch,
                    std::abs(kept) + parameters.momentum * magnitude);
      };
      const Real unbiased = variance * channel.count() / (channel.count() - 1);
      blend(results.running_mean, mean.value, mean.magnitude);
      blend(results.running_var, unbiased, unbiased);
    }
    const Real inv_std = 1 / std::sqrt(variance + parameters.eps);
    channel.Set(results.mean, c, mean.value, mean.magnitude);
    channel.Set(results.inv_std, c, inv_std, inv_std);
    const Real scale = inv_std * At(parameters.weight, c);
    const Real bias = At(parameters.bias, c);
    for (const int64_t i : channel.positions()) {
      channel.Set(results.out, i, (At(x, i) - mean.value) * scale + bias,
                  (std::abs(At(x, i)) + mean.magnitude) * std::abs(scale) + std::abs(bias));
    }
  }
  return results;
}

BatchNormGradients BatchNormBackward(const Array& grad, const Array& x, const Array& weight,
                                     const Array& mean, const Array& inv_std, bool training) {
  BatchNormGradients gradients{x, weight, weight};
  for (int64_t c = 0; c < weight.size(); ++c) {
    const Channel channel(x, c);
    const auto normalised = [&](int64_t i) { return (At(x, i) - At(mean, c)) * At(inv_std, c); };
    const Channel::Mean shift = channel.MeanOf([&](int64_t i) { return At(grad, i); });
    const Channel::Mean tilt =
        channel.MeanOf([&](int64_t i) { return At(grad, i) * normalised(i); });
    const Real count = channel.count();
    channel.Set(gradients.bias, c, shift.value * count, shift.magnitude * count);
    channel.Set(gradients.weight, c, tilt.value * count, tilt.magnitude * count);
    const Real scale = At(inv_std, c) * At(weight, c);
    for (const int64_t i : channel.positions()) {
      Real flow = At(grad, i);
      Real magnitude = std::abs(flow);
      if (training) {
        flow -= shift.value + normalised(i) * tilt.value;
        magnitude += shift.magnitude + std::abs(normalised(i)) * tilt.magnitude;
      }
      channel.Set(gradients.x, i, flow * scale, magnitude * scale);
    }
  }
  return gradients;
}

}  // namespace ref
