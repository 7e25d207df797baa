// BatchNorm and BatchNormBackward.
#include <algorithm>
#include <cmath>
#include <utility>

#include "tests/cases/batch_norm/reference.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using BatchNormTest = DeviceTest;

const Flags kAllWanted = {true, true, true};

ref::BatchNormParameters RandomParameters(aclDataType dtype, int64_t channels) {
  return {Random(dtype, {channels}), Random(dtype, {channels}), Random(dtype, {channels}),
          RandomWhole(dtype, {channels}, 1, 9)};
}

// The error is relative for values above 1.
Array Within(const Array& values, double error) {
  Array result = values;
  for (int64_t i = 0; i < values.size(); ++i) {
    const ref::Real value = values.Get(i).real;
    result.SetApproximately(i, value, 0, std::max(std::abs(value), 1.0L) * error);
  }
  return result;
}

// Checks both operators. Their tensors go round the layouts, `step` at a time.
void ExpectBothWays(const Array& x, aclDataType parameter_type, bool training, size_t first = 0,
                    size_t step = 0) {
  const Layout full = NthLayout(first);
  const Layout result = NthLayout(first + step);
  const Layout vector = NthLayout(first + 2 * step);
  const ref::BatchNormParameters p = RandomParameters(parameter_type, x.shape()[1]);
  const ref::BatchNormResults y = ref::BatchNorm(x, p, training);
  ExpectRuns(OP(aclnnBatchNorm), {In(x, full), In(p.weight, vector), p.bias,
                                  InOut(p.running_mean, y.running_mean, vector),
                                  InOut(p.running_var, y.running_var), training, p.momentum, p.eps,
                                  Out(y.out, result), Out(y.mean), Out(y.inv_std, vector)});
  const Array grad = Random(x.dtype(), x.shape());
  const ref::BatchNormGradients of =
      ref::BatchNormBackward(grad, x, p.weight, y.mean, y.inv_std, training);
  const auto only_if = [](bool used, const Array& values) {
    return used ? Argument(values) : Argument(nullptr);
  };
  ExpectRuns(
      OP(aclnnBatchNormBackward),
      {In(grad, result), In(x, full), p.weight, only_if(!training, p.running_mean),
       only_if(!training, p.running_var), only_if(training, y.mean), only_if(training, y.inv_std),
       training, p.eps, kAllWanted, Out(of.x, full), Out(of.weight, vector), Out(of.bias)});
}

TEST_F(BatchNormTest, EveryRank) {
  const Dims shapes[] = {{3, 5, 7, 9},    {2, 1},       {37, 19},         {1, 3, 131},
                         {2, 3, 4, 5, 6}, {4, 1, 6, 1}, {3, 2, 101, 103}, {3001, 3}};
  for (size_t i = 0; i < std::size(shapes); ++i) {
    if (!IsSampled(i, 6)) continue;
    ExpectBothWays(Random(ACL_FLOAT, shapes[i]), ACL_FLOAT, true);
    if (IsSampled(i, 8)) ExpectBothWays(Random(ACL_FLOAT, shapes[i]), ACL_FLOAT, false);
  }
}

TEST_F(BatchNormTest, AChannelOfEqualElementsGivesZeros) {
  for (const double value : {5.3, 33333.332}) {
    const Array x(ACL_FLOAT, {3, 2, 256}, {value});
    ExpectRuns(OP(aclnnBatchNorm),
               {x, nullptr, nullptr, nullptr, nullptr, true, 0.1, 1e-12,
                Out(Array(ACL_FLOAT, x.shape())), Out(Array(ACL_FLOAT, {2}, {value})), nullptr});
  }
}

TEST_F(BatchNormTest, DtypesAndLayouts) {
  const std::pair<aclDataType, aclDataType> dtypes[] = {{ACL_FLOAT, ACL_FLOAT},
                                                        {ACL_FLOAT16, ACL_FLOAT},
                                                        {ACL_BF16, ACL_BF16},
                                                        {ACL_DOUBLE, ACL_DOUBLE},
                                                        {ACL_FLOAT, ACL_FLOAT16}};
  for (size_t i = 0; i < 2 * kAllLayouts.size(); ++i) {
    if (!IsSampled(i + 5, 16)) continue;
    const auto& [data, parameters] = dtypes[i % std::size(dtypes)];
    ExpectBothWays(Random(data, {3, 6, 1, 11}), parameters, i >= kAllLayouts.size(), i, i % 3);
  }
}

