// Scatter. Every output element belongs to one thread, which updates it in order of position.
#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "backends/host/families/arithmetic_type.h"
#include "backends/host/families/family.h"
#include "backends/host/families/lines.h"
#include "backends/host/loops/bits.h"
#include "backends/host/loops/loop.h"
#include "backends/host/threads.h"
#include "level0/families.h"

namespace opzero::host {
namespace {

using l0op::ScatterCombine;

enum Operand : uint8_t { kIndex, kSource, kOutput };

// The places along the output's axis.
struct Targets {
  int64_t count;
  int64_t wrap;  // What is added to a negative index.
  int64_t stride;

  int64_t Wrapped(int64_t index) const { return index + (index < 0 ? wrap : 0); }
  bool Has(int64_t target) const {
    return static_cast<uint64_t>(target) < static_cast<uint64_t>(count);
  }
};

// Combines source[i] into out[i], moved to the target index[i]. Returns whether all were in range.
using ElementLoop = bool (*)(const Strided& out, const Strided& index, const Strided& source,
                             int64_t count, const Targets& targets);

template <typename T, T (*kCombine)(T, T), typename Index>
bool ScatterElements(const Strided& out, const Strided& index, const Strided& source, int64_t count,
                     const Targets& targets) {
  auto* results = reinterpret_cast<T*>(out.data);
  const auto* indices = reinterpret_cast<const Index*>(index.data);
  const auto* values = reinterpret_cast<const T*>(source.data);
  // Copies, which the stores cannot alias.
  const Targets places = targets;
  const int64_t out_stride = out.stride;
  const int64_t index_stride = index.stride;
  const int64_t source_stride = source.stride;
  bool valid = true;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t target = places.Wrapped(indices[i * index_stride]);
    if (places.Has(target)) [[likely]] {
      T& result = results[i * out_stride + target * places.stride];
      result = kCombine(result, values[i * source_stride]);
    } else {
      valid = false;
    }
  }
  return valid;
}

template <typename T>
T Second(T /*old*/, T value) {
  return value;
}

template <typename Index>
ElementLoop FindElementLoop(op::DataType dtype, ScatterCombine combine) {
  if (combine == ScatterCombine::kAssign) {
    return VisitSize(op::SizeOf(dtype), []<int64_t kSize>() -> ElementLoop {
      using Bytes = std::array<std::byte, kSize>;
      return ScatterElements<Bytes, Second<Bytes>, Index>;
    });
  }
  return VisitArithmeticType(dtype, [&]<typename T>() -> ElementLoop {
    if constexpr (kIsHalf<T>) {
      op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, "scatter cannot accumulate in ", dtype);
    } else {
      return combine == ScatterCombine::kAdd ? ScatterElements<T, Plus, Index>
                                             : ScatterElements<T, Times, Index>;
    }
  });
}

Loop FindRowLoop(op::DataType dtype, ScatterCombine combine) {
  using enum op::Primitive;
  if (combine == ScatterCombine::kAssign) return FindLoop({kCast, dtype, {dtype}});
  const bool adds = combine == ScatterCombine::kAdd;
  if (dtype == op::DataType::kBool) return FindLoop({adds ? kOr : kAnd, dtype, {dtype, dtype}});
  return FindLoop({adds ? kAdd : kMul, dtype, {dtype, dtype}});
}

class Scatter final : public BoundKernel {
 public:
  explicit Scatter(const op::KernelCall& call)
      : call_(ScatterCall::Of(call)), lines_(Lines::Along(call, call_.axis)) {
    const op::KernelTensor& out = call.outputs[0];
    const int64_t length = out.shape[call_.axis];
    targets_ = {length, call_.wraps ? length : 0, out.strides[call_.axis]};
    elements_ = call.inputs[kIndex].dtype == op::DataType::kInt32
                    ? FindElementLoop<int32_t>(out.dtype, call_.combine)
                    : FindElementLoop<int64_t>(out.dtype, call_.combine);
    across_ = lines_.RunsAcross(kOutput);
    const int64_t source_stride = lines_.stride_across(kSource);
    by_rows_ = lines_.widest_bundle() >= kGranule && lines_.stride_across(kIndex) == 0 &&
               lines_.stride_across(kOutput) == 1 && (source_stride == 0 || source_stride == 1);
    if (by_rows_) row_ = FindRowLoop(out.dtype, call_.combine);

    shares_ = SharesFor(static_cast<double>(lines_.count()) * static_cast<double>(lines_.length()));
    // Dividing the lines is always fair, but pieces of rows under a page stream badly.
    constexpr int64_t kPage = 4096;
    divides_targets_ = by_rows_ && lines_.count() * op::SizeOf(out.dtype) < shares_ * kPage;
    if (!divides_targets_) {
      const int64_t most = across_ ? DivideUp(lines_.count(), kGranule) : lines_.count();
      shares_ = static_cast<int>(std::min<int64_t>(shares_, most));
    }
  }

