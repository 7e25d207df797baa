// The only file that includes cudnn-frontend, which compiles slowly.
#include "backends/cuda/attention/plan.h"

#include <cudnn_frontend.h>

#include <map>
#include <utility>
#include <vector>

#include "opdev/error.h"

namespace opzero::cuda::attention {
namespace {

namespace fe = cudnn_frontend;
using FrontendTensor = std::shared_ptr<fe::graph::Tensor_attributes>;

constexpr int64_t UidOf(int port) { return port + 1; }
constexpr int64_t kScaleUid = UidOf(kPorts);

void RefuseIfBad(fe::error_t error) {
  if (error.is_bad()) op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED, error.get_message());
}

fe::DataType_t FrontendType(Element element) {
  switch (element) {
    case Element::kHalf:
      return fe::DataType_t::HALF;
    case Element::kBrain:
      return fe::DataType_t::BFLOAT16;
    case Element::kInt32:
      return fe::DataType_t::INT32;
    default:
      return fe::DataType_t::FLOAT;
  }
}

class GraphWriter {
 public:
  GraphWriter(const AttentionGraph& graph, fe::graph::Graph& target)
      : graph_(graph), target_(target) {}

  void WriteForward() {
    auto attributes = Common<fe::graph::SDPA_attributes>();
    attributes.set_generate_stats(false);
    if (graph_.has(kMaxima)) {
      attributes.set_logit_max(Output(kMaxima, Input(kMaxima)));
      attributes.set_score_sum_exp(Output(kTotals, Input(kTotals)));
    }
    if (graph_.has(kPages)) {
      attributes.set_paged_attention_k_table(Input(kPages));
      attributes.set_paged_attention_v_table(Input(kPages));
      attributes.set_paged_attention_max_seq_len_kv(
          static_cast<int>(graph_.tensors[kPages].shape[2] * graph_.tensors[kKey].shape[2]));
    }
    Output(kOut, target_.sdpa(Input(kQuery), Input(kKey), Input(kValue), attributes)[0]);
  }

  void WriteBackward() {
    auto attributes = Common<fe::graph::SDPA_backward_attributes>();
    attributes.set_deterministic_algorithm(true);
    const auto [query, key, value] =
        target_.sdpa_backward(Input(kQuery), Input(kKey), Input(kValue), Input(kOut),
                              Input(kOutGrad), Input(kLse), attributes);
    Output(kQueryGrad, query);
    Output(kKeyGrad, key);
    Output(kValueGrad, value);
  }

 private:
  template <typename Attributes>
  Attributes Common() {
    Attributes attributes;
    attributes.set_attn_scale(target_.tensor(fe::graph::Tensor_attributes()
                                                 .set_uid(kScaleUid)
                                                 .set_dim({1, 1, 1, 1})
                                                 .set_stride({1, 1, 1, 1})
                                                 .set_data_type(fe::DataType_t::FLOAT)
                                                 .set_is_pass_by_value(true)));
    if (graph_.has(kBias)) attributes.set_bias(Input(kBias));
    if (graph_.has(kQueryCounts)) {
      attributes.set_padding_mask(true);
      attributes.set_seq_len_q(Input(kQueryCounts));
      attributes.set_seq_len_kv(Input(kKeyCounts));
    }
    if (graph_.diagonal == Diagonal::kFromEnd) {
      attributes.set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT);
    }
    // Its left bound counts the key on the diagonal too.
    if (graph_.before != kUnbounded) {
      attributes.set_diagonal_band_left_bound(static_cast<int>(graph_.before + 1));
    }
    if (graph_.after != kUnbounded) {
      attributes.set_diagonal_band_right_bound(static_cast<int>(graph_.after));
    }
    return attributes;
  }

  void Describe(Port port, fe::graph::Tensor_attributes& tensor) const {
    const auto& [element, shape, strides] = graph_.tensors[port];
    tensor.set_uid(UidOf(port))
        .set_data_type(FrontendType(element))
        .set_dim({shape.begin(), shape.end()})
        .set_stride({strides.begin(), strides.end()});
    // A slice of the batches may start anywhere.
    if (port == kQueryCounts || port == kKeyCounts) tensor.set_alignment(sizeof(int32_t));
  }

  const FrontendTensor& Plain(Port port) {
    if (made_[port] == nullptr) {
      fe::graph::Tensor_attributes tensor;
      Describe(port, tensor);
      made_[port] = target_.tensor(tensor);
    }
    return made_[port];
  }

