// Pooling, Im2col and upsampling.
#include <string_view>
#include <vector>

#include "opzero/opzero.h"
#include "tests/cases/windows/reference.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ref::Window;
using PoolTest = DeviceTest;
using Im2colTest = DeviceTest;
using UpsampleTest = DeviceTest;

// A harness layout, or channels last.
constexpr int kNhwc = -1;

Tensor Laid(const Array& values, int layout) {
  if (layout != kNhwc) return In(values, NthLayout(layout));
  const Dims& shape = values.shape();
  return In(ref::Permute(values, {0, 2, 3, 1}))
      .View(shape, {shape[1] * shape[2] * shape[3], 1, shape[3] * shape[1], shape[1]});
}

// It starts with other values than the poison, which is a NaN.
Tensor Written(const Array& expected, int layout = kDense) {
  return Laid(Iota(expected.dtype(), expected.shape(), 77), layout).Becomes(expected);
}

void ExpectMaxPools(const Tensor& x, const Window& w, int layout = kDense,
                    aclDataType index_type = ACL_INT64, const Cost& cost = kOneLaunch) {
  const auto [values, indices] = ref::MaxPool(x.values(), w);
  ExpectRuns(
      OP(aclnnMaxPool),
      {x, w.kernel, w.stride, 0, w.padding, w.dilation, w.ceil_mode, Written(values, layout)},
      cost);
  ExpectRuns(OP(aclnnMaxPool2dWithIndices),
             {x, w.kernel, w.stride, w.padding, w.dilation, w.ceil_mode, Written(values, layout),
              Written(ref::Cast(indices, index_type), layout)},
             cost);
}

void ExpectAvgPool(const Tensor& x, const Window& w, bool count_padding, int layout = kDense,
                   int64_t divisor = 0, const Cost& cost = kOneLaunch) {
  ExpectRuns(OP(aclnnAvgPool2d),
             {x, w.kernel, w.stride, w.padding, w.ceil_mode, count_padding, divisor, 0,
              Written(ref::AvgPool(x.values(), w, count_padding, divisor), layout)},
             cost);
}

void ExpectAdaptive(const Tensor& x, const Dims& size, int layout = kDense,
                    const Cost& cost = kOneLaunch) {
  ExpectRuns(OP(aclnnAdaptiveAvgPool2d),
             {x, size, Written(ref::AdaptiveAvgPool(x.values(), size), layout)}, cost);
}

void ExpectIm2col(const Tensor& x, const Window& w, Layout layout = kDense,
                  const Cost& cost = kOneLaunch) {
  ExpectRuns(
      OP(aclnnIm2col),
      {x, w.kernel, w.dilation, w.padding, w.stride, Out(ref::Unfold(x.values(), w), layout)},
      cost);
}

void ExpectUpsample(const Tensor& x, const Dims& size, int layout = kDense,
                    const Cost& cost = kOneLaunch) {
  ExpectRuns(OP(aclnnUpsampleNearest2d),
             {x, size, Written(ref::UpsampleNearest(x.values(), size), layout)}, cost);
}

const Window kResNet = {{3, 3}, {2, 2}, {1, 1}};

const std::vector<Window> kWindows = {
    kResNet,
    {{1, 1}},
    {{2, 2}, {2, 2}},
    {{3, 5}, {1, 1}, {1, 2}},
    {{2, 3}, {4, 3}, {1, 0}},
    {{3, 3}, {1, 2}, {0, 1, 1, 0}},
    {{3, 4}, {3, 2}, {1, 1}, {1, 1}, true},
    // Rounding up would start the last window in the padding.
    {{2, 2}, {2, 2}, {1, 1}, {1, 1}, true},
    {{7, 37}},
    {{3, 2}, {1, 2}, {1, 1}, {2, 3}},
    {{2, 3}, {2, 1}, {1, 1}, {3, 4}, true},
};

