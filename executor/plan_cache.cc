#include "executor/plan_cache.h"

#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "executor/bounded_cache.h"
#include "executor/planner/planner.h"
#include "opdev/process/per_thread.h"
#include "opdev/process/process_lock.h"
#include "opdev/process/profiler.h"

namespace opzero {
namespace {

constexpr size_t kEntriesPerGeneration = 2048;
constexpr size_t kKeyBytesPerGeneration = size_t{4} << 20;

// The count and the bytes of each part, in `storage`, which only ever grows.
template <typename... T>
  requires(std::has_unique_object_representations_v<T> && ...)
std::string_view JoinKey(std::vector<char>& storage, std::span<const T>... parts) {
  const size_t size = ((sizeof(uint32_t) + parts.size_bytes()) + ...);
  if (storage.size() < size) storage.resize(size);
  char* next = storage.data();
  const auto append = [&](auto part) {
    const auto count = static_cast<uint32_t>(part.size());
    std::memcpy(next, &count, sizeof count);
    if (count != 0) std::memcpy(next + sizeof count, part.data(), part.size_bytes());
    next += sizeof count + part.size_bytes();
  };
  (append(parts), ...);
  return {storage.data(), size};
}

std::shared_ptr<const Plan> SharedPlan(const Sketch& sketch, CacheResult& result) {
  static absl::NoDestructor<BoundedCache<Plan>> plans(kEntriesPerGeneration,
                                                      kKeyBytesPerGeneration);
  std::vector<char> storage;
  const CacheKey key = JoinKey(storage, std::span(sketch.nodes), std::span(sketch.call_operands),
                               std::span(sketch.overlaps));
  if (const auto lock = LockProcessTables(); auto plan = plans->Find(key)) return plan;
  const TraceSpan span("compile", "plan");
  // Threads that meet a new graph together each plan it, rather than wait for one another.
  auto plan = std::make_shared<const Plan>(MakePlan(sketch, ActiveBackend()));
  result = CacheResult::kPlannedAnew;
  const auto lock = LockProcessTables();
  plans->Insert(key, plan);
  return plan;
}

struct ThreadCache {
  BoundedCache<BoundPlan> bound{kEntriesPerGeneration, kKeyBytesPerGeneration};
  std::vector<char> key;  // Kept for its storage.
};

}  // namespace

Prepared Prepare(const Graph& graph, std::span<const Overlap> overlaps) {
  ThreadCache& cache = PerThread<ThreadCache>();
  const Backend& backend = ActiveBackend();
  if (!backend.computes() && graph.size() > 0) return Prepare(Graph(), {});
  const uint64_t context = backend.BindingContext();
  const CacheKey key = JoinKey(cache.key, std::span(&context, 1), graph.nodes(), graph.words(),
                               graph.call_operands(), overlaps);
  if (auto plan = cache.bound.Find(key)) return {std::move(plan), CacheResult::kHit};

  Prepared prepared{.result = CacheResult::kBoundAnew};
  // Binding can run an author's code, which may itself call an operator on this thread.
  std::vector<char> storage = std::move(cache.key);
  std::unique_ptr<const FittedGraph> fitted = FitLibraryCalls(graph);
  const Graph& planned = fitted != nullptr ? fitted->graph : graph;
  auto plan = SharedPlan(Sketch::Of(planned, fitted != nullptr ? fitted->overlaps : overlaps),
                         prepared.result);
  prepared.plan =
      std::make_shared<const BoundPlan>(std::move(plan), planned, backend, std::move(fitted));
  cache.bound.Insert(key, prepared.plan);
  cache.key = std::move(storage);
  return prepared;
}

}  // namespace opzero
