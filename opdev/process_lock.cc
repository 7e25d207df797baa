#include "opdev/process_lock.h"

#include <pthread.h>

namespace opzero {
namespace {

constinit std::mutex mutex;

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

}  // namespace

std::unique_lock<std::mutex> LockProcessTables() { return std::unique_lock(mutex); }

}  // namespace opzero
