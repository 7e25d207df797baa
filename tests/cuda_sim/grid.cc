#include "tests/cuda_sim/grid.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <boost/context/detail/fcontext.hpp>
#include <cstdlib>
#include <vector>

namespace opzero::cuda_sim {

Position position;

namespace {

// Not boost::context::fiber, which unwinds a stack that is abandoned. Kernels have no unwind
// tables.
namespace context = boost::context::detail;

constexpr size_t kStackBytes = size_t{256} << 10;
constexpr size_t kStackGuardBytes = size_t{64} << 10;
constexpr size_t kStackStride = kStackBytes + kStackGuardBytes;
constexpr size_t kCacheLineBytes = 64;
constexpr uint64_t kDirtyWord = ~uint64_t{0};

using LaneValues = std::array<uint64_t, kWarpSize>;

struct Warp {
  unsigned arrived;
  // Two sets take turns, since one lane may reach the next exchange before another has left this.
  unsigned turn;
  std::array<LaneValues, 2> values;
};

struct Waiter {
  context::fcontext_t context;
  Index3 index;
  unsigned stack;
};

// Where a context that has just been left is stored.
void Arrive(context::transfer_t from) {
  if (from.data != nullptr) *static_cast<context::fcontext_t*>(from.data) = from.fctx;
}

void Jump(context::fcontext_t to, context::fcontext_t* save) {
  Arrive(context::jump_fcontext(to, static_cast<void*>(save)));
}

// Counts through `size` from first to last, or back. False once it has come round.
bool Advance(Index3& index, Index3 size, bool reverse) {
  const auto step = [reverse](unsigned& value, unsigned limit) {
    if (value != (reverse ? 0 : limit - 1)) {
      value += reverse ? -1 : 1;
      return true;
    }
    value = reverse ? limit - 1 : 0;
    return false;
  };
  return step(index.x, size.x) || step(index.y, size.y) || step(index.z, size.z);
}

Index3 First(Index3 size, bool reverse) {
  return reverse ? Index3{size.x - 1, size.y - 1, size.z - 1} : Index3{};
}

class Runner {
 public:
  Runner() : stacks_(MapPages(kMaxThreads * kStackStride)) {
    for (size_t stack = 0; stack < kMaxThreads; ++stack) {
      Protect({stacks_.begin + stack * kStackStride + kStackGuardBytes, kStackBytes},
              PROT_READ | PROT_WRITE);
    }
    ready_.reserve(kMaxThreads);
    free_stacks_.reserve(kMaxThreads);
  }

  Span stacks() const { return stacks_; }
  void Run(const Grid& grid);
  [[noreturn]] void Abandon(cudaError_t code, std::string&& cause);
  int BlockBarrier(bool predicate);
  const LaneValues& Exchange(uint64_t value);

 private:
  static void FiberMain(context::transfer_t from);
  [[noreturn]] void RunThreads();
  void BeginBlock();
  context::fcontext_t NextContext();
  void Suspend();
  void Release(unsigned first, unsigned count);

  Span stacks_;
  Grid grid_{};
  unsigned thread_count_ = 0;
  context::fcontext_t host_ = nullptr;
  std::optional<Failure> fault_;