  FrontendTensor WithOffsets(Port port, const FrontendTensor& tensor) {
    if (port > kOut) return tensor;
    const auto offsets = static_cast<Port>(kQueryOffsets + port);
    if (graph_.has(offsets)) tensor->set_ragged_offset(Plain(offsets));
    return tensor;
  }

  FrontendTensor Input(Port port) { return WithOffsets(port, Plain(port)); }

  FrontendTensor Output(Port port, const FrontendTensor& tensor) {
    Describe(port, tensor->set_output(true));
    return WithOffsets(port, tensor);
  }

  const AttentionGraph& graph_;
  fe::graph::Graph& target_;
  std::array<FrontendTensor, kPorts> made_;
};

class FrontendPlan final : public AttentionPlan {
 public:
  // `kernels` is null for a graph that cannot share any.
  FrontendPlan(const AttentionGraph& graph, const PlanningTarget& target,
               const std::shared_ptr<fe::KernelCache>& kernels) {
    graph_.set_io_data_type(FrontendType(graph.tensors[kQuery].element))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT)
        .set_sm_version(target.architecture);
    if (kernels != nullptr) graph_.set_dynamic_shape_enabled(true).set_kernel_cache(kernels);
    if (target.handle == nullptr) {
      auto device = std::make_shared<fe::DeviceProperties>();
      RefuseIfBad(device->deserialize({target.description.begin(), target.description.end()}));
      graph_.set_device_properties(device);
    }
    GraphWriter writer(graph, graph_);
    graph.is_backward() ? writer.WriteBackward() : writer.WriteForward();
    RefuseIfBad(graph_.validate());
    RefuseIfBad(graph_.build_operation_graph(target.handle));
    RefuseIfBad(graph_.create_execution_plans({fe::HeurMode_t::A}));
    graph_.deselect_numeric_notes(
        {fe::NumericalNote_t::NONDETERMINISTIC, fe::NumericalNote_t::REDUCED_PRECISION_REDUCTION});
    RefuseIfBad(graph_.build_plans());
    RefuseIfBad(graph_.get_workspace_size(workspace_size_));
    uids_ = graph_.get_variant_pack_uids_sorted();
  }

  uint64_t workspace_size() const override { return workspace_size_; }

  void Execute(cudnnHandle_t handle, const PortAddresses& addresses, float scale,
               void* workspace) const override {
    std::array<void*, kPorts + 1> sorted = {};
    for (size_t i = 0; i < uids_.size(); ++i) {
      sorted.at(i) = uids_[i] == kScaleUid ? &scale : addresses.at(uids_[i] - UidOf(0));
    }
    fe::error_t error =
        graph_.execute(handle, sorted.data(), static_cast<int>(uids_.size()), workspace);
    if (error.is_bad()) {
      op::FailWith(ACL_ERROR_RT_FAILURE, "cuDNN's attention: ", error.get_message());
    }
  }

 private:
  fe::graph::Graph graph_;
  int64_t workspace_size_ = 0;
  std::vector<int64_t> uids_;
};

class FrontendPlanner final : public AttentionPlanner {
 public:
  explicit FrontendPlanner(PlanningTarget target) : target_(std::move(target)) {}

  std::unique_ptr<AttentionPlan> Plan(const AttentionGraph& graph) override {
    try {
      return std::make_unique<FrontendPlan>(graph, target_, KernelsFor(graph));
    } catch (const fe::cudnnException& error) {
      op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED, error.what());
    }
  }

 private:
  // cuDNN 9.19's backward engines refuse dynamic shapes.
  std::shared_ptr<fe::KernelCache> KernelsFor(const AttentionGraph& graph) {
    if (graph.is_backward()) return nullptr;
    std::shared_ptr<fe::KernelCache>& kernels = kernels_[graph.WithoutLengths()];
    if (kernels == nullptr || !kernels->is_finalized()) {
      kernels = std::make_shared<fe::KernelCache>();
    }
    return kernels;
  }

  PlanningTarget target_;
  std::map<AttentionGraph, std::shared_ptr<fe::KernelCache>> kernels_;
};

}  // namespace

std::unique_ptr<AttentionPlanner> AttentionPlanner::For(const PlanningTarget& target) {
  return std::make_unique<FrontendPlanner>(target);
}

}  // namespace opzero::cuda::attention
