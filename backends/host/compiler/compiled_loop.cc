#include "backends/host/compiler/compiled_loop.h"

#include <sys/mman.h>

#include <array>
#include <cstring>
#include <map>
#include <vector>

#include "backends/host/compiler/assembler.h"
#include "backends/host/compiler/lowering.h"
#include "opdev/process/process_lock.h"

namespace opzero::host {
namespace {

using FormulaKey = std::vector<int32_t>;

FormulaKey KeyOf(const Program& formula) {
  FormulaKey key;
  key.reserve(8 * formula.instructions.size());
  for (const Instruction& step : formula.instructions) {
    key.insert(key.end(), {static_cast<int32_t>(step.opcode), static_cast<int32_t>(step.dtype),
                           static_cast<int32_t>(step.level), static_cast<int32_t>(step.primitive),
                           step.slot, step.args[0], step.args[1], step.args[2]});
  }
  return key;
}

// The loops that some kernel holds. Use it under LockProcessTables.
class LiveLoops {
 public:
  std::shared_ptr<const CompiledLoop> Find(const FormulaKey& key) const {
    const auto found = loops_.find(key);
    return found == loops_.end() ? nullptr : found->second.lock();
  }

  void Add(FormulaKey key, const std::shared_ptr<const CompiledLoop>& loop) {
    if (loops_.size() >= next_sweep_) {
      std::erase_if(loops_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * loops_.size() + 1;
    }
    loops_[std::move(key)] = loop;
  }

 private:
  std::map<FormulaKey, std::weak_ptr<const CompiledLoop>> loops_;
  size_t next_sweep_ = 0;
};

}  // namespace

bool CompiledLoop::Takes(op::Primitive primitive, op::DataType out, op::DataType in) {
  return compiler::CanLower(primitive, out, in);
}

std::shared_ptr<const CompiledLoop> CompiledLoop::Of(const Program& formula) {
  // Never destroyed, so that it outlasts every static object that might call it.
  static auto* const live = new LiveLoops;
  FormulaKey key = KeyOf(formula);
  {
    const auto lock = LockProcessTables();
    if (auto loop = live->Find(key)) return loop;
  }
  const std::shared_ptr<CompiledLoop> loop(new CompiledLoop);
  if (!loop->Load(compiler::Assemble(compiler::Lower(formula)))) return nullptr;
  const auto lock = LockProcessTables();
  live->Add(std::move(key), loop);
  return loop;
}

bool CompiledLoop::IsAllowed() {
  constexpr std::array<uint8_t, 1> kReturn = {0xC3};
  return CompiledLoop().Load(kReturn);
}

// The pages are writable and then executable, never both.
bool CompiledLoop::Load(std::span<const uint8_t> code) {
  void* pages =
      mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return false;
  pages_ = pages;
  bytes_ = code.size();
  std::memcpy(pages_, code.data(), bytes_);
  return mprotect(pages_, bytes_, PROT_READ | PROT_EXEC) == 0;
}

CompiledLoop::~CompiledLoop() {
  if (pages_ != nullptr) munmap(pages_, bytes_);
}

}  // namespace opzero::host
