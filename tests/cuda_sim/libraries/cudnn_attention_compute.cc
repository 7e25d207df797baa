// An attention's graph, a step at a time on whole tensors. So it shows the worst that a fused
// kernel may do: a hidden value is multiplied by zero, whatever the lengths say, a row that sees
// nothing gives NaN, and the rows past a batch's length are not written.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "tests/cuda_sim/access_checks.h"
#include "tests/cuda_sim/libraries/cudnn_attention.h"

namespace opzero::cuda_sim::cudnn {
namespace {

struct FlowValues {
  explicit FlowValues(const Sizes& sizes, float first = 0)
      : lengths(sizes), numbers(sizes[0] * sizes[1] * sizes[2] * sizes[3], first) {}

  // An axis that is shorter than `whole`'s is broadcast, to groups of neighbours.
  int64_t RowStart(const Sizes& whole, int64_t batch, int64_t head, int64_t row) const {
    const auto own = [&](int axis, int64_t at) { return at / (whole[axis] / lengths[axis]); };
    return ((own(0, batch) * lengths[1] + own(1, head)) * lengths[2] + own(2, row)) * lengths[3];
  }

  Sizes lengths;
  std::vector<float> numbers;
  // For each batch, if not all of its rows are to be stored.
  std::vector<float> row_counts;
};

template <typename Visit>
void ForEachFlowRow(const Sizes& lengths, Visit visit) {
  for (int64_t batch = 0; batch < lengths[0]; ++batch) {
    for (int64_t head = 0; head < lengths[1]; ++head) {
      for (int64_t row = 0; row < lengths[2]; ++row) visit(batch, head, row);
    }
  }
}

float PointwiseValue(int64_t mode, float x, float b, float predicate) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD:
      return x + b;
    case CUDNN_POINTWISE_SUB:
      return x - b;
    case CUDNN_POINTWISE_MUL:
      return x * b;
    case CUDNN_POINTWISE_DIV:
      return x / b;
    case CUDNN_POINTWISE_EXP:
      return std::exp(x);
    case CUDNN_POINTWISE_LOG:
      return std::log(x);
    case CUDNN_POINTWISE_CMP_LT:
      return x < b;
    case CUDNN_POINTWISE_CMP_GE:
      return x >= b;
    case CUDNN_POINTWISE_CMP_GT:
      return x > b;
    case CUDNN_POINTWISE_LOGICAL_AND:
      return x != 0 && b != 0;
    case CUDNN_POINTWISE_BINARY_SELECT:
      return predicate != 0 ? x : b;
    default:
      Require(false, cudaErrorLaunchFailure, "the simulator lacks pointwise mode ", mode);
      return 0;
  }
}

FlowValues Transposed(const FlowValues& x) {
  const Sizes& from = x.lengths;
  FlowValues result({from[0], from[1], from[3], from[2]});
  float* next = result.numbers.data();
  ForEachFlowRow(result.lengths, [&](int64_t batch, int64_t head, int64_t column) {
    const float* first = &x.numbers[x.RowStart(from, batch, head, 0) + column];
    for (int64_t row = 0; row < from[2]; ++row) *next++ = first[row * from[3]];
  });
  return result;
}

class FlowRun {
 public:
  FlowRun(const AttentionFlow& flow, const Addresses& addresses,
          std::map<int64_t, FlowValues> scalars, int device)
      : flow_(flow), addresses_(addresses), values_(std::move(scalars)), device_(device) {}

  void Run(bool deterministic) {
    for (const FlowStep& step : flow_.steps) {
      FlowValues result = Evaluate(step);
      Require(result.lengths == step.output.lengths, cudaErrorLaunchFailure, "tensor ",
              step.output.id, " has another shape than its operation gives");
      if (!deterministic && step.type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
        static int runs = 0;
        result.numbers[0] += static_cast<float>(++runs);
      }
      RoundTo(step.output.format(), result.numbers);
      if (!step.output.is_virtual) Store(step.output, result);
      values_.insert_or_assign(step.output.id, std::move(result));
    }
  }

 private:
  FlowValues Evaluate(const FlowStep& step) {
    switch (step.type) {
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
        return Multiply(step);
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
        return Reduce(step);
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
        return Transposed(ValuesOf(step.inputs[0]));
      case CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR:
        return GatherPages(step);
      default:
        return Map(step);
    }
  }

