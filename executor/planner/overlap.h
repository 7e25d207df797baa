// Which stores touch memory that something else in the graph reads or writes.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "opdev/graph/graph.h"

namespace opzero {

enum class Sharing : int32_t {
  kNone,
  kIdentical,  // The same elements at the same coordinates.
  kPartial,    // Anything else, including what is too hard to decide.
};

struct MemoryView {
  int64_t address;  // Of the element at offset 0.
  int64_t element_size;
  Layout layout;  // Not empty.
};

// Of a load or a store.
MemoryView ViewOf(const Graph& graph, Value access);
// From its lowest byte to past its highest.
std::pair<int64_t, int64_t> BytesSpannedBy(const Graph& graph, Value access);

// Tells interleaved views, such as the two halves of a matrix's rows, from overlapping ones.
Sharing CompareViews(const MemoryView& a, const MemoryView& b);

struct Overlap {
  Value access;  // A load, or an earlier store.
  Value store;
  Sharing sharing;

  friend bool operator==(const Overlap&, const Overlap&) = default;
};

// Each write that joins a kernel fuses it anew, so this bounds the time to plan.
inline constexpr int kMaxWritesPerKernel = 16;

// Replaces `overlaps` by the pairs whose sharing is not kNone. This is all that a plan knows of
// addresses. The list stays linear in the number of accesses: it leaves out a pair that others keep
// in order, and among many stores it adds pairs for that purpose.
void FindOverlaps(const Graph& graph, std::vector<Overlap>& overlaps);

}  // namespace opzero
