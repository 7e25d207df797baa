// What follows a matmul or a convolution runs in its launch, as far as the library takes it.
#include <gmock/gmock.h>

#include <functional>

#include "tests/merge/calls.h"

namespace harness {
namespace {

using EpilogueTest = DeviceTest;
// Adds calls that fill `out` from `x`, which is like it.
using Ending = std::function<void(Calls& calls, aclTensor* x, aclTensor* out)>;

// The host's libraries take any epilogue. What cuBLASLt and cuDNN take depends on the card.
Cost LaunchesOnHost(uint64_t count) { return IsFlavor("host") ? Cost{.launches = count} : Cost{}; }

// Whole numbers, whose sums are exact in any order.
aclTensor* WholeNumbers(Calls& calls, aclDataType dtype, const Dims& shape, int most = 2) {
  return calls.Holding(RandomWhole(dtype, shape, -most, most));
}

aclTensor* Ended(Calls& calls, aclTensor* x, const Ending& ending) {
  aclTensor* out = calls.Poisoned(TypeOf(x), ShapeOf(x));
  ending(calls, x, out);
  return out;
}

aclTensor* MatMulResult(Calls& calls, aclDataType dtype, int most = 2) {
  aclTensor* a = WholeNumbers(calls, dtype, {2, 9, 5}, most);
  aclTensor* b = WholeNumbers(calls, dtype, {5, 37}, most);
  aclTensor* product = calls.Virtual(dtype, {2, 9, 37});
  ADD(calls, aclnnMatmul, a, b, product, 0);
  return product;
}

aclTensor* ConvolutionResult(Calls& calls, aclDataType dtype, int most = 2) {
  aclTensor* x = WholeNumbers(calls, dtype, {2, 2, 5, 7}, most);
  aclTensor* weight = WholeNumbers(calls, dtype, {19, 2, 3, 3}, most);
  aclTensor* bias = WholeNumbers(calls, dtype, {19}, most);
  aclTensor* y = calls.Virtual(dtype, {2, 19, 5, 7});
  const aclIntArray* ones = calls.Ints({1, 1});
  ADD(calls, aclnnConvolution, x, weight, bias, ones, ones, ones, false, calls.Ints({0, 0}), 1, y,
      0);
  return y;
}

void Gelu(Calls& calls, aclTensor* x, aclTensor* out) { ADD(calls, aclnnGelu, x, out); }
void Silu(Calls& calls, aclTensor* x, aclTensor* out) { ADD(calls, aclnnSilu, x, out); }
void Scaled(Calls& calls, aclTensor* x, aclTensor* out) {
  ADD(calls, aclnnMuls, x, calls.Number(0.3), out);
}

TEST_F(EpilogueTest, ActivationsAndScalarsAddNoLaunch) {
  const Ending endings[] = {
      Gelu,
      Silu,
      Scaled,
      [](Calls& calls, aclTensor* x, aclTensor* out) { ADD(calls, aclnnGeluV2, x, 1, out); },
      [](Calls& calls, aclTensor* x, aclTensor* out) {
        ADD(calls, aclnnLeakyRelu, x, calls.Number(0.1), out);
      },
      [](Calls& calls, aclTensor* x, aclTensor* out) {
        ADD(calls, aclnnElu, x, calls.Number(2), calls.Number(3), calls.Number(0.5), out);
      },
      [](Calls& calls, aclTensor* x, aclTensor* out) {
        ADD(calls, aclnnAdd, x, WholeNumbers(calls, TypeOf(x), ShapeOf(x)), calls.Number(0.7), out);
      },
      [](Calls& calls, aclTensor* x, aclTensor* out) {
        aclTensor* mask = calls.Holding(Random(ACL_BOOL, {ShapeOf(x).back()}));
        ADD(calls, aclnnSWhere, mask, x, WholeNumbers(calls, TypeOf(x), ShapeOf(x)), out);
      }};
  size_t turn = 0;
  for (const aclDataType dtype : {ACL_FLOAT, ACL_FLOAT16, ACL_BF16}) {
    for (const auto result : {MatMulResult, ConvolutionResult}) {
      for (const Ending& ending : endings) {
        SCOPED_TRACE(turn);
        if (!IsSampled(turn++, 7)) continue;
        ExpectMerges([&](Calls& calls) { return Ended(calls, result(calls, dtype, 2), ending); },
                     LaunchesOnHost(1));
      }
    }
  }
}

TEST_F(EpilogueTest, WhatCudaDoesNotTakeIsOneMoreKernel) {
  for (const Ending ending : {Gelu, Scaled}) {
    const auto build = [&](Calls& calls) {
      return Ended(calls, MatMulResult(calls, ACL_FLOAT), ending);
    };
    ExpectMerges(build, {.launches = IsFlavor("host") ? 1 : 2});
    if (!Computes()) continue;
    Calls calls(true);
    build(calls);
    calls.Merge();
    EXPECT_THAT(
        calls.Description(),
        testing::HasSubstr(IsFlavor("host") ? "is its sums"
                                            : "the library refused it: a CUDA epilogue only"));
  }
}

// The sums need more bits than bfloat16 has, so a sine would show a rounding that was left out.
TEST_F(EpilogueTest, AFunctionSeesTheRoundedSums) {
  ExpectMerges(
      [](Calls& calls) {
        return Ended(
            calls, MatMulResult(calls, ACL_BF16, 50),
            [](Calls& calls, aclTensor* x, aclTensor* out) { ADD(calls, aclnnSin, x, out); });
      },
      LaunchesOnHost(1));
}

TEST_F(EpilogueTest, ANewScalarTakesTheSamePlan) {
  for (const double factor : {0.0, 0.5, -3.0}) {
    ExpectMerges(
        [&](Calls& calls) {
          return Ended(calls, MatMulResult(calls, ACL_FLOAT),
                       [&](Calls& calls, aclTensor* x, aclTensor* out) {
                         ADD(calls, aclnnClampMin, x, calls.Number(factor), out);
                       });
        },
        LaunchesOnHost(1));
  }
}

TEST_F(EpilogueTest, AGatedUnitIsItsTwoProducts) {
  ExpectMerges(
      [](Calls& calls) {
        aclTensor* gate = MatMulResult(calls, ACL_FLOAT);
        aclTensor* up = MatMulResult(calls, ACL_FLOAT);
        aclTensor* out = calls.Poisoned(ACL_FLOAT, ShapeOf(up));
        Silu(calls, gate, gate);
        ADD(calls, aclnnMul, gate, up, out);
        return out;
      },
      LaunchesOnHost(2));
}

TEST_F(EpilogueTest, EachProductOfARunningSumAddsItself) {
  ExpectMerges(
      [](Calls& calls) {
        aclTensor* sum = WholeNumbers(calls, ACL_FLOAT, {2, 9, 37});
        for (int i = 0; i < 12; ++i) {
          ADD(calls, aclnnInplaceAdd, sum, MatMulResult(calls, ACL_FLOAT), calls.Number(1));
        }
        return sum;
      },
      LaunchesOnHost(12));
}

TEST_F(EpilogueTest, ItEndsAtAValueThatIsNeededElsewhere) {
  ExpectMerges(
      [](Calls& calls) {
        return Ended(calls, MatMulResult(calls, ACL_FLOAT),
                     [](Calls& calls, aclTensor* x, aclTensor* out) {
                       aclTensor* largest = calls.Virtual(ACL_FLOAT, {2, 9, 1});
                       Gelu(calls, x, x);
                       ADD(calls, aclnnAmax, x, calls.Ints({2}), true, largest);
                       ADD(calls, aclnnMul, x, largest, out);
                     });
      },
      LaunchesOnHost(2));
}

TEST_F(EpilogueTest, WhatPassesItsLimitsIsOneMoreKernel) {
  const Ending many_inputs = [](Calls& calls, aclTensor* x, aclTensor* out) {
    for (int i = 0; i < 10; ++i) ADD(calls, aclnnMul, x, WholeNumbers(calls, ACL_FLOAT, {37}), x);
    Scaled(calls, x, out);
  };
  const Ending many_steps = [](Calls& calls, aclTensor* x, aclTensor* out) {
    for (int i = 0; i < 16; ++i) Gelu(calls, x, x);
    Scaled(calls, x, out);
  };
  for (const Ending& ending : {many_inputs, many_steps}) {
    ExpectMerges([&](Calls& calls) { return Ended(calls, MatMulResult(calls, ACL_FLOAT), ending); },
                 LaunchesOnHost(2));
  }
}

}  // namespace
}  // namespace harness
