// A pthread_create that can keep threads from running, as a busy machine does, or refuse them.
#pragma once

#include <cstdint>
#include <future>

namespace opzero::host {

// While it lives, no thread that this thread starts gets to run.
class HeldThreads {
 public:
  enum class Start : uint8_t { kLater, kRefused };

  explicit HeldThreads(Start start = Start::kLater);
  HeldThreads(const HeldThreads&) = delete;
  HeldThreads& operator=(const HeldThreads&) = delete;
  ~HeldThreads();

  // How many were asked for.
  int count() const { return count_; }

  // What a new thread is to wait for. It is not valid if the thread is refused.
  std::shared_future<void> Admit();

 private:
  std::promise<void> release_;
  std::shared_future<void> released_;
  int count_ = 0;
};

}  // namespace opzero::host
