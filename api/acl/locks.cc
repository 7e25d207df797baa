#include "api/acl/locks.h"

#include <pthread.h>

#include <memory>

namespace opzero::runtime {
namespace {

constinit std::mutex table_mutex;
constinit std::shared_mutex capture_gate;

void ResetInChild() {
  table_mutex.unlock();
  // Its holders were other threads, which the child does not have.
  std::construct_at(&capture_gate);
}

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { table_mutex.lock(); }, [] { table_mutex.unlock(); }, ResetInChild);

}  // namespace

std::unique_lock<std::mutex> LockTables() { return std::unique_lock(table_mutex); }

std::shared_mutex& CaptureGate() { return capture_gate; }

}  // namespace opzero::runtime
