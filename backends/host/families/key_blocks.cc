#include "backends/host/families/key_blocks.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <functional>
#include <numeric>

namespace opzero::host {
namespace {

// A bit for each of the first `count` keys of a block. `count` may be anything.
uint64_t FirstKeys(int64_t count) {
  return count <= 0 ? 0 : ~uint64_t{0} >> (kKeyBlock - std::min(count, kKeyBlock));
}

// A bit for each byte that is not 0.
uint64_t MaskedKeys(const Matrix& mask, int64_t count) {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kLowBits = 0x7F7F7F7F7F7F7F7F;
  constexpr uint64_t kGathersHighBits = 0x0002040810204081;
  uint64_t masked = 0;
  int64_t key = 0;
  for (; mask.col_stride == 1 && key + 8 <= count; key += 8) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, mask.data + key, sizeof bytes);
    const uint64_t high_bits = (((bytes & kLowBits) + kLowBits) | bytes) & ~kLowBits;
    masked |= (high_bits * kGathersHighBits >> 56) << key;
  }
  for (; key < count; ++key) {
    masked |= static_cast<uint64_t>(mask.data[key * mask.col_stride] != std::byte{0}) << key;
  }
  return masked;
}

}  // namespace

AttentionSequence AttentionLaunch::SequenceOf(int64_t batch) const {
  AttentionSequence sequence = {
      0, call.queries, 0, call.keys, call.rows(), call.window.before, call.window.after};
  if (!call.spans.present()) return sequence;
  const auto entry = [&](SpanRow row) {
    return static_cast<const int32_t*>(addresses[call.spans.slot])[row * call.batches + batch];
  };
  sequence.first_query = entry(kFirstQuery);
  sequence.queries = entry(kQueryCount);
  sequence.first_key = entry(kFirstKey);
  sequence.keys = entry(kKeyCount);
  if (call.ragged) sequence.rows = sequence.queries * call.group;
  if (call.window.fromEnd) {
    sequence.before -= sequence.keys - sequence.queries;
    sequence.after += sequence.keys - sequence.queries;
  }
  return sequence;
}

// The rows of one head lie evenly.
void QueryRows::Load(const FloatRows& to, const AttentionLaunch& launch,
                     const AttentionOperand& operand, int64_t size) const {
  const int64_t group = launch.call.group;
  for (int64_t row = 0; row < std::min(group, count); ++row) {
    LoadPadded({to[row], to.stride * group}, In(launch, operand, row),
               {DivideUp(count - row, group), size});
  }
}

void QueryRows::Store(const AttentionLaunch& launch, const AttentionOperand& operand,
                      const FloatRows& from, int64_t size) const {
  const int64_t group = launch.call.group;
  for (int64_t row = 0; row < std::min(group, count); ++row) {
    StoreMatrix(In(launch, operand, row), {from[row], from.stride * group},
                {DivideUp(count - row, group), size});
  }
}

void KeyBlock::ClearHidden(const FloatRows& heads) const {
  for (int64_t key = std::countr_one(visible); key < count; ++key) {
    if ((visible >> key & 1) == 0) heads.From(key, 0).Clear(1);
  }
}

KeyBlocks::KeyBlocks(const AttentionLaunch& launch, const QueryRows& rows, bool transposed,
                     Memory& memory)
    : launch_(launch),
      call_(launch.call),
      rows_(rows),
      memory_(memory),
      lanes_(transposed ? RoundUp(rows.count, kGranule) : 0),
      bias_{memory.bias.data(), StrideFor(kKeyBlock)} {
  const AttentionOperand& draw = call_.draw;
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t head = rows.Head(call_, row);
    const int64_t token = memory.tokens[row] = rows.Token(call_, row);
    if (call_.bias.present())
      memory.bias_rows[row] = launch.At(call_.bias, rows.batch, head, token);
    if (call_.mask.present())
      memory.mask_rows[row] = launch.At(call_.mask, rows.batch, head, token);
    memory.draw_rows[row] = rows.batch * draw.batch + head * draw.head + token * draw.token;
  }
  for (int64_t row = rows.count; row < lanes_; ++row) {
    bias_.From(row, 0).Clear(1);
    memory.draw_rows[row] = 0;
    memory.seen[row] = 0;
  }
  const AttentionSequence& sequence = rows.sequence;
  if (memory.tokens[0] >= sequence.queries) return;
  const int64_t begin = std::max<int64_t>(memory.tokens[0] - sequence.before, 0);
  const int64_t end = std::min(memory.tokens[rows.count - 1] + sequence.after + 1, sequence.keys);
  keys_.first = begin - begin % kKeyBlock;
  keys_.count = begin < end ? end - keys_.first : 0;
}

KeyBlocks::Seen KeyBlocks::FindSeen(int64_t first, int64_t count) const {
  Seen seen = {.by_any = {}, .by_all = FirstKeys(count)};
  for (int64_t row = 0; row < rows_.count; ++row) {
    const int64_t diagonal = memory_.tokens[row] - first;
    uint64_t keys = FirstKeys(std::min(diagonal + rows_.sequence.after + 1, count)) &
                    ~FirstKeys(diagonal - rows_.sequence.before);
    if (memory_.tokens[row] >= rows_.sequence.queries) keys = 0;
    if (call_.mask.present()) keys &= ~MaskedKeys(memory_.mask_rows[row].From(0, first), count);
    memory_.seen[row] = keys;
    seen.by_any[row / kGranule] |= keys;
    seen.by_all &= keys;
  }
  return seen;
}

