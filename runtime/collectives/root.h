// Where a communicator's ranks meet: a thread that admits those who know its secret, relays their
// short texts, and tells each how the others are.
#pragma once

#include <cstdint>

#include "runtime/collectives/messages.h"
#include "runtime/collectives/settings.h"

namespace opzero::collectives {

// The root ends when its last rank has gone, or if none comes within the connect timeout.
Invitation StartRoot(const Settings& settings);

// Random, and as in the invitations that this process makes.
uint64_t ProcessToken();

}  // namespace opzero::collectives
