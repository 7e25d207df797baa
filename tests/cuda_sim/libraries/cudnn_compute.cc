// All values here are dense, with channels last.
#include "tests/cuda_sim/libraries/cudnn_compute.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace opzero::cuda_sim::cudnn {
namespace {

using Values = std::vector<float>;
using Result = Convolution::Result;

// A place in x and a place in y that a tap of the filter joins.
struct Link {
  int64_t x, y;
};

int64_t PlacesIn(const Tensor& tensor) {
  return std::accumulate(tensor.lengths.begin() + 2, tensor.lengths.end(), int64_t{1},
                         std::multiplies());
}

// Those that fall in the padding are left out.
std::vector<Link> LinksOf(const Convolution& convolution, int64_t tap) {
  const Window& window = convolution.window;
  std::vector<Link> links;
  links.reserve(convolution.x.lengths[0]);
  for (int64_t image = 0; image < convolution.x.lengths[0]; ++image)
    links.push_back({image, image});
  int64_t taps_inside = PlacesIn(convolution.w);
  for (size_t axis = 0; axis < window.strides.size(); ++axis) {
    const int64_t x_length = convolution.x.lengths[axis + 2];
    const int64_t w_length = convolution.w.lengths[axis + 2];
    const int64_t y_length = convolution.y.lengths[axis + 2];
    taps_inside /= w_length;
    const int64_t at = tap / taps_inside % w_length;
    const int64_t shift =
        (window.flipped ? w_length - 1 - at : at) * window.dilations[axis] - window.before[axis];
    std::vector<Link> longer;
    for (const Link& link : links) {
      for (int64_t y = 0; y < y_length; ++y) {
        const int64_t x = y * window.strides[axis] + shift;
        if (x >= 0 && x < x_length)
          longer.push_back({link.x * x_length + x, link.y * y_length + y});
      }
    }
    links = std::move(longer);
  }
  return links;
}

// Calls `run(x, w, y, count)` with the positions of `count` channels of x and of w, which meet in
// one element of y.
template <typename Run>
void ForEachRun(const Convolution& convolution, Run run) {
  const int64_t channels = convolution.x.lengths[1];
  const int64_t filters = convolution.w.lengths[0];
  const int64_t group_channels = convolution.w.lengths[1];
  const int64_t groups = channels / group_channels;
  const int64_t group_filters = filters / groups;
  const int64_t taps = PlacesIn(convolution.w);
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (const Link& link : LinksOf(convolution, tap)) {
      for (int64_t group = 0, filter = 0; group < groups; ++group) {
        for (int64_t i = 0; i < group_filters; ++i, ++filter) {
          run(link.x * channels + group * group_channels, (filter * taps + tap) * group_channels,
              link.y * filters + filter, group_channels);
        }
      }
    }
  }
}

// The values of the tensor that is the result are not read.
Values Convolve(const Convolution& convolution, const Values& x, const Values& w, const Values& y) {
  const Tensor& output = convolution.output();
  std::vector<double> sums(output.lengths[0] * output.lengths[1] * PlacesIn(output));
  ForEachRun(convolution, [&](int64_t x_at, int64_t w_at, int64_t y_at, int64_t count) {
    if (convolution.result == Result::kY) {
      double sum = 0;
      for (int64_t i = 0; i < count; ++i) sum += double{x[x_at + i]} * w[w_at + i];
      sums[y_at] += sum;
    } else if (convolution.result == Result::kX) {
      for (int64_t i = 0; i < count; ++i) sums[x_at + i] += double{y[y_at]} * w[w_at + i];
    } else {
      for (int64_t i = 0; i < count; ++i) sums[w_at + i] += double{y[y_at]} * x[x_at + i];
    }
  });
  return {sums.begin(), sums.end()};
}

// Every other run is one step away, as when atomic additions meet in another order.
void Disturb(Values& values) {
  static bool odd_run = false;
  odd_run = !odd_run;
  if (!odd_run) return;
  for (float& value : values) {
    if (std::isnormal(value)) value = std::nextafter(value, 0.0F);
  }
}

// cuDNN 9.19 finishes plans for such windows, whatever its kernels then do.
void FaultOnFarWindows(const Convolution& convolution) {
  const Window& window = convolution.window;
  for (size_t axis = 0; axis < window.strides.size(); ++axis) {
    const int64_t padded =
        window.before[axis] + convolution.x.lengths[axis + 2] + window.after[axis];
    Require(padded <= std::numeric_limits<int32_t>::max(), cudaErrorIllegalAddress,
            "a padded length of ", padded, " overflows 32 bits in cuDNN");
  }
}

