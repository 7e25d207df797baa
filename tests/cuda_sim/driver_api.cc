// The driver's virtual memory calls, which clients reach through cudaGetDriverEntryPointByVersion.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <sys/mman.h>

#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/signals.h"

namespace opzero::cuda_sim {
namespace {

constexpr size_t kGranularity = size_t{2} << 20;

// Shared pages, so that every mapping of them shows the same bytes.
class Physical {
 public:
  Physical(int device, size_t bytes) : device_(device), bytes_(bytes) {
    Global<AddressSpace>().Charge(device, bytes);
    pages_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pages_ == MAP_FAILED) {
      Global<AddressSpace>().Refund(device, bytes);
      throw Failure(cudaErrorMemoryAllocation, "the host cannot map ", bytes, " bytes");
    }
    std::memset(pages_, kDirtyByte, bytes);
    mprotect(pages_, bytes, PROT_NONE);
  }
  Physical(const Physical&) = delete;
  Physical& operator=(const Physical&) = delete;
  ~Physical() {
    munmap(pages_, bytes_);
    Global<AddressSpace>().Refund(device_, bytes_);
  }

  int device() const { return device_; }
  size_t bytes() const { return bytes_; }

  void MapAt(uintptr_t address) const {
    // An old size of 0 asks for a second mapping of the same pages.
    const void* result =
        mremap(pages_, 0, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, PointerTo(address));
    Require(result != MAP_FAILED, cudaErrorMemoryAllocation, "the host is out of mappings");
  }

 private:
  int device_;
  size_t bytes_;
  void* pages_;
};

// Memory lasts until it is both released and unmapped.
struct VirtualMemory {
  HandleTable<CUmemGenericAllocationHandle, std::shared_ptr<Physical>> handles;
  absl::flat_hash_map<uintptr_t, std::shared_ptr<Physical>> mapped;
};

// The two APIs give the errors that occur here the same numbers.
CUresult Driver(absl::FunctionRef<void()> body) { return static_cast<CUresult>(Api(body)); }

void RequireGranular(size_t value, const char* what) {
  Require(value % kGranularity == 0, cudaErrorInvalidValue, what, " is not a multiple of ",
          kGranularity);
}

void RequireSize(size_t bytes) {
  Require(bytes != 0, cudaErrorInvalidValue, "the size is 0");
  RequireGranular(bytes, "the size");
}

int DeviceAt(const CUmemLocation& location) {
  Require(location.type == CU_MEM_LOCATION_TYPE_DEVICE, cudaErrorInvalidValue,
          "the location is not a device");
  RequireDevice(location.id);
  return location.id;
}

int DeviceFor(const CUmemAllocationProp* properties) {
  Require(Out(properties).type == CU_MEM_ALLOCATION_TYPE_PINNED, cudaErrorInvalidValue,
          "the allocation type is not pinned");
  return DeviceAt(properties->location);
}

std::vector<Region*> WholeMappings(Span span) {
  RequireSize(span.size);
  std::vector<Region*> regions;
  for (uintptr_t at = span.begin; at != span.end(); at = regions.back()->span.end()) {
    Region* region = Global<AddressSpace>().Find(at);
    Require(region != nullptr && region->kind == Region::Kind::kMapping &&
                span.Holds(region->span.begin, region->span.size),
            cudaErrorInvalidValue, "the range is not made of whole mappings");
    regions.push_back(region);
  }
  return regions;
}

CUresult GetGranularity(size_t* granularity, const CUmemAllocationProp* properties,
                        CUmemAllocationGranularity_flags /*option*/) {
  return Driver([&] {
    DeviceFor(properties);
    Out(granularity) = kGranularity;
  });
}

CUresult AddressReserve(CUdeviceptr* address, size_t bytes, size_t alignment, CUdeviceptr /*hint*/,
                        unsigned long long flags) {
  return Driver([&] {
    CUdeviceptr& result = Out(address);
    RequireSize(bytes);
    Require(flags == 0, cudaErrorInvalidValue, "the flags must be 0");
    Require(std::popcount(alignment) <= 1, cudaErrorInvalidValue,
            "the alignment is not a power of two");
    CatchSignals();
    result = Global<AddressSpace>().Reserve(bytes, std::max(alignment, kGranularity));
  });
}

CUresult AddressFree(CUdeviceptr address, size_t bytes) {
  return Driver([&] { Global<AddressSpace>().Unreserve({address, bytes}); });
}

CUresult Create(CUmemGenericAllocationHandle* handle, size_t bytes,
                const CUmemAllocationProp* properties, unsigned long long flags) {
  return Driver([&] {
    CUmemGenericAllocationHandle& result = Out(handle);
    RequireSize(bytes);
    Require(flags == 0, cudaErrorInvalidValue, "the flags must be 0");
    result = Global<VirtualMemory>().handles.Add(
        std::make_shared<Physical>(DeviceFor(properties), bytes));
  });
}

CUresult Release(CUmemGenericAllocationHandle handle) {
  return Driver([&] { Global<VirtualMemory>().handles.Take(handle); });
}

CUresult Map(CUdeviceptr address, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
             unsigned long long flags) {
  return Driver([&] {
    auto& memory = Global<AddressSpace>();
    const std::shared_ptr<Physical> physical = Global<VirtualMemory>().handles.Get(handle);
    const Span span = {address, bytes};
    RequireGranular(address, "the address");
    Require(flags == 0, cudaErrorInvalidValue, "the flags must be 0");
    Require(offset == 0 && bytes == physical->bytes(), cudaErrorNotSupported,
            "only a whole allocation can be mapped");
    Require(memory.IsReserved(span), cudaErrorInvalidValue, "the range is not reserved");
    Require(!memory.Overlaps(span), cudaErrorInvalidValue, "the range is already mapped");
    physical->MapAt(address);
    memory.Add({span, Region::Kind::kMapping, physical->device()});
    Global<VirtualMemory>().mapped[address] = physical;
  });
}

// It does not wait for queued work, since NVIDIA promises no such thing.
CUresult Unmap(CUdeviceptr address, size_t bytes) {
  return Driver([&] {
    for (const Region* region : WholeMappings({address, bytes})) {
      const Span span = region->span;
      Global<AddressSpace>().Remove(PointerTo(span.begin), Region::Kind::kMapping);
      DiscardPages(span);
      Global<VirtualMemory>().mapped.erase(span.begin);
    }
  });
}

CUresult SetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc* grants, size_t count) {
  return Driver([&] {
    Require(grants != nullptr && count != 0, cudaErrorInvalidValue, "no access is described");
    for (Region* region : WholeMappings({address, bytes})) {
      for (const CUmemAccessDesc& grant : std::span(grants, count)) {
        Right& right = region->rights[DeviceAt(grant.location)];
        right = grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READ ? Right::kRead : Right::kNone;
        if (grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE) right = Right::kReadWrite;
      }
    }
  });
}

