// The kernel families of level0/attention.h. See level0/families.h.
#pragma once

#include <cmath>
#include <cstdint>

#include "level0/attention.h"
#include "level0/family_arguments.h"

namespace opzero {

// The rows of a call's spans, which are dense int32 with a column for each batch. The firsts are 0
// except in kTND.
enum SpanRow : uint8_t { kFirstQuery, kQueryCount, kFirstKey, kKeyCount, kSpanRows };

// Inputs: query, key and value, then those of the bias, the mask, the spans and the block table
// that it has. Outputs: the result, and perhaps the logarithms of the softmax's denominators. No
// tensor is empty, though a span may be. A key that is hidden from every row of its head must not
// reach the result, even if it holds NaN, and its entry in the block table may be anything.
struct AttentionCall {
  static constexpr const char* kName = "attention";

  l0op::AttentionLayout layout;
  int64_t heads;
  int64_t kv_heads;
  double scale;
  bool has_bias;
  bool has_mask;
  l0op::AttentionWindow window;  // As from ClampedWindow.
  bool may_round;
  bool has_spans;
  bool has_pages;  // Only with spans.
  int64_t most_queries;
  int64_t most_keys;
  uint32_t fault;  // For a page that is out of range.
};

// Inputs: as for AttentionCall, and then if `keep` is below 1 the seed and offset, as two int64.
// Outputs: the result, and the rows' maxima and totals.
struct TrainingAttentionCall {
  static constexpr const char* kName = "training_attention";

  AttentionCall attention;
  double keep;
};

// Inputs: those of the forward call, its outputs, and the gradient of its result. Outputs: the
// gradients of the query, key and value. The last two have all of the query's batches, and may be
// float32.
struct AttentionGradCall {
  static constexpr const char* kName = "attention_grad";

  TrainingAttentionCall forward;
};

struct AttentionAxes {
  constexpr int rank() const { return packed || batch < 0 ? 3 : 4; }

  int batch;  // Negative if there is none.
  int head;
  int token;
  bool packed;  // The heads share the last axis with their elements.
};

constexpr AttentionAxes AxesOf(l0op::AttentionLayout layout) {
  using enum l0op::AttentionLayout;
  if (layout == kBNSD) return {0, 1, 2, false};
  if (layout == kSBH) return {1, 2, 0, true};
  if (layout == kTND) return {-1, 1, 0, false};
  return {0, 2, 1, layout == kBSH};
}

// A cache's pages stand where batches would.
constexpr l0op::AttentionLayout LayoutOfPages(int rank) {
  return rank == 3 ? l0op::AttentionLayout::kBSH : l0op::AttentionLayout::kBNSD;
}

// A tensor's place among the call's addresses, and its strides whatever the layout. For the bias
// and the mask, an element is a key.
struct AttentionOperand {
  bool present() const { return slot >= 0; }

  int slot = -1;
  op::DataType dtype = op::DataType::kFloat32;
  int64_t batch = 0;
  int64_t head = 0;
  int64_t token = 0;
  int64_t element = 0;
};

// The lengths and operands of a call, whatever its layout.
struct AttentionProblem {
  // For a call of the family whose arguments these are.
  static AttentionProblem Of(const op::KernelCall& call, const AttentionCall& arguments);
  static AttentionProblem Of(const op::KernelCall& call, const TrainingAttentionCall& arguments);
  static AttentionProblem Of(const op::KernelCall& call, const AttentionGradCall& arguments);

  // The queries that share a head of keys are its rows: `group` heads of one token, then the next.
  int64_t rows() const { return queries * group; }
  bool drops() const { return draw.present(); }

  int64_t batches;
  int64_t kv_heads;
  int64_t group;
  int64_t queries;  // With spans, these two are the most that a batch may have.
  int64_t keys;
  int64_t tokens;  // The queries of all batches.
  int64_t key_size;
  int64_t value_size;
  float scale;
  l0op::AttentionWindow window;
  bool may_round;
  AttentionOperand query, key, value, bias, mask, out, lse, maxima, totals;
  AttentionOperand out_grad, query_grad, key_grad, value_grad;

  AttentionOperand spans;
  // The layout is kTND, so a batch has no rows but its span's. The bias, the mask and the draw
  // still count each batch's tokens from 0.
  bool ragged;

  // The block table, whose elements are pages. The key's and value's `batch` is a page's stride.
  AttentionOperand pages;
  int64_t page_size;
  int64_t page_count;
  uint32_t fault;

