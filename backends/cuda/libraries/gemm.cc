#include "backends/cuda/libraries/gemm.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "opdev/error.h"

namespace opzero::cuda::libraries {
namespace {

void RefuseUnless(bool condition, const char* reason) {
  if (!condition) op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED, "cuBLASLt ", reason);
}

cudaDataType CudaType(op::DataType dtype) {
  if (dtype == op::DataType::kFloat32) return CUDA_R_32F;
  if (dtype == op::DataType::kInt8) return CUDA_R_8I;
  if (dtype == op::DataType::kInt32) return CUDA_R_32I;
  return dtype == op::DataType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
}

cublasComputeType_t ComputeTypeFor(op::DataType factors, MathMode math_mode) {
  if (factors == op::DataType::kInt8) return CUBLAS_COMPUTE_32I;
  return factors == op::DataType::kFloat32 && AllowsTf32(math_mode) ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                    : CUBLAS_COMPUTE_32F;
}

// T must be the type that cublasLt.h gives for the attribute.
template <typename T>
void Set(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name, T value) {
  CheckCublas(cublasLtMatrixLayoutSetAttribute(layout, name, &value, sizeof value),
              "cublasLtMatrixLayoutSetAttribute");
}

template <typename T>
void Set(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name, T value) {
  CheckCublas(
      cublasLtMatmulDescSetAttribute(operation, name, static_cast<const void*>(&value), sizeof(T)),
      "cublasLtMatmulDescSetAttribute");
}

template <typename T>
void Set(cublasLtMatmulPreference_t preference, cublasLtMatmulPreferenceAttributes_t name,
         T value) {
  CheckCublas(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value),
              "cublasLtMatmulPreferenceSetAttribute");
}

}  // namespace

void CheckCublas(cublasStatus_t status, std::string_view call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  aclError ours = ACL_ERROR_RT_FAILURE;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) ours = ACL_ERROR_RT_MEMORY_ALLOCATION;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
      status == CUBLAS_STATUS_ARCH_MISMATCH) {
    ours = ACL_ERROR_FEATURE_UNSUPPORTED;
  }
  op::FailWith(ours, call, ": ", cublasLtGetStatusString(status));
}

Gemm::Gemm(cublasLtHandle_t handle, const Product& product, int64_t batches, MathMode math_mode,
           Alignment alignment, uint64_t workspace_limit)
    : handle_(handle),
      batches_(batches),
      alignment_(alignment),
      compute_type_(ComputeTypeFor(product.a.dtype, math_mode)),
      a_(Describe(product.b, product.depth, product.columns)),
      b_(Describe(product.a, product.rows, product.depth)),
      d_(Describe(product.out, product.rows, product.columns)) {
  RefuseUnless(d_.operation == CUBLAS_OP_N, "cannot write a transposed result");
  if (is_integer()) {
    RefuseUnlessInWords(product);
  } else {
    RefuseUnless(ResultType(product.a.dtype, product.out.dtype) == product.out.dtype,
                 "cannot write a result of this dtype");
  }
  TakeEpilogue(product);
  // Its heuristic has been seen to offer a kernel that faults on a misaligned bias.
  RefuseUnless(!bias_slot_ || alignment == Alignment::kFull, "needs an aligned bias");
  ChooseAlgorithm(workspace_limit);
}

// A row-major matrix is its own transpose in column-major order, which is what the swap needs.
Gemm::Matrix Gemm::Describe(const MatrixStack& matrices, int64_t rows, int64_t columns) const {
  cublasOperation_t operation = CUBLAS_OP_N;
  std::optional<int64_t> pitch = RowPitch(rows, columns, matrices.row, matrices.column);
  if (!pitch) {
    operation = CUBLAS_OP_T;
    std::swap(rows, columns);
    pitch = RowPitch(rows, columns, matrices.column, matrices.row);
  }
  RefuseUnless(pitch.has_value(), "needs contiguous rows or columns");
  RefuseUnless(std::max(rows, *pitch) <= std::numeric_limits<int32_t>::max(),
               "needs sizes below 2^31");
  cublasLtMatrixLayout_t layout = nullptr;
  CheckCublas(cublasLtMatrixLayoutCreate(&layout, CudaType(matrices.dtype), columns, rows, *pitch),
              "cublasLtMatrixLayoutCreate");
  // Nothing says that the heuristic allows for the step from one batch to the next.
  const int64_t step = matrices.batch.back() * static_cast<int64_t>(op::SizeOf(matrices.dtype));
  const auto alignment = static_cast<uint32_t>(std::gcd(BytesOf(alignment_, matrices.dtype), step));
  Matrix matrix = {matrices.slot, operation, *pitch, alignment, {layout, {}}};
  Set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batches_);
  Set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch.back());
  return matrix;
}

