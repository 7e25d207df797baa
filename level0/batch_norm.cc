#include "level0/batch_norm.h"

#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/lowering.h"
#include "level0/moments.h"

namespace op {

void ExpectChannelsFirst(NamedTensor tensor) {
  const Format format = tensor->format();
  Require(tensor->rank() < 4 ||
              (format != Format::kNHWC && format != Format::kNDHWC && format != Format::kHWCN),
          tensor.name, " has format ", format,
          ", but its shape must list the channels second; strides give any other layout");
}

void ExpectPerChannel(NamedTensor tensor, int64_t channels, DataTypeSet dtypes) {
  if (tensor == nullptr) return;
  ExpectType(tensor, dtypes);
  ExpectInput(tensor, {channels}, tensor->dtype());
}

}  // namespace op

namespace l0op {
namespace {

const op::Op kAlongChannels("AlongChannels", op::kAllTypes, {.aliases = true});
const op::Op kChannelSum("ChannelSum", op::kFloatTypes);
const op::Op kChannelMoments("ChannelMoments", op::kFloatTypes);
const op::Op kBatchNorm("BatchNorm", op::kFloatTypes);
const op::Op kBatchNormBackward("BatchNormBackward", op::kFloatTypes);

const op::Elementwise kInverseStd("InverseStd",
                                  [](const op::Expr& variance, const op::Param& eps) {
                                    return 1 / op::Sqrt(variance + eps);
                                  },
                                  {op::kFloatTypes, {"variance"}});

constexpr int kChannelAxis = 1;

op::Shape ChannelShape(int64_t channels, int rank) {
  op::Shape shape = op::Shape::Filled(rank, 1);
  shape[kChannelAxis] = channels;
  return shape;
}

// Arithmetic in the compute type of a tensor x, on values of its shape or of [1, C, 1...].
class ChannelMath {
 public:
  ChannelMath(Recorder& recorder, const aclTensor* x)
      : recorder_(recorder), graph_(recorder.graph()), x_(x), dtype_(op::ComputeType(x->dtype())) {
    op::ExpectRank({x, "x"}, 2, op::kMaxRank);
    op::ExpectChannelsFirst({x, "x"});
  }

  Value Read(const aclTensor* tensor) { return graph_.Cast(recorder_.Read(tensor), dtype_); }
  Value ReadPerChannel(op::NamedTensor tensor) {
    op::ExpectPerChannel(tensor, channels());
    return graph_.Cast(graph_.Reshape(recorder_.Read(tensor), ChannelShape(channels(), x_->rank())),
                       dtype_);
  }

  Value Add(Value a, Value b) { return Apply(Primitive::kAdd, a, b); }
  Value Sub(Value a, Value b) { return Apply(Primitive::kSub, a, b); }
  Value Mul(Value a, Value b) { return Apply(Primitive::kMul, a, b); }
  Value Sum(Value value) { return graph_.Reduce(Primitive::kAdd, value, other_axes()); }
  // From a sum to a mean.
  Value PerElement(Value sum) {
    const op::Scalar count = op::NumElements(op::ReducedShape(x_->shape(), ~other_axes(), false));
    return graph_.Apply(Primitive::kDiv, sum, graph_.Scalar(count.To(dtype_)));
  }

  // inv_std * weight.
  Value Scale(Value inv_std, const aclTensor* weight) {
    return weight == nullptr ? inv_std : Mul(inv_std, ReadPerChannel({weight, "weight"}));
  }

  const aclTensor* ResultLikeX(Value value) {
    return recorder_.Result(graph_.Cast(value, x_->dtype()), x_);
  }
  const aclTensor* ResultPerChannel(Value value) {
    return recorder_.Result(graph_.Reshape(value, {channels()}));
  }

 private:
  int64_t channels() const { return x_->shape()[kChannelAxis]; }
  op::AxisSet other_axes() const { return ((1U << x_->rank()) - 1) & ~(1U << kChannelAxis); }

  // `a` is the one of x's shape, if either is.
  Value Apply(Primitive primitive, Value a, Value b) {
    return graph_.Apply(primitive, a, graph_.Broadcast(b, graph_.shape(a)));
  }

