#include "opdev/process/last_error.h"
#include "opdev/process/profiler.h"
#include "opzero/runtime.h"

aclError opzProfilerStart(const char* tracePath) {
  return opzero::Guard(__func__, [&] { opzero::StartProfiler(tracePath); });
}

aclError opzProfilerStop() { return opzero::Guard(__func__, opzero::StopProfiler); }
