// From a formula's primitives and dtypes to instructions on vectors.
#pragma once

#include "backends/host/compiler/listing.h"
#include "opdev/graph/program.h"

namespace opzero::host::compiler {

// As CompiledLoop::Takes.
bool CanLower(op::Primitive primitive, op::DataType out, op::DataType in);

Listing Lower(const Program& formula);

}  // namespace opzero::host::compiler
