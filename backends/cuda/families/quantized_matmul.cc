#include <memory>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/products.h"
#include "backends/cuda/fused/schedule.h"
#include "level0/quantized_families.h"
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
    arguments_ = {.first_code = call.first_code,
                  .code_row = call.weight.row,
                  .code_column = call.weight.column,
                  .rows = call.rows,
                  .columns = call.columns,
                  .depth = call.depth,
                  .group_size = MakeDivisor(call.group_size, 64),
                  .row_blocks = MakeDivisor(row_blocks, 64),
                  .along_depth = call.runs_along_depth()};
  }

  void Run(const KernelArguments& launch) const override {
    const auto matrix = [&](const QuantizedOperand& operand) {
      return FloatMatrix{AddressIfPresent(operand, launch), FloatFormatOf(operand.dtype),
                         operand.row, operand.column};
    };
    QuantizedArguments p = arguments_;
    p.x = matrix(call_.x);
    p.scale = matrix(call_.scale);
    p.offset = matrix(call_.offset);
    p.bias = matrix(call_.bias);
    p.out = matrix(call_.out);
    p.codes = static_cast<const uint8_t*>(launch.addresses[call_.weight.slot]);
    kernel_.Launch(grid_, &p, launch.stream);
  }

 private:
  QuantizedProblem call_;
  DeviceKernel kernel_;
  Grid grid_;
  QuantizedArguments arguments_ = {};
};

class QuantizedMatMulFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<QuantizedMatMul>(QuantizedProblem::Of(call));
  }
};

const bool kQuantizedMatMulRegistered = RegisterKernelFamily(
    QuantizedMatMulCall::kName, "cuda", std::make_unique<QuantizedMatMulFamily>());

}  // namespace
}  // namespace opzero::cuda
