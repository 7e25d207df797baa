// Attention, with the whole row of scores at hand.
#pragma once

#include <optional>
#include <string_view>

#include "tests/reference/array.h"

namespace ref {

// All are [B, N, S, ...]. The bias and the mask broadcast.
struct AttentionInputs {
  Array query, key, value;
  double scale;
  std::optional<Array> bias, mask;
  double keep = 1;
  int64_t seed = 0, offset = 0;
  // Widens the bounds by the rounding of weights, and of their gradients, to a 16-bit dtype.
  bool rounds_weights = false;
};

struct Attended {
  Array out, lse, maxima, totals;
};

struct AttentionGradients {
  Array query, key, value;
};

// From [B, N, S, D], exactly.
Array InLayout(const Array& bnsd, std::string_view layout);

// These give their results in `layout`, since permuting them later would drop their error bounds.
Attended Attention(const AttentionInputs& inputs, std::string_view layout = "BNSD");
// `out` is the result as the backward pass is given it. It and its gradient are [B, N, S, D].
AttentionGradients AttentionGrad(const AttentionInputs& inputs, const Array& out,
                                 const Array& out_grad, std::string_view layout);

}  // namespace ref
