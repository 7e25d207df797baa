// Scatter. Every output element belongs to one thread, which updates it in order of position.
#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <type_traits>

#include "backends/host/families/arithmetic_type.h"
#include "backends/host/families/family.h"
#include "backends/host/families/lines.h"
#include "backends/host/families/radix.h"
#include "backends/host/loops/bits.h"
#include "backends/host/loops/loop.h"
#include "backends/host/threads.h"
#include "level0/families.h"

namespace opzero::host {
namespace {

using l0op::ScatterCombine;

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

// An operand's elements as rows, with distances in elements.
struct Grid {
  std::byte* data;
  int64_t row;
  int64_t column;
};

// Each source element goes to the same place in `out`, moved to the target that its index names.
struct Updates {
  Grid out;
  Grid index;
  Grid source;
  int64_t rows;
  int64_t columns;
};

// Returns whether all indices were in range.
using ElementLoop = bool (*)(const Updates& updates, const Targets& targets);

template <typename T, T (*kCombine)(T, T), typename Index, typename Value = T>
bool ScatterElements(const Updates& updates, const Targets& targets) {
  // Copies, which the stores cannot alias.
  const auto [out, index, source, rows, columns] = updates;
  const Targets places = targets;
  const bool dense = out.column == 0 && places.stride == 1 && index.column == 1;
  const auto update = [](T& result, Value value) {
    if constexpr (std::is_same_v<T, Value>) {
      result = kCombine(result, value);
    } else {
      result = kCombine(result, element::Cast<T>(value));
    }
  };
  bool valid = true;
  for (int64_t row = 0; row < rows; ++row) {
    T* results = reinterpret_cast<T*>(out.data) + row * out.row;
    const Index* indices = reinterpret_cast<const Index*>(index.data) + row * index.row;
    const Value* values = reinterpret_cast<const Value*>(source.data) + row * source.row;
    int64_t i = 0;
    if (dense) {
      // Updates land at random, so the processor would not fetch the next row by itself.
      constexpr int64_t kLine = kCacheLine / sizeof(T);
      for (int64_t at = 0; at < std::min(columns, places.count); at += kLine) {
        __builtin_prefetch(results + out.row + at, 1, 2);
      }
      // Up to the first index that wraps or is bad.
#pragma GCC unroll 4
      for (; i < columns; ++i) {
        if (!places.Has(indices[i])) [[unlikely]]
          break;
        update(results[indices[i]], values[i * source.column]);
      }
    }
    for (; i < columns; ++i) {
      const int64_t target = places.Wrapped(indices[i * index.column]);
      if (places.Has(target)) [[likely]] {
        update(results[i * out.column + target * places.stride], values[i * source.column]);
      } else {
        valid = false;
      }
    }
  }
  return valid;
}

template <typename T>
T Second(T /*old*/, T value) {
  return value;
}

template <typename Index>
ElementLoop FindElementLoop(op::DataType dtype, op::DataType source, ScatterCombine combine) {
  if (source != dtype) {
    return source == op::DataType::kFloat16
               ? ScatterElements<float, Plus, Index, element::Half>
               : ScatterElements<float, Plus, Index, element::BFloat16>;
  }
  if (combine == ScatterCombine::kAssign) {
    return VisitSize(op::SizeOf(dtype), []<int64_t kSize>() -> ElementLoop {
      using Bytes = std::array<std::byte, kSize>;
      return ScatterElements<Bytes, Second<Bytes>, Index>;
    });
  }
  if (combine >= ScatterCombine::kMax) {
    return element::VisitType(dtype, [&]<typename T>() -> ElementLoop {
      if constexpr (element::kIsFloat<T> || element::kIsInteger<T>) {
        return combine == ScatterCombine::kMax ? ScatterElements<T, element::Max<T>, Index>
                                               : ScatterElements<T, element::Min<T>, Index>;
      } else {
        op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, "scatter cannot compare in ", dtype);
      }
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

Signature RowSignature(op::DataType dtype, op::DataType source, ScatterCombine combine) {
  using enum op::Primitive;
  if (combine == ScatterCombine::kAssign) return {kCast, dtype, {source}};
  if (combine == ScatterCombine::kMax) return {kMax, dtype, {dtype, source}};
  if (combine == ScatterCombine::kMin) return {kMin, dtype, {dtype, source}};
  const bool adds = combine == ScatterCombine::kAdd;
  if (dtype == op::DataType::kBool) return {adds ? kOr : kAnd, dtype, {dtype, source}};
  return {adds ? kAdd : kMul, dtype, {dtype, source}};
}

class Scatter final : public BoundKernel {
 public:
  explicit Scatter(const op::KernelCall& call)
      : call_(ArgumentsOf<ScatterCall>(call)), lines_(Lines::Along(call, call_.axis)) {
    const op::KernelTensor& out = call.outputs[0];
    const op::DataType source = call.inputs[kSource].dtype;
    const int64_t length = out.shape[call_.axis];
    targets_ = {length, call_.wraps ? length : 0, out.strides[call_.axis]};
    elements_ = call.inputs[kIndex].dtype == op::DataType::kInt32
                    ? FindElementLoop<int32_t>(out.dtype, source, call_.combine)
                    : FindElementLoop<int64_t>(out.dtype, source, call_.combine);
    across_ = lines_.RunsAcross(kOutput);
    const int64_t source_stride = lines_.stride_across(kSource);
    const Signature row = RowSignature(out.dtype, source, call_.combine);
    by_rows_ = lines_.widest_bundle() >= kGranule && lines_.stride_across(kIndex) == 0 &&
               lines_.stride_across(kOutput) == 1 && (source_stride == 0 || source_stride == 1) &&
               (source == out.dtype || CanFold(row));
    if (by_rows_) row_ = FindLoop(row);
    // Where targets repeat and do not fit the cache, each is best finished in one visit. That
    // reads the source out of order, which only long rows can afford.
    constexpr int64_t kLongRow = 1024;
    constexpr int64_t kCache = 1 << 20;
    const int64_t row_bytes = lines_.widest_bundle() * op::SizeOf(out.dtype);
    groups_ = by_rows_ && source_stride == 1 && row_bytes >= kLongRow &&
              length * row_bytes > kCache && length <= std::min(lines_.length(), kGroupedBatch);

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
      if (!valid && call_.fault != 0) ReportFault(arguments, call_.fault);
    });
  }

 private:
  enum Operand : uint8_t { kIndex, kSource, kOutput };

  // Each operand's first column, from the start of a batch on.
  struct Rows {
    Strided out;
    Strided index;
    Strided source;
    int64_t length;
  };
  using List = std::span<const NarrowWord>;

  // How many indices are listed at a time.
  static constexpr int64_t kBatch = 256;
  static constexpr int64_t kGroupedBatch = 1 << 17;

  bool ScatterEach(const Lines::Bundle& bundle) const {
    const auto grid = [&](Operand operand) {
      // Along a line, only the index moves the output.
      const int64_t along = operand == kOutput ? 0 : lines_.stride_along(operand);
      const int64_t across = lines_.stride_across(operand);
      return Grid{bundle.starts[operand], across_ ? along : across, across_ ? across : along};
    };
    return elements_(
        {grid(kOutput), grid(kIndex), grid(kSource), across_ ? lines_.length() : bundle.count,
         across_ ? bundle.count : lines_.length()},
        targets_);
  }

  // Hashed, so that indices of narrow range or regular spacing are still shared out.
  bool Owns(int share, int64_t target) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const uint64_t fraction = static_cast<uint64_t>(target) * kGoldenRatio >> 32;
    return !divides_targets_ || static_cast<int>(fraction * shares_ >> 32) == share;
  }

  int64_t TargetAt(const Strided& index, int64_t at) const {
    return targets_.Wrapped(index.size == sizeof(int32_t)
                                ? *reinterpret_cast<const int32_t*>(index.At(at))
                                : *reinterpret_cast<const int64_t*>(index.At(at)));
  }

  // Lists a batch of this share's updates before making them, so that each can prefetch the next.
  // An entry is a sort word, whose key matters only for grouping.
  bool ScatterRows(const Lines::Bundle& bundle, int share) const {
    const int64_t batch = std::min(groups_ ? kGroupedBatch : kBatch, lines_.length());
    auto* list = reinterpret_cast<NarrowWord*>(Scratch(2 * batch * int64_t{sizeof(NarrowWord)}));
    const Strided index = bundle.Along(kIndex, 0);
    bool valid = true;
    for (int64_t first = 0; first < lines_.length(); first += batch) {
      size_t count = 0;
      for (int64_t at = 0; at < std::min(batch, lines_.length() - first); ++at) {
        const int64_t target = TargetAt(index, first + at);
        if (targets_.Has(target)) [[likely]] {
          list[count] = static_cast<NarrowWord>(target) << kPositionBits<NarrowWord> | at;
          count += static_cast<size_t>(Owns(share, target));
        } else {
          valid = false;
        }
      }
      const Rows rows = {bundle.Along(kOutput, 0), index.From(first),
                         bundle.Along(kSource, 0).From(first), bundle.count};
      if (groups_) {
        SortByKey({list, count}, list + batch);
        UpdateInBands(rows, {list, count});
      } else {
        UpdateInTurn(rows, {list, count});
      }
    }
    return valid;
  }

  std::byte* OutRow(const Rows& rows, NarrowWord entry) const {
    return rows.out.At(TargetAt(rows.index, PositionOf(entry)));
  }

  void Update(std::byte* out, Source values, Source ahead, int64_t length) const {
    const Source first = row_.arity == 1 ? values : Source{out, kGranule * row_.out_size};
    row_.Run({.out = out, .in = {first, values}, .ahead = ahead}, length);
  }

  void UpdateInTurn(const Rows& rows, List list) const {
    constexpr int64_t kBytesAhead = 2048;
    const size_t lead = DivideUp(kBytesAhead, rows.length * rows.out.size);
    const bool repeats = lines_.stride_across(kSource) == 0;
    std::array<std::byte, kGranule * kMaxElementSize + kFillOverrun> repeated;
    for (size_t i = 0; i < list.size(); ++i) {
      Source values{rows.source.At(PositionOf(list[i])), kGranule * rows.source.size};
      if (repeats) {
        Fill(repeated.data(), values.data, kGranule, static_cast<int>(rows.source.size));
        values = {repeated.data(), 0};
      }
      const std::byte* later = OutRow(rows, list[std::min(i + lead, list.size() - 1)]);
      Update(OutRow(rows, list[i]), values, {later, kGranule * rows.out.size}, rows.length);
    }
  }

  // Memory serves several scattered rows at once faster than one after another, so a band of
  // updates goes through its columns together, while it prefetches the next band's source.
  void UpdateInBands(const Rows& rows, List list) const {
    constexpr size_t kBand = 8;
    constexpr int64_t kPieceBytes = 256;
    const int64_t size = rows.source.size;
    const int64_t piece = kPieceBytes / size;
    for (; !list.empty(); list = list.subspan(std::min(kBand, list.size()))) {
      const size_t count = std::min(kBand, list.size());
      std::array<std::byte*, kBand> outs;
      std::array<const std::byte*, 2 * kBand> sources;
      for (size_t i = 0; i < count; ++i) outs[i] = OutRow(rows, list[i]);
      for (size_t i = 0; i < sources.size(); ++i) {
        sources[i] = rows.source.At(PositionOf(list[std::min(i, list.size() - 1)]));
      }
      for (int64_t at = 0, length = 0; at < rows.length; at += length) {
        length = rows.length - at < piece + kGranule ? rows.length - at : piece;
        for (size_t i = 0; i < count; ++i) {
          Update(outs[i] + at * rows.out.size, {sources[i] + at * size, kGranule * size},
                 {sources[kBand + i] + at * size, kGranule * size}, length);
        }
      }
    }
  }

  ScatterCall call_;
  Lines lines_;
  Targets targets_{};
  ElementLoop elements_ = nullptr;
  Loop row_;
  bool across_ = false;
  bool by_rows_ = false;  // Whether each index moves a whole contiguous row of a bundle.
  bool groups_ = false;   // Whether rows are updated in the order of their targets.
  bool divides_targets_ = false;
  int shares_ = 1;
};

[[maybe_unused]] const bool kScatterRegistered =
    RegisterFamily(ScatterCall::kName, BindAs<Scatter>);

}  // namespace
}  // namespace opzero::host
