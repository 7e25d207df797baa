#include "backends/cuda/attention/form.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "opdev/error.h"

namespace opzero::cuda::attention {
namespace {

constexpr int64_t kVectorElements = 8;
// Smaller heads would leave most of a tensor core's tile empty.
constexpr int64_t kSmallestHead = 32;
constexpr int64_t kLargestForwardHead = 256;
constexpr int64_t kLargestBackwardHead = 128;
constexpr int64_t kTileTokens = 128;
constexpr int64_t kCacheStep = 64;
// cuDNN picks other kernels for decoding with fewer.
constexpr int64_t kFewestPagedKeys = 512;
constexpr int64_t kMostElements = std::numeric_limits<int32_t>::max();
constexpr int64_t kMostInGrid = 65'535;
constexpr double kSpareBytes = int64_t{2} << 30;

void RefuseUnless(bool condition, const char* reason) {
  if (!condition) op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED, reason);
}

int64_t RoundedUp(int64_t n, int64_t step) { return (n + step - 1) / step * step; }

// 1, 2, 3, 4, 6, 8, 12 and so on, times `unit`.
int64_t BucketOf(int64_t count, int64_t unit = kTileTokens) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count)));
  return RoundedUp(count, std::max(unit, power / 2));
}

// Every offset must fit 32 bits, with room for the rest of a tile. Returns their bytes.
double CheckOperands(const op::KernelCall& call) {
  double bytes = 0;
  for (const auto* tensors : {&call.inputs, &call.outputs}) {
    for (const op::KernelTensor& tensor : *tensors) {
      double extent = 1;
      for (int axis = 0; axis < tensor.shape.size(); ++axis) {
        extent += static_cast<double>(tensor.shape[axis] - 1) * tensor.strides[axis];
      }
      RefuseUnless(2 * extent < kMostElements, "an operand is too large");
      bytes += extent * op::SizeOf(tensor.dtype);
    }
  }
  return bytes;
}

// Whether cuDNN can read this in place. If so, axes of length 1 get strides that it takes.
bool TakesInPlace(GraphTensor& tensor) {
  if (tensor.strides[3] != 1 || tensor.shape[3] % kVectorElements != 0) return false;
  int64_t extent = tensor.shape[3];
  for (const int axis : {2, 1, 0}) {
    const int64_t stride = tensor.strides[axis];
    if (tensor.shape[axis] == 1) continue;
    if (stride <= 0 || stride % kVectorElements != 0) return false;
    extent = std::max(extent, stride * tensor.shape[axis]);
  }
  for (const int axis : {2, 1, 0}) {
    if (tensor.shape[axis] == 1) tensor.strides[axis] = extent;
  }
  return true;
}

int64_t LargestDivisor(int64_t number, int64_t most) {
  int64_t divisor = std::clamp<int64_t>(most, 1, number);
  while (number % divisor != 0) --divisor;
  return divisor;
}

class FormBuilder {
 public:
  explicit FormBuilder(const AttentionProblem& problem)
      : p_(problem),
        is_backward_(problem.out_grad.present()),
        has_bias_(problem.bias.present() || problem.mask.present()) {
    form_.offsets.fill(LibraryForm::kGiven);
  }

  LibraryForm Build(const op::KernelCall& call, int64_t score_bytes) {
    CheckCall();
    workspace_limit_ = kSpareBytes + 4 * CheckOperands(call);
    ChooseLengths();
    ChooseWindow();
    AddHeads();
    if (has_bias_) AddBias();
    AddTables();
    form_.slice = form_.whole;
    if (is_backward_) ChooseSlice(score_bytes);
    return form_;
  }

 private:
  int64_t heads() const { return p_.kv_heads * p_.group; }

  void CheckCall() const {
    RefuseUnless(op::kHalfTypes.Contains(p_.query.dtype) && p_.may_round,
                 "the weights must stay in float32");
    RefuseUnless(!p_.drops(), "its dropout draws other numbers");
    RefuseUnless(p_.scale > 0, "the scale is not positive");
    const auto [smallest, largest] = std::minmax(p_.key_size, p_.value_size);
    RefuseUnless(smallest >= kSmallestHead &&
                     largest <= (is_backward_ ? kLargestBackwardHead : kLargestForwardHead),
                 "the heads are too small or too large");
    RefuseUnless(std::max(BucketOf(p_.batches, 1), heads()) <= kMostInGrid,
                 "there are too many heads");
    RefuseUnless(p_.keys > 1, "there is one key");
    // Any other cache may grow at every step, and a plan costs more than the step.
    const bool is_fixed =
        p_.ragged || p_.pages.present() || (p_.spans.present() && p_.keys % kCacheStep == 0);
    RefuseUnless(p_.queries > 1 || (is_fixed && !is_backward_),
                 "it would take a plan for each token");
    RefuseUnless(!p_.ragged || !has_bias_ || is_backward_, "packed batches have a bias");
    RefuseUnless(!p_.pages.present() ||
                     (std::has_single_bit(static_cast<uint64_t>(p_.page_size)) && p_.page_size > 1),
                 "the size of a page is no power of two");
  }

