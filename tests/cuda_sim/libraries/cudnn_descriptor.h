// A descriptor of cuDNN's graph API: the attributes that its type takes, and their values.
#pragma once

#include <cudnn_graph.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "tests/cuda_sim/libraries/call.h"

namespace opzero::cuda_sim::cudnn {

inline constexpr cudnnStatus_t kBad = CUDNN_STATUS_BAD_PARAM;

using Attribute = cudnnBackendAttributeName_t;

class Descriptor;
using DescriptorPtr = std::shared_ptr<Descriptor>;
using Descriptors = HandleTable<cudnnBackendDescriptor_t, DescriptorPtr>;

// The attributes of one of the three convolution operations.
struct ConvolutionAttributes {
  cudnnBackendDescriptorType_t type;
  Attribute alpha, beta, convolution, x, w, y;
};

// Null for any other type.
const ConvolutionAttributes* ConvolutionAttributesOf(cudnnBackendDescriptorType_t type);

// Refuses a handle that is not live.
const DescriptorPtr& Find(cudnnBackendDescriptor_t handle);

class Descriptor {
 public:
  // One of the three is used. Enums, booleans and addresses are integers.
  struct Value {
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<DescriptorPtr> children;
  };

  // Refuses a type that the stand-in lacks.
  explicit Descriptor(cudnnBackendDescriptorType_t type);
  // A finalized one, as the library makes for its results.
  Descriptor(cudnnBackendDescriptorType_t type, std::map<Attribute, Value> values)
      : type_(type), finalized_(true), values_(std::move(values)) {}

  cudnnBackendDescriptorType_t type() const { return type_; }
  bool finalized() const { return finalized_; }

  void Set(Attribute name, cudnnBackendAttributeType_t type, int64_t count, const void* elements);
  // `check` is called once no required attribute is missing, and may refuse too.
  void Finalize(absl::FunctionRef<void(const Descriptor&)> check);
  void NeedFinalized(cudnnBackendDescriptorType_t type) const;

  bool Has(Attribute name) const { return values_.contains(name); }
  const std::vector<int64_t>& Integers(Attribute name) const { return values_.at(name).integers; }
  int64_t Integer(Attribute name, int64_t unset = 0) const {
    return Has(name) ? Integers(name)[0] : unset;
  }
  double Real(Attribute name, double unset = 0) const {
    return Has(name) ? values_.at(name).reals[0] : unset;
  }
  const std::vector<DescriptorPtr>& Children(Attribute name) const {
    return values_.at(name).children;
  }
  const Descriptor& Child(Attribute name) const { return *Children(name)[0]; }

 private:
  cudnnBackendDescriptorType_t type_;
  bool finalized_ = false;
  std::map<Attribute, Value> values_;
};

}  // namespace opzero::cuda_sim::cudnn
