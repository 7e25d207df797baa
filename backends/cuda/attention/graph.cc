#include "backends/cuda/attention/graph.h"

#include <algorithm>
#include <bit>
#include <sstream>

#include "absl/strings/str_join.h"
#include "opdev/error.h"

namespace opzero::cuda::attention {
namespace {

using GraphWords = std::array<int64_t, sizeof(AttentionGraph) / sizeof(int64_t)>;

}  // namespace

AttentionGraph AttentionGraph::Parse(std::string_view text) {
  std::istringstream stream{std::string(text)};
  GraphWords words = {};
  for (int64_t& word : words) stream >> word;
  op::Require(!stream.fail(), "an attention graph has ", words.size(), " numbers");
  return std::bit_cast<AttentionGraph>(words);
}

std::string AttentionGraph::ToString() const {
  return absl::StrJoin(std::bit_cast<GraphWords>(*this), " ");
}

AttentionGraph AttentionGraph::WithoutLengths() const {
  AttentionGraph kind = *this;
  for (GraphTensor& tensor : kind.tensors) {
    tensor.shape = {0, tensor.shape[1], 0, tensor.shape[3]};
    tensor.strides = {};
  }
  kind.tensors[kBias].shape = {tensors[kBias].shape[0] > 1, tensors[kBias].shape[1]};
  if (has(kPages)) kind.tensors[kKey].shape[2] = tensors[kKey].shape[2];
  // A causal mask has one operation fewer than a shifted one.
  kind.before = std::min<int64_t>(before, 0);
  kind.after = std::min<int64_t>(after, 1);
  return kind;
}

}  // namespace opzero::cuda::attention
