#include "backends/host/loops/loop.h"

#include <emmintrin.h>

#include <algorithm>
#include <cstring>

#include "backends/host/loops/bits.h"
#include "backends/host/loops/providers.h"
#include "hwy/cache_control.h"
#include "opdev/error.h"

namespace opzero::host {
namespace {

using Granule = std::array<std::byte, kGranule * kMaxElementSize>;

// The operands from element `first` on, with the result going to `out`.
Operands From(const Operands& operands, int arity, int64_t first, std::byte* out, bool stream) {
  Operands rest{.out = out, .ahead = operands.ahead, .stream = stream};
  for (int i = 0; i < arity; ++i) {
    const Source& in = operands.in[i];
    rest.in[i] = {in.data + first * (in.advance / kGranule), in.advance};
  }
  return rest;
}

void RunShort(const Loop& loop, const Operands& operands, int64_t count) {
  std::array<Granule, 3> inputs;
  Granule result;
  Operands padded = From(operands, loop.arity, 0, result.data(), false);
  for (int i = 0; i < loop.arity; ++i) {
    Source& in = padded.in[i];
    if (in.advance == 0) continue;
    std::memset(inputs[i].data(), 0, in.advance);
    std::memcpy(inputs[i].data(), in.data, count * (in.advance / kGranule));
    in.data = inputs[i].data();
  }
  loop.function(padded, 1);
  std::memcpy(operands.out, result.data(), count * loop.out_size);
}

bool IsWholeWords(const std::byte* out, int64_t bytes) {
  return (reinterpret_cast<uintptr_t>(out) | bytes) % sizeof(int) == 0;
}

// An ordinary store to part of a line waits for the line, and holds up all the stores after it.
void StoreEnd(std::byte* out, const std::byte* in, int64_t bytes, bool stream) {
  if (!stream || !IsWholeWords(out, bytes)) {
    std::memcpy(out, in, bytes);
    return;
  }
  for (int64_t at = 0; at < bytes; at += sizeof(int)) {
    int word;
    std::memcpy(&word, in + at, sizeof word);
    _mm_stream_si32(reinterpret_cast<int*>(out + at), word);
  }
}

}  // namespace

// The ends are computed as whole granules that overlap the body, and before it, since it may
// overwrite their inputs.
void Loop::RunRagged(const Operands& operands, int64_t count) const {
  if (count < kGranule) {
    RunShort(*this, operands, count);
    return;
  }
  const auto address = reinterpret_cast<uintptr_t>(operands.out);
  const int64_t to_aligned =
      static_cast<int64_t>(-address) & (std::min<int64_t>(kGranule * out_size, kCacheLine) - 1);
  const bool stream = operands.stream && can_stream && (to_aligned & (out_size - 1)) == 0;
  const int64_t head = stream && to_aligned != 0 ? to_aligned / out_size : 0;
  const int64_t tail = (count - head) % kGranule;

  if (stream && !IsWholeWords(operands.out, count * out_size)) {
    // Lines that are written in part must be read first; the next call's is likely to follow.
    __builtin_prefetch(operands.out + count * out_size, 1);
    __builtin_prefetch(operands.out + 2 * count * out_size, 1);
  }
  Granule first;
  Granule last;
  if (head != 0) function(From(operands, arity, 0, first.data(), false), 1);
  if (tail != 0) function(From(operands, arity, count - kGranule, last.data(), false), 1);
  if (head != 0) StoreEnd(operands.out, first.data(), head * out_size, stream);
  function(From(operands, arity, head, operands.out + head * out_size, stream),
           (count - head) / kGranule);
  if (tail != 0) {
    StoreEnd(operands.out + (count - tail) * out_size, last.data() + (kGranule - tail) * out_size,
             tail * out_size, stream);
  }
}

Loop FindLoop(const Signature& signature) {
  if (signature.primitive == op::Primitive::kBitcast) {
    // A copy, as the type that is the less aligned.
    const op::DataType type =
        op::kComplexTypes.Contains(signature.in[0]) ? signature.in[0] : signature.out;
    return FindLoop({op::Primitive::kCast, type, {type}});
  }
  const bool casts = signature.primitive == op::Primitive::kCast;
  LoopFunction simd =
      casts ? FindSimdCast(signature.out, signature.in[0]) : FindSimdArithmetic(signature);
  if (simd == nullptr) simd = FindSimdMaskLoop(signature);
  if (simd == nullptr) simd = FindSimdLoop(signature);
  LoopFunction function = simd;
  if (function == nullptr) {
    function = casts ? FindPlainCast(signature.out, signature.in[0]) : FindPlainLoop(signature);
  }
  if (function == nullptr) {
    op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, op::InfoOf(signature.primitive).name,
                 " does not take ", signature.in[signature.arity() - 1]);
  }
  Loop loop;
  loop.function = function;
  loop.arity = signature.arity();
  loop.out_size = op::SizeOf(signature.out);
  loop.can_stream = simd != nullptr;
  return loop;
}

bool CanFold(const Signature& signature) { return FindSimdArithmetic(signature) != nullptr; }

void FinishStreaming() { hwy::FlushStream(); }

FoldFunction FindFold(op::Primitive primitive, op::DataType dtype) {
  FoldFunction fold = FindSimdFold(primitive, dtype);
  if (fold == nullptr) fold = FindPlainFold(primitive, dtype);
  if (fold == nullptr) {
    op::FailWith(ACLNN_ERR_UNSUPPORTED_TYPE, "cannot reduce ", dtype, " by ",
                 op::InfoOf(primitive).name);
  }
  return fold;
}

void CopyRows(const RowCopy& copy) {
  if (SimdCopyRows(copy)) return;
  for (int64_t y = 0; y < copy.rows; ++y) {
    std::memcpy(copy.out + y * copy.out_stride, copy.in + y * copy.in_stride, copy.bytes);
  }
}

void Transpose(const Transposition& transposition, int size) {
  if (SimdTranspose(transposition, size)) return;
  VisitSize(size, [t = transposition]<int64_t kSize> {
    for (int64_t x = 0; x < t.cols; ++x) {
      CopyRun<kSize>(t.out + x * kSize, t.out_stride, t.in + x * t.in_stride * kSize, 1, t.rows);
    }
  });
}

}  // namespace opzero::host
