// cuBLASLt's calls that make descriptors and set their attributes.
#include "tests/cuda_sim/libraries/cublaslt_descriptors.h"

#include <memory>
#include <span>

namespace opzero::cuda_sim::cublaslt {
namespace {

using Bytes = std::span<std::byte>;

template <typename T>
Bytes BytesIn(T& field) {
  return std::as_writable_bytes(std::span(&field, 1));
}

// Each of these is empty for an attribute that the stand-in lacks.
Bytes FieldOf(Layout& layout, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE:
      return BytesIn(layout.type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER:
      return BytesIn(layout.order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS:
      return BytesIn(layout.rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS:
      return BytesIn(layout.columns);
    case CUBLASLT_MATRIX_LAYOUT_LD:
      return BytesIn(layout.leading);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
      return BytesIn(layout.batches);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return BytesIn(layout.batch_stride);
    default:
      return {};
  }
}

Bytes FieldOf(Matmul& matmul, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE:
      return BytesIn(matmul.compute_type);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE:
      return BytesIn(matmul.scale_type);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE:
      return BytesIn(matmul.pointer_mode);
    case CUBLASLT_MATMUL_DESC_TRANSA:
      return BytesIn(matmul.transpose_a);
    case CUBLASLT_MATMUL_DESC_TRANSB:
      return BytesIn(matmul.transpose_b);
    case CUBLASLT_MATMUL_DESC_TRANSC:
      return BytesIn(matmul.transpose_c);
    case CUBLASLT_MATMUL_DESC_EPILOGUE:
      return BytesIn(matmul.epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE:
      return BytesIn(matmul.bias_type);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
      return BytesIn(matmul.bias);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE:
      return BytesIn(matmul.bias_batch_stride);
    default:
      return {};
  }
}

Bytes FieldOf(Preference& preference, int attribute) {
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
      return BytesIn(preference.max_workspace);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
      return BytesIn(preference.reduction_schemes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
      return BytesIn(preference.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
    default:
      return {};
  }
}

template <typename Contents, typename Opaque>
cublasStatus_t Set(Opaque* opaque, int attribute, const void* value, size_t bytes) {
  return Call([&] {
    auto contents = Read<Contents>(opaque);
    const Bytes field = FieldOf(contents, attribute);
    Need(!field.empty(), kInvalid, "the simulator knows no attribute ", attribute, " of ",
         Contents::kName);
    Need(value != nullptr && bytes == field.size(), kInvalid, "attribute ", attribute, " of ",
         Contents::kName, " takes ", field.size(), " bytes, not ", value != nullptr ? bytes : 0);
    std::memcpy(field.data(), value, bytes);
    Fill(opaque, contents);
  });
}

template <typename Contents, typename Opaque>
cublasStatus_t Init(Opaque* opaque, size_t bytes, const Contents& contents) {
  return Call([&] {
    Need(bytes >= sizeof(Opaque), CUBLAS_STATUS_ALLOC_FAILED, "no room for ", Contents::kName);
    Fill(opaque, contents);
  });
}

template <typename Contents, typename Opaque>
cublasStatus_t Create(Opaque** result, const Contents& contents) {
  return Call([&] {
    Opaque*& opaque = NotNull(result, kInvalid, "the result pointer");
    opaque = new Opaque;
    ++Global<Machine>().live_handles;
    Fill(opaque, contents);
  });
}

template <typename Contents, typename Opaque>
cublasStatus_t Destroy(Opaque* opaque) {
  return Call(
      [&] {
        if (opaque == nullptr) return;
        Read<Contents>(opaque);
        delete opaque;
        --Global<Machine>().live_handles;
      },
      Purpose::kRelease);
}

Layout NewLayout(cudaDataType type, uint64_t rows, uint64_t columns, int64_t leading) {
  return {.type = type, .rows = rows, .columns = columns, .leading = leading};
}

Matmul NewMatmul(cublasComputeType_t compute_type, cudaDataType_t scale_type) {
  return {.compute_type = compute_type, .scale_type = scale_type};
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout, size_t size,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t ld) {
  return Init(matLayout, size, NewLayout(type, rows, cols, ld));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  return Create(matLayout, NewLayout(type, rows, cols, ld));
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  return Destroy<Layout>(matLayout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void* buf, size_t sizeInBytes) {
  return Set<Layout>(matLayout, attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t size,
                                               cublasComputeType_t computeType,
                                               cudaDataType_t scaleType) {
  return Init(matmulDesc, size, NewMatmul(computeType, scaleType));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  return Create(matmulDesc, NewMatmul(computeType, scaleType));
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  return Destroy<Matmul>(matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t sizeInBytes) {
  return Set<Matmul>(matmulDesc, attr, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref, size_t size) {
  return Init(pref, size, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  return Create(pref, Preference());
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return Destroy<Preference>(pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  return Set<Preference>(pref, attr, buf, sizeInBytes);
}

}  // extern "C"

}  // namespace opzero::cuda_sim::cublaslt
