#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/products.h"
#include "backends/cuda/fused/schedule.h"
#include "backends/cuda/fused/section.h"
#include "backends/cuda/libraries/library_product.h"
#include "level0/grouped_families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

#include "backends/cuda/families/grouped_arguments.inc"

constexpr KernelFunction kMultiplyGroups = {"grouped_matmul.cuh", "MultiplyGroups",
                                            "GroupedArguments", /*resident_blocks=*/2};

class GroupedMatMul final : public BoundKernel {
 public:
  explicit GroupedMatMul(const GroupedProblem& call)
      : call_(call),
        kernel_(LoadKernel(kMultiplyGroups, absl::StrCat(TypeName(call.x.dtype), ", ",
                                                         TypeName(call.weight.dtype)))) {
    const int64_t group_rows = call.ends.present() ? call.rows : call.rows / call.groups;
    const int64_t tiles = DivideUp(group_rows, kProductSide);
    const bool shares_rows = call.ends.present() && !call.along_depth;
    const int64_t seats = shares_rows ? call.groups + tiles : call.groups * tiles;
    grid_ = GridOfBlocks(seats * DivideUp(call.columns, kProductSide));
    arguments_ = {.out_format = FloatFormatOf(call.out.dtype),
                  .rows = call.rows,
                  .columns = call.columns,
                  .depth = call.depth,
                  .groups = call.groups,
                  .matrices = call.matrices,
                  .along_depth = call.along_depth,
                  .seats = MakeDivisor(seats, 64),
                  .group_rows = group_rows,
                  .group_tiles = MakeDivisor(tiles, 64),
                  .fault_code = call.fault};
  }

  void Run(const KernelArguments& launch) const override {
    const auto tensor = [&](const GroupedOperand& operand) {
      return GroupedTensor{AddressIfPresent(operand, launch), operand.matrix, operand.row,
                           operand.column};
    };
    GroupedArguments p = arguments_;
    p.x = tensor(call_.x);
    p.weight = tensor(call_.weight);
    p.ends = tensor(call_.ends);
    p.experts = tensor(call_.experts);
    p.out = tensor(call_.out);
    p.fault = launch.fault;
    kernel_.Launch(grid_, &p, launch.stream);
  }

 private:
  GroupedProblem call_;
  DeviceKernel kernel_;
  Grid grid_;
  GroupedArguments arguments_ = {};
};

// Equal groups are a batch of products.
LibraryCall BatchOfGroups(const GroupedProblem& call) {
  const int64_t rows = call.rows / call.groups;
  const auto batch = [&](const GroupedOperand& operand, int64_t columns) -> op::KernelTensor {
    return {operand.dtype,
            {call.groups, rows, columns},
            {rows * operand.row, operand.row, operand.column}};
  };
  const GroupedOperand& weight = call.weight;
  const op::KernelTensor weights = {weight.dtype,
                                    {call.groups, call.depth, call.columns},
                                    {weight.matrix, weight.row, weight.column}};
  return {{{batch(call.x, call.depth), weights},
           {batch(call.out, call.columns)},
           AttributesOf(MatMulCall{.math_mode = MathMode::kExact})}};
}

class GroupedMatMulFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    const GroupedProblem problem = GroupedProblem::Of(call);
    auto own = std::make_unique<GroupedMatMul>(problem);
    if (problem.ends.present() || problem.x.dtype != op::DataType::kInt8) return own;
    return libraries::BindInt8Product(BatchOfGroups(problem), std::move(own));
  }
};

const bool kGroupedMatMulRegistered =
    RegisterKernelFamily(GroupedMatMulCall::kName, "cuda", std::make_unique<GroupedMatMulFamily>());

}  // namespace
}  // namespace opzero::cuda