  Recorder& recorder_;
  Graph& graph_;
  const aclTensor* x_;
  DataType dtype_;
};

}  // namespace

const aclTensor* AlongChannels(const aclTensor* values, int rank, aclOpExecutor* executor) {
  return Record(kAlongChannels, executor, {{"values", values}}, [&](Recorder& recorder, Graph&) {
    op::ExpectRank({values, "values"}, 1, 1);
    Require(rank >= 2 && rank <= op::kMaxRank, "rank is ", rank, ", not 2 to ", op::kMaxRank);
    return recorder.View(values, {ChannelShape(values->num_elements(), rank),
                                  ChannelShape(values->strides()[0], rank), values->offset()});
  });
}

const aclTensor* ChannelSum(const aclTensor* x, aclOpExecutor* executor) {
  return Record(kChannelSum, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
    ChannelMath math(recorder, x);
    return math.ResultPerChannel(math.Sum(math.Read(x)));
  });
}

std::tuple<const aclTensor*, const aclTensor*> ChannelMoments(const aclTensor* x,
                                                              aclOpExecutor* executor) {
  const op::Results results =
      Record(kChannelMoments, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
        ChannelMath math(recorder, x);
        op::Dims axes = {0};
        for (int axis = kChannelAxis + 1; axis < x->rank(); ++axis) axes.push_back(axis);
        const MomentResults moments = Moments(x, executor->AllocIntArray(axes), executor);
        return op::Results{math.ResultPerChannel(math.Read(moments.mean)),
                           math.ResultPerChannel(math.Read(moments.variance))};
      });
  return {results.tensors[0], results.tensors[1]};
}

const aclTensor* InverseStd(const aclTensor* variance, double eps, aclOpExecutor* executor) {
  if (variance != nullptr) variance = Cast(variance, op::ComputeType(variance->dtype()), executor);
  return kInverseStd(executor, {variance}, {eps});
}

const aclTensor* BatchNorm(const aclTensor* x, const aclTensor* weight, const aclTensor* bias,
                           const aclTensor* mean, const aclTensor* inv_std,
                           aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph& graph) {
    ChannelMath math(recorder, x);
    const Value scale = math.Scale(math.ReadPerChannel({inv_std, "inv_std"}), weight);
    // cuDNN's epilogue can add, but not subtract.
    const Value shift = graph.Apply(Primitive::kNeg, math.ReadPerChannel({mean, "mean"}));
    Value result = math.Mul(math.Add(math.Read(x), shift), scale);
    if (bias != nullptr) result = math.Add(result, math.ReadPerChannel({bias, "bias"}));
    return math.ResultLikeX(result);
  };
  return Record(kBatchNorm, executor,
                {{"x", x},
                 {"weight", weight, kOptional},
                 {"bias", bias, kOptional},
                 {"mean", mean},
                 {"inv_std", inv_std}},
                lower);
}

std::tuple<const aclTensor*, const aclTensor*, const aclTensor*> BatchNormBackward(
    const aclTensor* grad, const aclTensor* x, const aclTensor* weight, const aclTensor* mean,
    const aclTensor* inv_std, bool training, aclOpExecutor* executor) {
  const auto lower = [&](Recorder& recorder, Graph&) {
    ChannelMath math(recorder, x);
    op::ExpectInput({grad, "grad"}, x->shape(), grad->dtype());
    const Value inverse = math.ReadPerChannel({inv_std, "inv_std"});
    const Value centre = math.ReadPerChannel({mean, "mean"});
    const Value centred = math.Sub(math.Read(x), centre);
    Value flow = math.Read(grad);
    const Value grad_bias = math.Sum(flow);
    const Value grad_weight = math.Mul(math.Sum(math.Mul(flow, centred)), inverse);
    if (training) {
      // Less what moves the mean, and what moves the variance.
      flow = math.Sub(flow, math.PerElement(grad_bias));
      flow = math.Sub(flow, math.Mul(centred, math.Mul(math.PerElement(grad_weight), inverse)));
    }
    return op::Results{math.ResultLikeX(math.Mul(flow, math.Scale(inverse, weight))),
                       math.ResultPerChannel(grad_weight), math.ResultPerChannel(grad_bias)};
  };
  const op::Results results = Record(kBatchNormBackward, executor,
                                     {{"grad", grad},
                                      {"x", x},
                                      {"weight", weight, kOptional},
                                      {"mean", mean},
                                      {"inv_std", inv_std},
                                      {"training", training}},
                                     lower);
  return {results.tensors[0], results.tensors[1], results.tensors[2]};
}

}  // namespace l0op