  // Lengths go in buckets wherever cuDNN will not read up to them, or reads our copy.
  void ChooseLengths() {
    batches_ = is_backward_ && p_.ragged ? BucketOf(p_.batches, 1) : p_.batches;
    queries_ = p_.queries > 1 && (is_backward_ || p_.ragged) ? BucketOf(p_.queries) : p_.queries;
    keys_ = is_backward_ || p_.ragged ? BucketOf(p_.keys) : p_.keys;
    if (p_.pages.present()) {
      keys_ = RoundedUp(BucketOf(std::max(p_.keys, kFewestPagedKeys)), p_.page_size);
    }
    pads_ = is_backward_ && (p_.spans.present() || queries_ != p_.queries || keys_ != p_.keys);
    // A score's gradient may overflow float16 where no result does.
    const bool may_overflow = is_backward_ && p_.query.dtype == op::DataType::kFloat16;
    form_.may_doubt = has_bias_ || pads_ || p_.spans.present() || may_overflow;
  }

  void ChooseWindow() {
    auto [before, after, from_end] = p_.window;
    const bool limits_before = before < (from_end ? p_.keys : p_.queries) - 1;
    const bool limits_after = after < (from_end ? p_.queries : p_.keys) - 1;
    if (!limits_before && !limits_after) return;
    RefuseUnless(limits_after && p_.queries > 1, "the window is not causal, or is for one query");
    const int64_t shift = p_.keys - p_.queries;
    form_.may_doubt |= after < shift || before < std::max<int64_t>(-shift, 0);
    // Then the bounds do not grow with the cache.
    if (!p_.spans.present() && !has_bias_ && shift > 0 && after >= shift) {
      before += shift;
      after -= shift;
      from_end = true;
    }
    RefuseUnless(after >= 0 && (before >= 0 || !limits_before), "the window is off the diagonal");
    RefuseUnless(!from_end || !has_bias_, "a window from the end has a bias");
    form_.whole.before = limits_before ? before : kUnbounded;
    form_.whole.after = after;
    form_.whole.diagonal = from_end ? Diagonal::kFromEnd : Diagonal::kFromStart;
  }

  // A dense tensor in the workspace, whose rows are `pitch` apart.
  void Stage(Port port, Element element, const Axes& shape, int64_t pitch) {
    const double elements = static_cast<double>(shape[0]) * shape[1] * shape[2] * pitch;
    RefuseUnless(elements < kMostElements &&
                     form_.staged_bytes + elements * BytesOf(element) < workspace_limit_,
                 "it would take too much workspace");
    form_.whole.tensors[port] = {
        element, shape, {shape[1] * shape[2] * pitch, shape[2] * pitch, pitch, 1}};
    form_.offsets[port] = form_.staged_bytes;
    form_.staged_bytes += RoundedUp(static_cast<int64_t>(elements) * BytesOf(element), kDoubtBytes);
  }

  void AddHeads() {
    for (int number = kQuery; number <= (is_backward_ ? kValueGrad : kOut); ++number) {
      const auto port = static_cast<Port>(number);
      const AttentionOperand& operand = OperandAt(p_, port);
      RefuseUnless(operand.dtype == p_.query.dtype, "one batch of keys serves all");
      const bool of_keys = IsOfKeys(port);
      const bool is_paged = of_keys && p_.pages.present();
      const bool is_packed = p_.ragged && !is_paged;
      const bool has_key_size =
          port == kQuery || port == kKey || port == kQueryGrad || port == kKeyGrad;
      const Axes shape = {is_paged ? p_.page_count : batches_, of_keys ? p_.kv_heads : heads(),
                          is_paged  ? p_.page_size
                          : of_keys ? keys_
                                    : queries_,
                          has_key_size ? p_.key_size : p_.value_size};
      GraphTensor& tensor = form_.whole.tensors[port];
      tensor = {ElementOf(operand.dtype),
                shape,
                {is_packed ? shape[2] * operand.token : operand.batch, operand.head, operand.token,
                 operand.element}};
      RefuseUnless(TakesInPlace(tensor), "its rows are not dense, distinct and aligned");
      if (pads_) {
        Stage(port, tensor.element, shape, shape[3]);
      } else if (is_packed) {
        RefuseUnless(operand.head * (shape[1] - 1) < operand.token, "packed heads lie apart");
        tensor.strides[1] = shape[1] > 1 ? operand.head : shape[3];
        tensor.strides[2] = operand.token;
        Stage(static_cast<Port>(kQueryOffsets + port), Element::kInt32, {p_.batches + 1, 1, 1, 1},
              1);
      }
    }
  }

