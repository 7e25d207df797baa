#include "tests/cuda_sim/libraries/cudnn_descriptor.h"

#include <algorithm>
#include <array>
#include <limits>

namespace opzero::cuda_sim::cudnn {
namespace {

constexpr std::array<ConvolutionAttributes, 3> kConvolutions = {{
#define OPZ_PASS(TYPE, PREFIX, X, W, Y)                     \
  {CUDNN_BACKEND_OPERATION_CONVOLUTION_##TYPE##_DESCRIPTOR, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_ALPHA,       \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_BETA,        \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_CONV_DESC,   \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_##X,         \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_##W,         \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##PREFIX##_##Y}
    OPZ_PASS(FORWARD, FORWARD, X, W, Y),
    OPZ_PASS(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    OPZ_PASS(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
#undef OPZ_PASS
}};

enum Presence : uint8_t { kOptional, kRequired };

constexpr int64_t kMany = std::numeric_limits<int64_t>::max();

struct Rule {
  Attribute name;
  // CUDNN_TYPE_DOUBLE also admits CUDNN_TYPE_FLOAT.
  cudnnBackendAttributeType_t type;
  Presence presence = kRequired;
  int64_t max_count = 1;
  // What a CUDNN_TYPE_BACKEND_DESCRIPTOR is. In a graph, any operation will do.
  cudnnBackendDescriptorType_t child{};
};

Rule ChildRule(Attribute name, cudnnBackendDescriptorType_t child, Presence presence = kRequired) {
  return {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, presence, 1, child};
}

// What NVIDIA's reference calls required is required, although cuDNN 9.19 has defaults for some.
std::vector<Rule> RulesOf(cudnnBackendDescriptorType_t type) {
  constexpr auto kTensor = CUDNN_BACKEND_TENSOR_DESCRIPTOR;
  constexpr auto kDevice = CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR;
  constexpr auto kGraph = CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR;
  if (const ConvolutionAttributes* names = ConvolutionAttributesOf(type)) {
    return {{names->alpha, CUDNN_TYPE_DOUBLE},
            {names->beta, CUDNN_TYPE_DOUBLE},
            ChildRule(names->convolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
            ChildRule(names->x, kTensor),
            ChildRule(names->w, kTensor),
            ChildRule(names->y, kTensor)};
  }
  switch (type) {
    case kTensor:
      return {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, kRequired, CUDNN_DIM_MAX},
              {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, kRequired, CUDNN_DIM_MAX},
              {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, kOptional},
              {CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, kOptional},
              ChildRule(CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC, kTensor, kOptional)};
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, kRequired, CUDNN_DIM_MAX},
              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, kRequired, CUDNN_DIM_MAX},
              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, kRequired, CUDNN_DIM_MAX},
              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, kRequired, CUDNN_DIM_MAX}};
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR:
      return {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE},
              {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, kOptional},
              {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, kOptional},
              {CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, CUDNN_TYPE_DOUBLE, kOptional},
              {CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, kOptional},
              {CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, CUDNN_TYPE_DOUBLE, kOptional}};
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR,
                        CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
              ChildRule(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, kTensor, kOptional),
              ChildRule(CUDNN_ATTR_OPERATION_POINTWISE_TDESC, kTensor, kOptional),
              ChildRule(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, kTensor),
              {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_DOUBLE, kOptional},
              {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_DOUBLE, kOptional}};
    case CUDNN_BACKEND_MATMUL_DESCRIPTOR:
      return {{CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_MATMUL_PADDING_VALUE, CUDNN_TYPE_DOUBLE, kOptional}};
    case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_OPERATION_MATMUL_DESC, CUDNN_BACKEND_MATMUL_DESCRIPTOR),
              ChildRule(CUDNN_ATTR_OPERATION_MATMUL_ADESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_MATMUL_BDESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_MATMUL_CDESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, kTensor, kOptional),
              ChildRule(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, kTensor, kOptional),
              ChildRule(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, kTensor, kOptional)};
    case CUDNN_BACKEND_REDUCTION_DESCRIPTOR:
      return {{CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE},
              {CUDNN_ATTR_REDUCTION_IS_DETERMINISTIC, CUDNN_TYPE_BOOLEAN, kOptional}};
    case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_OPERATION_REDUCTION_DESC, CUDNN_BACKEND_REDUCTION_DESCRIPTOR),
              ChildRule(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, kTensor)};
    case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, kTensor)};
    case CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_CONTAINER_DESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_PAGE_TABLE_DESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_SEQUENCE_DESC, kTensor),
              ChildRule(CUDNN_ATTR_OPERATION_PAGED_CACHE_LOAD_YDESC, kTensor)};
    case CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH, kGraph)};
    // Only ever made as room for an answer, since the engines have no knobs.
    case CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR:
      return {{CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64}};
    case kGraph:
      return {{CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, kRequired, kMany,
               CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR},
              {CUDNN_ATTR_OPERATIONGRAPH_IS_DYNAMIC_SHAPE_ENABLED, CUDNN_TYPE_BOOLEAN, kOptional},
              {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, kOptional}};
    case kDevice:
      return {{CUDNN_ATTR_DEVICEPROP_DEVICE_ID, CUDNN_TYPE_INT32, kOptional},
              {CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, kOptional}};
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kGraph),
              {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
              ChildRule(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, kDevice, kOptional)};
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, kGraph),
              {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64},
              ChildRule(CUDNN_ATTR_ENGINE_DEVICEPROP, kDevice, kOptional)};
    case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
      return {ChildRule(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)};
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return {
          ChildRule(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR),
          {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, kOptional},
          ChildRule(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR,
                    kOptional),
          ChildRule(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, kDevice, kOptional)};
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      return {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kRequired, kMany},
              {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, kRequired, kMany},
              {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, kOptional}};
    default:
      return {};
  }
}

