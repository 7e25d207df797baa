// Sort and top-k. Threads take whole lines, or else share each: by buckets of keys, or in parts
// that they then merge.
#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>

#include "backends/host/families/family.h"
#include "backends/host/families/lines.h"
#include "backends/host/families/radix.h"
#include "backends/host/families/sort_words.h"
#include "backends/host/families/sorted_runs.h"
#include "backends/host/loops/bits.h"
#include "backends/host/loops/loop.h"
#include "backends/host/threads.h"
#include "hwy/base.h"
#include "level0/families.h"

namespace opzero::host {
namespace {

// How many elements are packed at a time.
constexpr int64_t kLeastChunk = 32;
constexpr int64_t kChunk = BucketSort::kMostPacked;

struct Line {
  Strided input;
  Strided values;
  Strided positions;
};

// Writes the outputs from `rank` on.
template <typename Bits, typename Position, typename Word>
void Unpack(const KeyRule& rule, std::span<const Word> words, const Line& line, int64_t rank) {
  const KeyReader<Bits> reader(rule);
  auto* values = reinterpret_cast<Bits*>(line.values.At(rank));
  auto* positions = reinterpret_cast<Position*>(line.positions.At(rank));
  const int64_t value_stride = line.values.stride;
  const int64_t position_stride = line.positions.stride;
  Bits shared = 0;
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    const Word word = words[i];
    const Bits element = reader.ElementOf(word);
    shared |= static_cast<Bits>(reader.IsShared(element));
    values[i * value_stride] = element;
    positions[i * position_stride] = static_cast<Position>(PositionOf(word));
  }
  if (shared == 0) return;
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    if (!reader.IsShared(reader.ElementOf(words[i]))) continue;
    values[i * value_stride] = *reinterpret_cast<const Bits*>(line.input.At(PositionOf(words[i])));
  }
}

template <typename Word>
class Sort final : public BoundKernel {
 public:
  explicit Sort(const op::KernelCall& call)
      : lines_(Lines::Along(call, ArgumentsOf<SortCall>(call).axis)),
        k_(ArgumentsOf<SortCall>(call).k),
        rule_(KeyRule::For(call.inputs[0].dtype, ArgumentsOf<SortCall>(call).descending)) {
    const int size = op::SizeOf(call.inputs[0].dtype);
    pack_ = FindPack<Word>(size);
    VisitSize(size, [&]<int64_t kSize> {
      if constexpr (2 * kSize <= sizeof(Word)) {
        using Bits = hwy::UnsignedFromSize<kSize>;
        copy_ = CopyRun<kSize>;
        unpack_ = call.outputs[1].dtype == op::DataType::kInt32 ? Unpack<Bits, int32_t, Word>
                                                                : Unpack<Bits, int64_t, Word>;
      }
    });
    ChooseShares();
  }

  uint64_t workspace_size() const override { return shares_ * room_ * sizeof(Word); }

  void Run(const KernelArguments& arguments) const override {
    auto* words = static_cast<Word*>(arguments.workspace);
    if (splits_lines_) {
      ForEachLine(arguments, {0, lines_.count()}, [&](const Line& line) {
        if (!SortInBuckets(line, words)) SortInParts(line, words);
      });
      return;
    }
    RunShares(shares_, [&](int share) {
      Word* own = words + share * room_;
      ForEachLine(arguments, ShareOf(lines_.count(), share, shares_), [&](const Line& line) {
        if (SortInBuckets(line, own)) return;
        unpack_(rule_, Smallest(line.input, {0, lines_.length()}, own), line, 0);
      });
    });
  }

 private:
  enum Operand : uint8_t { kInput, kValues, kPositions };

  using Words = std::span<const Word>;
  static constexpr bool kNarrow = std::is_same_v<Word, NarrowWord>;

  void ChooseShares() {
    // Sorting an element takes about as long as moving this many, and merging adds a quarter.
    constexpr double kSortingWork = 16;
    constexpr double kWithMerging = 1.25;
    const auto count = static_cast<double>(lines_.count());
    const double work =
        static_cast<double>(lines_.length()) + kSortingWork * static_cast<double>(k_);
    const int parts = std::min(SharesFor(work), Merger<Word>::kMostRuns);
    const auto takers =
        static_cast<int>(std::min<int64_t>(SharesFor(count * work), lines_.count()));
    splits_lines_ =
        kWithMerging * count / parts < static_cast<double>(DivideUp(lines_.count(), takers));
    shares_ = splits_lines_ ? parts : takers;
    const int64_t longest = splits_lines_ ? DivideUp(lines_.length(), parts) : lines_.length();
    room_ = std::min(longest, 2 * k_ + kChunk);
    if (kNarrow && k_ == lines_.length() && longest >= BucketSort::kLeastLength) {
      const int sharers = splits_lines_ ? shares_ : 1;
      buckets_.emplace(lines_.length(), sharers);
      room_ = DivideUp(buckets_->room(), sharers);
    }
    if (shares_ > 1) room_ = RoundUp(room_, kCacheLine / sizeof(Word));
  }

