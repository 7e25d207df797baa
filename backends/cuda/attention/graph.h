// One attention as cuDNN is asked for it: plain numbers, so that it can be compared and printed.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace opzero::cuda::attention {

// A graph's tensors. Their axes are batch, head, token and element.
enum Port : uint8_t {
  kQuery,
  kKey,
  kValue,
  kOut,
  kOutGrad,
  kQueryGrad,
  kKeyGrad,
  kValueGrad,
  kBias,
  kMaxima,
  kTotals,
  kLse,
  kQueryCounts,
  kKeyCounts,
  kPages,
  // Where each batch of the first four starts, if they are packed.
  kQueryOffsets,
  kKeyOffsets,
  kValueOffsets,
  kOutOffsets,
  kPorts,
};

enum class Element : int64_t { kAbsent, kHalf, kBrain, kSingle, kInt32 };

using Axes = std::array<int64_t, 4>;

struct GraphTensor {
  bool present() const { return element != Element::kAbsent; }
  auto operator<=>(const GraphTensor&) const = default;

  Element element = Element::kAbsent;
  Axes shape = {};
  Axes strides = {};
};

inline constexpr int64_t kUnbounded = -1;

enum class Diagonal : int64_t { kFromStart, kFromEnd };

struct AttentionGraph {
  // The inverse of ToString.
  static AttentionGraph Parse(std::string_view text);
  std::string ToString() const;

  bool has(Port port) const { return tensors[port].present(); }
  bool is_backward() const { return has(kOutGrad); }
  // What the graphs that may share compiled kernels have in common.
  AttentionGraph WithoutLengths() const;
  auto operator<=>(const AttentionGraph&) const = default;

  std::array<GraphTensor, kPorts> tensors;
  // How many keys a query sees on either side of the diagonal.
  int64_t before = kUnbounded;
  int64_t after = kUnbounded;
  Diagonal diagonal = Diagonal::kFromStart;
};

// Starts the line of the debug log that has a planned graph.
inline constexpr std::string_view kGraphInLog = "cuDNN takes the attention graph ";

}  // namespace opzero::cuda::attention
