// Copies between any two devices.
#pragma once

#include "python/extension/tensors.h"

namespace opzero::python {

// dst = src.
void Copy(nb::handle dst, nb::handle src, bool non_blocking);
// Lets go of the host tensors of the non-blocking copies that have run.
void ReleaseCopiedTensors();

}  // namespace opzero::python
