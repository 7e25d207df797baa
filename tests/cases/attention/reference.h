// Attention, with the whole row of scores at hand.
#pragma once

#include <optional>

#include "tests/reference/array.h"

namespace ref {

// All are [B, N, S, ...]. The bias and the mask broadcast.
struct AttentionInputs {
  Array query, key, value;
  double scale;
  std::optional<Array> bias, mask;
};

struct Attended {
  Array out, lse;
};

// With `tokens_first`, `out` is [B, S, N, D]: permuting it later would drop its error bounds.
Attended Attention(const AttentionInputs& inputs, bool tokens_first = false);

}  // namespace ref
