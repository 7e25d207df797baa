#include "backends/host/threading/pool.h"

#include <immintrin.h>
#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <csignal>

namespace opzero::host {
namespace {

using namespace std::chrono_literals;

// A helper looks for its next lot for so long, and then sleeps.
constexpr auto kHelperSpin = 1ms;
// It offers its core to other threads so often, between lots. Where one wants the core, the helper
// thus loses it while it holds no lot, rather than being preempted while the caller depends on it.
constexpr auto kYieldWhenIdle = 5us;
constexpr auto kYieldWhenBusy = 200us;
// The caller spins for so long, plus a part of the time that it worked, and then sleeps.
constexpr auto kCallerSpin = 30us;
constexpr int kTurnsPerClock = 16;
constexpr auto kRetryStart = 1s;

// In the count of unfinished lots.
constexpr uint32_t kCallerSleeps = 1U << 31;

constinit thread_local ScratchPages* helper_scratch = nullptr;

// Unlike std::atomic's, these wake chosen sleepers in one call, and share no state with a parent.
void SleepWhile(std::atomic<uint32_t>& word, uint32_t value, uint32_t sleeper) {
  syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, value, nullptr, nullptr, sleeper);
}

void Wake(std::atomic<uint32_t>& word, uint32_t sleepers) {
  syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, nullptr, nullptr, sleepers);
}

constexpr uint32_t BitOf(int lot) { return 1U << lot % 32; }
constexpr uint32_t BitsBelow(int count) {
  return count >= 32 ? ~0U : BitOf(std::max(count, 0)) - 1;
}

// Under OMP_PROC_BIND the caller is bound to one place, which its helpers must not inherit.
bool FindOpenMpPlaces(cpu_set_t& cores) {
  if (omp_get_proc_bind() == omp_proc_bind_false) return false;
  CPU_ZERO(&cores);
  std::array<int, CPU_SETSIZE> ids;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    const int count = omp_get_place_num_procs(place);
    if (count > CPU_SETSIZE) return false;
    omp_get_place_proc_ids(place, ids.data());
    for (int i = 0; i < count; ++i) CPU_SET(ids[i], &cores);
  }
  return CPU_COUNT(&cores) > 0;
}

// A program's signals are for its own threads. Faults must still reach their handlers.
sigset_t SignalsOfTheProgram() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    sigdelset(&signals, fault);
  }
  return signals;
}

}  // namespace

struct Pool::Helper {
  Pool* pool;
  int lot;
  pthread_t thread;
  ScratchPages scratch;
};

Pool::Pool() = default;

Pool::~Pool() {
  stopping_ = true;
  for (Group& group : groups_) {
    if (const uint32_t asleep = group.asleep.exchange(0)) Wake(group.asleep, asleep);
  }
  for (const auto& helper : helpers_) pthread_join(helper->thread, nullptr);
}

void Pool::Run(Job& job, int threads) {
  threads = std::min(threads, job.lots());
  const Clock::time_point start = Clock::now();
  while (std::ssize(helpers_) < threads - 1 && start >= next_start_) {
    if (!StartHelper()) next_start_ = start + kRetryStart;
  }
  job_ = &job;
  Offer(job.lots(), threads);
  job.RunLot(0);
  const uint32_t taken = RunUnclaimed(job);
  if (taken != 0) unfinished_ -= taken;
  if (unfinished_ != 0) AwaitHelpers(kCallerSpin + (Clock::now() - start) / 4);
}

void Pool::ForgetThreads() {
  helpers_.clear();
  for (Group& group : groups_) group.asleep = 0;
}

int Pool::Cores() const {
  cpu_set_t cores;
  if (helpers_.empty() && FindOpenMpPlaces(cores)) return CPU_COUNT(&cores);
  const pthread_t thread = helpers_.empty() ? pthread_self() : helpers_.front()->thread;
  return pthread_getaffinity_np(thread, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : kMostLots;
}

Clock::duration Pool::CpuTimeOfHelpers() const {
  Clock::duration total{};
  for (const auto& helper : helpers_) {
    clockid_t clock{};
    if (pthread_getcpuclockid(helper->thread, &clock) == 0) total += CpuTime(clock);
  }
  return total;
}

ScratchPages* Pool::HelperScratch() { return helper_scratch; }

bool Pool::StartHelper() {
  helpers_.reserve(std::bit_ceil(helpers_.size() + 1));
  auto helper = std::make_unique<Helper>(this, static_cast<int>(helpers_.size()) + 1);
  // Now, because its first lot may come in any later call.
  helper->scratch.Reserve(1);
  const auto body = [](void* argument) -> void* {
    Helper& self = *static_cast<Helper*>(argument);
    pthread_setname_np(pthread_self(), "opzero");
    helper_scratch = &self.scratch;
    self.pool->Help(self.lot);
    return nullptr;
  };
  const sigset_t blocked = SignalsOfTheProgram();
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const int error = pthread_create(&helper->thread, nullptr, body, helper.get());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) return false;
  if (cpu_set_t cores; FindOpenMpPlaces(cores)) {
    pthread_setaffinity_np(helper->thread, sizeof cores, &cores);
  }
  helpers_.push_back(std::move(helper));
  return true;
}

