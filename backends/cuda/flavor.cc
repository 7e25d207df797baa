#include "opdev/backend/backend.h"

namespace opzero {

const char* FlavorName() { return "cuda"; }

}  // namespace opzero
