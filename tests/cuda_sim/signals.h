// Traps. One in a kernel becomes its fault. The host touching device memory dies, as it does beside
// a GPU, but is told why. Every other signal goes to the handler that was there before.
#pragma once

namespace opzero::cuda_sim {

// For the calling thread. Cheap after the first time.
void CatchSignals();

}  // namespace opzero::cuda_sim