template <const char* (*kDescribe)(cudaError_t)>
CUresult DescribeError(CUresult error, const char** text) {
  if (text == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *text = kDescribe(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

void* FindEntryPoint(std::string_view symbol) {
  // The cast checks the function against NVIDIA's declaration.
#define OPZ_ENTRY(name, function) \
  if (symbol == #name) return reinterpret_cast<void*>(static_cast<decltype(&(name))>(function))
  OPZ_ENTRY(cuGetErrorName, DescribeError<cudaGetErrorName>);
  OPZ_ENTRY(cuGetErrorString, DescribeError<cudaGetErrorString>);
  OPZ_ENTRY(cuMemAddressFree, AddressFree);
  OPZ_ENTRY(cuMemAddressReserve, AddressReserve);
  OPZ_ENTRY(cuMemCreate, Create);
  OPZ_ENTRY(cuMemGetAllocationGranularity, GetGranularity);
  OPZ_ENTRY(cuMemMap, Map);
  OPZ_ENTRY(cuMemRelease, Release);
  OPZ_ENTRY(cuMemSetAccess, SetAccess);
  OPZ_ENTRY(cuMemUnmap, Unmap);
#undef OPZ_ENTRY
  return nullptr;
}

}  // namespace

extern "C" cudaError_t cudaGetDriverEntryPointByVersion(
    const char* symbol, void** funcPtr, unsigned cudaVersion, unsigned long long /*flags*/,
    cudaDriverEntryPointQueryResult* driverStatus) {
  return ApiDespiteFault([&] {
    Require(symbol != nullptr, cudaErrorInvalidValue, "the name is null");
    Require(cudaVersion <= CUDA_VERSION, cudaErrorInvalidValue, "the driver is older than ",
            cudaVersion);
    Out(funcPtr) = FindEntryPoint(symbol);
    if (driverStatus == nullptr) return;
    *driverStatus =
        *funcPtr != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  });
}

}  // namespace opzero::cuda_sim