  void Run(const KernelArguments& arguments) const override {
    RunShares(shares_, [&](int share) {
      const Range lines =
          divides_targets_ ? Range{0, lines_.count()} : ShareOf(lines_.count(), share, shares_);
      bool valid = true;
      lines_.ForEachBundle(arguments, lines, [&](const Lines::Bundle& bundle) {
        valid &= by_rows_ ? ScatterRows(bundle, share) : ScatterEach(bundle);
      });
      if (!valid) ReportFault(arguments, call_.fault);
    });
  }

 private:
  struct RowUpdate {
    std::byte* out;
    const std::byte* source;
  };

  bool ScatterEach(const Lines::Bundle& bundle) const {
    bool valid = true;
    if (across_) {
      for (int64_t at = 0; at < lines_.length(); ++at) {
        valid &= elements_(bundle.Across(kOutput, 0), bundle.Across(kIndex, at),
                           bundle.Across(kSource, at), bundle.count, targets_);
      }
      return valid;
    }
    for (int64_t line = 0; line < bundle.count; ++line) {
      Strided out = bundle.Along(kOutput, line);
      out.stride = 0;
      valid &= elements_(out, bundle.Along(kIndex, line), bundle.Along(kSource, line),
                         lines_.length(), targets_);
    }
    return valid;
  }

  // Hashed, so that indices of narrow range or regular spacing are still shared out.
  bool Owns(int share, int64_t target) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const uint64_t fraction = static_cast<uint64_t>(target) * kGoldenRatio >> 32;
    return !divides_targets_ || static_cast<int>(fraction * shares_ >> 32) == share;
  }

  // Lists a batch of this share's updates before making them, so that each can prefetch the next.
  bool ScatterRows(const Lines::Bundle& bundle, int share) const {
    constexpr int64_t kBatch = 256;
    std::array<RowUpdate, kBatch> updates;
    const Strided index = bundle.Along(kIndex, 0);
    const Strided source = bundle.Along(kSource, 0);
    const Strided out = bundle.Along(kOutput, 0);
    bool valid = true;
    for (int64_t first = 0; first < lines_.length(); first += kBatch) {
      size_t count = 0;
      for (int64_t at = first; at < std::min(first + kBatch, lines_.length()); ++at) {
        const int64_t target = targets_.Wrapped(
            index.size == sizeof(int32_t) ? *reinterpret_cast<const int32_t*>(index.At(at))
                                          : *reinterpret_cast<const int64_t*>(index.At(at)));
        if (targets_.Has(target)) [[likely]] {
          updates[count] = {out.At(target), source.At(at)};
          count += static_cast<size_t>(Owns(share, target));
        } else {
          valid = false;
        }
      }
      UpdateRows(std::span(updates).first(count), bundle.count, static_cast<int>(out.size));
    }
    return valid;
  }

  void UpdateRows(std::span<const RowUpdate> updates, int64_t length, int size) const {
    constexpr int64_t kBytesAhead = 2048;
    const size_t lead = DivideUp(kBytesAhead, length * size);
    const int64_t advance = kGranule * size;
    std::array<std::byte, kGranule * kMaxElementSize + kFillOverrun> repeated;
    for (size_t i = 0; i < updates.size(); ++i) {
      const RowUpdate& update = updates[i];
      Source source{update.source, advance};
      if (lines_.stride_across(kSource) == 0) {
        Fill(repeated.data(), update.source, kGranule, size);
        source = {repeated.data(), 0};
      }
      const RowUpdate& later = updates[std::min(i + lead, updates.size() - 1)];
      const Source first = row_.arity == 1 ? source : Source{update.out, advance};
      row_.Run({.out = update.out, .in = {first, source}, .ahead = {later.out, advance}}, length);
    }
  }

  ScatterCall call_;
  Lines lines_;
  Targets targets_{};
  ElementLoop elements_ = nullptr;
  Loop row_;
  bool across_ = false;
  bool by_rows_ = false;  // Whether each index moves a whole contiguous row of a bundle.
  bool divides_targets_ = false;
  int shares_ = 1;
};

[[maybe_unused]] const bool kRegistered = RegisterFamily(ScatterCall::kName, BindAs<Scatter>);

}  // namespace
}  // namespace opzero::host
