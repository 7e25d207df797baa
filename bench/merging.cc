// Prints the CPU time that opzMergeExecutors takes for 100 and for 1,000 calls, with no plan
// cached.
#include <algorithm>
#include <cstdio>
#include <ctime>
#include <deque>

#include "aclnnop/operators.h"
#include "examples/support.h"

namespace {

using example::Check;
using example::FloatTensor;

enum class Between : uint8_t {
  kVirtual,
  kInPlace,
  kTwoBuffers,
  kOwnBuffers,
  kWindows,     // Of one buffer, each an element further on.
  kTransposes,  // One matrix and its transpose, in turn.
};

struct Chain {
  const char* name;
  Between between;
  bool has_products;
};

constexpr Chain kChains[] = {
    {"elementwise, virtual tensors", Between::kVirtual, false},
    {"elementwise, in place", Between::kInPlace, false},
    {"elementwise, a tensor each", Between::kOwnBuffers, false},
    {"with matmuls, virtual tensors", Between::kVirtual, true},
    {"with matmuls, two tensors in turn", Between::kTwoBuffers, true},
    {"elementwise, overlapping windows", Between::kWindows, false},
    {"elementwise, a matrix and its transpose", Between::kTransposes, false},
};

// `variant` changes the first call, so that the plan is new.
double MillisecondsToMerge(const Chain& chain, int count, int variant) {
  const std::vector<int64_t> shape = {16, 16};
  const FloatTensor weights(shape);
  std::deque<FloatTensor> buffers;
  for (int i = 0; i < (chain.between == Between::kOwnBuffers ? count + 1 : 2); ++i)
    buffers.emplace_back(shape);
  std::vector<float> arena(count + 256);
  std::vector<aclTensor*> made;
  const auto tensor_after = [&](int calls) -> aclTensor* {
    if (chain.between == Between::kInPlace) return buffers[0];
    if (chain.between >= Between::kWindows) {
      const bool slides = chain.between == Between::kWindows;
      const int64_t transposed[] = {1, 16};
      return made.emplace_back(aclCreateTensor(
          shape.data(), 2, ACL_FLOAT, slides || calls % 2 == 0 ? nullptr : transposed,
          slides ? calls : 0, ACL_FORMAT_ND, nullptr, 0, arena.data()));
    }
    if (chain.between != Between::kVirtual || calls == count)
      return buffers[calls % buffers.size()];
    return made.emplace_back(opzCreateInferredTensor());
  };
  constexpr decltype(&aclnnSinGetWorkspaceSize) kFirstCalls[] = {
      aclnnSinGetWorkspaceSize, aclnnCosGetWorkspaceSize, aclnnExpGetWorkspaceSize,
      aclnnNegGetWorkspaceSize, aclnnAbsGetWorkspaceSize};

  std::vector<aclOpExecutor*> calls(count);
  uint64_t size = 0;
  aclTensor* x = buffers[0];
  for (int i = 0; i < count; ++i) {
    aclTensor* y = tensor_after(i + 1);
    if (i == 0) {
      Check(kFirstCalls[variant](x, y, &size, &calls[i]));
    } else if (chain.has_products && i % 3 == 0) {
      Check(aclnnMatmulGetWorkspaceSize(x, weights, y, 0, &size, &calls[i]));
    } else {
      Check((i % 2 == 0 ? aclnnMulGetWorkspaceSize : aclnnMaximumGetWorkspaceSize)(
          x, weights, y, &size, &calls[i]));
    }
    x = y;
  }
  aclOpExecutor* merged = nullptr;
  const std::clock_t start = std::clock();
  Check(opzMergeExecutors(calls.data(), calls.size(), &size, &merged));
  const std::clock_t taken = std::clock() - start;
  Check(aclDestroyAclOpExecutor(merged));
  std::ranges::for_each(made, aclDestroyTensor);
  return 1e3 * static_cast<double>(taken) / CLOCKS_PER_SEC;
}

double Median(const Chain& chain, int count) {
  std::vector<double> times(5);
  for (int variant = 0; variant < 5; ++variant)
    times[variant] = MillisecondsToMerge(chain, count, variant);
  std::ranges::sort(times);
  return times[2];
}

}  // namespace

int main() {
  Check(aclrtSetDevice(0));
  std::puts("| Chain | 100 calls, ms | 1,000 calls, ms | Growth |\n|---|--:|--:|--:|");
  for (const Chain& chain : kChains) {
    const double few = Median(chain, 100);
    const double many = Median(chain, 1000);
    std::printf("| %s | %.2f | %.1f | %.1f |\n", chain.name, few, many, many / few);
  }
}