  template <typename Visitor>
  void ForEachLine(const KernelArguments& arguments, Range range, Visitor visit) const {
    lines_.ForEachBundle(arguments, range, [&](const Lines::Bundle& bundle) {
      for (int64_t i = 0; i < bundle.count; ++i) {
        visit(Line{bundle.Along(kInput, i), bundle.Along(kValues, i), bundle.Along(kPositions, i)});
      }
    });
  }

  // See PackFunction. There are at most kChunk elements.
  int64_t Pack(const Strided& input, Range chunk, const Word* bound, Word* words) const {
    std::array<uint64_t, kChunk> gathered;
    std::byte* elements = input.At(chunk.first);
    if (input.stride != 1) {
      elements = reinterpret_cast<std::byte*>(gathered.data());
      copy_(elements, 1, input.At(chunk.first), input.stride, chunk.count);
    }
    return pack_(rule_, elements, chunk.first, chunk.count, bound, words);
  }

  // The k smallest words of part of a line, in order. Whenever it holds over twice that many, it
  // keeps only the best k, and from then on admits only what beats the worst of those.
  Words Smallest(const Strided& input, Range part, Word* words) const {
    const Word* bound = nullptr;
    int64_t held = 0;
    for (int64_t done = 0, count = 0; done < part.count; done += count) {
      if (held > 2 * k_) {
        SelectWords(words, held, k_);
        held = k_;
        bound = words + k_ - 1;
      }
      // Chunks start small, so that even a short line soon has a bound.
      count =
          std::min({kChunk, part.count - done, std::max(done, RoundUp(2 * k_ + 1, kLeastChunk))});
      held += Pack(input, {part.first + done, count}, bound, words + held);
    }
    const Words smallest(words, std::min(held, k_));
    if constexpr (kNarrow) {
      // Without a selection they are still in order of position.
      if (bound == nullptr) {
        SortByKey({words, words + held});
        return smallest;
      }
    }
    SortWords(words, held);
    return smallest;
  }

  // Returns whether it did.
  bool SortInBuckets(const Line& line, Word* words) const {
    if constexpr (kNarrow) {
      return buckets_ &&
             buckets_->Run([&](Range chunk, Word* to) { Pack(line.input, chunk, nullptr, to); },
                           [&](Words sorted, int64_t rank) { unpack_(rule_, sorted, line, rank); },
                           words);
    }
    return false;
  }

  void SortInParts(const Line& line, Word* words) const {
    std::array<Words, Merger<Word>::kMostRuns> runs;
    RunShares(shares_, [&](int share) {
      runs[share] =
          Smallest(line.input, ShareOf(lines_.length(), share, shares_), words + share * room_);
    });
    constexpr double kMergingWork = 4;
    const int mergers = std::min(shares_, SharesFor(kMergingWork * static_cast<double>(k_)));
    RunShares(mergers, [&](int share) {
      const Range ranks = ShareOf(k_, share, mergers);
      Merger<Word> merger(std::span<const Words>(runs.data(), shares_), ranks.first);
      for (int64_t done = 0; done < ranks.count;) {
        const Words batch = merger.Next();
        const int64_t count = std::min<int64_t>(std::ssize(batch), ranks.count - done);
        unpack_(rule_, batch.first(count), line, ranks.first + done);
        done += count;
      }
    });
  }

  Lines lines_;
  int64_t k_;
  KeyRule rule_;
  PackFunction<Word> pack_ = nullptr;
  decltype(&CopyRun<1>) copy_ = nullptr;
  void (*unpack_)(const KeyRule&, Words, const Line&, int64_t) = nullptr;
  std::optional<BucketSort> buckets_;
  bool splits_lines_ = false;
  int shares_ = 1;
  int64_t room_ = 0;  // Words of workspace for each share.
};

std::unique_ptr<BoundKernel> BindSort(const op::KernelCall& call) {
  const op::KernelTensor& x = call.inputs[0];
  const bool fits =
      op::BitsOf(x.dtype) <= kPositionBits<NarrowWord> &&
      x.shape[ArgumentsOf<SortCall>(call).axis] <= std::numeric_limits<uint32_t>::max();
  return fits ? BindAs<Sort<NarrowWord>>(call) : BindAs<Sort<WideWord>>(call);
}

[[maybe_unused]] const bool kSortRegistered = RegisterFamily(SortCall::kName, BindSort);

}  // namespace
}  // namespace opzero::host
