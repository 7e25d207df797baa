// A libcuda.so.1 for tests that have no device. With it the real cuDNN lists the engines that it
// compiles at run time, and finishes their plans. It can run nothing.
namespace {

constexpr int kSuccess = 0;
constexpr int kStubLibrary = 34;

int loaded;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuLibraryLoadData(void** library) {
  *library = &loaded;
  return kSuccess;
}

int cuLibraryGetKernel(void** kernel) {
  *kernel = &loaded;
  return kSuccess;
}

int cuLibraryUnload() { return kSuccess; }

// cuDNN 9.19 needs the rest only to exist.
#define OPZ_REFUSES(name) \
  int name() { return kStubLibrary; }
OPZ_REFUSES(cuCtxGetCurrent)
OPZ_REFUSES(cuCtxGetLimit)
OPZ_REFUSES(cuCtxPopCurrent)
OPZ_REFUSES(cuCtxPushCurrent)
OPZ_REFUSES(cuDeviceGet)
OPZ_REFUSES(cuDeviceGetCount)
OPZ_REFUSES(cuDriverGetVersion)
OPZ_REFUSES(cuGetErrorName)
OPZ_REFUSES(cuGetErrorString)
OPZ_REFUSES(cuKernelGetAttribute)
OPZ_REFUSES(cuKernelSetAttribute)
OPZ_REFUSES(cuLaunchCooperativeKernel)
OPZ_REFUSES(cuLaunchKernel)
OPZ_REFUSES(cuLaunchKernelEx)
OPZ_REFUSES(cuLibraryLoadFromFile)
OPZ_REFUSES(cuLinkAddData)
OPZ_REFUSES(cuLinkComplete)
OPZ_REFUSES(cuLinkCreate)
OPZ_REFUSES(cuLinkDestroy)
OPZ_REFUSES(cuOccupancyMaxPotentialClusterSize)
OPZ_REFUSES(cuStreamGetCtx)
#undef OPZ_REFUSES

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
