// Groups of rows that a list on the device describes.
#pragma once

#include "level0/cumsum.h"
#include "level0/grouped_matmul.h"
#include "level0/search.h"
#include "operators/common.h"

namespace op {

inline constexpr DataTypeSet kGroupListTypes = {DataType::kInt64};

class Groups {
 public:
  // `form` is 0 for each group's end, 1 for its length, and 2 for its expert and its length.
  Groups(const Tensor& list, Named<int64_t> form)
      : ends_(list), experts_(nullptr, list.executor()) {
    ExpectWithin(form, 0, 2);
    ExpectRank(list, form == 2 ? 2 : 1, form == 2 ? 2 : 1);
    if (form == 2) {
      ExpectShape(list, {list.length(0), 2});
      const auto column = [&](int at) { return Reshape(Slice(list, 1, at, 1), {list.length(0)}); };
      experts_ = column(0);
      ends_ = column(1);
    }
    if (form != 0) ends_ = Lower(l0op::Cumsum, ends_, 0).Called(list.name);
  }

  const Tensor& ends() const { return ends_; }
  bool names_experts() const { return experts_ != nullptr; }

  // Of x [rows, depth] and `weight` [experts, depth, columns].
  Tensor Products(const Tensor& x, const Tensor& weight, DataType dtype) const {
    Require(names_experts() || ends_.length(0) == weight.length(0), ends_.name, " has ",
            ends_.length(0), " groups, but ", weight.name, " has ", weight.length(0), " matrices");
    return Lower(l0op::GroupedMatMul, x, weight, ends_, experts_, dtype);
  }

  // Each row's entry of `table`, which has one for each expert and may be null.
  Tensor ForRows(const Tensor& table, int64_t rows) const {
    if (table == nullptr) return table;
    if (IsEmpty() || table.length(0) == 0) {
      return Full(table, {rows, table.length(1)}, 0, table.dtype()).Called(table.name);
    }
    const Tensor group = Lower(l0op::SearchSorted, ends_, Iota(ends_, rows), true);
    Tensor expert = Minimum(group, ends_.length(0) - 1);
    // Products reports a bad one.
    if (names_experts()) {
      expert = Minimum(Maximum(Take(experts_, 0, expert, false), 0), table.length(0) - 1);
    }
    return Take(table, 0, expert, false).Called(table.name);
  }

  // `x` [rows, columns], with zeros after the last group.
  Tensor Cleared(const Tensor& x) const {
    if (IsEmpty()) return Full(x, x.shape(), 0, x.dtype());
    return Where(Iota(x, x.length(0), 0, 2) < Slice(ends_, 0, ends_.length(0) - 1, 1), x, 0);
  }

 private:
  bool IsEmpty() const { return ends_.length(0) == 0; }

  Tensor ends_;
  Tensor experts_;
};

}  // namespace op