  // cuDNN documents a broadcast only over batches and heads.
  void AddBias() {
    const AttentionOperand& bias = p_.bias;
    RefuseUnless(!p_.ragged || p_.mask.batch == 0, "packed batches have masks of their own");
    const Axes shape = {bias.batch != 0 || p_.mask.batch != 0 ? p_.batches : 1,
                        bias.head != 0 || p_.mask.head != 0 ? heads() : 1, queries_, keys_};
    const bool has_own_dtype = bias.present() && bias.dtype != p_.query.dtype;
    GraphTensor& tensor = form_.whole.tensors[kBias];
    tensor = {has_own_dtype ? Element::kSingle : ElementOf(p_.query.dtype),
              shape,
              {bias.batch, bias.head, bias.token, bias.element}};
    if (!p_.mask.present() && tensor.element == ElementOf(bias.dtype) && keys_ == p_.keys &&
        TakesInPlace(tensor)) {
      return;
    }
    Stage(kBias, tensor.element, shape, RoundedUp(keys_, kVectorElements));
  }

  void AddTables() {
    const Axes rows = {batches_, heads(), queries_, 1};
    if (is_backward_) {
      Stage(kLse, Element::kSingle, rows, 1);
    } else if (form_.may_doubt || p_.lse.present() || p_.maxima.present()) {
      for (const Port port : {kMaxima, kTotals}) Stage(port, Element::kSingle, rows, 1);
    }
    if (pads_ || p_.spans.present()) {
      for (const Port port : {kQueryCounts, kKeyCounts}) {
        Stage(port, Element::kInt32, {batches_, 1, 1, 1}, 1);
      }
    }
    if (p_.pages.present()) {
      Stage(kPages, Element::kInt32, {p_.batches, 1, keys_ / p_.page_size, 1}, 1);
    }
  }

  void ChooseSlice(int64_t score_bytes) {
    const double bytes_of_kv_head = 2.0 * p_.group * queries_ * keys_;
    RefuseUnless(bytes_of_kv_head <= kSpareBytes, "the scores of one head of keys are too many");
    const int64_t most = score_bytes / static_cast<int64_t>(bytes_of_kv_head);
    const int64_t kv_heads = LargestDivisor(p_.kv_heads, most);
    const int64_t batches = LargestDivisor(batches_, most / p_.kv_heads);
    for (GraphTensor& tensor : form_.slice.tensors) {
      if (tensor.shape[0] > 1) tensor.shape[0] = batches;
      if (tensor.shape[1] > 1) tensor.shape[1] = tensor.shape[1] / p_.kv_heads * kv_heads;
    }
  }

  const AttentionProblem& p_;
  bool is_backward_;
  bool has_bias_;
  bool pads_ = false;  // The heads are copied to the workspace, and padded.
  int64_t batches_ = 0;
  int64_t queries_ = 0;
  int64_t keys_ = 0;
  double workspace_limit_ = 0;
  LibraryForm form_;
};

}  // namespace

LibraryForm LibraryForm::Of(const op::KernelCall& call, const AttentionProblem& problem,
                            int64_t score_bytes) {
  return FormBuilder(problem).Build(call, score_bytes);
}

const AttentionOperand& OperandAt(const AttentionProblem& problem, Port port) {
  const std::array operands = {&problem.query,    &problem.key,        &problem.value,
                               &problem.out,      &problem.out_grad,   &problem.query_grad,
                               &problem.key_grad, &problem.value_grad, &problem.bias};
  return *operands.at(port);
}

Element ElementOf(op::DataType dtype) {
  if (dtype == op::DataType::kFloat16) return Element::kHalf;
  return dtype == op::DataType::kBFloat16 ? Element::kBrain : Element::kSingle;
}

}  // namespace opzero::cuda::attention