TEST_F(BatchNormTest, ChannelsLast) {
  const Dims shape = {2, 19, 5, 7};
  const Dims strides = {665, 1, 133, 19};
  const Tensor x = In(Random(ACL_FLOAT, shape)).View(shape, strides);
  const ref::BatchNormParameters p = RandomParameters(ACL_FLOAT, 19);
  const Array y = ref::BatchNorm(x.values(), p, true).out;
  ExpectRuns(OP(aclnnBatchNorm),
             {x, p.weight, p.bias, nullptr, nullptr, true, 0.1, p.eps,
              Blank(ACL_FLOAT, shape).View(shape, strides).Becomes(y), nullptr, nullptr});
}

TEST_F(BatchNormTest, TheVarianceSurvivesALargeMean) {
  const auto near = [](double value) { return Within(Vector(ACL_FLOAT, {value}), 1e-4); };
  const Array zero = Vector(ACL_FLOAT, {0});
  const Array one = Vector(ACL_FLOAT, {1});
  ExpectRuns(OP(aclnnBatchNorm), {Array(ACL_FLOAT, {4, 1}, {29999, 30001}), one, zero,
                                  InOut(zero, near(3000)), InOut(one, near(1.03333)), true, 0.1,
                                  1e-5, Out(Within(Array(ACL_FLOAT, {4, 1}, {-1, 1}), 1e-4)),
                                  Out(near(30000)), Out(near(1))});
}

TEST_F(BatchNormTest, InferenceIsOneMapEvenInPlace) {
  const Tensor x = In(Array(ACL_FLOAT, {1, 4, 1, 1}, {7, 10, 43, 50}));
  const Array counts = Iota(ACL_FLOAT, {4}, 1);
  const Array y = Within(Array(ACL_FLOAT, {1, 4, 1, 1}, {3.5, 8.5, 60.5, 92.5}), 1e-6);
  ExpectRuns(OP(aclnnBatchNorm),
             {x, counts, Array(ACL_FLOAT, {4}, {0.5}), counts, Array(ACL_FLOAT, {4}, {3}), false,
              0.1, 1.0, x.Becomes(y), nullptr, nullptr},
             kOneLaunch);
}

TEST_F(BatchNormTest, OnlyTrainingNeedsStatisticsThatCanBeWritten) {
  const Array x(ACL_FLOAT, {2, 2}, {5, 7, 9, 11});
  const Tensor threes = In(Vector(ACL_FLOAT, {3})).View({2}, {0});
  const auto call = [&](bool training, const Tensor& out) {
    return Arguments{x,   nullptr, nullptr, threes,  threes, training,
                     0.1, 1.0,     out,     nullptr, nullptr};
  };
  ExpectRuns(OP(aclnnBatchNorm), call(false, Out(Array(ACL_FLOAT, {2, 2}, {1, 2, 3, 4}))));
  ExpectRefused(OP(aclnnBatchNorm), call(true, Blank(ACL_FLOAT, {2, 2})),
                {"runningMean", "stride 0"});
}

TEST_F(BatchNormTest, PyTorchsGradients) {
  const auto near = [](const Array& values) { return Out(Within(values, 1e-5)); };
  ExpectRuns(
      OP(aclnnBatchNormBackward),
      {Array(ACL_FLOAT, {3, 2}, {1, 0, -2, 4, 3, 1}), Array(ACL_FLOAT, {3, 2}, {1, 5, 2, 3, 6, -2}),
       Vector(ACL_FLOAT, {2, -1}), nullptr, nullptr, Vector(ACL_FLOAT, {3, 2}),
       Vector(ACL_FLOAT, {0.4629095, 0.3396829}), true, 1e-5, kAllWanted,
       near(
           Array(ACL_FLOAT, {3, 2}, {1.498943, 0.566138, -1.873683, -0.792594, 0.37474, 0.226455})),
       near(Vector(ACL_FLOAT, {4.166186, 0})), near(Vector(ACL_FLOAT, {2, 5}))});
}

