#include "runtime/fault_word.h"

#include <atomic>
#include <cstddef>
#include <vector>

#include "absl/base/no_destructor.h"
#include "opdev/backend/device.h"
#include "opdev/process/last_error.h"
#include "opdev/process/process_lock.h"

namespace opzero::runtime {
namespace {

constexpr size_t kWordsPerBlock = 1024;

// Pinning is slow and unpinning waits for the device, so words are recycled and blocks are kept.
struct Pool {
  std::vector<Block> blocks;
  std::vector<uint32_t*> free_words;  // Has the capacity for all words.
};

// Call with the tables locked.
Pool& ThePool() {
  static absl::NoDestructor<Pool> pool;
  return *pool;
}

uint32_t* AcquireWord(int device) {
  Block block;
  auto lock = LockProcessTables();
  Pool& pool = ThePool();
  if (pool.free_words.empty()) {
    lock.unlock();
    block = ActiveRuntime().AllocatePinned(device, kWordsPerBlock * sizeof(uint32_t));
    lock.lock();
    pool.free_words.reserve((pool.blocks.size() + 1) * kWordsPerBlock);
    pool.blocks.push_back(block);
    for (size_t i = 0; i < kWordsPerBlock; ++i) {
      pool.free_words.push_back(static_cast<uint32_t*>(block.get()) + i);
    }
  }
  uint32_t* word = pool.free_words.back();
  pool.free_words.pop_back();
  *word = 0;
  return word;
}

}  // namespace

FaultWord::FaultWord(int device) : word_(AcquireWord(device)) {}

FaultWord::~FaultWord() {
  const auto lock = LockProcessTables();
  ThePool().free_words.push_back(word_);
}

bool FaultWord::IsSet() const { return std::atomic_ref(*word_) != 0; }

// Words share cache lines, which reading first leaves shared.
uint32_t FaultWord::Take() { return IsSet() ? std::atomic_ref(*word_).exchange(0) : 0; }

void ReportFault(uint32_t code) {
  if (code != 0) op::FailWith(ACL_ERROR_RT_AICORE_EXCEPTION, FaultText(code));
}

}  // namespace opzero::runtime
