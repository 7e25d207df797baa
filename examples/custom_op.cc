// Extends opzero without editing it: a new op, a kernel for an existing one, and an operator that
// uses both and calls a built-in operator. One object file serves every flavor.
#include <atomic>
#include <iostream>
#include <string>

#include "aclnn_kernels/assign.h"
#include "aclnnop/aclnn_softmax.h"
#include "level0/dot.h"
#include "level0/math.h"
#include "level0/reduce_mean.h"
#include "opdev/op_executor.h"
#include "support.h"

namespace {

constexpr op::DataType kFloat = op::DataType::kFloat32;

// A new level-0 op, lowered to others, so it runs wherever they do.
const op::Op kCenter("Center", op::kFloatTypes);

const aclTensor* Center(const aclTensor* x, aclOpExecutor* executor) {
  return kCenter.Record(executor, {{"x", x}}, [&] {
    const aclTensor* mean = l0op::ReduceMean(x, executor->AllocIntArray({-1}), true, executor);
    return l0op::Sub(x, mean, executor);
  });
}

std::atomic<int> own_kernel_runs = 0;

// Our own Dot for the host, which sums in double.
[[maybe_unused]] const bool kRegistered =
    op::RegisterKernel("Dot", "host",
                       {.supports = [](const op::KernelCall& call) -> std::string {
                          return call.inputs[0].dtype == kFloat ? "" : "it takes only float32";
                        },
                        .run =
                            [](const op::KernelCall& call, const op::KernelLaunch& launch) {
                              const auto* a = static_cast<const float*>(launch.addresses[0]);
                              const auto* b = static_cast<const float*>(launch.addresses[1]);
                              double sum = 0;
                              for (int64_t i = 0; i < call.inputs[0].shape[0]; ++i)
                                sum += double{a[i]} * b[i];
                              *static_cast<float*>(launch.addresses[2]) = static_cast<float>(sum);
                              ++own_kernel_runs;
                            }});

}  // namespace

OPZ_OPERATOR(aclnnExpectedDeviation, "custom_op.h", "dot(softmax(logits), values - mean(values))",
             (Input, logits), (Input, values), (Output, out)) {
  op::ExpectRank(values, 1, 1);
  op::Require(values->num_elements() > 0, "values is empty, so it has no mean");
  op::ExpectInput(logits, values->shape(), values->dtype());
  op::ExpectOutput(out, {}, values->dtype());

  aclTensor* weights = executor->AllocTensor(logits->shape(), logits->dtype());
  op::CallOperator(executor, aclnnSoftmaxGetWorkspaceSize, logits, 0, weights);
  l0op::Assign(l0op::Dot(weights, Center(values, executor), executor), out, executor);
}

int main() try {
  // The weights are 0, 0, 1/2 and 1/2, and the deviations -3, -1, 1 and 3.
  const example::FloatTensor logits({4}, {-1000, -1000, 5, 5});
  const example::FloatTensor values({4}, {7, 9, 11, 13});
  const example::FloatTensor out({});
  const example::Call call(aclnnExpectedDeviationGetWorkspaceSize, logits, values, out);
  call.Run();
  std::cout << call.plan() << "result " << out.Download()[0] << ", and our kernel ran "
            << own_kernel_runs << " times\n";

  uint64_t size = 0;
  aclOpExecutor* refused = nullptr;
  const bool refuses =
      aclnnExpectedDeviationGetWorkspaceSize(logits, out, out, &size, &refused) != ACL_SUCCESS;
  std::cout << "a bad call is refused with: " << aclGetRecentErrMsg() << '\n';

  const bool on_host = std::string(opzGetFlavor()) == "host";
  const float expected = example::FlavorComputes() ? 2 : 0;
  return refuses && out.Download()[0] == expected && own_kernel_runs == (on_host ? 1 : 0) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "custom_op: " << error.what() << '\n';
  return 1;
}
