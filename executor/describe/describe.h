#pragma once

#include <string>

#include "executor/bound_plan.h"
#include "opdev/recording/recorder.h"

namespace opzero {

// The recorded ops, and the kernels that run them.
std::string DescribeAsText(std::string_view name, const Recorder& recorder, const BoundPlan& bound);
// The same as a Graphviz picture.
std::string DescribeAsDot(std::string_view name, const Recorder& recorder, const BoundPlan& bound);

}  // namespace opzero