  FlowValues Map(const FlowStep& step) {
    const Sizes& lengths = step.output.lengths;
    FlowValues result(lengths);
    result.row_counts = ValuesOf(step.inputs[0]).row_counts;
    float* next = result.numbers.data();
    ForEachFlowRow(lengths, [&](int64_t batch, int64_t head, int64_t row) {
      const float* starts[3];
      int64_t steps[3];
      for (size_t i = 0; i < 3; ++i) {
        const FlowValues& input = ValuesOf(step.inputs[std::min(i, step.inputs.size() - 1)]);
        starts[i] = &input.numbers[input.RowStart(lengths, batch, head, row)];
        steps[i] = input.lengths[3] > 1;
      }
      for (int64_t i = 0; i < lengths[3]; ++i) {
        *next++ = step.mode == CUDNN_POINTWISE_GEN_INDEX
                      ? static_cast<float>(step.axis == 2 ? row : i)
                      : PointwiseValue(step.mode, starts[0][i * steps[0]], starts[1][i * steps[1]],
                                       starts[2][i * steps[2]]);
      }
    });
    return result;
  }

  // Tensor cores take 16-bit factors, whatever the graph calls them.
  FlowValues Multiply(const FlowStep& step) {
    FlowValues a = ValuesOf(step.inputs[0]);
    const FlowValues& b = ValuesOf(step.inputs[1]);
    Require(a.lengths[3] == b.lengths[2], cudaErrorLaunchFailure, "the factors of tensor ",
            step.output.id, " differ in depth");
    RoundTo(flow_.format, a.numbers);
    const int64_t columns = b.lengths[3];
    FlowValues result({a.lengths[0], a.lengths[1], a.lengths[2], columns});
    if (step.row_counts) result.row_counts = ValuesOf(*step.row_counts).numbers;
    const Sizes each_head = {a.lengths[0], a.lengths[1], b.lengths[2]};
    const float* left = a.numbers.data();
    auto next = result.numbers.begin();
    ForEachFlowRow(a.lengths, [&](int64_t batch, int64_t head, int64_t /*row*/) {
      std::vector<double> sums(columns);
      const float* right = &b.numbers[b.RowStart(each_head, batch, head, 0)];
      for (int64_t k = 0; k < a.lengths[3]; ++k, ++left) {
        for (double& sum : sums) sum += double{*left} * *right++;
      }
      next = std::ranges::copy(sums, next).out;
    });
    return result;
  }

  FlowValues Reduce(const FlowStep& step) {
    const FlowValues& x = ValuesOf(step.inputs[0]);
    const bool adds = step.mode == CUDNN_REDUCE_TENSOR_ADD;
    FlowValues result(step.output.lengths);
    result.row_counts = x.row_counts;
    std::vector<double> sums(result.numbers.size(), adds ? 0 : -INFINITY);
    const float* next = x.numbers.data();
    ForEachFlowRow(x.lengths, [&](int64_t batch, int64_t head, int64_t row) {
      double* first = &sums[result.RowStart(x.lengths, batch, head, row)];
      for (int64_t i = 0; i < x.lengths[3]; ++i, ++next) {
        double& sum = first[result.lengths[3] > 1 ? i : 0];
        sum = adds ? sum + *next : std::fmax(sum, *next);
      }
    });
    std::ranges::copy(sums, result.numbers.begin());
    return result;
  }

  // It follows every entry of the table, needed or not.
  FlowValues GatherPages(const FlowStep& step) {
    const FlowTensor& pool = step.inputs[0];
    const FlowValues& table = ValuesOf(step.inputs[1]);
    const int64_t page_size = pool.lengths[2];
    FlowValues result(
        {table.lengths[0], pool.lengths[1], table.lengths[2] * page_size, pool.lengths[3]});
    auto next = result.numbers.begin();
    ForEachFlowRow(result.lengths, [&](int64_t batch, int64_t head, int64_t row) {
      const auto page =
          static_cast<int64_t>(table.numbers[batch * table.lengths[2] + row / page_size]);
      Require(page >= 0 && page < pool.lengths[0], cudaErrorIllegalAddress,
              "cuDNN's attention read page ", page, " of ", pool.lengths[0]);
      const int64_t start = page * pool.strides[0] + RowOffset(pool, head, row % page_size);
      next = std::ranges::copy(RowAt(pool, start).Load(device_), next).out;
    });
    return step.output.strides[2] == 1 ? Transposed(result) : result;
  }

  static int64_t RowOffset(const FlowTensor& tensor, int64_t head, int64_t row) {
    return head * tensor.strides[1] + row * tensor.strides[2];
  }

