#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/lines.h"
#include "backends/cuda/fused/section.h"
#include "level0/families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

constexpr KernelFunction kScan = {"scan.cuh", "Scan", "ScanArguments", 3};

ScanArguments ScanArgumentsFor(const op::KernelCall& call) {
  const int axis = ArgumentsOf<ScanCall>(call).axis;
  const op::KernelTensor& x = call.inputs[0];
  const op::Strides& out = call.outputs[0].strides;
  const op::Dims others = OtherAxes(out, axis);
  const int64_t neighbours = CountNeighbours(x.shape, out, axis);
  const Lines lines = MakeLines(x.shape, others, {x.strides, out});
  return {.schedule = ScheduleScan(lines.count, x.shape[axis], neighbours),
          .lines = lines,
          .x = {.step = x.strides[axis]},
          .out = {.step = out[axis]}};
}

std::string ScanTypes(const op::KernelCall& call, op::DataType sum_type) {
  constexpr const char* kCombiners[] = {"ByAdding", "ByMultiplying", "ByMax", "ByMin"};
  const l0op::ScanCombine combine = ArgumentsOf<ScanCall>(call).combine;
  const bool compares = combine == l0op::ScanCombine::kMax || combine == l0op::ScanCombine::kMin;
  const auto name = [&](op::DataType dtype) {
    return compares ? std::string(TypeName(dtype)) : std::string(ArithmeticName(dtype));
  };
  return absl::StrCat(name(call.inputs[0].dtype), ", ", name(sum_type), ", ",
                      kCombiners[static_cast<int>(combine)]);
}

class Scan final : public BoundKernel {
 public:
  explicit Scan(const op::KernelCall& call)
      : sum_type_(ScanCall::SumType(call.inputs[0].dtype)),
        kernel_(LoadKernel(kScan, ScanTypes(call, sum_type_))),
        arguments_(ScanArgumentsFor(call)) {}

  uint64_t workspace_size() const override {
    return ScanWorkspaceSize(arguments_.schedule, op::SizeOf(sum_type_));
  }
  int launch_count() const override { return ScanLaunchCount(arguments_.schedule); }

  void Run(const KernelArguments& launch) const override {
    ScanArguments p = arguments_;
    p.x.address = launch.addresses[0];
    p.out.address = launch.addresses[1];
    LaunchScan(kernel_, p, launch);
  }

 private:
  op::DataType sum_type_;
  DeviceKernel kernel_;
  ScanArguments arguments_;
};

class ScanFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<Scan>(call);
  }
};

const bool kScanRegistered =
    RegisterKernelFamily(ScanCall::kName, "cuda", std::make_unique<ScanFamily>());

}  // namespace
}  // namespace opzero::cuda