TEST_F(PoolTest, EveryWindowInBothLayouts) {
  // Whole numbers tie, and from 1 on there is no -0.
  const Array x = RandomWhole(ACL_FLOAT, {1, 17, 7, 37}, 1, 9);
  for (const Window& window : kWindows) {
    for (const int layout : {int{kDense}, kNhwc}) {
      ExpectMaxPools(Laid(x, layout), window, layout);
      if (window.dilation != Dims{1, 1}) continue;
      ExpectAvgPool(Laid(x, layout), window, true, layout);
      ExpectAvgPool(Laid(x, layout), window, false, layout);
    }
  }
}

TEST_F(PoolTest, EveryDtype) {
  for (const aclDataType dtype : ref::kFloatTypes) {
    for (const int layout : {int{kDense}, kNhwc}) {
      const Tensor x = Laid(Random(dtype, {2, 17, 3, 35}), layout);
      ExpectMaxPools(x, kResNet, layout, ACL_INT32);
      ExpectAvgPool(x, {{2, 3}}, true, layout, -5);
      ExpectAdaptive(x, {2, 8}, layout);
    }
  }
}

TEST_F(PoolTest, AnyStridesOnBothSidesAndRankThree) {
  for (int i = kNhwc; i < std::ssize(kAllLayouts); ++i) {
    const Tensor x = Laid(Random(ACL_FLOAT, {1, 9, 4, 35}), i);
    ExpectMaxPools(x, kResNet, i + 1);
    ExpectAvgPool(x, {{2, 2}}, false, i == kDense ? kNhwc : i + 3);
    if (i >= 0) ExpectMaxPools(Laid(Random(ACL_FLOAT, {9, 5, 4}), i), kResNet, i + 2);
  }
  ExpectMaxPools(In(Random(ACL_FLOAT, {5, 1})).Expanded({2, 9, 5, 21}), kResNet);
  const Array x = Random(ACL_FLOAT, {1, 3, 4, 4});
  ExpectRuns(OP(aclnnMaxPool),
             {x, Dims{4}, Dims{}, 0, Dims{}, Dims{}, false,
              Out(ref::MaxPool(x, {{4, 4}}).first.Reshaped({3}))},
             kOneLaunch);
}

// The host takes several vectors of them at once.
TEST_F(PoolTest, ManyChannelsLast) {
  ExpectMaxPools(Laid(RandomWhole(ACL_FLOAT, {1, 75, 5, 6}, 1, 9), kNhwc), kResNet, kNhwc);
}

TEST_F(PoolTest, ManyBlocksAndThreads) {
  const Array x = Random(ACL_FLOAT, {3, 9, 41, 45});
  ExpectMaxPools(In(x), kResNet);
  ExpectAvgPool(Laid(x, kNhwc), {{3, 3}}, true, kNhwc);
}

TEST_F(PoolTest, NaNsAndInfinitiesAreAsInPyTorch) {
  const Array x(ACL_FLOAT, {1, 17, 3, 44},
                {1, kNan, kNan, 2, -kInf, -kInf, -kInf, -kInf, kInf, kInf, 3});
  for (const int layout : {int{kDense}, kNhwc}) {
    ExpectMaxPools(Laid(x, layout), kResNet, layout);
    ExpectAvgPool(Laid(x, layout), {{2, 2}}, true, layout);
  }
  // Both taps fall in the padding.
  ExpectRuns(OP(aclnnMaxPool), {Iota(ACL_FLOAT, {1, 1, 2}), Dims{1, 2}, Dims{1}, 0, Dims{0, 1},
                                Dims{1, 3}, false, Out(Array(ACL_FLOAT, {1, 1, 1}, {-kInf}))});
}

TEST_F(PoolTest, TheAccumulatorIsWide) {
  const Array ones(ACL_BF16, {1, 1, 1000}, {1});
  ExpectRuns(OP(aclnnAvgPool2d), {ones, Dims{1, 1000}, Dims{}, Dims{0}, false, true, 0, 1,
                                  Out(Array(ACL_BF16, {1, 1, 1}, {1}))});
}