float Apply(const Pointwise& step, const Engine& engine, float x, float b, float t) {
  if (step.mode == CUDNN_POINTWISE_ADD) return x + b;
  if (step.mode == CUDNN_POINTWISE_MUL) return x * b;
  if (step.mode == CUDNN_POINTWISE_IDENTITY) return x;
  if (step.mode == CUDNN_POINTWISE_CMP_EQ) return x == b ? 1 : 0;
  if (step.mode == CUDNN_POINTWISE_BINARY_SELECT) return t != 0 ? x : b;
  if (step.propagates_nan && engine.keeps_nan && std::isunordered(x, b)) return x + b;
  if (step.mode == CUDNN_POINTWISE_MAX) return std::fmax(x, b);
  if (x > step.lower_clip) return std::min(x, step.upper_clip);
  return step.lower_slope == 0 ? step.lower_clip
                               : step.lower_clip + step.lower_slope * (x - step.lower_clip);
}

class Evaluation {
 public:
  Evaluation(const OperationGraph& graph, const Addresses& addresses, int device)
      : graph_(graph), addresses_(addresses), device_(device) {}

  void Run(const Engine& engine) {
    const Convolution& convolution = graph_.convolutions[0];
    std::vector<const Tensor*> outputs = {&convolution.output()};
    for (const Pointwise& step : graph_.steps) outputs.push_back(&step.y);
    // What is read element by element may share the result's memory, so it is read first.
    for (const Tensor* output : outputs) values_[output->id];
    for (const Pointwise& step : graph_.steps) {
      for (const Tensor& input : step.inputs) LoadBroadcast(input, step.y);
    }
    const Values old =
        convolution.beta != 0 ? OperandOf(convolution.output()).Load(device_) : Values();
    std::erase_if(outputs, [](const Tensor* output) { return output->is_virtual; });
    for (const Tensor* output : outputs) OperandOf(*output).Spoil(device_);

    RunConvolution(convolution, engine, old);
    for (const Pointwise& step : graph_.steps) RunStep(step, engine);
    for (const Tensor* output : outputs) OperandOf(*output).Store(device_, values_.at(output->id));
  }

 private:
  Operand OperandOf(const Tensor& tensor) const {
    return {absl::StrCat("cuDNN's tensor ", tensor.id), tensor.format, addresses_.at(tensor.id),
            tensor.AxesWithChannelsLast()};
  }

  void LoadBroadcast(Tensor tensor, const Tensor& full) {
    if (values_.contains(tensor.id)) return;
    for (size_t axis = 0; axis < full.lengths.size(); ++axis) {
      if (tensor.lengths[axis] == 1) tensor.strides[axis] = 0;
    }
    tensor.lengths = full.lengths;
    values_[tensor.id] = OperandOf(tensor).Load(device_);
  }

  // A virtual tensor holds no more than its type does.
  void Keep(const Tensor& tensor, Values values) {
    if (graph_.fused()) RoundTo(tensor.format, values);
    values_[tensor.id] = std::move(values);
  }

  void RunConvolution(const Convolution& convolution, const Engine& engine, const Values& old) {
    const auto input = [&](const Tensor& tensor) {
      if (&tensor == &convolution.output()) return Values();
      Values values = OperandOf(tensor).Load(device_);
      if (tensor.format == Format::kFloat32) RoundTo(engine.input_format, values);
      return values;
    };
    Values result =
        Convolve(convolution, input(convolution.x), input(convolution.w), input(convolution.y));
    if (!engine.deterministic) Disturb(result);
    if (engine.transforms && std::ranges::any_of(result, [](float x) { return std::isnan(x); })) {
      std::ranges::fill(result, NAN);
    }
    for (float& value : result) value *= convolution.alpha;
    for (size_t i = 0; i < old.size(); ++i) result[i] += convolution.beta * old[i];
    Keep(convolution.output(), std::move(result));
  }

  void RunStep(const Pointwise& step, const Engine& engine) {
    Values result = values_.at(step.inputs[0].id);
    std::array<const float*, 3> inputs{};
    for (size_t i = 0; i < step.inputs.size(); ++i)
      inputs[i] = values_.at(step.inputs[i].id).data();
    for (size_t i = 0; i < result.size(); ++i) {
      const auto at = [&](size_t input) { return inputs[input] != nullptr ? inputs[input][i] : 0; };
      result[i] = Apply(step, engine, step.x_scale * at(0), step.b_scale * at(1), at(2));
    }
    Keep(step.y, std::move(result));
  }

  const OperationGraph& graph_;
  const Addresses& addresses_;
  int device_;
  // By id. Those that an operation writes are here from the start, and empty until it has run.
  std::map<int64_t, Values> values_;
};

}  // namespace

void Compute(const OperationGraph& graph, const Engine& engine, const Addresses& addresses,
             int device) {
  FaultOnFarWindows(graph.convolutions[0]);
  Evaluation(graph, addresses, device).Run(engine);
}

}  // namespace opzero::cuda_sim::cudnn
