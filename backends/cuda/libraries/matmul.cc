// The matmul family, on cuBLASLt.
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "backends/cuda/libraries/library_product.h"
#include "backends/cuda/libraries/own_kernel.h"
#include "backends/cuda/libraries/split_product.h"
#include "opdev/backend/registry.h"

namespace opzero::cuda::libraries {
namespace {

// Gives the operands the dtypes and strides that cuBLASLt needs.
void Adapt(LibraryCall& call, op::DataType factors) {
  const op::DataType result = ResultType(factors, call.outputs[0].dtype);
  const auto replace = [&](size_t slot, op::DataType dtype) {
    op::KernelTensor& tensor = OperandAt(call, slot);
    tensor = {dtype, tensor.shape, op::DenseStrides(tensor.shape)};
  };
  const auto is_pitched = [](const op::KernelTensor& tensor) {
    const int rank = tensor.shape.size();
    return IsPitched({.row = tensor.strides[rank - 2], .column = tensor.strides.back()},
                     tensor.shape[rank - 2], tensor.shape.back());
  };
  for (const size_t slot : {size_t{0}, size_t{1}, call.inputs.size()}) {
    const op::DataType dtype = slot < kFactors ? factors : result;
    const op::KernelTensor& tensor = OperandAt(call, slot);
    if (tensor.dtype != dtype || !is_pitched(tensor)) replace(slot, dtype);
  }
  // A bias is small, so a copy costs less than another pass over the result. It is never narrowed.
  for (size_t slot = kFactors; slot < call.inputs.size(); ++slot) {
    const op::KernelTensor& tensor = call.inputs[slot];
    const bool is_bias = op::NumElements(tensor.shape) == tensor.shape.back();
    if (is_bias && (tensor.dtype == result ? SteppedStrides(tensor).back() > 1
                                           : result == op::DataType::kFloat32)) {
      replace(slot, result);
    }
  }
}

// Whether 16-bit weights that meet float32 would have to be copied.
bool CopiesWeights(const LibraryCall& before, const LibraryCall& after) {
  if (before.inputs[0].dtype == before.inputs[1].dtype) return false;
  const size_t slot = before.inputs[0].dtype == op::DataType::kFloat32 ? 1 : 0;
  return before.inputs[slot].strides != after.inputs[slot].strides;
}

// Reading the weights is all the work of one or two rows, so rounding those would only add a
// launch.
bool IsWorthRounding(const LibraryCall& call) {
  constexpr int64_t kLeastRows = 3;
  const ContractionCall contraction = ContractionOf(ProductOf(call));
  return !HasFewRows(contraction) || contraction.parameter.rows.count >= kLeastRows;
}

class MatMulFamily final : public LibraryFamily {
 public:
  // A call that is left as it came, with any actions, is split or goes to a kernel of our own.
  std::string Fit(LibraryCall& call) const override {
    if (!MatchActions(call)) return kOnlyActions;
    const std::optional<op::DataType> factors =
        CommonType(call, ArgumentsOf<MatMulCall>(call).math_mode);
    if (!factors || !IsWorthRounding(call)) return {};
    LibraryCall adapted = call;
    Adapt(adapted, *factors);
    const Product product = ProductOf(adapted);
    if (CopiesWeights(call, adapted) || TakesManySmallCalls(product)) return {};
    const std::string refusal = LibraryRefusal(adapted);
    if (refusal.empty()) call = std::move(adapted);
    return product.steps.empty() ? "" : refusal;
  }

  std::unique_ptr<BoundKernel> Bind(const LibraryCall& call) const override {
    const Product product = ProductOf(call);
    if (!TakesManySmallCalls(product)) {
      std::unique_ptr<BoundKernel> kernel =
          product.a.dtype == product.b.dtype ? BindLibraryProduct(call) : BindSplitProduct(product);
      if (kernel != nullptr) return kernel;
    }
    return std::make_unique<OwnKernel>(ContractionOf(product));
  }
};

const bool kMatMulRegistered =
    RegisterKernelFamily(MatMulCall::kName, "cuda", std::make_unique<MatMulFamily>());

}  // namespace
}  // namespace opzero::cuda::libraries