TEST_F(PoolTest, AnOutputMayOverlapTheInput) {
  const Tensor x = In(Random(ACL_FLOAT, {2, 5, 19}));
  const Window w = {{3, 3}, {1, 1}, {1, 1}};
  ExpectRuns(OP(aclnnMaxPool), {x, w.kernel, w.stride, 0, w.padding, w.dilation, false,
                                x.Becomes(ref::MaxPool(x.values(), w).first)});
}

TEST_F(PoolTest, AnOutputMayAskForWindowsThatTheEdgeClips) {
  for (const int64_t side : {13, 1}) {
    const Array x = Random(ACL_FLOAT, {1, 2, side, side});
    Arguments arguments = {x,          Dims{2, 2},
                           Dims{1, 1}, 0,
                           Dims(4, 0), Dims{1, 1},
                           false,      Out(ref::MaxPool(x, {{2, 2}, {1, 1}, {0, 1, 0, 1}}).first)};
    ExpectRuns(OP(aclnnMaxPool), arguments, kOneLaunch);
    arguments.back() = Blank(ACL_FLOAT, {1, 2, side, 14});
    ExpectRefused(OP(aclnnMaxPool), arguments, {side == 1 ? "kernel" : "out"});
  }
}

TEST_F(PoolTest, AdaptiveWindowsThatTileOrOverlap) {
  const Array x = Random(ACL_FLOAT, {2, 9, 6, 36});
  for (const Dims& size : {Dims{1, 1}, {2, 4}, {3, 18}, {6, 36}, {4, 7}, {7, 50}}) {
    for (const int layout : {int{kDense}, kNhwc}) ExpectAdaptive(Laid(x, layout), size, layout);
  }
  ExpectAdaptive(In(Random(ACL_FLOAT16, {3, 6, 9}), kGapped), {2, 3}, kReversed);
}

void ExpectTiles(const Tensor& x, const Window& w, bool reduced, int layout = kDense,
                 const Cost& cost = kOneLaunch) {
  const Arguments largest = {
      x,         w.kernel,   w.stride,    0,
      w.padding, w.dilation, w.ceil_mode, Written(ref::MaxPool(x.values(), w).first, layout)};
  ExpectRuns(OP(aclnnMaxPool), largest, cost);
  if (w.dilation == Dims{1, 1}) ExpectAvgPool(x, w, true, layout, 0, cost);
  if (!Computes()) return;
  const auto expect_plan = [&](const Operator& op, const Arguments& arguments) {
    Call call(op, arguments);
    const char* plan = nullptr;
    Succeed(call.Plan());
    Succeed(opzDescribePlan(call.executor(), "text", &plan));
    EXPECT_EQ(std::string_view(plan).find("reduction") != std::string_view::npos, reduced) << plan;
  };
  expect_plan(OP(aclnnMaxPool), largest);
  if (w.dilation != Dims{1, 1}) return;
  expect_plan(OP(aclnnAvgPool2d),
              {x, w.kernel, w.stride, w.padding, w.ceil_mode, true, 0, 0, largest.back()});
}

TEST_F(PoolTest, LargeWindowsThatTileAreReductions) {
  const Array x = Random(ACL_FLOAT, {2, 3, 23, 37});
  ExpectTiles(In(x), {{23, 37}}, true);
  // These leave an edge over.
  ExpectTiles(In(x, kShifted), {{7, 7}, {7, 7}}, true);
  ExpectTiles(In(x, kReversed), {{21, 13}, {5, 13}}, true, kGapped, {});
  ExpectTiles(Laid(Random(ACL_FLOAT, {2, 19, 7, 7}), kNhwc), {{7, 7}}, true, kNhwc);
  ExpectTiles(In(Random(ACL_BF16, {3, 16, 18})), {{8, 9}, {8, 9}, {0, 0}, {1, 1}, true}, true);
  ExpectAvgPool(In(x), {{23, 37}}, false, kDense, -5);

  Array special = Array(ACL_FLOAT, {4, 7, 7}, {-kInf});
  special.Set(60, kNan);
  special.Set(100, kInf);
  special.Set(195, 3);
  ExpectTiles(In(special), {{7, 7}}, true);
}