void KeyBlocks::LoadBias(int64_t first, int64_t count, Seen seen) const {
  for (int64_t row = 0; row < rows_.count; ++row) {
    if (call_.bias.present()) {
      LoadPadded(bias_.From(row, 0), memory_.bias_rows[row].From(0, first), {1, count});
    } else {
      std::fill_n(bias_[row], kKeyBlock, 0.0F);
    }
  }
  if (seen.by_all != FirstKeys(count)) {
    launch_.softmax.hide_in_rows(bias_, memory_.seen.data(), rows_.count);
  }
}

FloatRows KeyBlocks::DrawKept(int64_t first, int64_t count) const {
  const auto* draw = static_cast<const uint64_t*>(launch_.addresses[call_.draw.slot]);
  const int64_t before = first % kKeysPerDraw;
  const FloatRows kept = {memory_.kept.data(), StrideFor(lanes_)};
  launch_.softmax.draw_kept({.kept = kept,
                             .rows = memory_.draw_rows.data(),
                             .seed = draw[0],
                             .offset = draw[1],
                             .highest_kept = call_.highest_kept,
                             .factor = call_.kept_factor,
                             .queries = lanes_,
                             .first_key = first - before,
                             .keys = before + count});
  return kept.From(before, 0);
}

KeyBlock KeyBlocks::Load(int64_t first) const {
  const int64_t count = std::min(kKeyBlock, keys_.first + keys_.count - first);
  const int64_t last_token = memory_.tokens[rows_.count - 1];
  const bool in_every_window = last_token < rows_.sequence.queries &&
                               first >= last_token - rows_.sequence.before &&
                               first + count - 1 <= memory_.tokens[0] + rows_.sequence.after;
  Seen seen = {.by_all = FirstKeys(count)};
  seen.by_any.fill(seen.by_all);
  if (!in_every_window || call_.mask.present()) seen = FindSeen(first, count);
  const std::span by_any = std::span(seen.by_any).first(DivideUp(rows_.count, kGranule));
  const auto by_any_row = [&] {
    return std::reduce(by_any.begin(), by_any.end(), uint64_t{0}, std::bit_or());
  };
  if (call_.bias.present() && by_any_row() != 0) {
    LoadBias(first, count, seen);
    for (int64_t row = 0; row < rows_.count; row += kGranule) {
      by_any[row / kGranule] &=
          launch_.softmax.visible_keys(bias_.From(row, 0), std::min(kGranule, rows_.count - row));
    }
  }
  const uint64_t visible = by_any_row();
  if (visible == 0) return {};
  const int skipped = std::countr_zero(visible);
  KeyBlock block = {.first = first + skipped,
                    .count = static_cast<int64_t>(std::bit_width(visible)) - skipped,
                    .visible = visible >> skipped};
  std::ranges::transform(by_any, block.counts.begin(),
                         [&](uint64_t keys) { return std::bit_width(keys >> skipped); });

  const FloatRows transposed = {memory_.transposed_bias.data(), StrideFor(lanes_)};
  if (call_.bias.present()) {
    block.bias = bias_.From(0, skipped);
    if (lanes_ > 0) {
      TransposeRows(transposed, block.bias, {lanes_, block.count});
      block.bias = transposed;
    }
  } else if (seen.by_all >> skipped == FirstKeys(block.count)) {
    // Leaving out the ends was enough, as it is for padding.
  } else if (lanes_ > 0) {
    launch_.softmax.hide_in_columns(transposed, memory_.seen.data(), lanes_);
    block.bias = transposed.From(skipped, 0);
  } else {
    LoadBias(first, count, seen);
    block.bias = bias_.From(0, skipped);
  }
  if (call_.drops()) block.kept = DrawKept(block.first, block.count);
  return block;
}

void KeyBlocks::LoadHeads(const FloatRows& to, const AttentionOperand& operand,
                          const KeyBlock& block, int64_t size) const {
  if (!call_.pages.present()) {
    const int64_t first = rows_.sequence.first_key + block.first;
    return LoadPadded(to, launch_.At(operand, rows_.batch, rows_.kv_head, first),
                      {block.count, size});
  }
  const Matrix table = launch_.At(call_.pages, rows_.batch, 0, 0);
  for (int64_t done = 0, count = 0; done < block.count; done += count) {
    const int64_t key = block.first + done;
    const int64_t token = key % call_.page_size;
    count = std::min(call_.page_size - token, block.count - done);
    const int64_t page =
        *reinterpret_cast<const int32_t*>(table.From(0, key / call_.page_size).data);
    if (page >= 0 && page < call_.page_count) {
      LoadPadded(to.From(done, 0), launch_.At(operand, page, rows_.kv_head, token), {count, size});
      continue;
    }
    to.From(done, 0).Clear(count);
    if ((block.visible >> done & FirstKeys(count)) != 0) {
      std::atomic_ref(*launch_.fault).store(call_.fault, std::memory_order_relaxed);
    }
  }
}

}  // namespace opzero::host
