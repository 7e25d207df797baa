// The device interface's streams, events and recordings, as CUDA's streams, events and graphs.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "opdev/backend/device.h"

namespace opzero::cuda {

std::unique_ptr<runtime::Stream> NewStream(int device, int priority);
std::unique_ptr<runtime::Stream> BorrowStream(int device, cudaStream_t native);
std::unique_ptr<runtime::Event> NewEvent(int device, bool keeps_time);

runtime::Location LocationOf(const void* address);

}  // namespace opzero::cuda
