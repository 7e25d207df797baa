// The form in which UCC reduces a dtype. It lacks float16, truncates bfloat16, and its extremes of
// floats depend on the operands' order where they meet NaN or zeros of both signs.
#pragma once

#include <ucc/api/ucc.h>

#include <cstddef>
#include <cstdint>

#include "opdev/backend/collectives.h"

namespace opzero::host {

class Carrier {
 public:
  Carrier(op::DataType dtype, collectives::Reduction reduction);

  ucc_datatype_t type() const;
  size_t size() const { return is_widened_ ? sizeof(float) : op::SizeOf(dtype_); }
  bool is_plain() const { return !is_widened_ && !is_ordered_; }

  void Pack(std::byte* to, const void* from, uint64_t count) const;
  // It spoils `from`.
  void Unpack(void* to, std::byte* from, uint64_t count) const;
  // A sum of two NaNs has the first one's bits.
  void MakeNansAlike(void* carried, uint64_t count) const;

 private:
  op::DataType dtype_;
  bool wants_largest_;
  bool is_widened_;  // To float32.
  bool is_ordered_;  // As integers that compare as the floats do.
};

}  // namespace opzero::host
