#include "tests/cuda_sim/access_checks.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "tests/cuda_sim/grid.h"
#include "tests/cuda_sim/shared_memory.h"

namespace opzero::cuda_sim {
namespace {

constexpr size_t kWidestVector = 16;

struct Checker {
  int device = 0;
  Span stacks;
  Span parameter;
  Span constants;
  Span shared_span;
  SharedMemory* shared = nullptr;
  // Open memory that the kernel may read and write, by the page of a recent access.
  std::array<Span, 256> recent;

  Span& RecentFor(uintptr_t address) { return recent[address / kPageBytes % recent.size()]; }
};

constinit Checker checker;

Right RightTo(const Region& region) {
  if (region.kind == Region::Kind::kMapping) return region.rights[checker.device];
  const bool reachable = !region.on_device() || region.device == checker.device ||
                         Global<Machine>().peers[checker.device][region.device];
  return reachable ? Right::kReadWrite : Right::kNone;
}

// Returns why the access is illegal, or nothing.
std::string Admit(uintptr_t address, size_t bytes, Access access) {
  auto& memory = Global<AddressSpace>();
  const auto refusal = [&](uintptr_t at, auto... reason) {
    return absl::StrCat(NameOf(access), " of ", bytes, " bytes reaches ", memory.Describe(at),
                        reason...);
  };
  // It may cross from one open piece, or one mapping, into the next.
  for (uintptr_t at = address; at - address < bytes;) {
    const Region* region = memory.Find(at);
    if (region == nullptr) return refusal(at);
    const Right right = RightTo(*region);
    if (right < (access == Access::kRead ? Right::kRead : Right::kReadWrite)) {
      return refusal(at, ", to which device ", checker.device, " has no such access");
    }
    const Span open = memory.Open(*region, at);
    if (right == Right::kReadWrite) checker.RecentFor(at) = open;
    at = open.end();
  }
  return {};
}

void OpenFor(int device, Span span, Access access, std::string_view what) {
  checker.device = device;
  const std::string refusal = Admit(span.begin, span.size, access);
  Require(refusal.empty(), cudaErrorIllegalAddress, what, ": ", refusal);
}

[[gnu::noinline]] void CheckSlowly(uintptr_t address, size_t bytes, Access access) {
  // Clang, unlike GCC, checks reads of the built-in variables too.
  const Span builtins = {AddressOf(&position), sizeof position};
  for (const Span readable : {checker.parameter, checker.constants, builtins}) {
    if (access == Access::kRead && readable.Holds(address, bytes)) return;
  }
  std::string refusal;
  try {
    refusal = Admit(address, bytes, access);
  } catch (const Failure& failure) {
    refusal = failure.what();
  }
  if (!refusal.empty()) AbandonKernel(cudaErrorIllegalAddress, std::move(refusal));
}

[[gnu::always_inline]] inline void Check(const void* pointer, size_t bytes, Access access) {
  const uintptr_t address = AddressOf(pointer);
  if (checker.stacks.Holds(address) || checker.RecentFor(address).Holds(address, bytes)) return;
  if (checker.shared_span.Holds(address)) {
    checker.shared->Check(address, bytes, access);
  } else {
    CheckSlowly(address, bytes, access);
  }
}

void RequireAligned(const void* address, size_t alignment, const char* what) {
  if ((AddressOf(address) & (alignment - 1)) != 0) {
    Fault(cudaErrorMisalignedAddress, what, " at 0x", absl::Hex(AddressOf(address)),
          " is not aligned to ", alignment, " bytes");
  }
}

template <size_t kBytes, Access kAccess>
void CheckScalar(const void* address) {
  Check(address, kBytes, kAccess);
}

template <Access kAccess>
void CheckRange(const void* address, size_t bytes) {
  Check(address, bytes, kAccess);
}

void* CheckedCopy(void* to, const void* from, size_t bytes) {
  Check(from, bytes, Access::kRead);
  Check(to, bytes, Access::kWrite);
  return std::memmove(to, from, bytes);
}

void* CheckedFill(void* to, int value, size_t bytes) {
  Check(to, bytes, Access::kWrite);
  return std::memset(to, value, bytes);
}

// How each record of -fsanitize=alignment and -fsanitize=bounds begins.
struct SourceLocation {
  const char* file;
  uint32_t line;
};

void OnMisaligned(const SourceLocation* where, uintptr_t address) {
  Fault(cudaErrorMisalignedAddress, where->file, ":", where->line, ": 0x", absl::Hex(address),
        " is not aligned for its type");
}

void OnIndexOutOfBounds(const SourceLocation* where) {
  Fault(cudaErrorIllegalAddress, where->file, ":", where->line, ": an index is outside its array");
}

void Ignore() {}

using SymbolTable = absl::flat_hash_map<std::string, const void*>;

template <typename Function>
const void* Code(Function* function) {
  return reinterpret_cast<const void*>(function);
}

template <size_t... kBytes>
void AddScalarChecks(SymbolTable& table) {
  for (const char* prefix : {"__tsan_", "__tsan_unaligned_"}) {
    ((table[absl::StrCat(prefix, "read", kBytes)] = Code(CheckScalar<kBytes, Access::kRead>)), ...);
    ((table[absl::StrCat(prefix, "write", kBytes)] = Code(CheckScalar<kBytes, Access::kWrite>)),
     ...);
  }
}

SymbolTable MakeSymbolTable() {
  SymbolTable table = {
      {"threadIdx", &position.thread_index},
      {"blockIdx", &position.block_index},
      {"blockDim", &position.block_size},
      {"gridDim", &position.grid_size},
      {"SimBlockBarrier", Code(SimBlockBarrier)},
      {"SimShuffle", Code(SimShuffle)},
      {"SimLane", Code(SimLane)},
      {"SimLoadVector", Code(SimLoadVector)},
      {"SimStoreVector", Code(SimStoreVector)},
      {"SimHalfToFloat", Code(SimHalfToFloat)},
      {"SimFloatToHalf", Code(SimFloatToHalf)},
      {"memcpy", Code(CheckedCopy)},
      {"memmove", Code(CheckedCopy)},
      {"memset", Code(CheckedFill)},
      {"__tsan_memcpy", Code(CheckedCopy)},
      {"__tsan_memmove", Code(CheckedCopy)},
      {"__tsan_memset", Code(CheckedFill)},
      {"__tsan_read_range", Code(CheckRange<Access::kRead>)},
      {"__tsan_write_range", Code(CheckRange<Access::kWrite>)},
      {"__tsan_init", Code(Ignore)},
      {"__tsan_func_entry", Code(Ignore)},
      {"__tsan_func_exit", Code(Ignore)},
      {"__ubsan_handle_type_mismatch_v1", Code(OnMisaligned)},
      {"__ubsan_handle_out_of_bounds", Code(OnIndexOutOfBounds)},
  };
  AddScalarChecks<1, 2, 4, 8, 16>(table);
  return table;
}

}  // namespace

void BeginKernelChecks(const Module& module, int device, Span parameter) {
  checker = {device,          ThreadStacks(),         parameter, module.constants(),
             module.shared(), &Global<SharedMemory>()};
  checker.shared->BeginKernel(module);
}

void BeginBlockChecks() { checker.shared->BeginBlock(); }

void OpenToRead(int device, Span span, std::string_view what) {
  OpenFor(device, span, Access::kRead, what);
}

void OpenToWrite(int device, Span span, std::string_view what) {
  OpenFor(device, span, Access::kWrite, what);
}

const void* ResolveKernelSymbol(const char* name) {
  static const SymbolTable& table = *new SymbolTable(MakeSymbolTable());
  if (const auto found = table.find(name); found != table.end()) return found->second;
  // The maths functions, and the compiler's helpers for such things as 128-bit division.
  static const std::array libraries = {dlopen("libm.so.6", RTLD_NOW),
                                       dlopen("libgcc_s.so.1", RTLD_NOW)};
  for (void* library : libraries) {
    if (const void* address = dlsym(library, name)) return address;
  }
  return nullptr;
}

void SimLoadVector(void* values, const void* address, size_t bytes) {
  RequireAligned(address, std::min(bytes, kWidestVector), "a vector load");
  CheckedCopy(values, address, bytes);
}

void SimStoreVector(void* address, const void* values, size_t bytes) {
  RequireAligned(address, std::min(bytes, kWidestVector), "a vector store");
  CheckedCopy(address, values, bytes);
}

float SimHalfToFloat(uint16_t bits) { return std::bit_cast<_Float16>(bits); }
uint16_t SimFloatToHalf(float value) {
  return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

}  // namespace opzero::cuda_sim
