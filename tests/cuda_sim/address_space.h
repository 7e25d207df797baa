// Every byte that CUDA knows about. Device memory is unreadable except while device work uses it:
// the work opens the pieces that it touches, and they close again before the host goes on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "tests/cuda_sim/machine.h"

namespace opzero::cuda_sim {

constexpr size_t kPageBytes = 4096;

constexpr uintptr_t RoundDown(uintptr_t value, size_t unit) { return value / unit * unit; }
constexpr uintptr_t RoundUp(uintptr_t value, size_t unit) {
  return RoundDown(value + unit - 1, unit);
}
inline uintptr_t AddressOf(const void* pointer) { return std::bit_cast<uintptr_t>(pointer); }
inline std::byte* PointerTo(uintptr_t address) { return std::bit_cast<std::byte*>(address); }

struct Span {
  uintptr_t begin = 0;
  size_t size = 0;

  uintptr_t end() const { return begin + size; }
  bool Holds(uintptr_t address, size_t bytes = 1) const {
    return address - begin < size && bytes <= end() - address;
  }
};

// Fresh pages that nothing may touch yet.
Span MapPages(size_t bytes);
void Protect(Span pages, int protection);

enum class Right : uint8_t { kNone, kRead, kReadWrite };

struct Region {
  enum class Kind : uint8_t { kDevice, kMapping, kPinned, kRegistered };

  Span span;
  Kind kind;
  int device;
  // What each device may do with a mapping.
  std::array<Right, kDeviceCount> rights{};

  bool on_device() const { return kind == Kind::kDevice || kind == Kind::kMapping; }
};

class AddressSpace {
 public:
  // Dirty memory on the current device, or pinned, as close to a guard page as `alignment` allows.
  void* Allocate(Region::Kind kind, size_t bytes, size_t alignment, Edge edge);
  void Free(const void* address, Region::Kind kind);

  // Address ranges with no memory behind them.
  uintptr_t Reserve(size_t bytes, size_t alignment);
  void Unreserve(Span reservation);
  bool IsReserved(Span span) const;

  // For memory that the caller provides: mappings and registered host memory.
  void Add(const Region& region);
  Region Remove(const void* address, Region::Kind kind);
  bool Overlaps(Span span) const;

  // Counts an allocation against the device's capacity and against FailNth.
  void Charge(int device, size_t bytes);
  void Refund(int device, size_t bytes);
  size_t used_bytes(int device) const { return used_bytes_[device]; }
  size_t live_count() const { return live_count_; }

  Region* Find(uintptr_t address);
  // False for pageable host memory.
  bool Knows(uintptr_t address);
  // Where an address lies, for a message.
  std::string Describe(uintptr_t address);

  // Opens the part of `region` around `address`, and returns that part.
  Span Open(const Region& region, uintptr_t address);
  void CloseAll();

 private:
  // Pages that the simulator mapped: `inner` and the guards around it.
  struct Area {
    enum class State : uint8_t { kAllocated, kReserved, kFreed };

    Span span;
    Span inner;
    State state;
  };

  void Retire(Area& area);

  std::map<uintptr_t, Region> regions_;
  std::map<uintptr_t, Area> areas_;
  // Recently freed areas keep their addresses, so that a use after free hits nothing else.
  std::deque<Span> quarantine_;
  absl::flat_hash_map<uintptr_t, size_t> open_pages_;
  std::array<size_t, kDeviceCount> used_bytes_{};
  size_t live_count_ = 0;
};

// Drops the memory behind `pages` and keeps their addresses.
void DiscardPages(Span pages);

}  // namespace opzero::cuda_sim