TEST_F(PoolTest, OtherWindowsAreNotReductions) {
  const Array x = Random(ACL_FLOAT, {1, 3, 24, 32});
  for (const Window& window : std::vector<Window>{{{2, 2}, {2, 2}},
                                                  {{6, 8}, {6, 8}},
                                                  {{8, 8}, {8, 7}},
                                                  {{8, 8}, {9, 8}},
                                                  {{8, 8}, {8, 8}, {0, 1}},
                                                  {{8, 8}, {8, 8}, {0, 0}, {1, 2}},
                                                  {{8, 9}, {8, 9}, {0, 0}, {1, 1}, true}}) {
    ExpectTiles(In(x), window, false);
  }
  ExpectTiles(Laid(x, kNhwc), {{8, 8}, {8, 8}}, false, kNhwc);
}

TEST_F(PoolTest, EmptyBatchesAndOutputs) {
  const Tensor none = In(Array(ACL_FLOAT, {0, 3, 4, 4}));
  ExpectMaxPools(none, kResNet, kDense, ACL_INT64, kNoLaunch);
  ExpectAvgPool(none, kResNet, true, kDense, 0, kNoLaunch);
  ExpectAvgPool(In(Array(ACL_FLOAT, {0, 3, 8, 8})), {{8, 8}}, true, kDense, 0, kNoLaunch);
  ExpectAdaptive(none, {2, 2}, kDense, kNoLaunch);
  ExpectIm2col(none, kResNet, kDense, kNoLaunch);
  ExpectUpsample(none, {5, 5}, kDense, kNoLaunch);
  ExpectAdaptive(In(Iota(ACL_FLOAT, {3, 4, 4})), {0, 2}, kDense, kNoLaunch);
}

TEST_F(PoolTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 4, 4});
  const Tensor out = Blank(ACL_FLOAT, {2, 2, 2});
  const Arguments valid = {x, Dims{2}, Dims{2}, 0, Dims{0}, Dims{1}, false, out};
  const auto with = [&](size_t position, const Argument& argument) {
    Arguments arguments = valid;
    arguments[position] = argument;
    return arguments;
  };
  const Operator op = OP(aclnnMaxPool);
  ExpectNullsRefused(op, valid, {"x", "kernel", "stride", "", "padding", "dilation", "", "out"});
  ExpectRefused(op, with(0, Iota(ACL_FLOAT, {4, 4})), {"x", "[4, 4]"});
  ExpectRefused(op, with(0, Array(ACL_FLOAT, {2, 0, 4})), {"x", "height"});
  ExpectRefused(op, with(0, In(x.Reshaped({1, 2, 4, 4})).WithFormat(ACL_FORMAT_NHWC)), {"NHWC"});
  ExpectTypeRefused(op, with(0, Array(ACL_BOOL, {2, 4, 4})), {"x", "bool"});
  ExpectRefused(op, with(1, Dims{2, 2, 2}), {"kernel", "[2, 2, 2]"});
  ExpectRefused(op, with(1, Dims{INT64_MAX}), {"kernel"});
  ExpectRefused(op, with(2, Dims{2, 0}), {"stride", "0"});
  ExpectRefused(op, with(2, Dims{int64_t{1} << 31}), {"stride", "2147483647"});
  ExpectRefused(op, with(3, 1), {"autoPad", "1"});
  ExpectRefused(op, with(4, Dims{-1}), {"padding", "-1"});
  ExpectRefused(op, with(4, Dims{0, 0, 0, 2}), {"padding", "half"});
  ExpectRefused(op, with(5, Dims{0}), {"dilation", "0"});
  ExpectRefused(op, with(7, Blank(ACL_FLOAT, {2, 1, 2})), {"out", "[2, 2, 2]"});
  ExpectTypeRefused(op, with(7, Blank(ACL_FLOAT16, {2, 2, 2})), {"out", "float16"});
  ExpectTypeRefused(OP(aclnnMaxPool2dWithIndices),
                    {x, Dims{2}, Dims{2}, Dims{0}, Dims{1}, false, out, out}, {"indicesOut"});
  ExpectRefused(OP(aclnnAvgPool2d), {x, Dims{5}, Dims{1}, Dims{0}, false, true, 0, 0, out},
                {"kernel", "5", "4"});
  ExpectRefused(OP(aclnnAdaptiveAvgPool2d), {x, Dims{2, -2}, out}, {"outputSize", "[2, -2]"});
  ExpectRefused(OP(aclnnUpsampleNearest2d), {x, Dims{INT64_MAX}, out}, {"outputSize"});
  ExpectRefused(OP(aclnnUpsampleNearest2d), {x, Dims{3}, out}, {"out", "[2, 3, 3]"});
  ExpectRefused(OP(aclnnIm2col), {x, Dims{2}, Dims{1}, Dims{0}, Dims{2}, out}, {"out", "[8, 4]"});
  ExpectRefused(OP(aclnnIm2col), {x, Dims{1}, Dims{1}, Dims{INT32_MAX}, Dims{1}, out}, {"int64"});
}

