// What the ops that pad share.
#pragma once

#include "aclnn_kernels/lowering.h"

namespace l0op {

struct Amounts {
  op::Dims before;
  op::Dims after;
};

Amounts ReadAmounts(std::span<const int64_t> flat, int rank, bool paired, const char* name);
// Pairs, of which none is negative.
Amounts ReadGrowth(std::span<const int64_t> flat, int rank, const char* name);

const aclTensor* Padded(Recorder& recorder, const aclTensor* self, const Amounts& amounts,
                        std::string_view mode, const aclTensor* constant);

}  // namespace l0op
