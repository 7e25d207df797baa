// An optimiser's step, defined once outside the library. It becomes one kernel on every back end.
#include <cmath>
#include <iostream>

#include "examples/support.h"
#include "opdev/op_executor.h"

using op::Expr;
using op::Param;

// `rate` includes the correction for the moments' bias.
const op::Elementwise kAdam("Adam", [](Expr& weight, const Expr& gradient, Expr& mean, Expr& square,
                                       const Param& rate, const Param& beta1, const Param& beta2,
                                       const Param& epsilon) {
  mean = beta1 * mean + (1 - beta1) * gradient;
  square = beta2 * square + (1 - beta2) * gradient * gradient;
  weight = weight - rate * mean / (op::Sqrt(square) + epsilon);
});

OPZ_OPERATOR(aclnnAdam, "adam.h", "one step of Adam", (InOut, weight), (Input, gradient),
             (InOut, mean), (InOut, square), (Double, rate)) {
  kAdam(executor, {weight, gradient, mean, square}, {rate.value, 0.9, 0.999, 1e-8});
}

int main() try {
  constexpr int64_t kCount = 1001;
  std::vector<float> weight(kCount, 1);
  std::vector<float> gradient(kCount);
  std::vector<float> mean(kCount);
  std::vector<float> square(kCount);
  for (int64_t i = 0; i < kCount; ++i) gradient[i] = std::sin(static_cast<float>(i));
  const example::FloatTensor weights({kCount}, weight);
  const example::FloatTensor gradients({kCount}, gradient);
  const example::FloatTensor means({kCount});
  const example::FloatTensor squares({kCount});

  const example::Call step(aclnnAdamGetWorkspaceSize, weights, gradients, means, squares, 0.01);
  std::cout << step.plan();
  for (int round = 0; round < 3; ++round) {
    step.Run();
    for (int64_t i = 0; i < kCount; ++i) {
      mean[i] = 0.9F * mean[i] + (1 - 0.9F) * gradient[i];
      square[i] = 0.999F * square[i] + (1 - 0.999F) * gradient[i] * gradient[i];
      weight[i] -= 0.01F * mean[i] / (std::sqrt(square[i]) + 1e-8F);
    }
  }
  if (!example::FlavorComputes()) return step.launch_count() == 0 ? 0 : 1;
  const bool right = weights.Download() == weight && means.Download() == mean &&
                     squares.Download() == square && step.launch_count() == 1;
  std::cout << (right ? "One launch, equal to a plain loop bit for bit.\n" : "WRONG\n");
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "adam: " << error.what() << '\n';
  return 1;
}