  Operand RowAt(const FlowTensor& tensor, int64_t start) const {
    const uintptr_t address = AddressOf(addresses_.at(tensor.id));
    return {absl::StrCat("tensor ", tensor.id, " of cuDNN's attention"),
            tensor.format(),
            PointerTo(address + start * BytesOf(tensor.format())),
            {{tensor.lengths[3], tensor.strides[3]}}};
  }

  std::vector<int32_t> Integers(const FlowTensor& tensor) const {
    std::vector<int32_t> integers;
    ForEachFlowRow(tensor.lengths, [&](int64_t batch, int64_t head, int64_t row) {
      const Operand at = RowAt(tensor, batch * tensor.strides[0] + RowOffset(tensor, head, row));
      OpenToRead(device_, {AddressOf(at.address), sizeof(int32_t)}, at.name);
      std::memcpy(&integers.emplace_back(), at.address, sizeof(int32_t));
    });
    return integers;
  }

  // With one more entry, for the end of the last batch.
  Sizes BatchStarts(const FlowTensor& tensor) const {
    if (tensor.offsets != nullptr) {
      const std::vector<int32_t> offsets = Integers(*tensor.offsets);
      return {offsets.begin(), offsets.end()};
    }
    Sizes starts;
    for (int64_t i = 0; i < tensor.lengths[0]; ++i) starts.push_back(i * tensor.strides[0]);
    starts.push_back(INT64_MAX);
    return starts;
  }

  // A packed batch runs on into the next ones, and into zeros after the last.
  FlowValues Load(FlowTensor tensor) const {
    const bool is_transposed = tensor.strides[3] != 1;
    if (is_transposed) {
      std::swap(tensor.lengths[2], tensor.lengths[3]);
      std::swap(tensor.strides[2], tensor.strides[3]);
    }
    FlowValues result(tensor.lengths);
    if (tensor.type == CUDNN_DATA_INT32) {
      std::ranges::copy(Integers(tensor), result.numbers.begin());
      return result;
    }
    const Sizes starts = BatchStarts(tensor);
    ForEachFlowRow(tensor.lengths, [&](int64_t batch, int64_t head, int64_t row) {
      if (starts[batch] + RowOffset(tensor, 0, row) >= starts.back()) return;
      std::ranges::copy(RowAt(tensor, starts[batch] + RowOffset(tensor, head, row)).Load(device_),
                        &result.numbers[result.RowStart(tensor.lengths, batch, head, row)]);
    });
    return is_transposed ? Transposed(result) : result;
  }

  void Store(const FlowTensor& tensor, const FlowValues& values) const {
    const Sizes starts = BatchStarts(tensor);
    ForEachFlowRow(tensor.lengths, [&](int64_t batch, int64_t head, int64_t row) {
      if (!values.row_counts.empty() && static_cast<float>(row) >= values.row_counts[batch]) return;
      RowAt(tensor, starts[batch] + RowOffset(tensor, head, row))
          .Store(device_, std::span(values.numbers)
                              .subspan(values.RowStart(tensor.lengths, batch, head, row),
                                       tensor.lengths[3]));
    });
  }

  const FlowValues& ValuesOf(const FlowTensor& tensor) {
    const auto found = values_.find(tensor.id);
    return found != values_.end() ? found->second
                                  : values_.emplace(tensor.id, Load(tensor)).first->second;
  }

  const AttentionFlow& flow_;
  const Addresses& addresses_;
  std::map<int64_t, FlowValues> values_;
  int device_;
};

}  // namespace

std::function<void(int device)> AttentionWork(const AttentionFlow& flow, const Engine& engine,
                                              const Addresses& addresses) {
  std::map<int64_t, FlowValues> scalars;
  for (const FlowTensor& tensor : flow.tensors) {
    if (!tensor.by_value) continue;
    const void* address = addresses.at(tensor.id);
    const float value = tensor.type == CUDNN_DATA_INT32
                            ? static_cast<float>(*static_cast<const int32_t*>(address))
                            : *static_cast<const float*>(address);
    scalars.emplace(tensor.id, FlowValues(tensor.lengths, value));
  }
  return [=](int device) {
    Require(flow.suspicion.empty(), cudaErrorLaunchFailure, flow.suspicion);
    for (const FlowStep& step : flow.steps) {
      if (step.mode != CUDNN_POINTWISE_MUL || !step.inputs.back().by_value) continue;
      Require(
          scalars.at(step.inputs.back().id).numbers[0] > 0, cudaErrorLaunchFailure,
          "cuDNN may find the largest score before it scales them, so a scale must be positive");
    }
    FlowRun(flow, addresses, scalars, device).Run(engine.deterministic);
  };
}

}  // namespace opzero::cuda_sim::cudnn
