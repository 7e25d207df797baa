#include <algorithm>
#include <memory>
#include <numeric>

#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/lines.h"
#include "level0/solve_families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

#include "backends/cuda/families/solve_arguments.inc"

constexpr KernelFunction kSolve = {"solve.cuh", "Solve", "SolveArguments"};

SolveArguments SolveArgumentsFor(const op::KernelCall& call) {
  // Wide enough to coalesce, and narrow enough to spread one system over several blocks.
  constexpr int kMaxPanelBits = 3;
  const LowerSystem system = LowerSystem::Of(call);
  const op::KernelTensor& x = call.outputs[0];
  op::Dims batch_axes = op::Dims::Filled(x.shape.size() - 2, 0);
  std::iota(batch_axes.begin(), batch_axes.end(), 0);
  const auto matrices = [](const LowerSystem::Matrix& matrix) {
    return Matrices{nullptr, matrix.offset, matrix.row_step, matrix.column_step};
  };
  const int panel_bits = std::min(kMaxPanelBits, BitsFor(system.k));
  return {.batches = MakeLines(x.shape, batch_axes,
                               {call.inputs[0].strides, call.inputs[1].strides, x.strides}),
          .a = matrices(system.a),
          .b = matrices(system.b),
          .x = matrices(system.x),
          .n = system.n,
          .k = system.k,
          .panels = WideDivisor(DivideUp(system.k, int64_t{1} << panel_bits)),
          .panel_bits = panel_bits,
          .unit_diagonal = system.unit_diagonal};
}

class Solve final : public BoundKernel {
 public:
  explicit Solve(const op::KernelCall& call)
      : kernel_(LoadKernel(kSolve, ArithmeticName(call.outputs[0].dtype))),
        arguments_(SolveArgumentsFor(call)),
        grid_(GridOfBlocks(arguments_.batches.count *
                           static_cast<int64_t>(arguments_.panels.value))) {}

  void Run(const KernelArguments& launch) const override {
    SolveArguments p = arguments_;
    p.a.address = launch.addresses[0];
    p.b.address = launch.addresses[1];
    p.x.address = launch.addresses[2];
    kernel_.Launch(grid_, &p, launch.stream);
  }

 private:
  DeviceKernel kernel_;
  SolveArguments arguments_;
  Grid grid_;
};

class SolveFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<Solve>(call);
  }
};

const bool kSolveRegistered =
    RegisterKernelFamily(SolveCall::kName, "cuda", std::make_unique<SolveFamily>());

}  // namespace
}  // namespace opzero::cuda
