// Several elementwise steps as one loop of machine code, which keeps their values in the
// processor's registers and rounds each just as a loop of its own would.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "opdev/graph/program.h"

namespace opzero::host {

inline constexpr int kMostStreams = 32;
inline constexpr int kMostSums = 2;
// As the slot of an Exp, says that its argument is at most 0, or a NaN.
inline constexpr int32_t kNeverPositive = 1;

// The elements of an access. Those of a row are contiguous, or for a sum or a load of level kRow,
// one.
struct Stream {
  const std::byte* data;
  int64_t row_advance;  // In bytes.
};

// A loop changes this and its streams as it goes. A store may overwrite a load of the same
// elements. It touches none outside the rows, except that it takes a shorter row as 8 long.
struct Sweep {
  Stream* streams;  // By slot.
  int64_t rows;
  int64_t cols;
  const std::byte* ahead;  // Dense elements to prefetch along the way. Any address will do.
  int64_t ahead_size;
  uint32_t streamed;  // A bit for each store that passes the cache. Its rows begin on lines.
};

class CompiledLoop {
 public:
  // Whether a formula may hold this kApply, on this processor. `in` is its last argument's dtype.
  static bool Takes(op::Primitive primitive, op::DataType out, op::DataType in);

  // A formula has only loads without fills, such applications, stores, and float32 sums, which
  // write to their own slots. Equal formulas share a loop. Null where the system forbids new code.
  static std::shared_ptr<const CompiledLoop> Of(const Program& formula);

  CompiledLoop(const CompiledLoop&) = delete;
  CompiledLoop& operator=(const CompiledLoop&) = delete;
  ~CompiledLoop();

  void Run(Sweep& sweep) const { reinterpret_cast<void (*)(Sweep*)>(pages_)(&sweep); }

  // Whether the system lets this process run code that it has written.
  static bool IsAllowed();

 private:
  CompiledLoop() = default;
  bool Load(std::span<const uint8_t> code);

  void* pages_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace opzero::host
