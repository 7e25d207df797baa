// Masked scatter. Each thread counts its part of the mask, which tells the later ones where in the
// source to start.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "backends/host/families/family.h"
#include "backends/host/families/lines.h"
#include "backends/host/families/mask_loops.h"
#include "backends/host/loops/bits.h"
#include "backends/host/threads.h"
#include "level0/families.h"

namespace opzero::host {
namespace {

int64_t CountInMask(const Strided& mask, int64_t count) {
  if (mask.stride == 1) return CountSelected(mask.data, count);
  if (mask.stride == 0) return *mask.data == std::byte{0} ? 0 : count;
  int64_t selected = 0;
  for (int64_t i = 0; i < count; ++i) selected += static_cast<int>(*mask.At(i) != std::byte{0});
  return selected;
}

// Fills what the mask selects from the source's element `next` on, while its `length` lasts.
// Returns `next` plus the number selected.
template <int64_t kSize>
int64_t Expand(const Strided& out, const Strided& mask, int64_t count, const Strided& source,
               int64_t next, int64_t length) {
  if (next >= length) return next + CountInMask(mask, count);
  if (mask.stride == 0) {
    const int64_t selected = CountInMask(mask, count);
    CopyRun<kSize>(out.data, out.stride, source.At(next), source.stride,
                   std::min(selected, length - next));
    return next + selected;
  }
  int64_t at = 0;
  if (out.stride == 1 && mask.stride == 1 && source.stride == 1) {
    const Progress progress =
        ExpandSome(out.data, mask.data, count, source.At(next), length - next, kSize);
    at = progress.visited;
    next += progress.taken;
  }
  // Listing the selected places first avoids a branch on each, which could not be predicted.
  constexpr int64_t kBatch = 256;
  std::array<std::byte*, kBatch> places;
  while (at < count) {
    int64_t selected = 0;
    for (const int64_t end = std::min(count, at + kBatch); at < end; ++at) {
      places[selected] = out.At(at);
      selected += static_cast<int>(*mask.At(at) != std::byte{0});
    }
    for (int64_t i = 0; i < std::min(selected, length - next); ++i) {
      std::memcpy(places[i], source.At(next + i), kSize);
    }
    next += selected;
  }
  return next;
}

class MaskedScatter final : public BoundKernel {
 public:
  explicit MaskedScatter(const op::KernelCall& call)
      : elements_(Lines::OfOneElement(call)),
        size_(op::SizeOf(call.outputs[0].dtype)),
        source_length_(call.inputs[kSource].shape[0]),
        source_stride_(call.inputs[kSource].strides[0]),
        expand_(VisitSize(size_, []<int64_t kSize> { return &Expand<kSize>; })),
        fault_(ArgumentsOf<MaskedScatterCall>(call).fault),
        shares_(SharesFor(static_cast<double>(elements_.count()))) {}

  uint64_t workspace_size() const override { return shares_ == 1 ? 0 : shares_ * sizeof(int64_t); }

  void Run(const KernelArguments& arguments) const override {
    auto* counts = static_cast<int64_t*>(arguments.workspace);
    if (shares_ > 1) {
      RunShares(shares_, [&](int share) {
        int64_t selected = 0;
        ForEachBundle(arguments, share, [&](const Lines::Bundle& bundle) {
          selected += CountInMask(bundle.Across(kMask, 0), bundle.count);
        });
        counts[share] = selected;
      });
    }
    const Strided source{static_cast<std::byte*>(arguments.addresses[kSource]), source_stride_,
                         size_};
    RunShares(shares_, [&](int share) {
      int64_t next = std::reduce(counts, counts + share);
      ForEachBundle(arguments, share, [&](const Lines::Bundle& bundle) {
        next = expand_(bundle.Across(kOutput, 0), bundle.Across(kMask, 0), bundle.count, source,
                       next, source_length_);
      });
      if (next > source_length_) ReportFault(arguments, fault_);
    });
  }

 private:
  enum Operand : uint8_t { kMask, kSource, kOutput };

  void ForEachBundle(const KernelArguments& arguments, int share,
                     absl::FunctionRef<void(const Lines::Bundle&)> visit) const {
    elements_.ForEachBundle(arguments, ShareOf(elements_.count(), share, shares_), visit);
  }

  Lines elements_;
  int size_;
  int64_t source_length_;
  int64_t source_stride_;
  decltype(&Expand<1>) expand_;
  uint32_t fault_;
  int shares_;
};

[[maybe_unused]] const bool kMaskedScatterRegistered =
    RegisterFamily(MaskedScatterCall::kName, BindAs<MaskedScatter>);

}  // namespace
}  // namespace opzero::host
