#pragma once

#include <pthread.h>

#include <new>
#include <utility>

namespace opzero {

// The calling thread's T. Unlike a thread_local with a destructor, it is still there for an
// operator that is called from an atexit handler or from another library's thread destructor.
template <typename T>
T& PerThread() {
  static constinit thread_local T* object = nullptr;
  if (object == nullptr) [[unlikely]] {
    static const pthread_key_t kKey = [] {
      pthread_key_t key{};
      const auto destroy = [](void*) { delete std::exchange(object, nullptr); };
      if (pthread_key_create(&key, destroy) != 0) throw std::bad_alloc();
      return key;
    }();
    object = new T;
    pthread_setspecific(kKey, object);
  }
  return *object;
}

}  // namespace opzero
