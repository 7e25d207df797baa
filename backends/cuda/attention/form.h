// Which attention calls cuDNN is given, and as which graph. This needs no device.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cuda/attention/graph.h"
#include "level0/attention_families.h"

namespace opzero::cuda::attention {

// The backward pass stores the gradient of every score, so it takes the heads a slice at a time.
inline constexpr int64_t kScoreBytesOfSlice = int64_t{512} << 20;

// The workspace starts with the word that says whether our own kernel must run too.
inline constexpr int64_t kDoubtBytes = 256;

struct LibraryForm {
  static constexpr int64_t kGiven = -1;

  // Fails with ACL_ERROR_FEATURE_UNSUPPORTED and the reason.
  static LibraryForm Of(const op::KernelCall& call, const AttentionProblem& problem,
                        int64_t score_bytes = kScoreBytesOfSlice);

  bool is_staged(Port port) const { return whole.has(port) && offsets[port] != kGiven; }

  AttentionGraph whole;
  // What one execution takes: some of the batches, or some of the heads of one.
  AttentionGraph slice;
  // Where each tensor lies in the workspace, unless it is the caller's.
  std::array<int64_t, kPorts> offsets;
  // What these take, with the doubt.
  int64_t staged_bytes = kDoubtBytes;
  // The call has hidden keys, blind rows or padding, so cuDNN's results must be checked.
  bool may_doubt = false;
};

// The caller's tensor for kQuery to kBias.
const AttentionOperand& OperandAt(const AttentionProblem& problem, Port port);

constexpr bool IsOfKeys(Port port) {
  return port == kKey || port == kValue || port == kKeyGrad || port == kValueGrad;
}

constexpr int64_t BytesOf(Element element) {
  return element == Element::kHalf || element == Element::kBrain ? 2 : 4;
}

Element ElementOf(op::DataType dtype);

}  // namespace opzero::cuda::attention
