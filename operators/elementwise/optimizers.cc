// Whole steps of PyTorch's optimisers. Each reads and writes a parameter and its state once.
#include <cmath>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "operators/elementwise/functions.h"
#include "operators/members.h"

namespace op {
namespace {

// One parameter's step, in the dtype that it is computed in.
class Update {
 public:
  explicit Update(const Tensor& param)
      : shape_(param.shape()), dtype_(ComputeType(param.dtype())) {}

  Tensor Elements(const Tensor& x) const {
    ExpectShape(x, shape_);
    return Cast(x, dtype_);
  }

  Tensor OnlyElement(const Tensor& x) const { return Cast(SoleElement(x), dtype_); }

  // As in PyTorch, a gradient that was scaled is left unscaled.
  Tensor Unscaled(const Output& grad, const Tensor& scale) {
    return scale == nullptr ? Elements(grad) : Becomes(grad, Elements(grad) / OnlyElement(scale));
  }

  // Nothing is written before Finish, so every formula sees the old values.
  Tensor Becomes(const Output& state, const Tensor& value) {
    writes_.emplace_back(state, value);
    return value;
  }

  // Unless `found_inf` holds 1.
  void Finish(const std::optional<Tensor>& found_inf = std::nullopt) {
    if (found_inf && *found_inf != nullptr) {
      const Tensor skips = Eq(OnlyElement(*found_inf), 1);
      for (auto& [state, value] : writes_) value = Where(skips, Elements(state), value);
    }
    // The parameter goes first: it needs all the old state, which then has to be kept nowhere.
    for (const auto& [state, value] : std::views::reverse(writes_)) Set(state, value);
  }

 private:
  Shape shape_;
  DataType dtype_;
  absl::InlinedVector<std::pair<Output, Tensor>, 5> writes_;
};

struct Adam {
  // 1 - beta^steps, which does not cancel for a beta near 1.
  static Tensor Correction(Named<double> beta, const Tensor& steps) {
    Require(beta >= 0 && beta < 1, beta.name, " is ", beta.value, ", but must lie in [0, 1)");
    const auto correction = [](const Expr& n, const Param& rate) { return -Expm1(n * rate); };
    return Map("BiasCorrection", correction, steps, std::log(beta.value));
  }

  // What to subtract from the parameter. `largest` is the greatest variance so far, for AMSGrad.
  Tensor Change(Update& update, const Tensor& slope, const Output& mean, const Output& variance,
                const std::optional<Output>& largest, const Tensor& steps_before) const {
    const Tensor steps = update.OnlyElement(steps_before) + 1;
    const Tensor root = Sqrt(Correction(beta2, steps));
    const Tensor rate = lr * root / Correction(beta1, steps);
    const Tensor first =
        update.Becomes(mean, Add(update.Elements(mean) * beta1, slope, 1 - beta1.value));
    Tensor second = update.Becomes(
        variance, Add(update.Elements(variance) * beta2, slope * slope, 1 - beta2.value));
    if (largest) second = update.Becomes(*largest, Maximum(update.Elements(*largest), second));
    return first / (Sqrt(second) + eps * root) * rate;
  }

