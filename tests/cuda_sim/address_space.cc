#include "tests/cuda_sim/address_space.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "absl/cleanup/cleanup.h"

namespace opzero::cuda_sim {
namespace {

// Memory opens in pieces of this size, so a small access to a large allocation stays cheap.
constexpr size_t kWindowBytes = size_t{2} << 20;
constexpr size_t kQuarantineLength = 256;
constexpr size_t kMaxBytes = size_t{1} << 46;
constexpr int kEmptyPages = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// The entry whose span holds `address`, or null.
template <typename Map>
auto* Holder(Map& entries, uintptr_t address) {
  const auto above = entries.upper_bound(address);
  auto* below = above != entries.begin() ? &std::prev(above)->second : nullptr;
  return below != nullptr && below->span.Holds(address) ? below : nullptr;
}

}  // namespace

Span MapPages(size_t bytes) {
  bytes = RoundUp(bytes, kPageBytes);
  const void* pages = mmap(nullptr, bytes, PROT_NONE, kEmptyPages, -1, 0);
  Require(pages != MAP_FAILED, cudaErrorMemoryAllocation, "the host cannot map ", bytes, " bytes");
  return {AddressOf(pages), bytes};
}

void Protect(Span pages, int protection) {
  Require(mprotect(PointerTo(pages.begin), pages.size, protection) == 0, cudaErrorMemoryAllocation,
          "the host is out of memory or of mappings (vm.max_map_count)");
}

void DiscardPages(Span pages) {
  const void* result =
      mmap(PointerTo(pages.begin), pages.size, PROT_NONE, kEmptyPages | MAP_FIXED, -1, 0);
  Require(result != MAP_FAILED, cudaErrorMemoryAllocation, "the host is out of mappings");
}

void* AddressSpace::Allocate(Region::Kind kind, size_t bytes, size_t alignment, Edge edge) {
  Require(bytes <= kDeviceBytes, cudaErrorMemoryAllocation, "out of memory: ", bytes, " bytes");
  const int device = ThisThread().device;
  const size_t charge = kind == Region::Kind::kDevice ? bytes : 0;
  Charge(device, charge);
  absl::Cleanup refund = [&] { Refund(device, charge); };

  // An empty allocation still needs an address of its own.
  const Span area = MapPages(std::max<size_t>(bytes, 1) + 2 * kPageBytes);
  absl::Cleanup unmap = [&] { munmap(PointerTo(area.begin), area.size); };
  const Span pages = {area.begin + kPageBytes, area.size - 2 * kPageBytes};
  if (pages.size >= kWindowBytes) madvise(PointerTo(pages.begin), pages.size, MADV_HUGEPAGE);
  Protect(pages, PROT_READ | PROT_WRITE);
  std::memset(PointerTo(pages.begin), kDirtyByte, pages.size);
  if (kind == Region::Kind::kDevice) Protect(pages, PROT_NONE);
  std::move(unmap).Cancel();
  std::move(refund).Cancel();

  const Span span = {edge == Edge::kStart ? pages.begin : RoundDown(pages.end() - bytes, alignment),
                     bytes};
  areas_[area.begin] = {area, span, Area::State::kAllocated};
  regions_[span.begin] = {span, kind, device};
  return PointerTo(span.begin);
}

void AddressSpace::Free(const void* address, Region::Kind kind) {
  const Region region = Remove(address, kind);
  Refund(region.device, region.on_device() ? region.span.size : 0);
  Retire(*Holder(areas_, region.span.begin));
}

uintptr_t AddressSpace::Reserve(size_t bytes, size_t alignment) {
  Require(bytes <= kMaxBytes && alignment <= kMaxBytes, cudaErrorMemoryAllocation,
          "out of addresses: ", bytes, " bytes");
  const Span area = MapPages(bytes + alignment + kPageBytes);
  const Span span = {RoundUp(area.begin + kPageBytes, alignment), bytes};
  areas_[area.begin] = {area, span, Area::State::kReserved};
  ++live_count_;
  return span.begin;
}

void AddressSpace::Unreserve(Span reservation) {
  Area* area = Holder(areas_, reservation.begin);
  Require(IsReserved(reservation) && area->inner.size == reservation.size, cudaErrorInvalidValue,
          "the range is not a whole reservation");
  Require(!Overlaps(reservation), cudaErrorInvalidValue, "the reservation is still mapped");
  --live_count_;
  Retire(*area);
}

bool AddressSpace::IsReserved(Span span) const {
  const Area* area = Holder(areas_, span.begin);
  return area != nullptr && area->state == Area::State::kReserved &&
         area->inner.Holds(span.begin, span.size);
}

void AddressSpace::Retire(Area& area) {
  DiscardPages(area.span);
  area.state = Area::State::kFreed;
  quarantine_.push_back(area.span);
  if (quarantine_.size() <= kQuarantineLength) return;
  const Span oldest = quarantine_.front();
  quarantine_.pop_front();
  areas_.erase(oldest.begin);
  munmap(PointerTo(oldest.begin), oldest.size);
}

void AddressSpace::Add(const Region& region) { regions_[region.span.begin] = region; }

Region AddressSpace::Remove(const void* address, Region::Kind kind) {
  const auto found = regions_.find(AddressOf(address));
  if (found == regions_.end() || found->second.kind != kind) {
    throw Failure(cudaErrorInvalidValue, "this call cannot release ", Describe(AddressOf(address)));
  }
  return regions_.extract(found).mapped();
}

bool AddressSpace::Overlaps(Span span) const {
  const auto above = regions_.lower_bound(span.end());
  return above != regions_.begin() && std::prev(above)->second.span.end() > span.begin;
}

void AddressSpace::Charge(int device, size_t bytes) {
  Require(!Global<Machine>().ShouldFail(Call::kAllocation), cudaErrorMemoryAllocation,
          "out of memory, as the test asked");
  Require(bytes <= kDeviceBytes - used_bytes_[device], cudaErrorMemoryAllocation,
          "out of memory: ", bytes, " bytes");
  used_bytes_[device] += bytes;
  ++live_count_;
}

void AddressSpace::Refund(int device, size_t bytes) {
  used_bytes_[device] -= bytes;
  --live_count_;
}

Region* AddressSpace::Find(uintptr_t address) { return Holder(regions_, address); }

bool AddressSpace::Knows(uintptr_t address) {
  return Find(address) != nullptr || Holder(areas_, address) != nullptr;
}

std::string AddressSpace::Describe(uintptr_t address) {
  const auto place = [&](Span span, auto... what) {
    return absl::StrCat("0x", absl::Hex(address), ", offset ",
                        static_cast<int64_t>(address - span.begin), " of ", span.size, " bytes of ",
                        what...);
  };
  const Region* region = Find(address);
  const Area* area = Holder(areas_, address);
  if (region == nullptr && area != nullptr) {
    if (area->state == Area::State::kFreed) return place(area->inner, "freed memory");
    if (area->state == Area::State::kReserved) return place(area->inner, "unmapped addresses");
    region = &regions_.at(area->inner.begin);
  }
  if (region == nullptr) {
    return absl::StrCat("0x", absl::Hex(address), ", which is pageable host memory or nothing");
  }
  return region->on_device() ? place(region->span, "memory on device ", region->device)
                             : place(region->span, "pinned memory");
}

Span AddressSpace::Open(const Region& region, uintptr_t address) {
  if (!region.on_device()) return region.span;
  const uintptr_t window = RoundDown(address, kWindowBytes);
  const uintptr_t begin = std::max(region.span.begin, window);
  const uintptr_t end = std::min(region.span.end(), window + kWindowBytes);
  const uintptr_t first_page = RoundDown(begin, kPageBytes);
  const Span pages = {first_page, RoundUp(end, kPageBytes) - first_page};
  if (open_pages_.emplace(pages.begin, pages.size).second) Protect(pages, PROT_READ | PROT_WRITE);
  return {begin, end - begin};
}

void AddressSpace::CloseAll() {
  for (const auto& [begin, size] : open_pages_) mprotect(PointerTo(begin), size, PROT_NONE);
  open_pages_.clear();
}

}  // namespace opzero::cuda_sim