  // The seed and offset. The strides count Philox's blocks, which have a word for each of 4 keys.
  AttentionOperand draw;
  // A weight whose word is above this is dropped, and any other multiplied by `kept_factor`.
  uint32_t highest_kept;
  float kept_factor;
};

// Takes a call's tensors in order.
class AttentionReader {
 public:
  AttentionReader(const op::KernelCall& call, const AttentionCall& arguments)
      : call_(call),
        axes_(AxesOf(arguments.layout)),
        kv_axes_(arguments.has_pages ? AxesOf(LayoutOfPages(call.inputs[1].shape.size())) : axes_) {
    const int64_t packed_heads = kv_axes_.packed ? arguments.kv_heads : 1;
    const op::Shape& key_shape = call.inputs[1].shape;
    problem = {.kv_heads = arguments.kv_heads,
               .group = arguments.heads / arguments.kv_heads,
               .queries = arguments.most_queries,
               .keys = arguments.most_keys,
               .key_size = key_shape.back() / packed_heads,
               .value_size = call.inputs[2].shape.back() / packed_heads,
               .scale = static_cast<float>(arguments.scale),
               .window = arguments.window,
               .may_round = arguments.may_round,
               .ragged = axes_.batch < 0,
               .fault = arguments.fault};
    problem.query = LikeQueries();
    problem.key = LikeKeys();
    problem.value = LikeValues();
    if (arguments.has_bias) problem.bias = LikeScores();
    if (arguments.has_mask) problem.mask = LikeScores();
    problem.batches =
        arguments.has_spans ? call.inputs[slot_].shape[1] : call.inputs[0].shape[axes_.batch];
    problem.tokens = problem.ragged ? call.inputs[0].shape[0] : problem.batches * problem.queries;
    if (arguments.has_spans) problem.spans = {slot_++, op::DataType::kInt32};
    if (arguments.has_pages) {
      const op::Strides& strides = call.inputs[slot_].strides;
      problem.pages = {slot_++, op::DataType::kInt32, strides[0], 0, 0, strides[1]};
      problem.page_size = key_shape[kv_axes_.token];
      problem.page_count = key_shape[0];
    }
  }

  AttentionReader(const op::KernelCall& call, const TrainingAttentionCall& arguments)
      : AttentionReader(call, arguments.attention) {
    if (arguments.keep < 1) {
      const int64_t row = (problem.keys - 1) / 4 + 1;
      const int64_t head = problem.queries * row;
      problem.draw = {slot_++, op::DataType::kInt64, arguments.attention.heads * head, head, row};
      // A uniform float32 is a word's upper 24 bits.
      const auto kept_values = static_cast<uint64_t>(std::ceil(arguments.keep * 0x1p24));
      problem.highest_kept = static_cast<uint32_t>((kept_values << 8) - 1);
      problem.kept_factor = static_cast<float>(1 / arguments.keep);
    }
    problem.out = LikeResults();
    problem.maxima = LikeStatistics();
    problem.totals = LikeStatistics();
  }

  AttentionOperand LikeQueries() { return Next(axes_, problem.key_size); }
  AttentionOperand LikeResults() { return Next(axes_, problem.value_size); }
  AttentionOperand LikeKeys() { return Next(kv_axes_, problem.key_size); }
  AttentionOperand LikeValues() { return Next(kv_axes_, problem.value_size); }
  AttentionOperand LikeStatistics() { return problem.ragged ? Next(axes_, 0) : LikeScores(); }
  AttentionOperand LikeScores() { return Next(AxesOf(l0op::AttentionLayout::kBNSD), 0); }

  AttentionProblem problem;

 private:
  AttentionOperand Next(AttentionAxes axes, int64_t head_size) {
    const int64_t output = slot_ - std::ssize(call_.inputs);
    const op::KernelTensor& tensor = output < 0 ? call_.inputs[slot_] : call_.outputs[output];
    const int rank = axes.rank();
    const auto stride = [&](int full_axis) {
      const int axis = tensor.shape.size() - rank + full_axis;
      return axis < 0 || tensor.shape[axis] == 1 ? 0 : tensor.strides[axis];
    };
    return {slot_++,
            tensor.dtype,
            stride(axes.batch),
            stride(axes.head) * (axes.packed ? head_size : 1),
            stride(axes.token),
            stride(rank - 1)};
  }

  const op::KernelCall& call_;
  AttentionAxes axes_;
  AttentionAxes kv_axes_;
  int slot_ = 0;
};

inline AttentionProblem AttentionProblem::Of(const op::KernelCall& call,
                                             const AttentionCall& arguments) {
  AttentionReader reader(call, arguments);
  reader.problem.out = reader.LikeResults();
  if (call.outputs.size() > 1) reader.problem.lse = reader.LikeStatistics();
  return reader.problem;
}

inline AttentionProblem AttentionProblem::Of(const op::KernelCall& call,
                                             const TrainingAttentionCall& arguments) {
  return AttentionReader(call, arguments).problem;
}

inline AttentionProblem AttentionProblem::Of(const op::KernelCall& call,
                                             const AttentionGradCall& arguments) {
  AttentionReader reader(call, arguments.forward);
  reader.problem.out_grad = reader.LikeResults();
  reader.problem.query_grad = reader.LikeQueries();
  reader.problem.key_grad = reader.LikeKeys();
  reader.problem.value_grad = reader.LikeValues();
  return reader.problem;
}

}  // namespace opzero
