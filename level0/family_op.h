// How a lowering calls a kernel family.
#pragma once

#include <functional>
#include <initializer_list>
#include <span>

#include "absl/container/inlined_vector.h"
#include "level0/family_arguments.h"
#include "opdev/op.h"

namespace l0op {

template <typename Arguments>
class FamilyOp {
 public:
  // `updates_first` is as in op::OpTraits.
  explicit FamilyOp(op::DataTypeSet dtypes, bool updates_first = false)
      : op_(Arguments::kName, dtypes, {.needs_kernel = true, .updates_first = updates_first}) {}

  // `allocate` returns the tensors that the kernel fills.
  op::Results Record(aclOpExecutor* executor, std::initializer_list<op::Argument> tensors,
                     const Arguments& arguments, const auto& allocate) const {
    absl::InlinedVector<op::Argument, 24> all(tensors);
    opzero::ForEachAttribute(arguments,
                             [&](int64_t attribute) { all.emplace_back("attribute", attribute); });
    return op_.Record(executor, std::span<const op::Argument>(all), std::cref(allocate));
  }

 private:
  op::Op op_;
};

}  // namespace l0op
