// Triangular systems, by substitution on a panel of right-hand sides at a time.
#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/host/families/family.h"
#include "backends/host/loops/loop.h"
#include "backends/host/threads.h"
#include "level0/solve_families.h"

namespace opzero::host {
namespace {

template <typename T>
class Solve final : public BoundKernel {
 public:
  explicit Solve(const op::KernelCall& call)
      : a_(call.inputs[0].strides),
        b_(call.inputs[1].strides),
        x_(call.outputs[0]),
        system_(LowerSystem::Of(call)),
        panels_each_(DivideUp(system_.k, kPanel)),
        panels_(op::NumElements(x_.shape) / (system_.n * system_.k) * panels_each_) {
    const auto n = static_cast<double>(system_.n);
    const double work = static_cast<double>(panels_) * n * n * kPanel / 2;
    shares_ = static_cast<int>(std::min<int64_t>(SharesFor(work), panels_));
  }

  void Run(const KernelArguments& arguments) const override {
    RunShares(shares_, [&](int share) {
      const auto [first, count] = ShareOf(panels_, share, shares_);
      for (int64_t panel = first; panel < first + count; ++panel) SolvePanel(arguments, panel);
    });
  }

 private:
  // A row of it fills eight of the narrowest vector registers.
  static constexpr int64_t kPanel = 128 / sizeof(T);
  using Row = std::array<T, kPanel>;

  void SolvePanel(const KernelArguments& arguments, int64_t panel) const {
    const int64_t column = panel % panels_each_ * kPanel;
    const int64_t width = std::min(kPanel, system_.k - column);
    const T* a = static_cast<const T*>(arguments.addresses[0]) + system_.a.offset;
    const T* b = static_cast<const T*>(arguments.addresses[1]) + system_.b.offset;
    T* x = static_cast<T*>(arguments.addresses[2]) + system_.x.offset;
    int64_t batch = panel / panels_each_;
    for (int axis = x_.shape.size() - 3; axis >= 0; batch /= x_.shape[axis--]) {
      const int64_t position = batch % x_.shape[axis];
      a += position * a_[axis];
      b += position * b_[axis];
      x += position * x_.strides[axis];
    }
    auto* solved = reinterpret_cast<Row*>(Scratch(op::NumElements({system_.n, sizeof(Row)})));
    for (int64_t i = 0; i < system_.n; ++i) {
      solved[i] = {};
      for (int64_t j = 0; j < width; ++j) solved[i][j] = At(b, system_.b, i, column + j);
      Substitute(a, i, solved);
      for (int64_t j = 0; j < width; ++j) At(x, system_.x, i, column + j) = solved[i][j];
    }
  }

  // Turns row i from the right-hand side into the solution.
  void Substitute(const T* a, int64_t i, Row* solved) const {
    Row row = solved[i];
#pragma GCC novector
    for (int64_t earlier = 0; earlier < i; ++earlier) {
      const T factor = At(a, system_.a, i, earlier);
      for (int64_t j = 0; j < kPanel; ++j) row[j] -= factor * solved[earlier][j];
    }
    const T diagonal = system_.unit_diagonal ? 1 : At(a, system_.a, i, i);
    for (int64_t j = 0; j < kPanel; ++j) solved[i][j] = row[j] / diagonal;
  }

  static auto& At(auto* elements, const LowerSystem::Matrix& matrix, int64_t row, int64_t column) {
    return elements[row * matrix.row_step + column * matrix.column_step];
  }

  op::Strides a_;
  op::Strides b_;
  op::KernelTensor x_;
  LowerSystem system_;
  int64_t panels_each_;
  int64_t panels_;
  int shares_ = 1;
};

std::unique_ptr<BoundKernel> BindSolve(const op::KernelCall& call) {
  return call.outputs[0].dtype == op::DataType::kFloat32 ? BindAs<Solve<float>>(call)
                                                         : BindAs<Solve<double>>(call);
}

[[maybe_unused]] const bool kSolveRegistered = RegisterFamily(SolveCall::kName, BindSolve);

}  // namespace
}  // namespace opzero::host
