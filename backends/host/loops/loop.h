// The one-dimensional loops that every step of a kernel comes down to.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "opdev/data_type.h"
#include "opdev/primitive.h"

namespace opzero::host {

// Loops work on whole granules of elements, so that they have no tail that could round otherwise.
inline constexpr int64_t kGranule = 16;
inline constexpr int64_t kMaxElementSize = 16;
inline constexpr int64_t kCacheLine = 64;

constexpr int64_t DivideUp(int64_t n, int64_t unit) { return (n - 1) / unit + 1; }
constexpr int64_t RoundUp(int64_t n, int64_t unit) { return (n + unit - 1) / unit * unit; }

struct Source {
  const std::byte* data;
  // Bytes from one granule to the next. With 0, one granule of equal elements stands for them all.
  int64_t advance;
};

struct Operands {
  std::byte* out;  // Overlaps an input exactly or not at all.
  std::array<Source, 3> in;
  Source ahead;  // Memory to prefetch along the way. Any address will do.
  bool stream;   // Write past the cache.
};

using LoopFunction = void (*)(const Operands& operands, int64_t granules);

// What a loop computes. Types may differ from the primitive's where conversions are folded in.
struct Signature {
  op::Primitive primitive;
  op::DataType out;
  std::array<op::DataType, 3> in;
  bool then_add = false;  // The third input is added to the rounded product of the first two.

  int arity() const { return op::InfoOf(primitive).arity + (then_add ? 1 : 0); }
};

struct Loop {
  LoopFunction function = nullptr;
  int arity = 0;
  int out_size = 0;
  bool can_stream = false;

  // Touches exactly `count` elements of each operand, at any alignment.
  void Run(const Operands& operands, int64_t count) const {
    const bool on_line = reinterpret_cast<uintptr_t>(operands.out) % kCacheLine == 0;
    if (count % kGranule == 0 && (!operands.stream || on_line)) {
      function(operands, count / kGranule);
    } else {
      RunRagged(operands, count);
    }
  }

 private:
  void RunRagged(const Operands& operands, int64_t count) const;
};

// Of float32 in this processor's loops: 8 with AVX2, 16 with AVX-512, and otherwise 1.
int SimdLanes();

// The best loop for this processor. Fails if the primitive does not take these types.
Loop FindLoop(const Signature& signature);

// Whether there is a loop for a float32 primitive with conversions or another primitive folded in.
bool CanFold(const Signature& signature);

// Orders streamed writes before later ones.
void FinishStreaming();

// Combines each of `rows` consecutive runs of `length` elements into one element. Equal runs
// give equal bits, however many there are. kLoneRun for `rows` means one, in any order that is
// fast.
inline constexpr int64_t kLoneRun = 0;
using FoldFunction = void (*)(std::byte* out, const std::byte* in, int64_t rows, int64_t length);
FoldFunction FindFold(op::Primitive primitive, op::DataType dtype);
// Sums floats of 16 or 32 bits, or their rounded squares, in float32. Null for other types, and
// where there are only plain loops.
FoldFunction FindFloatSum(op::DataType from, bool squares);

// Adds up `rows` runs of `length` floats of 16 or 32 bits, which lie `advance` bytes apart, and
// then adds that to `sums`. The runs are at least a granule long.
using AddRunsFunction = void (*)(float* sums, const std::byte* in, int64_t advance, int64_t rows,
                                 int64_t length);
// Null as for FindFloatSum.
AddRunsFunction FindAddRuns(op::DataType from);

// Copies `rows` runs of `bytes` each. Strides are in bytes.
struct RowCopy {
  std::byte* out;
  int64_t out_stride;
  const std::byte* in;
  int64_t in_stride;
  int64_t rows;
  int64_t bytes;
};
void CopyRows(const RowCopy& copy);

// out[y * out_stride + x] = in[x * in_stride + y] for `rows` values of y and `cols` of x.
struct Transposition {
  std::byte* out;
  int64_t out_stride;
  const std::byte* in;
  int64_t in_stride;
  int64_t rows;
  int64_t cols;
};
void Transpose(const Transposition& transposition, int size);

}  // namespace opzero::host
