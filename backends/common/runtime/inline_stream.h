// Streams that do their work before the call returns, unless a capture keeps it.
#pragma once

#include <memory>

#include "opdev/backend/device.h"

namespace opzero::runtime {

std::unique_ptr<Stream> CreateInlineStream();
std::unique_ptr<Event> CreateInlineEvent();

}  // namespace opzero::runtime
