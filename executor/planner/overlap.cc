#include "executor/planner/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <span>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace opzero {
namespace {

__extension__ using Wide = __int128;

// Up to here, comparing each pair in full costs less than preparing for it.
constexpr size_t kFewSpans = 8;

// stride * k, for any k from 0 to count.
struct StrideTerm {
  int64_t stride;
  Wide count;
};

// Whether the terms, largest stride first, can add up to something in [low, high]. The problem is
// NP-hard, so after `budget` tries the answer is yes.
bool CanReach(std::span<const StrideTerm> terms, Wide low, Wide high, int& budget) {
  if (terms.empty()) return low <= 0 && high >= 0;
  Wide rest = 0;
  int64_t divisor = terms[0].stride;
  for (const StrideTerm& term : terms.subspan(1)) {
    rest += term.stride * term.count;
    divisor = std::gcd(divisor, term.stride);
  }
  if (high < 0 || high / divisor * divisor < low) return false;
  const int64_t stride = terms[0].stride;
  const Wide last = std::min(terms[0].count, high / stride);
  for (Wide k = low > rest ? (low - rest + stride - 1) / stride : 0; k <= last; ++k) {
    --budget;
    if (budget < 0 || CanReach(terms.subspan(1), low - k * stride, high - k * stride, budget)) {
      return true;
    }
  }
  return false;
}

// The bytes between a load's or store's lowest and highest element.
struct Span {
  Value node;
  int32_t block;  // The workspace memory that it lies in, or -1 for the caller's.
  int64_t begin;
  int64_t end;
  // If `period` is not 0, it touches only `run` bytes from `phase` on, in every period.
  int64_t period = 0;
  int64_t phase = 0;
  int64_t run = 0;
};

void FindPeriod(const Graph& graph, Span& span) {
  const int64_t size = op::SizeOf(graph.dtype(span.node));
  const Layout layout = graph.layout(span.node);
  span.run = size;
  for (int axis = layout.shape.size() - 1; axis >= 0; --axis) {
    const int64_t stride = std::abs(layout.strides[axis]) * size;
    if (stride <= span.run) {
      span.run += (layout.shape[axis] - 1) * stride;
    } else {
      span.period = std::gcd(span.period, stride);
    }
  }
  if (span.period != 0) span.phase = span.begin % span.period;
}

// The quick answer for the many pieces of a concatenation.
bool AreApartInEachPeriod(const Span& a, const Span& b) {
  if (a.period == 0 || a.period != b.period) return false;
  const int64_t ahead = b.phase - a.phase + (b.phase < a.phase ? a.period : 0);
  return ahead >= a.run && a.period - ahead >= b.run;
}

[[gnu::always_inline]] inline Span SpanOf(const Graph& graph, Value value) {
  const Node& node = graph[value];
  const Memory& memory = graph.memories()[node.slot];
  const int64_t size = op::SizeOf(node.dtype);
  const int64_t address = reinterpret_cast<intptr_t>(memory.base) + memory.byte_offset;
  const int64_t first = address + graph.offset(value) * size;
  Span span{value, memory.workspace_bytes > 0 ? node.slot : -1, first, first + size};
  for (int axis = 0; axis < node.rank; ++axis) {
    const int64_t length = graph.lengths(value)[axis];
    if (length == 0) return {value, -1, 0, 0};
    const int64_t reach = (length - 1) * graph.strides(value)[axis] * size;
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

bool IsStore(const Graph& graph, const Span& span) {
  return graph[span.node].kind == NodeKind::kStore;
}

[[gnu::always_inline]] inline Sharing SharingOf(const Graph& graph, const Span& a, const Span& b) {
  if (a.begin >= b.end || b.begin >= a.end || a.block != b.block || AreApartInEachPeriod(a, b)) {
    return Sharing::kNone;
  }
  return CompareViews(ViewOf(graph, a.node), ViewOf(graph, b.node));
}

// Pairs each access of one stretch of memory with the stores around it in time. Either way it stops
// after kReach of them, or at a store to the very same view, which hides the rest.
//
// If there are more than kReach, each access is also said to overlap the store kFence away: the one
// before for a store, and the one after for a load. The pairs beyond reach then cannot matter.
// - No store moves up to its call past its fence, so stores kFence apart keep their order.
// - A load that is read after its fence is copied, and every store beyond reach comes later still.
// - Between an access and a store beyond reach lie more writes than a kernel takes.
// A fence must really run, so no store there is found to be idle.
void PairWithinStretch(const Graph& graph, std::span<const Span> accesses,
                       std::vector<Overlap>& overlaps) {
  constexpr int64_t kFence = kMaxWritesPerKernel;
  constexpr int64_t kReach = 2 * kFence;
  const auto number = [&](const Span* span) { return graph[span->node].number; };
  absl::InlinedVector<const Span*, kReach> stores;
  for (const Span& access : accesses) {
    if (IsStore(graph, access)) stores.push_back(&access);
  }
  std::ranges::sort(stores, {}, number);
  const int64_t count = std::ssize(stores);
  const bool is_crowded = count > kReach;
  for (const Span& access : accesses) {
    const int64_t now =
        std::ranges::lower_bound(stores, number(&access), {}, number) - stores.begin();
    const bool is_store = IsStore(graph, access);
    const int64_t fence = is_store ? now - kFence : now + kFence;
    // Returns whether the store hides those beyond it. An idle one would not.
    const auto pair = [&](int64_t place) {
      const Value store = stores[place]->node;
      const Value stored = graph[store].args[0];
      Sharing sharing = SharingOf(graph, access, *stores[place]);
      const bool identical = sharing == Sharing::kIdentical;
      if (is_crowded && (place == fence || (identical && stored == access.node))) {
        sharing = Sharing::kPartial;
      }
      if (sharing != Sharing::kNone) {
        overlaps.push_back(is_store ? Overlap{store, access.node, sharing}
                                    : Overlap{access.node, store, sharing});
      }
      return identical && (is_crowded || graph[stored].kind != NodeKind::kLoad);
    };
    for (int64_t place = now - 1; place >= std::max<int64_t>(now - kReach, 0); --place) {
      if (pair(place)) break;
    }
    for (int64_t place = now; !is_store && place <= std::min(now + kReach, count - 1); ++place) {
      if (pair(place)) break;
    }
  }
}

[[gnu::noinline]] void FindOverlapsByStretch(const Graph& graph, std::span<Span> spans,
                                             std::vector<Overlap>& overlaps) {
  for (Span& span : spans) FindPeriod(graph, span);
  std::ranges::sort(spans, {}, [](const Span& span) { return std::pair(span.block, span.begin); });
  for (auto first = spans.begin(); first != spans.end();) {
    auto last = first + 1;
    for (int64_t end = first->end;
         last != spans.end() && last->block == first->block && last->begin < end; ++last) {
      end = std::max(end, last->end);
    }
    PairWithinStretch(graph, {first, last}, overlaps);
    first = last;
  }
  // Not in the order of the addresses, since the list is part of a cache key.
  std::ranges::sort(overlaps, {}, [](const Overlap& overlap) {
    return std::pair(overlap.store, overlap.access);
  });
}

}  // namespace

MemoryView ViewOf(const Graph& graph, Value access) {
  const Memory& memory = graph.memories()[graph[access].slot];
  return {reinterpret_cast<intptr_t>(memory.base) + memory.byte_offset,
          op::SizeOf(graph.dtype(access)), graph.layout(access)};
}

std::pair<int64_t, int64_t> BytesSpannedBy(const Graph& graph, Value access) {
  const Span span = SpanOf(graph, access);
  return {span.begin, span.end};
}

Sharing CompareViews(const MemoryView& a, const MemoryView& b) {
  // An element of a meets one of b where b's address minus a's lies in (-b's size, a's size).
  Wide distance = (Wide{b.address} + b.layout.offset * b.element_size) -
                  (Wide{a.address} + a.layout.offset * a.element_size);
  if (distance == 0 && a.element_size == b.element_size && a.layout.shape == b.layout.shape &&
      a.layout.strides == b.layout.strides) {
    return Sharing::kIdentical;
  }
  absl::InlinedVector<StrideTerm, size_t{2} * op::kMaxRank> terms;
  for (const MemoryView* view : {&a, &b}) {
    for (int axis = 0; axis < view->layout.shape.size(); ++axis) {
      const int64_t count = view->layout.shape[axis] - 1;
      if (count == 0 || view->layout.strides[axis] == 0) continue;
      const int64_t stride =
          view->layout.strides[axis] * view->element_size * (view == &a ? -1 : 1);
      if (stride < 0) distance += Wide{stride} * count;
      const auto equal = std::ranges::find(terms, std::abs(stride), &StrideTerm::stride);
      if (equal != terms.end()) {
        equal->count += count;
      } else {
        terms.push_back({std::abs(stride), count});
      }
    }
  }
  std::ranges::sort(terms, std::greater(), &StrideTerm::stride);
  int budget = 256;
  return CanReach(terms, 1 - b.element_size - distance, a.element_size - 1 - distance, budget)
             ? Sharing::kPartial
             : Sharing::kNone;
}

void FindOverlaps(const Graph& graph, std::vector<Overlap>& overlaps) {
  overlaps.clear();
  absl::InlinedVector<Span, 64> spans;
  for (Value value = 0; value < graph.size(); ++value) {
    const NodeKind kind = graph[value].kind;
    if (kind != NodeKind::kLoad && kind != NodeKind::kStore) continue;
    if (const Span span = SpanOf(graph, value); span.begin != span.end) spans.push_back(span);
  }
  if (spans.size() > kFewSpans) {
    FindOverlapsByStretch(graph, absl::MakeSpan(spans), overlaps);
    return;
  }
  for (const Span& store : spans) {
    if (!IsStore(graph, store)) continue;
    for (const Span& other : spans) {
      if (IsStore(graph, other) && other.node >= store.node) continue;
      const Sharing sharing = SharingOf(graph, other, store);
      if (sharing != Sharing::kNone) overlaps.push_back({other.node, store.node, sharing});
    }
  }
}

}  // namespace opzero
