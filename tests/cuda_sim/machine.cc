#include "tests/cuda_sim/machine.h"

#include <cuda_runtime_api.h>

#include <new>
#include <set>

namespace opzero::cuda_sim {
namespace {

struct LastError {
  cudaError_t unread = cudaSuccess;
  cudaError_t described = cudaSuccess;
  const char* description = "no error";
};

thread_local LastError last_error;

// cudaGetErrorString's results must last as long as the process.
struct Descriptions {
  std::set<std::string> texts;
};

cudaError_t Record(const Failure& failure) {
  if (failure.code() != cudaErrorNotReady) {
    const auto text = Global<Descriptions>().texts.insert(failure.what()).first;
    last_error = {failure.code(), failure.code(), text->c_str()};
  }
  return failure.code();
}

}  // namespace

void RequireDevice(int device) {
  Require(device >= 0 && device < kDeviceCount, cudaErrorInvalidDevice, "there is no device ",
          device);
}

bool Machine::ShouldFail(Call call) {
  uint64_t& left = calls_until_failure[call];
  if (left == 0) return false;
  return --left == 0;
}

void Machine::ThrowAnyFault() const {
  if (fault) throw Failure(*fault);
}

void FailIfAsked(Call call, cudaError_t code) {
  Require(!Global<Machine>().ShouldFail(call), code, "the call failed, as the test asked");
}

HostThread& ThisThread() {
  thread_local HostThread thread;
  return thread;
}

cudaError_t ApiDespiteFault(absl::FunctionRef<void()> body) {
  const std::scoped_lock lock(Global<Machine>().mutex);
  try {
    Require(!ThisThread().in_host_function, cudaErrorNotPermitted,
            "a host function must not call CUDA");
    body();
    return cudaSuccess;
  } catch (const Failure& failure) {
    return Record(failure);
  } catch (const std::bad_alloc&) {
    return Record(Failure(cudaErrorMemoryAllocation, "the host is out of memory"));
  }
}

cudaError_t Api(absl::FunctionRef<void()> body) {
  return ApiDespiteFault([&] {
    Global<Machine>().ThrowAnyFault();
    ThisThread().has_context = true;
    body();
  });
}

extern "C" {

cudaError_t cudaPeekAtLastError() {
  const cudaError_t fault = Api([] {});
  return fault != cudaSuccess ? fault : last_error.unread;
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  last_error.unread = cudaSuccess;
  return error;
}

// Unlike NVIDIA's, this names the cause of the thread's latest error.
const char* cudaGetErrorString(cudaError_t error) {
  return error == last_error.described ? last_error.description : cudaGetErrorName(error);
}

const char* cudaGetErrorName(cudaError_t error) {
  switch (error) {
#define OPZ_NAME(code) \
  case code:           \
    return #code
    OPZ_NAME(cudaSuccess);
    OPZ_NAME(cudaErrorCapturedEvent);
    OPZ_NAME(cudaErrorHostMemoryAlreadyRegistered);
    OPZ_NAME(cudaErrorHostMemoryNotRegistered);
    OPZ_NAME(cudaErrorIllegalAddress);
    OPZ_NAME(cudaErrorIllegalState);
    OPZ_NAME(cudaErrorInvalidConfiguration);
    OPZ_NAME(cudaErrorInvalidDevice);
    OPZ_NAME(cudaErrorInvalidKernelImage);
    OPZ_NAME(cudaErrorInvalidMemcpyDirection);
    OPZ_NAME(cudaErrorInvalidPitchValue);
    OPZ_NAME(cudaErrorInvalidResourceHandle);
    OPZ_NAME(cudaErrorInvalidValue);
    OPZ_NAME(cudaErrorLaunchFailure);
    OPZ_NAME(cudaErrorLaunchOutOfResources);
    OPZ_NAME(cudaErrorMemoryAllocation);
    OPZ_NAME(cudaErrorMisalignedAddress);
    OPZ_NAME(cudaErrorNoKernelImageForDevice);
    OPZ_NAME(cudaErrorNotPermitted);
    OPZ_NAME(cudaErrorNotReady);
    OPZ_NAME(cudaErrorNotSupported);
    OPZ_NAME(cudaErrorPeerAccessAlreadyEnabled);
    OPZ_NAME(cudaErrorPeerAccessNotEnabled);
    OPZ_NAME(cudaErrorStreamCaptureImplicit);
    OPZ_NAME(cudaErrorStreamCaptureInvalidated);
    OPZ_NAME(cudaErrorStreamCaptureIsolation);
    OPZ_NAME(cudaErrorStreamCaptureMerge);
    OPZ_NAME(cudaErrorStreamCaptureUnjoined);
    OPZ_NAME(cudaErrorStreamCaptureUnmatched);
    OPZ_NAME(cudaErrorStreamCaptureUnsupported);
    OPZ_NAME(cudaErrorStreamCaptureWrongThread);
    OPZ_NAME(cudaErrorSymbolNotFound);
#undef OPZ_NAME
    default:
      return "an error that the simulator never returns";
  }
}

}  // extern "C"

}  // namespace opzero::cuda_sim
