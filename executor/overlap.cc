#include "executor/overlap.h"

#include <algorithm>
#include <compare>
#include <cstdlib>
#include <iterator>
#include <numeric>
#include <span>
#include <tuple>

#include "absl/container/inlined_vector.h"

namespace opzero {
namespace {

__extension__ using Wide = __int128;

// Up to here, comparing each pair in full costs less than preparing for it.
constexpr size_t kFewSpans = 8;

// stride * k, for any k from 0 to count.
struct Term {
  int64_t stride;
  Wide count;
};

// Whether the terms, largest stride first, can add up to something in [low, high]. The problem is
// NP-hard, so after `budget` tries the answer is yes.
bool CanReach(std::span<const Term> terms, Wide low, Wide high, int& budget) {
  if (terms.empty()) return low <= 0 && high >= 0;
  Wide rest = 0;
  int64_t divisor = terms[0].stride;
  for (const Term& term : terms.subspan(1)) {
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

Span SpanOf(const Graph& graph, Value value) {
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

Sharing SharingOf(const Graph& graph, const Span& a, const Span& b) {
  if (a.begin >= b.end || b.begin >= a.end || a.block != b.block || AreApartInEachPeriod(a, b)) {
    return Sharing::kNone;
  }
  return CompareViews(ViewOf(graph, a.node), ViewOf(graph, b.node));
}

// Orders views by their first byte, and ties only identical ones.
std::strong_ordering CompareByPlace(const Graph& graph, const Span& a, const Span& b) {
  const auto place = [&](const Span& span) {
    return std::tuple(span.block, span.begin, op::SizeOf(graph.dtype(span.node)));
  };
  const auto compare = [](std::span<const int64_t> x, std::span<const int64_t> y) {
    return std::lexicographical_compare_three_way(x.begin(), x.end(), y.begin(), y.end());
  };
  std::strong_ordering order = place(a) <=> place(b);
  if (std::is_eq(order)) order = compare(graph.lengths(a.node), graph.lengths(b.node));
  return std::is_eq(order) ? compare(graph.strides(a.node), graph.strides(b.node)) : order;
}

// The accesses of one view, each kind in the order that they take effect.
struct ViewAccesses {
  std::span<const Span> loads;
  std::span<const Span> stores;

  const Span& any() const { return loads.empty() ? stores.front() : loads.front(); }
};

// Pairs each access of `a` with the stores of `b` on either side of it.
void PairWithNearest(const Graph& graph, const ViewAccesses& a, const ViewAccesses& b,
                     Sharing sharing, std::vector<Overlap>& overlaps) {
  const auto number = [&](const Span& span) { return graph[span.node].number; };
  // The planner may drop a store of what its memory already holds, so that one shields nothing.
  const auto may_be_idle = [&](const Span& store) {
    const Value value = graph[store.node].args[0];
    return graph[value].kind == NodeKind::kLoad && SpanOf(graph, value).begin == store.begin;
  };
  const auto until_one_shields = [&](auto first, const auto& last, const auto& pair) {
    for (; first != last; ++first) {
      pair(first->node);
      if (!may_be_idle(*first)) return;
    }
  };
  for (const Span& load : a.loads) {
    const auto next = std::ranges::lower_bound(b.stores, number(load), {}, number);
    const auto pair = [&](Value store) { overlaps.push_back({load.node, store, sharing}); };
    until_one_shields(next, b.stores.end(), pair);
    until_one_shields(std::reverse_iterator(next), b.stores.rend(), pair);
  }
  for (const Span& store : b.stores) {
    const auto next = std::ranges::lower_bound(a.stores, number(store), {}, number);
    until_one_shields(std::reverse_iterator(next), a.stores.rend(),
                      [&](Value earlier) { overlaps.push_back({earlier, store.node, sharing}); });
  }
}

void FindNearestOverlaps(const Graph& graph, std::span<Span> spans,
                         std::vector<Overlap>& overlaps) {
  for (Span& span : spans) FindPeriod(graph, span);
  std::ranges::sort(spans, [&](const Span& a, const Span& b) {
    const std::strong_ordering order = CompareByPlace(graph, a, b);
    return std::is_eq(order)
               ? std::pair(IsStore(graph, a), a.node) < std::pair(IsStore(graph, b), b.node)
               : std::is_lt(order);
  });
  absl::InlinedVector<ViewAccesses, 64> views;
  for (auto first = spans.begin(); first != spans.end();) {
    const auto last = std::find_if(first, spans.end(), [&](const Span& span) {
      return std::is_neq(CompareByPlace(graph, *first, span));
    });
    const auto stores =
        std::find_if(first, last, [&](const Span& span) { return IsStore(graph, span); });
    views.push_back({{first, stores}, {stores, last}});
    first = last;
  }
  for (auto a = views.begin(); a != views.end(); ++a) {
    PairWithNearest(graph, *a, *a, Sharing::kIdentical, overlaps);
    for (auto b = a + 1;
         b != views.end() && b->any().block == a->any().block && b->any().begin < a->any().end;
         ++b) {
      if (a->stores.empty() && b->stores.empty()) continue;
      const Sharing sharing = SharingOf(graph, a->any(), b->any());
      if (sharing == Sharing::kNone) continue;
      PairWithNearest(graph, *a, *b, sharing, overlaps);
      PairWithNearest(graph, *b, *a, sharing, overlaps);
    }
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
  absl::InlinedVector<Term, size_t{2} * op::kMaxRank> terms;
  for (const MemoryView* view : {&a, &b}) {
    for (int axis = 0; axis < view->layout.shape.size(); ++axis) {
      const int64_t count = view->layout.shape[axis] - 1;
      if (count == 0 || view->layout.strides[axis] == 0) continue;
      const int64_t stride =
          view->layout.strides[axis] * view->element_size * (view == &a ? -1 : 1);
      if (stride < 0) distance += Wide{stride} * count;
      const auto equal = std::ranges::find(terms, std::abs(stride), &Term::stride);
      if (equal != terms.end()) {
        equal->count += count;
      } else {
        terms.push_back({std::abs(stride), count});
      }
    }
  }
  std::ranges::sort(terms, std::greater(), &Term::stride);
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
    FindNearestOverlaps(graph, absl::MakeSpan(spans), overlaps);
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
