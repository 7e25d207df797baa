// Sequences that lie one after another, and whose lengths are on the device.
#pragma once

#include "level0/checked.h"
#include "level0/cumsum.h"
#include "level0/search.h"
#include "operators/common.h"

namespace op {

// Where some tokens lie.
struct TokenPlaces {
  Tensor is_reached;  // If not, it counts as following the last sequence's tokens.
  Tensor sequence;
  Tensor position;
};

// At least one. All tensors hold int64, and a negative length is a fault that counts as 0.
class Sequences {
 public:
  explicit Sequences(const Tensor& lengths)
      : lengths_(Cast(Lower(l0op::Checked, lengths, lengths < 0, "a sequence's length is negative"),
                      DataType::kInt64)),
        ends_(Lower(l0op::Cumsum, lengths_, 0)) {}

  // Of sequences that start at 0.
  static Sequences EndingAt(const Tensor& given) {
    const Tensor ends = Cast(given, DataType::kInt64);
    const Tensor number = Iota(ends, ends.length(0));
    return Sequences(ends - Where(number > 0, Take(ends, 0, Maximum(number - 1, 0)), 0));
  }

  const Tensor& lengths() const { return lengths_; }
  const Tensor& ends() const { return ends_; }
  Tensor starts() const { return ends_ - lengths_; }

  TokenPlaces OfFirst(int64_t count) const {
    const Tensor token = Iota(ends_, count);
    const Tensor found = Lower(l0op::SearchSorted, ends_, token, true);
    const Tensor sequence = Minimum(found, ends_.length(0) - 1);
    return {found < ends_.length(0), sequence,
            token - Take(ends_, 0, sequence) + Take(lengths_, 0, sequence)};
  }

 private:
  Tensor lengths_;
  Tensor ends_;
};

// n / size, or -1 for a negative n.
inline Tensor WholeBlocks(const Tensor& n, int64_t size) {
  const auto whole = [](const Expr& v, const Param& by) { return Select(v < 0, -1, v / by); };
  return Map("WholeBlocks", whole, Cast(n, DataType::kInt64), size);
}

}  // namespace op
