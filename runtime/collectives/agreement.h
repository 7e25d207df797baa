// Whether the ranks' calls fit each other, for OPZERO_CHECK_COLLECTIVES.
#pragma once

#include <span>
#include <string>

#include "opdev/backend/collectives.h"

namespace opzero::collectives {

// What the others must know of a call.
std::string Statement(const Call& call);

// Each fails with every call that is concerned.
void RequireAgreement(std::span<const std::string> statements);
void RequireMatch(const std::string& sent, const Call& receive, int rank);

}  // namespace opzero::collectives