  double lr;
  Named<double> beta1;
  Named<double> beta2;
  double eps;
};

// The direction of descent, with an L2 penalty.
Tensor Penalized(const Tensor& grad, bool maximize, const Tensor& param, double weight_decay) {
  const Tensor slope = maximize ? -grad : grad;
  return weight_decay == 0 ? slope : Add(slope, param, weight_decay);
}

}  // namespace

OPZ_STATELESS_OPERATOR((aclnnApplyAdamWV2, Python("adamw_")), "aclnn_apply_adam_w_v2.h",
                       "a step of torch.optim.AdamW, after `step` earlier ones",
                       (InOut, param, kFloatTypes), (InOut, expAvg, kFloatTypes),
                       (InOut, expAvgSq, kFloatTypes),
                       (OptionalInOut, maxExpAvgSq, kFloatTypes, Sample("[4,4]")),
                       (Input, grad, kFloatTypes), (Input, step, kRealNumberTypes, Sample("[1]")),
                       (Float, lr, Default("0.001")), (Float, beta1, Default("0.9")),
                       (Float, beta2, Default("0.999")), (Float, weightDecay, Default("0.01")),
                       (Float, eps, Default("1e-08")), (Bool, amsgrad), (Bool, maximize)) {
  Require(!amsgrad || maxExpAvgSq != nullptr, "maxExpAvgSq is null, but amsgrad needs it");
  Update update(param);
  const Tensor slope = maximize ? -update.Elements(grad) : update.Elements(grad);
  const Tensor change = Adam{lr, beta1, beta2, eps}.Change(
      update, slope, expAvg, expAvgSq, amsgrad ? std::optional(maxExpAvgSq) : std::nullopt, step);
  update.Becomes(param, update.Elements(param) * (1 - double{lr} * weightDecay) - change);
  update.Finish();
}

OPZ_STATELESS_OPERATOR(
    (aclnnApplyAdamW, Python("apply_adamw_")), "aclnn_apply_adam_w.h",
    "a step of torch.optim.AdamW, whose settings are tensors of one element. The powers are the "
    "betas' after the earlier steps, and neither they nor maxExpAvgSq are written",
    (InOut, param, kFloatTypes), (InOut, expAvg, kFloatTypes), (InOut, expAvgSq, kFloatTypes),
    (Input, beta1Power, kFloatTypes, Sample("[1]")),
    (Input, beta2Power, kFloatTypes, Sample("[1]")), (Input, lr, kFloatTypes, Sample("[1]")),
    (Input, weightDecay, kFloatTypes, Sample("[1]")), (Input, beta1, kFloatTypes, Sample("[1]")),
    (Input, beta2, kFloatTypes, Sample("[1]")), (Input, eps, kFloatTypes, Sample("[1]")),
    (Input, grad, kFloatTypes), (OptionalInput, maxExpAvgSq, kFloatTypes, Sample("[4,4]")),
    (Bool, amsgrad), (Bool, maximize)) {
  Require(!amsgrad || maxExpAvgSq != nullptr, "maxExpAvgSq is null, but amsgrad needs it");
  Update update(param);
  const auto averaged = [&](const Output& state, const Tensor& beta, const Tensor& term) {
    const Tensor kept = update.OnlyElement(beta);
    return update.Becomes(state, update.Elements(state) * kept + term * (1 - kept));
  };
  const auto correction = [&](const Tensor& power, const Tensor& beta) {
    return 1 - update.OnlyElement(power) * update.OnlyElement(beta);
  };
  const Tensor slope = maximize ? -update.Elements(grad) : update.Elements(grad);
  const Tensor first = averaged(expAvg, beta1, slope);
  Tensor second = averaged(expAvgSq, beta2, slope * slope);
  if (amsgrad) second = Maximum(update.Elements(maxExpAvgSq), second);
  const Tensor rate = update.OnlyElement(lr);
  const Tensor spread = Sqrt(second / correction(beta2Power, beta2)) + update.OnlyElement(eps);
  update.Becomes(param, update.Elements(param) * (1 - rate * update.OnlyElement(weightDecay)) -
                            first / spread * (rate / correction(beta1Power, beta1)));
  update.Finish();
}

OPZ_STATELESS_OPERATOR((aclnnFusedAdam, Python("fused_adam_")), "aclnn_fused_adam.h",
                       "torch._fused_adam_, where `steps` counts the earlier steps",
                       (InOutList, params, kFloatTypes), (InOutList, grads, kFloatTypes),
                       (InOutList, expAvgs, kFloatTypes), (InOutList, expAvgSqs, kFloatTypes),
                       (InOutList, maxExpAvgSqs, kFloatTypes),
                       (InputList, steps, kRealNumberTypes, Sample("[1]")),
                       (OptionalInput, gradScale, kFloatTypes),
                       (OptionalInput, foundInf, kFloatTypes), (Double, lr, Default("0.001")),
                       (Double, beta1, Default("0.9")), (Double, beta2, Default("0.999")),
                       (Double, weightDecay, Default("0")), (Double, eps, Default("1e-08")),
                       (Bool, amsgrad), (Bool, maximize)) {
  const auto step = [&](size_t i) {
    Update update(params[i]);
    const Tensor param = update.Elements(params[i]);
    const Tensor slope =
        Penalized(update.Unscaled(grads[i], gradScale), maximize, param, weightDecay);
    const Tensor change = Adam{lr, beta1, beta2, eps}.Change(
        update, slope, expAvgs[i], expAvgSqs[i],
        amsgrad ? std::optional(maxExpAvgSqs[i]) : std::nullopt, steps[i]);
    update.Becomes(params[i], param - change);
    update.Finish(foundInf);
  };
  // A list that is not used may be empty.
  ForEachMember(step, params, grads, expAvgs, expAvgSqs, amsgrad ? maxExpAvgSqs : params, steps);
}

OPZ_STATELESS_OPERATOR((aclnnFusedSgd, Python("fused_sgd_")), "aclnn_fused_sgd.h",
                       "torch._fused_sgd_", (InOutList, params, kFloatTypes),
                       (InOutList, grads, kFloatTypes), (InOutList, momentumBuffers, kFloatTypes),
                       (OptionalInput, gradScale, kFloatTypes), (Float, weightDecay, Default("0")),
                       (Float, momentum, Default("0.9")), (Float, lr, Default("0.001")),
                       (Float, dampening, Default("0")), (Bool, nesterov), (Bool, maximize),
                       (Bool, isFirstStep)) {
  const auto step = [&](size_t i) {
    Update update(params[i]);
    const Tensor param = update.Elements(params[i]);
    Tensor slope = Penalized(update.Unscaled(grads[i], gradScale), maximize, param, weightDecay);
    if (momentum != 0) {
      const Tensor before = update.Elements(momentumBuffers[i]);
      const Tensor velocity = update.Becomes(
          momentumBuffers[i],
          isFirstStep ? slope : Add(before * momentum, slope, 1 - double{dampening}));
      slope = nesterov ? slope + velocity * momentum : velocity;
    }
    update.Becomes(params[i], param - slope * lr);
    update.Finish();
  };
  ForEachMember(step, params, grads, momentum != 0 ? momentumBuffers : params);
}

}  // namespace op
