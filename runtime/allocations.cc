#include "runtime/allocations.h"

#include <array>
#include <map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "opdev/error.h"
#include "opdev/process/process_lock.h"

namespace opzero::runtime {
namespace {

// By Allocation::Kind.
constexpr std::array kAllocators = {"aclrtMalloc", "aclrtMallocHost", "aclrtReserveMemAddress"};

using AllocationMap = std::map<uintptr_t, Allocation>;

// Call these two with the tables locked.
AllocationMap& Allocations() {
  static absl::NoDestructor<AllocationMap> allocations;
  return *allocations;
}

Allocation* Containing(const void* address) {
  const auto position = reinterpret_cast<uintptr_t>(address);
  auto entry = Allocations().upper_bound(position);
  if (entry == Allocations().begin()) return nullptr;
  --entry;
  return position - entry->first < entry->second.bytes ? &entry->second : nullptr;
}

}  // namespace

void* AddAllocation(const Allocation& allocation) {
  const auto lock = LockProcessTables();
  Allocations().emplace(reinterpret_cast<uintptr_t>(allocation.block.get()), allocation);
  return allocation.block.get();
}

Block TakeAllocation(const void* address, Allocation::Kind kind) {
  const auto lock = LockProcessTables();
  Allocation* allocation = Containing(address);
  if (allocation == nullptr) {
    op::FailWith(ACL_ERROR_RT_MEMORY_FREE, address, " was already freed, or is not from ",
                 kAllocators[kind]);
  }
  if (allocation->kind != kind) {
    op::FailWith(ACL_ERROR_RT_INVALID_MEMORY_TYPE, address, " is from ",
                 kAllocators[allocation->kind], ", not from ", kAllocators[kind]);
  }
  if (allocation->block.get() != address) {
    op::FailWith(ACL_ERROR_RT_MEMORY_FREE, address, " is inside the block that starts at ",
                 allocation->block.get());
  }
  Block block = std::move(allocation->block);
  Allocations().erase(reinterpret_cast<uintptr_t>(address));
  return block;
}

std::optional<Allocation> FindAllocation(const void* address) {
  const auto lock = LockProcessTables();
  const Allocation* allocation = Containing(address);
  return allocation == nullptr ? std::nullopt : std::optional(*allocation);
}

bool IsPageable(const void* address) {
  return !FindAllocation(address) && ActiveRuntime().Locate(address).kind == Location::kPageable;
}

}  // namespace opzero::runtime
