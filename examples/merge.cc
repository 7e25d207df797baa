// A normalised linear layer from ordinary calls, merged into one executor. With the argument "dot"
// it prints the plan for Graphviz, and otherwise as text.
#include <cmath>
#include <iostream>

#include "aclnnop/operators.h"
#include "examples/support.h"

namespace {

using example::Call;
using example::Check;
using example::FloatTensor;

constexpr int64_t kRows = 64;
constexpr int64_t kWidth = 256;

// Phase 1 alone.
template <typename Phase1, typename... Arguments>
aclOpExecutor* Record(Phase1* phase1, const Arguments&... arguments) {
  uint64_t unused = 0;
  aclOpExecutor* executor = nullptr;
  Check(phase1(arguments..., &unused, &executor));
  return executor;
}

// out = relu((x / rms(x)) @ weight + bias)
Call Layer(aclTensor* x, aclTensor* weight, aclTensor* bias, aclTensor* out) {
  const int64_t last_axis = -1;
  const int64_t unit = 1;
  aclIntArray* axes = aclCreateIntArray(&last_axis, 1);
  aclScalar* one = aclCreateScalar(&unit, ACL_INT64);
  aclTensor* steps[5];
  for (aclTensor*& step : steps) step = opzCreateInferredTensor();
  const auto [squares, mean, factor, normed, linear] = steps;

  aclOpExecutor* const calls[] = {
      Record(aclnnMulGetWorkspaceSize, x, x, squares),
      Record(aclnnMeanGetWorkspaceSize, squares, axes, true, ACL_FLOAT, mean),
      Record(aclnnRsqrtGetWorkspaceSize, mean, factor),
      Record(aclnnMulGetWorkspaceSize, x, factor, normed),
      Record(aclnnAddmmGetWorkspaceSize, bias, normed, weight, one, one, linear, 0),
      Record(aclnnReluGetWorkspaceSize, linear, out)};

  for (const aclTensor* step : steps) aclDestroyTensor(step);
  aclDestroyScalar(one);
  aclDestroyIntArray(axes);
  return Call(opzMergeExecutors, calls, std::size(calls));
}

}  // namespace

int main(int argc, char** argv) try {
  Check(aclrtSetDevice(0));
  const FloatTensor x({kRows, kWidth}, std::vector<float>(kRows * kWidth, 3));
  const FloatTensor weight({kWidth, kWidth}, std::vector<float>(kWidth * kWidth, 0.5));
  const FloatTensor bias({kWidth}, {-200, 2});
  const FloatTensor out({kRows, kWidth});
  const Call layer = Layer(x, weight, bias, out);
  layer.Run();
  std::cout << layer.plan(argc > 1 ? argv[1] : "text");

  const std::vector<float> result = out.Download();
  const bool right = result[0] == 0 && std::abs(result[1] - 130) < 1e-3;
  return right || !example::FlavorComputes() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
