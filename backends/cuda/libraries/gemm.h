// Batches along a product's last batch axis as one call of cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>

#include "backends/cuda/libraries/product.h"

namespace opzero::cuda::libraries {

// What cuBLASLt calls unsupported or invalid fails with ACL_ERROR_FEATURE_UNSUPPORTED.
void CheckCublas(cublasStatus_t status, std::string_view call);

// cuBLASLt is column-major, so it computes out' = b' a': its A is our b, and its bias runs along
// our rows.
class Gemm {
 public:
  // The factors have one dtype, and int8 gives int32. Fails with ACL_ERROR_FEATURE_UNSUPPORTED and
  // the reason if cuBLASLt cannot express the product or has no algorithm for it.
  Gemm(cublasLtHandle_t handle, const Product& product, int64_t batches, MathMode math_mode,
       Alignment alignment, uint64_t workspace_limit);

  // `addresses` go by slot. False if cuBLASLt refuses to run the algorithm that it offered, as its
  // header allows.
  [[nodiscard]] bool Launch(std::span<void* const> addresses, void* workspace, void* stream) const;

  uint64_t workspace_size = 0;

 private:
  struct Destroy {
    void operator()(cublasLtMatrixLayout_t layout) const { cublasLtMatrixLayoutDestroy(layout); }
  };

  struct Matrix {
    size_t slot;
    cublasOperation_t operation;
    int64_t pitch;
    uint32_t alignment;  // Of every batch, in bytes.
    std::unique_ptr<std::remove_pointer_t<cublasLtMatrixLayout_t>, Destroy> layout;
  };

  Matrix Describe(const MatrixStack& matrices, int64_t rows, int64_t columns) const;
  void RefuseUnlessInWords(const Product& product) const;
  void TakeEpilogue(const Product& product);
  // Made afresh for each launch, since it holds the bias's address and threads share a Gemm.
  void DescribeOperation(cublasLtMatmulDescOpaque_t& operation, const void* bias) const;
  void ChooseAlgorithm(uint64_t workspace_limit);

  bool is_integer() const { return compute_type_ == CUBLAS_COMPUTE_32I; }
  const Matrix& c() const { return addend_ ? *addend_ : d_; }

  cublasLtHandle_t handle_;
  int64_t batches_;
  Alignment alignment_;
  cublasComputeType_t compute_type_;
  Matrix a_;
  Matrix b_;
  Matrix d_;
  std::optional<Matrix> addend_;
  std::optional<size_t> bias_slot_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace opzero::cuda::libraries
