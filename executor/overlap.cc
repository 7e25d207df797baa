#include "executor/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <span>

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
  int64_t address;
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
  Span span{value, memory.workspace_bytes > 0 ? node.slot : -1, address, first, first + size};
  for (int axis = 0; axis < node.rank; ++axis) {
    const int64_t length = graph.lengths(value)[axis];
    if (length == 0) return {value, -1, 0, 0, 0};
    const int64_t reach = (length - 1) * graph.strides(value)[axis] * size;
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

}  // namespace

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
    if (kind == NodeKind::kLoad || kind == NodeKind::kStore) spans.push_back(SpanOf(graph, value));
  }
  for (Span& span : spans) {
    if (spans.size() > kFewSpans && span.begin != span.end) FindPeriod(graph, span);
  }
  const auto view = [&](const Span& span) {
    return MemoryView{span.address, op::SizeOf(graph.dtype(span.node)), graph.layout(span.node)};
  };
  for (const Span& store : spans) {
    if (graph[store.node].kind != NodeKind::kStore) continue;
    for (const Span& other : spans) {
      if (other.begin >= store.end || store.begin >= other.end || other.block != store.block ||
          (graph[other.node].kind == NodeKind::kStore && other.node >= store.node) ||
          AreApartInEachPeriod(other, store)) {
        continue;
      }
      const Sharing sharing = CompareViews(view(other), view(store));
      if (sharing != Sharing::kNone) overlaps.push_back({other.node, store.node, sharing});
    }
  }
}

}  // namespace opzero
