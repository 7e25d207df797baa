#pragma once

#include "opdev/op_executor.h"

namespace l0op {

// A view of `x` under another plain format; of a blocked tensor, a view of its storage.
const aclTensor* ReFormat(const aclTensor* x, const op::Format& format, aclOpExecutor* executor);

// Copies `x` into another format. Blocks are 32 elements long for one-byte dtypes, and
// otherwise 16. `groups` is for FRACTAL_Z and FRACTAL_Z_3D. docs/formats.md has the layouts.
const aclTensor* TransData(const aclTensor* x, op::Format dstPrimaryFormat, int64_t groups,
                           aclOpExecutor* executor);

// The same, but it packs into blocks of 32 bytes.
const aclTensor* TransDataSpecial(const aclTensor* x, op::Format dstPrimaryFormat, int64_t groups,
                                  aclOpExecutor* executor);

}  // namespace l0op
