#pragma once

#include <memory>

#include "opdev/backend/collectives.h"

namespace opzero::cuda {

// A rank has links to those within `reach` of it, around the ring of ranks. Its sends to others use
// the collectives' communicator, and so wait for their receives.
std::unique_ptr<collectives::Engine> ConnectNccl(collectives::Ranks& ranks, int reach);

}  // namespace opzero::cuda
