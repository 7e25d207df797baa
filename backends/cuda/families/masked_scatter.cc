#include <memory>

#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/lines.h"
#include "level0/families.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda {
namespace {

constexpr KernelFunction kMaskedScatter = {"masked_scatter.cuh", "MaskedScatter",
                                           "MaskedScatterArguments"};

MaskedScatterArguments MaskedScatterArgumentsFor(const op::KernelCall& call) {
  const op::KernelTensor& mask = call.inputs[0];
  const op::KernelTensor& source = call.inputs[1];
  op::Dims axes;
  while (axes.size() < mask.shape.size()) axes.push_back(axes.size());
  const Lines elements = MakeLines(mask.shape, axes, {mask.strides, call.outputs[0].strides});
  return {.schedule = ScheduleScan(/*lines=*/1, elements.count, /*neighbours=*/1),
          .elements = elements,
          .source = {.step = source.strides[0]},
          .source_length = source.shape[0],
          .fault_code = ArgumentsOf<MaskedScatterCall>(call).fault};
}

class MaskedScatter final : public BoundKernel {
 public:
  explicit MaskedScatter(const op::KernelCall& call)
      : kernel_(LoadKernel(kMaskedScatter, StorageName(call.outputs[0].dtype))),
        arguments_(MaskedScatterArgumentsFor(call)) {}

  uint64_t workspace_size() const override {
    return ScanWorkspaceSize(arguments_.schedule, sizeof(int64_t));
  }
  int launch_count() const override { return ScanLaunchCount(arguments_.schedule); }

  void Run(const KernelArguments& launch) const override {
    MaskedScatterArguments p = arguments_;
    p.mask = static_cast<const uint8_t*>(launch.addresses[0]);
    p.source.address = launch.addresses[1];
    p.out = launch.addresses[2];
    p.fault = launch.fault;
    LaunchScan(kernel_, p, launch);
  }

 private:
  DeviceKernel kernel_;
  MaskedScatterArguments arguments_;
};

class MaskedScatterFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<MaskedScatter>(call);
  }
};

const bool kMaskedScatterRegistered =
    RegisterKernelFamily(MaskedScatterCall::kName, "cuda", std::make_unique<MaskedScatterFamily>());

}  // namespace
}  // namespace opzero::cuda
