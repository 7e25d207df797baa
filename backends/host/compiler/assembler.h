// From a listing to machine code.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/host/compiler/listing.h"

namespace opzero::host::compiler {

// A function of a Sweep*, followed by its constants. It runs at the start of any page.
std::vector<uint8_t> Assemble(const Listing& listing);

}  // namespace opzero::host::compiler