bool IsOperation(cudnnBackendDescriptorType_t type) {
  return ConvolutionAttributesOf(type) != nullptr ||
         type == CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR ||
         type == CUDNN_BACKEND_OPERATION_PAGED_CACHE_LOAD_DESCRIPTOR;
}

template <typename Element, typename Stored>
void Append(std::vector<Stored>& values, const void* elements, int64_t count) {
  const auto* first = static_cast<const Element*>(elements);
  values.insert(values.end(), first, first + count);
}

}  // namespace

const ConvolutionAttributes* ConvolutionAttributesOf(cudnnBackendDescriptorType_t type) {
  const auto* found = std::ranges::find(kConvolutions, type, &ConvolutionAttributes::type);
  return found != kConvolutions.end() ? found : nullptr;
}

const DescriptorPtr& Find(cudnnBackendDescriptor_t handle) {
  Need(Global<Descriptors>().Holds(handle), CUDNN_STATUS_BAD_PARAM,
       "the descriptor was destroyed or never created");
  return Global<Descriptors>().Get(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : type_(type) {
  Need(!RulesOf(type).empty(), CUDNN_STATUS_NOT_SUPPORTED, "the simulator lacks descriptor type ",
       type);
}

void Descriptor::Set(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                     const void* elements) {
  Need(!finalized_, CUDNN_STATUS_BAD_PARAM, "a finalized descriptor cannot change");
  const std::vector<Rule> rules = RulesOf(type_);
  const auto rule = std::ranges::find(rules, name, &Rule::name);
  Need(rule != rules.end(), CUDNN_STATUS_BAD_PARAM, "the simulator knows no attribute ", name,
       " to set in descriptor type ", type_);
  Need(type == rule->type || (type == CUDNN_TYPE_FLOAT && rule->type == CUDNN_TYPE_DOUBLE),
       CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "attribute ", name, " has type ", rule->type,
       ", not ", type);
  Need(count >= 1 && count <= rule->max_count, CUDNN_STATUS_BAD_PARAM, "attribute ", name,
       " cannot have ", count, " elements");
  Need(elements != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "the elements are null");
  Value value;
  switch (type) {
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
      for (int64_t i = 0; i < count; ++i) {
        const DescriptorPtr& child =
            Find(static_cast<const cudnnBackendDescriptor_t*>(elements)[i]);
        const bool is_operation =
            name == CUDNN_ATTR_OPERATIONGRAPH_OPS && IsOperation(child->type());
        child->NeedFinalized(is_operation ? child->type() : rule->child);
        value.children.push_back(child);
      }
      break;
    case CUDNN_TYPE_FLOAT:
      Append<float>(value.reals, elements, count);
      break;
    case CUDNN_TYPE_DOUBLE:
      Append<double>(value.reals, elements, count);
      break;
    case CUDNN_TYPE_BOOLEAN:
      Append<bool>(value.integers, elements, count);
      break;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
      Append<int64_t>(value.integers, elements, count);
      break;
    default:
      Append<int32_t>(value.integers, elements, count);
  }
  values_[name] = std::move(value);
}

void Descriptor::Finalize(absl::FunctionRef<void(const Descriptor&)> check) {
  Need(!finalized_, CUDNN_STATUS_BAD_PARAM, "the descriptor is already finalized");
  for (const Rule& rule : RulesOf(type_)) {
    Need(rule.presence == kOptional || Has(rule.name), CUDNN_STATUS_BAD_PARAM, "attribute ",
         rule.name, " is required");
  }
  check(*this);
  finalized_ = true;
}

void Descriptor::NeedFinalized(cudnnBackendDescriptorType_t type) const {
  Need(type_ == type, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE, "the descriptor has type ", type_,
       ", not ", type);
  Need(finalized_, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, "a descriptor of type ", type_,
       " is not finalized");
}

}  // namespace opzero::cuda_sim::cudnn
