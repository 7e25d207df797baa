#include "opdev/backend/collectives.h"

opzero::collectives::Connect opzero::collectives::ActiveEngine() { return nullptr; }
