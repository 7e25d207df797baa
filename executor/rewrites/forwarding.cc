#include "executor/rewrites/forwarding.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>

#include "absl/types/span.h"
#include "executor/hash_tables.h"
#include "executor/planner/overlap.h"
#include "executor/rewrites/uses.h"

namespace opzero {
namespace {

// A stored value that is still needed is computed again by its reader, so it has to be this small.
constexpr int32_t kMaxRepeatedNodes = 32;

// Whether the two name the same elements in the same row-major order.
bool AreSameElements(const Graph& graph, Value a, Value b) {
  MemoryView first = ViewOf(graph, a);
  const MemoryView second = ViewOf(graph, b);
  if (graph.dtype(a) != graph.dtype(b) ||
      op::NumElements(first.layout.shape) != op::NumElements(second.layout.shape)) {
    return false;
  }
  const std::optional<Layout> reshaped = ReshapeLayout(first.layout, second.layout.shape);
  if (!reshaped) return false;
  first.layout = *reshaped;
  for (int axis = 0; axis < reshaped->shape.size(); ++axis) {
    if (reshaped->shape[axis] == 1) first.layout.strides[axis] = 0;
  }
  return CompareViews(first, second) == Sharing::kIdentical;
}

class Forwarder {
 public:
  explicit Forwarder(const Graph& graph)
      : graph_(graph), uses_(FindUses(graph)), facts_(graph.size()) {}

  Recording Run(std::span<const Recorder::RecordedOp> ops) && {
    for (const Value access : AccessesInOrder()) Meet(access);
    Recording result;
    result.graph.AppendSlotsOf(graph_);
    std::vector<Value> images(graph_.size(), kNoValue);
    std::vector<Value> starts;
    std::vector<int32_t> epochs = {0};
    for (Value value = 0; value < graph_.size(); ++value) {
      starts.push_back(result.graph.size());
      if (uses_[value].count == 0) continue;
      const Node& node = graph_[value];
      if (const Value stored = Forwarded(value); stored != kNoValue) {
        images[value] = result.graph.Reshape(images[stored], graph_.shape(value));
      } else if (const Value twin = EarlierTwin(value); twin != kNoValue) {
        images[value] = images[twin];
      } else if (!IsDead(value)) {
        images[value] = result.graph.Replay(graph_, value, images, {},
                                            node.kind == NodeKind::kLoad ? epochs[node.number] : 0);
      }
      if (node.kind == NodeKind::kStore) epochs.push_back(result.graph.store_count());
    }
    starts.push_back(result.graph.size());
    AppendMovedOps(ops, starts, result.ops);
    return result;
  }

 private:
  struct Facts {
    Value source = kNoValue;  // The store whose elements a load reads, all and only.
    bool overwritten = false;
    bool needed = false;  // Something has to read this store from memory.
    int32_t run = 0;      // Equal for neighbouring stores of one shape, which one kernel can do.
    int32_t cost = 0;     // The nodes that computing it again takes.
  };

  struct Standing {
    int64_t end;
    Value store;
  };

  // The loads and stores of callers' tensors, in the order that they take effect.
  std::vector<Value> AccessesInOrder() {
    std::vector<Value> accesses;
    int32_t run = 0;
    for (Value value = 0; value < graph_.size(); ++value) {
      const Node& node = graph_[value];
      if (node.kind == NodeKind::kCall) ++run;
      if (node.kind == NodeKind::kStore) {
        if (!stores_.empty() &&
            !std::ranges::equal(graph_.lengths(stores_.back()), graph_.lengths(value))) {
          ++run;
        }
        facts_[value].run = run;
        stores_.push_back(value);
      }
      if ((node.kind == NodeKind::kLoad || node.kind == NodeKind::kStore) &&
          uses_[value].count > 0 && graph_.memories()[node.slot].workspace_bytes == 0 &&
          op::NumElements(graph_.shape(value)) > 0) {
        accesses.push_back(value);
      }
    }
    std::ranges::sort(accesses, {}, [&](Value value) {
      return std::tuple(graph_[value].number, graph_[value].kind == NodeKind::kStore, value);
    });
    return accesses;
  }

  void Meet(Value access) {
    const bool is_store = graph_[access].kind == NodeKind::kStore;
    const auto [begin, end] = BytesSpannedBy(graph_, access);
    auto entry = standing_.lower_bound(begin);
    if (entry != standing_.begin() && std::prev(entry)->second.end > begin) --entry;
    while (entry != standing_.end() && entry->first < end) {
      const Value store = entry->second.store;
      const bool same = AreSameElements(graph_, store, access);
      if (is_store) {
        facts_[store].overwritten = same;
        entry = standing_.erase(entry);
        continue;
      }
      if (same && !uses_[access].from_memory) {
        facts_[access].source = store;
      } else {
        facts_[store].needed = true;
      }
      ++entry;
    }
    if (is_store) standing_[begin] = {end, access};
  }

  bool IsDead(Value value) const { return facts_[value].overwritten && !facts_[value].needed; }

  // The value that stands in for a load, if any. Nodes must be asked about in order.
  Value Forwarded(Value value) {
    const Node& node = graph_[value];
    Facts& facts = facts_[value];
    const bool cheap = node.kind != NodeKind::kReduce && node.kind != NodeKind::kOutput &&
                       node.kind != NodeKind::kGather;
    facts.cost = cheap ? 1 : kMaxRepeatedNodes;
    for (const Value input : graph_.inputs(value)) {
      facts.cost = std::min(facts.cost + facts_[input].cost, kMaxRepeatedNodes);
    }
    if (facts.source == kNoValue) return kNoValue;
    const Value stored = graph_[facts.source].args[0];
    const bool joins = node.number < std::ssize(stores_) &&
                       facts_[stores_[node.number]].run == facts_[facts.source].run &&
                       facts_[stored].cost < kMaxRepeatedNodes;
    if (!joins && !IsDead(facts.source)) return kNoValue;
    facts.cost = facts_[stored].cost;
    return stored;
  }

  // A load that gives the same as this one, since calls often share an input.
  Value EarlierTwin(Value load) {
    const Node& node = graph_[load];
    if (node.kind != NodeKind::kLoad || graph_.memories()[node.slot].workspace_bytes > 0) {
      return kNoValue;
    }
    const MemoryView view = ViewOf(graph_, load);
    const auto [entry, added] =
        loads_.try_emplace({view.address + view.layout.offset * view.element_size, node.number,
                            node.dtype, graph_.lengths(load), graph_.strides(load)},
                           load);
    return added ? kNoValue : entry->second;
  }

  using Words = absl::Span<const int64_t>;

  const Graph& graph_;
  const std::vector<Uses> uses_;
  std::vector<Facts> facts_;
  std::vector<Value> stores_;
  // The stores that nothing has written over, by their first byte. Their spans are disjoint.
  std::map<int64_t, Standing> standing_;
  HashMap<std::tuple<int64_t, int32_t, op::DataType, Words, Words>, Value> loads_;
};

}  // namespace

Recording ForwardStores(const Recording& calls) { return Forwarder(calls.graph).Run(calls.ops); }

void AppendMovedOps(std::span<const Recorder::RecordedOp> ops, std::span<const Value> starts,
                    std::vector<Recorder::RecordedOp>& moved) {
  for (const auto& [op, begin, end] : ops) moved.push_back({op, starts[begin], starts[end]});
}

}  // namespace opzero
