#include "tests/reference/sorting.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/reference/movement.h"

namespace ref {
namespace {

bool RanksBelow(Real a, Real b) { return a < b || (!std::isnan(a) && std::isnan(b)); }

}  // namespace

Sorted Sort(const Array& x, int64_t dim, bool descending) {
  Sorted sorted = {.values = x, .indices = Array(ACL_INT64, x.shape())};
  ForEachLine(x.shape(), dim, [&](const Dims& line) {
    std::vector<Real> keys;
    for (const int64_t i : line) keys.push_back(x.Get(i).real);
    Dims order(line.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return descending ? RanksBelow(keys[b], keys[a]) : RanksBelow(keys[a], keys[b]);
    });
    for (size_t i = 0; i < line.size(); ++i) {
      sorted.values.Copy(line[i], x, line[order[i]]);
      sorted.indices.Set(line[i], order[i]);
    }
  });
  return sorted;
}

Sorted Topk(const Array& x, int64_t k, int64_t dim, bool largest) {
  Sorted all = Sort(x, dim, largest);
  if (x.rank() == 0) return all;
  return {.values = Slice(all.values, dim, 0, k), .indices = Slice(all.indices, dim, 0, k)};
}

}  // namespace ref
