#pragma once

#include "backends/cuda/libraries/convolution_plan.h"

namespace opzero::cuda::libraries {

// An A100 (80) or an H100 (90), for which the real cuDNN plans without a device. This loads the
// stand-in driver from the test's files, so it must come before any other use of cuDNN.
CudnnTarget DescribedDevice(int architecture);

}  // namespace opzero::cuda::libraries
