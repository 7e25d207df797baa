// The CUDA runtime's calls that load and launch kernels.
#include <cuda_runtime_api.h>

#include <memory>
#include <vector>

#include "tests/cuda_sim/access_checks.h"
#include "tests/cuda_sim/grid.h"
#include "tests/cuda_sim/image.h"
#include "tests/cuda_sim/module.h"
#include "tests/cuda_sim/scheduler.h"
#include "tests/cuda_sim/signals.h"

namespace opzero::cuda_sim {
namespace {

struct Library {
  explicit Library(const Image& image)
      : architecture(image.architecture), module(image.object, ResolveKernelSymbol) {}

  int architecture;
  Module module;
  absl::flat_hash_map<std::string, cudaKernel_t> kernels;
};

struct Kernel {
  // Neither queued work nor a graph keeps a library loaded.
  std::weak_ptr<const Library> library;
  std::string name;
  KernelEntry entry;
};

using Libraries = HandleTable<cudaLibrary_t, std::shared_ptr<Library>>;
using Kernels = HandleTable<cudaKernel_t, std::shared_ptr<const Kernel>>;

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  std::vector<std::byte> parameter;
  Index3 blocks, threads;
  int device;
  bool reverse;

  void operator()() const {
    const std::shared_ptr<const Library> library = kernel->library.lock();
    Require(library != nullptr, cudaErrorLaunchFailure, "kernel ", kernel->name,
            " was to run after its library was unloaded");
    CatchSignals();
    BeginKernelChecks(library->module, device, {AddressOf(parameter.data()), parameter.size()});
    RunGrid({kernel->name, kernel->entry.run, parameter.data(), blocks, threads, reverse,
             BeginBlockChecks});
    ++Global<Machine>().kernel_runs;
  }
};

void RequireWithin(dim3 size, const std::array<unsigned, 3>& limits, const char* what) {
  const std::array sizes = {size.x, size.y, size.z};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    Require(sizes[axis] >= 1 && sizes[axis] <= limits[axis], cudaErrorInvalidConfiguration, what,
            " ", std::string_view("xyz").substr(axis, 1), " is ", sizes[axis], ", outside 1 to ",
            limits[axis]);
  }
}

void RequireRunnable(const Kernel& kernel, dim3 grid, dim3 block, int device) {
  RequireWithin(grid, kMaxGrid, "grid");
  RequireWithin(block, kMaxBlock, "block");
  const unsigned count = block.x * block.y * block.z;
  Require(count <= kMaxThreads, cudaErrorInvalidConfiguration, "a block of ", count,
          " threads, above the limit of ", kMaxThreads);
  Require(count <= kernel.entry.max_threads, cudaErrorInvalidValue, "a block of ", count,
          " threads, above the __launch_bounds__ of ", kernel.name);
  Require(kernel.entry.parameter_size <= kMaxParameterBytes, cudaErrorInvalidValue,
          "a parameter of ", kernel.entry.parameter_size, " bytes, above the limit of ",
          kMaxParameterBytes);
  const int compiled = kernel.library.lock()->architecture;
  const int actual = kArchitectures[device];
  Require(compiled / 10 == actual / 10 && compiled <= actual, cudaErrorNoKernelImageForDevice,
          kernel.name, " was compiled for sm_", compiled, ", but device ", device, " is sm_",
          actual);
}

}  // namespace

extern "C" {

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*jitOptions*/, void** /*jitOptionsValues*/,
                                unsigned /*numJitOptions*/, cudaLibraryOption* /*libraryOptions*/,
                                void** /*libraryOptionValues*/, unsigned /*numLibraryOptions*/) {
  return Api([&] {
    cudaLibrary_t& result = Out(library);
    Require(code != nullptr, cudaErrorInvalidValue, "the code is null");
    const std::optional<Image> image = UnpackImage(code);
    if (!image) {
      throw Failure(cudaErrorInvalidKernelImage, "the code is damaged, or not the simulator's");
    }
    FailIfAsked(Call::kLoad);
    auto loaded = std::make_shared<Library>(*image);
    for (const auto& [name, entry] : loaded->module.kernels()) {
      loaded->kernels[name] =
          Global<Kernels>().Add(std::make_shared<const Kernel>(Kernel{loaded, name, entry}));
    }
    result = Global<Libraries>().Add(std::move(loaded));
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return Api([&] {
    const std::shared_ptr<Library> unloaded = Global<Libraries>().Take(library);
    for (const auto& [name, kernel] : unloaded->kernels) Global<Kernels>().Take(kernel);
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* pKernel, cudaLibrary_t library, const char* name) {
  return Api([&] {
    Require(name != nullptr, cudaErrorInvalidValue, "the name is null");
    const auto& kernels = Global<Libraries>().Get(library)->kernels;
    const auto found = kernels.find(name);
    Require(found != kernels.end(), cudaErrorSymbolNotFound, "the library has no kernel ", name);
    FailIfAsked(Call::kLoad);
    Out(pKernel) = found->second;
  });
}

// Stands for loading the kernel now rather than at its first launch, and tells what is known here.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return Api([&] {
    const Kernel& kernel = *Global<Kernels>().Get(std::bit_cast<cudaKernel_t>(AddressOf(func)));
    RequireRunnable(kernel, {}, {}, ThisThread().device);
    FailIfAsked(Call::kLoad);
    cudaFuncAttributes& result = Out(attr) = {};
    result.maxThreadsPerBlock = static_cast<int>(kernel.entry.max_threads);
    result.binaryVersion = kernel.library.lock()->architecture;
  });
}

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args,
                             size_t sharedMem, cudaStream_t stream) {
  return Api([&] {
    const auto& kernel = Global<Kernels>().Get(std::bit_cast<cudaKernel_t>(AddressOf(func)));
    Stream& queue = Global<Scheduler>().GetLaunchStream(stream);
    const int device = queue.device;
    RequireRunnable(*kernel, gridDim, blockDim, device);
    Require(sharedMem == 0, cudaErrorNotSupported, "the simulator has no dynamic shared memory");
    Require(args != nullptr && *args != nullptr, cudaErrorInvalidValue, "the parameter is null");
    const auto* parameter = static_cast<const std::byte*>(*args);
    Launch launch = {kernel,
                     {parameter, parameter + kernel->entry.parameter_size},
                     {gridDim.x, gridDim.y, gridDim.z},
                     {blockDim.x, blockDim.y, blockDim.z},
                     device,
                     Global<Machine>().reverse_order};
    Global<Scheduler>().Launch(queue, std::move(launch));
  });
}

}  // extern "C"

}  // namespace opzero::cuda_sim