TEST_F(BatchNormTest, NullParametersAndOutputsInPlace) {
  const Tensor x = In(Random(ACL_FLOAT, {3, 5, 7, 9}));
  const Tensor grad = In(Random(ACL_FLOAT, {3, 5, 7, 9}));
  const Array ones(ACL_FLOAT, {5}, {1});
  const Array zeros(ACL_FLOAT, {5});
  const ref::BatchNormResults y = ref::BatchNorm(x.values(), {ones, zeros, zeros, ones}, true);
  ExpectRuns(OP(aclnnBatchNorm), {x, nullptr, nullptr, nullptr, nullptr, true, 0.1, 1e-5,
                                  x.Becomes(y.out), Out(y.mean), Out(y.inv_std)});
  const ref::BatchNormGradients of =
      ref::BatchNormBackward(grad.values(), x.values(), ones, y.mean, y.inv_std, true);
  ExpectRuns(OP(aclnnBatchNormBackward),
             {grad, x, nullptr, nullptr, nullptr, y.mean, y.inv_std, true, 1e-5,
              Flags{true, false, true}, grad.Becomes(of.x), Blank(ACL_FLOAT, {5}), Out(of.bias)});
  ExpectRuns(OP(aclnnBatchNormBackward),
             {grad, x, nullptr, nullptr, nullptr, y.mean, y.inv_std, true, 1e-5,
              Flags{false, true, false}, nullptr, Out(of.weight), nullptr});
}

TEST_F(BatchNormTest, AWiderOutputIsNotRoundedToTheInput) {
  const Array x = Random(ACL_BF16, {4, 3, 5});
  const ref::BatchNormParameters p = RandomParameters(ACL_FLOAT, 3);
  const Array y = ref::BatchNorm(ref::Cast(x, ACL_FLOAT), p, false).out;
  ExpectRuns(OP(aclnnBatchNorm), {x, p.weight, p.bias, p.running_mean, p.running_var, false, 0.1,
                                  p.eps, Out(y), nullptr, nullptr});
}

TEST_F(BatchNormTest, EmptyBatchesAndChannels) {
  ExpectBothWays(Array(ACL_FLOAT, {0, 3, 4}), ACL_FLOAT, false);
  ExpectBothWays(Array(ACL_FLOAT, {2, 0, 4}), ACL_FLOAT, true);
}

TEST_F(BatchNormTest, BadArgumentsAreRefused) {
  const Array x(ACL_FLOAT, {2, 3, 4, 5});
  const Array vector(ACL_FLOAT, {3}, {1});
  const Array longer(ACL_FLOAT, {4});
  const auto blank = [](const Array& like) { return Blank(like.dtype(), like.shape()); };
  const auto with = [](Arguments arguments, size_t position, const Argument& replacement) {
    arguments[position] = replacement;
    return arguments;
  };
  const Operator forward = OP(aclnnBatchNorm);
  const Arguments training = {x,   vector, vector,   vector,        vector,       true,
                              0.1, 1e-5,   blank(x), blank(vector), blank(vector)};
  ExpectNullsRefused(forward, with(training, 5, false),
                     {"x", "", "", "runningMean", "runningVar", "", "", "", "out", "", ""});
  ExpectRefused(forward, with(training, 0, vector), {"x", "rank"});
  ExpectRefused(forward, with(training, 0, Array(ACL_FLOAT, {1, 3})), {"x", "2 or more"});
  ExpectRefused(forward, with(training, 0, Array(ACL_FLOAT, {0, 3})), {"x", "[0, 3]"});
  ExpectRefused(forward, with(training, 0, In(x).WithFormat(ACL_FORMAT_NHWC)), {"x", "NHWC"});
  ExpectRefused(forward, with(training, 1, longer), {"weight", "[4]", "[3]"});
  ExpectRefused(forward, with(training, 4, longer), {"runningVar", "[4]", "[3]"});
  ExpectRefused(forward, with(training, 8, blank(vector)), {"out", "[2, 3, 4, 5]"});
  ExpectRefused(forward, with(training, 10, blank(longer)), {"invStdOut", "[4]"});
  ExpectTypeRefused(forward, with(training, 0, ref::Cast(x, ACL_INT32)), {"x", "int32"});
  ExpectTypeRefused(forward, with(training, 2, ref::Cast(vector, ACL_INT8)), {"bias", "int8"});

  const Operator backward = OP(aclnnBatchNormBackward);
  const Arguments all = {x,    x,    vector,     nullptr,  nullptr,       vector,       vector,
                         true, 1e-5, kAllWanted, blank(x), blank(vector), blank(vector)};
  ExpectNullsRefused(backward, all,
                     {"gradOut", "x", "", "", "", "savedMean", "savedInvStd", "", "", "wanted",
                      "gradX", "gradWeight", "gradBias"});
  ExpectRefused(backward, with(all, 0, vector), {"gradOut", "[3]", "[2, 3, 4, 5]"});
  ExpectRefused(backward, with(all, 6, longer), {"savedInvStd", "[4]"});
  ExpectRefused(backward, with(all, 9, Flags{true}), {"wanted", "3"});
  ExpectRefused(backward, with(all, 12, blank(longer)), {"gradBias", "[4]"});
}

}  // namespace
}  // namespace harness