  unsigned started_ = 0;
  unsigned finished_ = 0;
  Index3 next_index_{};
  unsigned stack_ = 0;
  unsigned stacks_used_ = 0;
  std::vector<unsigned> free_stacks_;
  // The last runs first, so a warp goes as far as it can before another has a turn.
  std::vector<unsigned> ready_;
  std::array<Waiter, kMaxThreads> waiters_{};
  std::array<Warp, kMaxThreads / kWarpSize> warps_{};
  unsigned at_barrier_ = 0;
  int votes_ = 0;
  int last_votes_ = 0;
};

Runner* runner = nullptr;
thread_local bool in_kernel = false;

void Runner::Run(const Grid& grid) {
  grid_ = grid;
  fault_.reset();
  thread_count_ = grid.threads.x * grid.threads.y * grid.threads.z;
  position.block_size = grid.threads;
  position.grid_size = grid.blocks;
  position.block_index = First(grid.blocks, grid.reverse);
  next_index_ = First(grid.threads, grid.reverse);
  stacks_used_ = at_barrier_ = 0;
  votes_ = 0;
  free_stacks_.clear();
  ready_.clear();
  for (Warp& warp : warps_) warp.arrived = 0;
  BeginBlock();

  in_kernel = true;
  Jump(NextContext(), &host_);
  in_kernel = false;
  if (fault_) throw Failure(*fault_);
}

void Runner::BeginBlock() {
  started_ = finished_ = 0;
  ++position.now;
  grid_.begin_block();
}

void Runner::FiberMain(context::transfer_t from) {
  Arrive(from);
  runner->RunThreads();
}

void Runner::RunThreads() {
  while (true) {
    while (started_ < thread_count_ && ready_.empty()) {
      position.thread = grid_.reverse ? thread_count_ - 1 - started_ : started_;
      position.thread_index = next_index_;
      Advance(next_index_, grid_.threads, grid_.reverse);
      ++started_;
      grid_.run_thread(grid_.parameter);
      ++finished_;
    }
    if (finished_ < thread_count_) {
      free_stacks_.push_back(stack_);
      Jump(NextContext(), nullptr);
    }
    if (!Advance(position.block_index, grid_.blocks, grid_.reverse)) Jump(host_, nullptr);
    BeginBlock();
  }
}

// A thread that is ready, or else a new fiber for those that have not started.
context::fcontext_t Runner::NextContext() {
  if (!ready_.empty()) {
    position.thread = ready_.back();
    ready_.pop_back();
    const Waiter& waiter = waiters_[position.thread];
    position.thread_index = waiter.index;
    stack_ = waiter.stack;
    return waiter.context;
  }
  if (started_ == thread_count_) {
    Fault(cudaErrorLaunchFailure, "not every thread reached a barrier or shuffle: ", at_barrier_,
          " wait for the block, ", thread_count_ - finished_ - at_barrier_, " for their warp, and ",
          finished_, " have returned");
  }
  if (free_stacks_.empty()) free_stacks_.push_back(stacks_used_++);
  stack_ = free_stacks_.back();
  free_stacks_.pop_back();
  // Staggered, or the tops of all stacks would fall in the same cache sets.
  const size_t stagger = size_t{stack_} * 9 * kCacheLineBytes % (kStackBytes / 8);
  return context::make_fcontext(PointerTo(stacks_.begin + (stack_ + 1) * kStackStride - stagger),
                                kStackBytes - stagger, FiberMain);
}

void Runner::Suspend() {
  const unsigned thread = position.thread;
  Waiter& waiter = waiters_[thread];
  waiter.index = position.thread_index;
  waiter.stack = stack_;
  const bool goes_on = !ready_.empty() && ready_.back() == thread;
  context::fcontext_t next = NextContext();
  if (!goes_on) Jump(next, &waiter.context);
}

void Runner::Release(unsigned first, unsigned count) {
  for (unsigned i = 0; i < count; ++i)
    ready_.push_back(first + (grid_.reverse ? i : count - 1 - i));
}

int Runner::BlockBarrier(bool predicate) {
  votes_ += predicate ? 1 : 0;
  if (++at_barrier_ == thread_count_) {
    at_barrier_ = 0;
    last_votes_ = std::exchange(votes_, 0);
    ++position.now;
    Release(0, thread_count_);
  }
  Suspend();
  return last_votes_;
}

const LaneValues& Runner::Exchange(uint64_t value) {
  const unsigned number = position.thread / kWarpSize;
  const unsigned lanes = std::min(kWarpSize, thread_count_ - number * kWarpSize);
  Warp& warp = warps_[number];
  LaneValues& values = warp.values[warp.turn];
  values[position.thread % kWarpSize] = value;
  if (++warp.arrived == lanes) {
    std::fill(values.begin() + lanes, values.end(), kDirtyWord);
    warp.arrived = 0;
    warp.turn ^= 1;
    Release(number * kWarpSize, lanes);
  }
  Suspend();
  return values;
}

void Runner::Abandon(cudaError_t code, std::string&& cause) {
  const auto [x, y, z] = position.block_index;
  fault_.emplace(code, "kernel ", grid_.kernel_name, ", block (", x, ", ", y, ", ", z, "), thread ",
                 position.thread, ": ", std::string(std::move(cause)));
  Jump(host_, nullptr);
  std::abort();
}

Runner& TheRunner() { return *(runner = &Global<Runner>()); }

}  // namespace

void RunGrid(const Grid& grid) { TheRunner().Run(grid); }
Span ThreadStacks() { return TheRunner().stacks(); }
bool InKernel() { return in_kernel; }
void AbandonKernel(cudaError_t code, std::string&& cause) {
  runner->Abandon(code, std::move(cause));
}

int SimBlockBarrier(bool predicate) { return runner->BlockBarrier(predicate); }
unsigned SimLane() { return position.thread % kWarpSize; }

uint64_t SimShuffle(uint64_t value, unsigned lane) { return runner->Exchange(value)[lane]; }

}  // namespace opzero::cuda_sim
