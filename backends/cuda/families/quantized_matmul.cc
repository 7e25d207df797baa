#include "backends/cuda/families/quantized_matmul.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/fused/schedule.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

constexpr KernelFunction kMultiplyFew = {"quantized_matmul.cuh", "MultiplyFew",
                                         "QuantizedArguments"};
constexpr KernelFunction kMultiplyMany = {"quantized_matmul.cuh", "MultiplyMany",
                                          "QuantizedArguments"};

// Up to here, reading the weights again from the cache costs less than a tile that is mostly empty.
bool HasFewRows(const QuantizedProblem& call) { return call.rows <= int64_t{3} * kFewTokenRows; }

class QuantizedMatMul final : public BoundKernel {
 public:
  explicit QuantizedMatMul(const QuantizedProblem& call)
      : call_(call),
        kernel_(LoadKernel(HasFewRows(call) ? kMultiplyFew : kMultiplyMany,
                           absl::StrCat(ArithmeticName(call.x.dtype), ", ", call.bits))) {
    constexpr int kWarpThreads = 32;
    const int teams = call.runs_along_depth() ? kBlockThreads / kWarpThreads : kWarpThreads;
    const int64_t row_blocks = DivideUp(call.rows, HasFewRows(call) ? kFewTokenRows : kProductSide);
    grid_ =
        GridOfBlocks(row_blocks * DivideUp(call.columns, HasFewRows(call) ? teams : kProductSide));
    row_blocks_ = MakeDivisor(row_blocks, 64);
  }

  void Run(const KernelArguments& launch) const override {
    QuantizedArguments p = QuantizedArgumentsOf(call_, launch);
    p.row_blocks = row_blocks_;
    kernel_.Launch(grid_, &p, launch.stream);
  }

 private:
  QuantizedProblem call_;
  DeviceKernel kernel_;
  Grid grid_;
  Divisor row_blocks_ = {};
};

class QuantizedMatMulFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    const QuantizedProblem problem = QuantizedProblem::Of(call);
    std::unique_ptr<BoundKernel> kernel;
    if (problem.x.dtype != op::DataType::kFloat32) {
      kernel = HasFewRows(problem) ? BindQuantizedDecoding(problem) : BindQuantizedPanels(problem);
    }
    return kernel != nullptr ? std::move(kernel) : BindGeneralQuantized(problem);
  }
};

const bool kQuantizedMatMulRegistered = RegisterKernelFamily(
    QuantizedMatMulCall::kName, "cuda", std::make_unique<QuantizedMatMulFamily>());

}  // namespace

QuantizedArguments QuantizedArgumentsOf(const QuantizedProblem& call,
                                        const op::KernelLaunch& launch) {
  const auto matrix = [&](const QuantizedOperand& operand) {
    return FloatMatrix{AddressIfPresent(operand, launch), FloatFormatOf(operand.dtype), operand.row,
                       operand.column};
  };
  return {.x = matrix(call.x),
          .scale = matrix(call.scale),
          .offset = matrix(call.offset),
          .bias = matrix(call.bias),
          .out = matrix(call.out),
          .codes = static_cast<const uint8_t*>(launch.addresses[call.weight.slot]),
          .first_code = call.first_code,
          .code_row = call.weight.row,
          .code_column = call.weight.column,
          .rows = call.rows,
          .columns = call.columns,
          .depth = call.depth,
          .group_size = MakeDivisor(call.group_size, 64),
          .along_depth = call.runs_along_depth()};
}

std::unique_ptr<BoundKernel> BindGeneralQuantized(const QuantizedProblem& call) {
  return std::make_unique<QuantizedMatMul>(call);
}

}  // namespace opzero::cuda