// The documented rules for int8 in the ordinary orders.
void Gemm::RefuseUnlessInWords(const Product& product) const {
  constexpr int kWord = 4;
  RefuseUnless(a_.operation == CUBLAS_OP_T && b_.operation == CUBLAS_OP_N,
               "needs int8 that is contiguous along the summed axis");
  RefuseUnless(product.columns % kWord == 0 && product.depth % kWord == 0,
               "needs int8's columns and depth in fours");
  for (const Matrix* matrix : {&a_, &b_, &d_}) {
    RefuseUnless(matrix->pitch % kWord == 0 && matrix->alignment >= kWord,
                 "needs int8's pitches and addresses in fours");
  }
}

// It has product + addend + bias. Its header defines its ReLU as max(x, 0), which may drop NaN.
void Gemm::TakeEpilogue(const Product& product) {
  auto extra = product.extras.begin();
  for (const Action step : product.steps) {
    RefuseUnless(step != Action::kRelu, "does not promise that its ReLU keeps NaN");
    RefuseUnless(step != Action::kMultiply, "has no multiplication in its epilogue");
    const MatrixStack& term = *extra++;
    RefuseUnless(term.dtype == product.out.dtype, "adds only the result's dtype");
    if (!bias_slot_ && term.row == 0 && term.batch.back() == 0 &&
        RowPitch(1, product.columns, 0, term.column)) {
      bias_slot_ = term.slot;
      continue;
    }
    RefuseUnless(!addend_ && RowPitch(product.rows, product.columns, term.row, term.column),
                 "adds only one row and one matrix, both laid out like the result");
    addend_ = Describe(term, product.rows, product.columns);
  }
}

void Gemm::DescribeOperation(cublasLtMatmulDescOpaque_t& operation, const void* bias) const {
  CheckCublas(
      cublasLtMatmulDescInit(&operation, compute_type_, is_integer() ? CUDA_R_32I : CUDA_R_32F),
      "cublasLtMatmulDescInit");
  Set<int32_t>(&operation, CUBLASLT_MATMUL_DESC_TRANSA, a_.operation);
  Set<int32_t>(&operation, CUBLASLT_MATMUL_DESC_TRANSB, b_.operation);
  if (bias_slot_) {
    Set<uint32_t>(&operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    Set<const void*>(&operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }
}

void Gemm::ChooseAlgorithm(uint64_t workspace_limit) {
  cublasLtMatmulDescOpaque_t operation;
  // The heuristic reads only the address's alignment.
  DescribeOperation(operation, reinterpret_cast<const void*>(uintptr_t{kFullAlignment}));

  cublasLtMatmulPreferenceOpaque_t preference;
  CheckCublas(cublasLtMatmulPreferenceInit(&preference), "cublasLtMatmulPreferenceInit");
  Set<uint64_t>(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit);
  // The other ways to split a sum keep its parts in the result's dtype.
  Set<uint32_t>(&preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  Set<uint32_t>(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a_.alignment);
  Set<uint32_t>(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b_.alignment);
  Set<uint32_t>(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, c().alignment);
  Set<uint32_t>(&preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d_.alignment);

  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  CheckCublas(cublasLtMatmulAlgoGetHeuristic(handle_, &operation, a_.layout.get(), b_.layout.get(),
                                             c().layout.get(), d_.layout.get(), &preference, 1,
                                             &best, &count),
              "cublasLtMatmulAlgoGetHeuristic");
  RefuseUnless(count > 0 && best.state == CUBLAS_STATUS_SUCCESS, "offers no algorithm");
  algorithm_ = best.algo;
  workspace_size = best.workspaceSize;
}

bool Gemm::Launch(std::span<void* const> addresses, void* workspace, void* stream) const {
  cublasLtMatmulDescOpaque_t operation;
  DescribeOperation(operation, bias_slot_ ? addresses[*bias_slot_] : nullptr);
  // The bits of 1 in the scale type. Those of 0 are the same in both.
  const uint32_t alpha = is_integer() ? 1 : std::bit_cast<uint32_t>(1.0F);
  const uint32_t beta = addend_ ? alpha : 0;
  const cublasStatus_t status = cublasLtMatmul(
      handle_, &operation, &alpha, addresses[a_.slot], a_.layout.get(), addresses[b_.slot],
      b_.layout.get(), &beta, addresses[c().slot], c().layout.get(), addresses[d_.slot],
      d_.layout.get(), &algorithm_, workspace_size > 0 ? workspace : nullptr, workspace_size,
      static_cast<cudaStream_t>(stream));
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  CheckCublas(status, "cublasLtMatmul");
  return true;
}

}  // namespace opzero::cuda::libraries
