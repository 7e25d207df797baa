// What the environment says of collectives. A value that makes no sense fails, by its name.
#pragma once

#include <netinet/in.h>

#include <string>

#include "opdev/backend/collectives.h"

namespace opzero::collectives {

struct Settings {
  static Settings FromEnvironment();

  Clock::duration connect_timeout;
  Clock::duration exec_timeout;
  bool checks_calls;
  // Loopback, unless a variable names another.
  std::string interface;
  in_addr address;
  bool is_loopback;
};

// The same for processes that share memory and a loopback interface.
std::string MachineName();

}  // namespace opzero::collectives
