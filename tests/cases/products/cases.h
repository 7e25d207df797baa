// What the matmul and convolution cases share.
#pragma once

#include <array>

#include "tests/cases/products/reference.h"
#include "tests/harness/harness.h"

namespace harness {

inline constexpr std::array kProductTypes = {ACL_FLOAT, ACL_FLOAT16, ACL_BF16};

// Which epilogues and layouts the CUDA libraries take depends on the card.
inline Cost OnHost(const Cost& cost) { return IsFlavor("host") ? cost : Cost{}; }

inline uint64_t WorkspaceOf(const Operator& op, const Arguments& arguments) {
  Call call(op, arguments);
  Succeed(call.Plan());
  return call.workspace_size();
}

}  // namespace harness
