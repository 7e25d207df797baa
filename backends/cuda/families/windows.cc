#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "backends/common/windows/taps.h"
#include "backends/cuda/families/launch.h"
#include "backends/cuda/families/lines.h"
#include "opdev/backend/registry.h"
#include "opdev/graph/layout.h"

namespace opzero::cuda {
namespace {

#include "backends/cuda/families/window_arguments.inc"

constexpr KernelFunction kPool = {"windows.cuh", "Pool", "PoolArguments"};
constexpr KernelFunction kUnfold = {"windows.cuh", "Unfold", "UnfoldArguments"};
constexpr KernelFunction kNearest = {"windows.cuh", "Nearest", "NearestArguments"};

// `steps` has an entry for each axis of `out`, in which only `out` is left to fill.
Places PlacesOf(const op::KernelTensor& out, std::initializer_list<Place> steps,
                const Place& origin = {}) {
  op::Strides magnitudes = out.strides;
  for (int64_t& stride : magnitudes) stride = std::abs(stride);
  Places places = {.threads = 1, .length = 1, .origin = origin, .extents = {WideDivisor(1)}};
  const op::Dims order = AxesByStride(magnitudes);
  for (const int64_t entry : std::views::reverse(order)) {
    const auto axis = static_cast<int>(entry);
    int64_t extent = out.shape[axis];
    if (extent == 1) continue;
    if (places.rank == 0) {
      // A team writes at least a whole sector of 32 bytes of float32.
      constexpr int64_t kLeastTeam = 8;
      places.length = extent;
      extent = std::max(DivideUp(extent, kPlacesPerThread), std::min(extent, kLeastTeam));
    }
    places.threads *= extent;
    places.extents[places.rank] = WideDivisor(extent);
    places.steps[places.rank] = steps.begin()[axis];
    places.steps[places.rank++].out = out.strides[axis];
  }
  return places;
}

Planes PlanesOf(const op::KernelTensor& x) {
  return {.row_step = x.strides[kHeight], .column_step = x.strides[kWidth]};
}

// For outputs that are images too.
Places PixelsOf(const op::KernelCall& call) {
  const op::Strides x = Batched(call.inputs[0]).strides;
  const op::Strides indices = Batched(call.outputs.back()).strides;
  return PlacesOf(Batched(call.outputs[0]), {{.plane = x[kBatch], .indices = indices[kBatch]},
                                             {.plane = x[kChannel], .indices = indices[kChannel]},
                                             {.indices = indices[kHeight], .row = 1},
                                             {.indices = indices[kWidth], .column = 1}});
}

PoolArguments PoolArgumentsFor(const op::KernelCall& call) {
  return {.places = PixelsOf(call),
          .x = PlanesOf(Batched(call.inputs[0])),
          .down = SweepOf(call, kHeight),
          .across = SweepOf(call, kWidth),
          .divisor = ArgumentsOf<PoolCall>(call).divisor,
          .averages = ArgumentsOf<PoolCall>(call).kind != PoolKind::kMax,
          .wide_indices = call.outputs.back().dtype == op::DataType::kInt64};
}

UnfoldArguments UnfoldArgumentsFor(const op::KernelCall& call) {
  const op::KernelTensor x = Batched(call.inputs[0]);
  const auto [down, across] = ArgumentsOf<UnfoldCall>(call).axes;
  return {.places = PlacesOf(UnfoldedOutput(call),
                             {{.plane = x.strides[kBatch]},
                              {.plane = x.strides[kChannel]},
                              {.row = down.dilation},
                              {.column = across.dilation},
                              {.row = down.stride},
                              {.column = across.stride}},
                             {.row = -down.before, .column = -across.before}),
          .x = PlanesOf(x),
          .height = x.shape[kHeight],
          .width = x.shape[kWidth]};
}

template <typename Arguments>
class WindowKernel final : public BoundKernel {
 public:
  WindowKernel(DeviceKernel kernel, const Arguments& arguments)
      : kernel_(kernel), arguments_(arguments), grid_(GridOfItems(arguments.places.threads)) {}

  void Run(const KernelArguments& launch) const override {
    Arguments p = arguments_;
    p.x.address = launch.addresses[0];
    p.out = launch.addresses[1];
    if constexpr (requires { p.indices; }) {
      if (launch.addresses.size() > 2) p.indices = launch.addresses[2];
    }
    kernel_.Launch(grid_, &p, launch.stream);
  }

 private:
  DeviceKernel kernel_;
  Arguments arguments_;
  Grid grid_;
};

class PoolFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    const op::DataType dtype = call.inputs[0].dtype;
    return std::make_unique<WindowKernel<PoolArguments>>(
        LoadKernel(kPool, absl::StrCat(ArithmeticName(dtype), ", ",
                                       ArithmeticName(op::ComputeType(dtype)))),
        PoolArgumentsFor(call));
  }
};

class UnfoldFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<WindowKernel<UnfoldArguments>>(
        LoadKernel(kUnfold, StorageName(call.inputs[0].dtype)), UnfoldArgumentsFor(call));
  }
};

class NearestFamily final : public KernelFamily {
 public:
  std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
    return std::make_unique<WindowKernel<NearestArguments>>(
        LoadKernel(kNearest, StorageName(call.inputs[0].dtype)),
        NearestArguments{.places = PixelsOf(call),
                         .x = PlanesOf(Batched(call.inputs[0])),
                         .down = ResizingOf(call, kHeight),
                         .across = ResizingOf(call, kWidth)});
  }
};

const bool kWindowsRegistered =
    RegisterKernelFamily(NearestCall::kName, "cuda", std::make_unique<NearestFamily>()) &&
    RegisterKernelFamily(PoolCall::kName, "cuda", std::make_unique<PoolFamily>()) &&
    RegisterKernelFamily(UnfoldCall::kName, "cuda", std::make_unique<UnfoldFamily>());

}  // namespace
}  // namespace opzero::cuda
