// The host's collectives. The calling thread runs each to its end, except for sends: those are
// copied, and a thread of the engine's sees them off.
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <thread>

#include "backends/host/collectives/operation.h"
#include "backends/host/collectives/team.h"
#include "backends/host/shared_cores.h"
#include "opdev/backend/collectives.h"
#include "opdev/error.h"
#include "opdev/process/log.h"

namespace opzero::host {
namespace {

using collectives::Call;
using collectives::Clock;
using collectives::Kind;
using namespace std::chrono_literals;

// Ranks that were each given their own cores keep them.
void ShareCores(collectives::Ranks& ranks) {
  struct Place {
    std::array<char, HOST_NAME_MAX + 1> host;
    cpu_set_t cores;
  } place = {};
  gethostname(place.host.data(), HOST_NAME_MAX);
  sched_getaffinity(0, sizeof place.cores, &place.cores);
  const std::string own(reinterpret_cast<const char*>(&place), sizeof place);
  ShareCoresAmong(static_cast<int>(std::ranges::count(ranks.Gather(own), own)));
}

class UccEngine final : public collectives::Engine {
 public:
  explicit UccEngine(collectives::Ranks& ranks) : ranks_(ranks), team_(ranks) { ShareCores(ranks); }

  ~UccEngine() override {
    courier_ = {};
    try {
      while (!failure_ && !sends_.empty()) Advance(sends_.front());
    } catch (const std::exception& error) {
      Log().warn("a send was never received: {}", error.what());
    }
  }

  void Run(std::span<const Call> group, void* /*native_stream*/, uint32_t* /*fault*/,
           uint32_t /*fault_code*/) override {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    try {
      for (const Call& call : group) {
        if (call.kind == Kind::kSend) Start(call, sends_);
      }
      for (const Call& call : group) {
        if (call.kind != Kind::kSend) Start(call, awaited_);
        while (!awaited_.empty()) Advance(awaited_.front());
      }
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    if (sends_.empty()) return;
    if (!courier_.joinable())
      courier_ = std::jthread([this](const std::stop_token& stop) { Deliver(stop); });
    has_sends_.notify_one();
  }

  void Poll() override {
    const std::scoped_lock lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    // A peer may need an answer, to connect or to close.
    team_.Progress();
  }

 private:
  struct Request {
    Request(const Call& call, const collectives::Ranks& ranks)
        : operation(call, ranks.own(), ranks.count()) {}

    Operation operation;
    ucc_coll_req_h handle = nullptr;
    Clock::time_point start = Clock::now();
  };

  // UCC names no rank. If one has gone, the others soon hear of it.
  void Blaming(const Call& call, const auto& action) const try {
    action();
  } catch (const op::Error&) {
    for (const Clock::time_point start = Clock::now(); Clock::now() - start < 4s;) {
      ranks_.CheckOn(call, start);
      std::this_thread::sleep_for(50ms);
    }
    throw;
  }

  void Start(const Call& call, std::list<Request>& requests) {
    Request& request = requests.emplace_back(call, ranks_);
    if (request.operation.is_empty()) return requests.pop_back();
    Blaming(call, [&] { request.handle = team_.Post(request.operation.arguments()); });
    Reap(requests);
  }

  void Reap(std::list<Request>& requests) {
    std::erase_if(requests, [&](Request& request) {
      bool is_done = false;
      Blaming(request.operation.call(), [&] { is_done = team_.IsDone(request.handle); });
      if (is_done) request.operation.Finish();
      return is_done;
    });
  }

  // Lets UCC work for a moment, and returns how long `oldest` has waited if it still does.
  Clock::duration Work(const Request& oldest) {
    constexpr int kPolls = 16;
    const Clock::time_point now = Clock::now();
    const Clock::duration waited = now - oldest.start;
    if (now - last_check_ > 10ms) {
      last_check_ = now;
      ranks_.CheckOn(oldest.operation.call(), oldest.start);
    }
    for (int i = 0; i < kPolls && ucc_collective_test(oldest.handle) == UCC_INPROGRESS; ++i)
      team_.Progress();
    const bool goes_on = ucc_collective_test(oldest.handle) > 0;
    Reap(sends_);
    Reap(awaited_);
    return goes_on ? waited : Clock::duration::min();
  }

  // UCC can only be polled, and the rank that is waited for may need this core.
  void Advance(const Request& oldest) {
    const Clock::duration waited = Work(oldest);
    if (waited > 100ms) return std::this_thread::sleep_for(waited > 1s ? 500us : 20us);
    if (waited.count() >= 0) sched_yield();
  }

  void Deliver(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_sends_.wait(lock, stop, [&] { return !failure_ && !sends_.empty(); }) &&
           !stop.stop_requested()) {
      try {
        const Clock::duration waited = Work(sends_.front());
        lock.unlock();
        std::this_thread::sleep_for(waited > 1s ? 500us : 20us);
        lock.lock();
      } catch (...) {
        failure_ = std::current_exception();
      }
    }
  }

  collectives::Ranks& ranks_;
  std::mutex mutex_;
  Team team_;
  std::list<Request> sends_, awaited_;
  Clock::time_point last_check_;
  std::exception_ptr failure_;
  std::condition_variable_any has_sends_;
  std::jthread courier_;
};

}  // namespace
}  // namespace opzero::host

opzero::collectives::Connect opzero::collectives::ActiveEngine() {
  return [](Ranks& ranks) -> std::unique_ptr<Engine> {
    return std::make_unique<host::UccEngine>(ranks);
  };
}
