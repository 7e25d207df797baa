#pragma once

#include "spdlog/logger.h"

namespace opzero {

// Writes to standard error at the level that OPZERO_LOG names. It is not in spdlog's registry,
// which belongs to the program.
spdlog::logger& Log();

}  // namespace opzero
