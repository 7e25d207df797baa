#pragma once

#include "acl/acl_base.h"
#include "opdev/backend/work.h"

namespace opzero {

// Runs or records `work` on a stream; null is the current device's default stream. Fails on a
// stream that does not exist. It takes no lock that another stream takes, and does not allocate.
void Submit(aclrtStream stream, const Work& work);

}  // namespace opzero
