#pragma once

namespace opzero::host {

// Divides ThreadCount from now on, unless the program has chosen one. The most ever named hold.
void ShareCoresAmong(int processes);

}  // namespace opzero::host
