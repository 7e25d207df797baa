#include "backends/host/testing/held_threads.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cerrno>
#include <memory>

namespace opzero::host {
namespace {

constinit thread_local HeldThreads* holder = nullptr;

struct HeldThread {
  std::shared_future<void> released;
  void* (*body)(void*);
  void* argument;
};

void* RunOnRelease(void* held) {
  const std::unique_ptr<HeldThread> thread(static_cast<HeldThread*>(held));
  thread->released.wait();
  return thread->body(thread->argument);
}

}  // namespace

HeldThreads::HeldThreads(Start start) {
  if (start == Start::kLater) released_ = release_.get_future();
  holder = this;
}

HeldThreads::~HeldThreads() {
  holder = nullptr;
  release_.set_value();
}

std::shared_future<void> HeldThreads::Admit() {
  ++count_;
  return released_;
}

// NOLINTNEXTLINE(readability-*): glibc's name, and not its parameters'.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*body)(void*), void* argument) noexcept {
  const auto create =
      reinterpret_cast<decltype(&::pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  if (holder == nullptr) return create(thread, attributes, body, argument);
  const std::shared_future<void> released = holder->Admit();
  if (!released.valid()) return EAGAIN;
  auto held = std::make_unique<HeldThread>(released, body, argument);
  return create(thread, attributes, RunOnRelease, held.release());
}

}  // namespace opzero::host
