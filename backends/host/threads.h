// The threads that kernels run on, and the memory that each keeps for them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace opzero::host {

int ThreadCount();

// How many threads are worth waking for `work`, counted in elements moved or added.
int SharesFor(double work);

// Calls `run` for each share in [0, shares). Any thread may take any of them, and this one may take
// them all in turn, so no share may wait for another, and results must depend only on `shares`.
void RunShares(int shares, absl::FunctionRef<void(int)> run);

struct Range {
  int64_t first;
  int64_t count;
};

constexpr Range ShareOf(int64_t total, int share, int shares) {
  const int64_t each = total / shares;
  const int64_t extra = total % shares;
  return {share * each + (share < extra ? share : extra), each + (share < extra ? 1 : 0)};
}

// At least `bytes` of this thread's scratch memory, aligned to a page. Asking for more than ever
// before moves it.
std::byte* Scratch(int64_t bytes);

}  // namespace opzero::host