TEST_F(Im2colTest, EveryWindow) {
  const Tensor x = In(Random(ACL_FLOAT, {2, 2, 7, 37}));
  for (const Window& window : kWindows) {
    if (!window.ceil_mode) ExpectIm2col(x, window);
  }
  // Some windows, and some taps in every window, see only padding.
  ExpectIm2col(x, {{1, 2}, {2, 3}, {5, 45}, {1, 100}});
}

TEST_F(Im2colTest, EverySizeOfElementAndLayout) {
  for (const aclDataType dtype : ref::kTypeOfEachSize) {
    ExpectIm2col(In(RandomBits(dtype, {2, 3, 71})), kResNet);
  }
  for (int i = kNhwc; i < std::ssize(kAllLayouts); ++i) {
    ExpectIm2col(Laid(Random(ACL_FLOAT, {1, 3, 5, 9}), i), kResNet, NthLayout(i + 4));
  }
}

TEST_F(Im2colTest, TheKernelMayBeAsHighAsThereAreChannels) {
  ExpectIm2col(In(Random(ACL_FLOAT, {1, 1, 384, 61})), {{384, 3}, {1, 2}, {1, 1}});
}

TEST_F(UpsampleTest, WholeAndFractionalFactors) {
  const Array x = Random(ACL_FLOAT, {2, 3, 4, 26});
  // At 26 to 22, the float32 scale takes element 12 where exact arithmetic would take 13.
  for (const Dims& size : {Dims{8, 52}, {4, 26}, {12, 26}, {7, 45}, {3, 22}, {1, 1}}) {
    ExpectUpsample(In(x), size);
  }
  ExpectUpsample(In(Random(ACL_BF16, {3, 1, 5})), {4, 7});
  ExpectUpsample(In(RandomBits(ACL_UINT8, {3, 5, 5})), {10, 15});
}

TEST_F(UpsampleTest, AnyStridesNeedNoWorkspace) {
  const Array x = Random(ACL_FLOAT, {2, 9, 6, 7});
  for (int i = kNhwc; i < std::ssize(kAllLayouts); ++i) {
    const int out = i == kNhwc ? i : i + 3;
    if (IsSampled(i + 1, 3)) ExpectUpsample(Laid(x, i), {12, 21}, out);
    ExpectUpsample(Laid(x, i), {11, 9}, out);
  }
  ExpectUpsample(In(Random(ACL_FLOAT, {5, 1, 1})).Expanded({5, 6, 7}), {11, 9});
  ExpectUpsample(In(x), {77, 75}, kNhwc);
  ExpectUpsample(Laid(Random(ACL_FLOAT, {2, 32, 3, 5}), kNhwc), {6, 15}, kNhwc);
}

}  // namespace
}  // namespace harness