void Pool::Offer(int lots, int threads) {
  threads_.store(threads, std::memory_order_relaxed);
  caller_core_.store(sched_getcpu(), std::memory_order_relaxed);
  unfinished_.store(lots - 1, std::memory_order_relaxed);
  for (int first = 0; first < lots; first += kLotsPerGroup) {
    Group& group = groups_[first / kLotsPerGroup];
    group.unclaimed = BitsBelow(lots - first) & ~(first == 0 ? BitOf(0) : 0);
    if (const uint32_t asleep = group.asleep & BitsBelow(threads - first)) {
      group.asleep &= ~asleep;
      Wake(group.asleep, asleep);
    }
  }
}

bool Pool::IsOffered(int lot) const {
  return (groups_[lot / kLotsPerGroup].unclaimed & BitOf(lot)) != 0 &&
         lot < threads_.load(std::memory_order_relaxed);
}

bool Pool::Claim(int lot) {
  return (groups_[lot / kLotsPerGroup].unclaimed.fetch_and(~BitOf(lot)) & BitOf(lot)) != 0;
}

// From the last lot down, since those are the likeliest to have no helper. Returns how many it ran.
int Pool::RunUnclaimed(Job& job) {
  int ran = 0;
  for (int group = (job.lots() - 1) / kLotsPerGroup; group >= 0; --group) {
    while (const uint32_t unclaimed = groups_[group].unclaimed) {
      const int lot = group * kLotsPerGroup + std::bit_width(unclaimed) - 1;
      if (!Claim(lot)) continue;
      job.RunLot(lot);
      ++ran;
    }
  }
  return ran;
}

void Pool::AwaitHelpers(Clock::duration spin) {
  const Clock::time_point deadline = Clock::now() + spin;
  for (int turn = 1; turn % kTurnsPerClock != 0 || Clock::now() < deadline; ++turn) {
    if (unfinished_ == 0) return;
    _mm_pause();
  }
  for (uint32_t left = unfinished_ |= kCallerSleeps; left != kCallerSleeps; left = unfinished_) {
    SleepWhile(unfinished_, left, FUTEX_BITSET_MATCH_ANY);
  }
}

void Pool::Help(int lot) {
  Clock::time_point worked = Clock::now();
  Clock::time_point yielded = worked;
  const auto yield = [&] {
    sched_yield();
    yielded = Clock::now();
  };
  while (!stopping_) {
    for (int turn = 0; turn < kTurnsPerClock && !IsOffered(lot); ++turn) _mm_pause();
    if (IsOffered(lot)) {
      // On the caller's core it would only take turns with the caller.
      if (sched_getcpu() == caller_core_.load(std::memory_order_relaxed)) yield();
      if (!Claim(lot)) continue;
      // The job lasts until the lot that was claimed is counted as finished.
      job_->RunLot(lot);
      Finish(1 + RunUnclaimed(*job_));
      worked = Clock::now();
      if (worked - yielded > kYieldWhenBusy) yield();
    } else if (const Clock::time_point now = Clock::now(); now - worked > kHelperSpin) {
      Sleep(lot);
      worked = yielded = Clock::now();
    } else if (now - std::max(worked, yielded) > kYieldWhenIdle) {
      yield();
    }
  }
}

void Pool::Finish(int lots) {
  if ((unfinished_ -= lots) == kCallerSleeps) Wake(unfinished_, FUTEX_BITSET_MATCH_ANY);
}

// Until the caller clears its bit. Either this sees an offer, or the offer sees that bit.
void Pool::Sleep(int lot) {
  Group& group = groups_[lot / kLotsPerGroup];
  const uint32_t bit = BitOf(lot);
  uint32_t asleep = group.asleep |= bit;
  if (IsOffered(lot) || stopping_) {
    group.asleep &= ~bit;
    return;
  }
  for (; (asleep & bit) != 0; asleep = group.asleep) SleepWhile(group.asleep, asleep, bit);
}

}  // namespace opzero::host
