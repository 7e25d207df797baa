// What cuBLASLt's opaque structs hold here. The caller may own their memory, and may copy them.
#pragma once

#include <cublasLt.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "tests/cuda_sim/libraries/call.h"

namespace opzero::cuda_sim::cublaslt {

inline constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;

inline cublasStatus_t Call(absl::FunctionRef<void()> body, Purpose purpose = Purpose::kWork) {
  return static_cast<cublasStatus_t>(
      LibraryCall(VendorLibrary::kCublasLt, CUBLAS_STATUS_EXECUTION_FAILED, body, purpose));
}

// Each field has the type that the header gives its attribute. `tag` tells an initialised struct
// from stray memory.
struct Layout {
  static constexpr uint64_t kTag = 0x5EED'1A70'0000'0001;
  static constexpr const char* kName = "a matrix layout";

  uint64_t tag = kTag;
  uint32_t type;
  int32_t order = CUBLASLT_ORDER_COL;
  uint64_t rows;
  uint64_t columns;
  int64_t leading;
  int32_t batches = 1;
  int64_t batch_stride = 0;

  bool operator==(const Layout&) const = default;
};

struct Matmul {
  static constexpr uint64_t kTag = Layout::kTag + 1;
  static constexpr const char* kName = "the matmul descriptor";

  uint64_t tag = kTag;
  int32_t compute_type;
  int32_t scale_type;
  int32_t pointer_mode = CUBLASLT_POINTER_MODE_HOST;
  int32_t transpose_a = CUBLAS_OP_N;
  int32_t transpose_b = CUBLAS_OP_N;
  int32_t transpose_c = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  int32_t bias_type = -1;
  const void* bias = nullptr;
  int64_t bias_batch_stride = 0;
};

// Of A, B, C and D, in bytes.
using Alignments = std::array<uint32_t, 4>;

struct Preference {
  static constexpr uint64_t kTag = Layout::kTag + 2;
  static constexpr const char* kName = "the preference";

  uint64_t tag = kTag;
  uint64_t max_workspace = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  Alignments alignments = {256, 256, 256, 256};
};

template <typename Contents, typename Opaque>
void Fill(Opaque* opaque, const Contents& contents) {
  static_assert(sizeof(Contents) <= sizeof(Opaque));
  std::memcpy(&NotNull(opaque, CUBLAS_STATUS_INVALID_VALUE, Contents::kName), &contents,
              sizeof contents);
}

template <typename Contents, typename Opaque>
Contents Read(const Opaque* opaque) {
  Need(NotNull(opaque, CUBLAS_STATUS_INVALID_VALUE, Contents::kName).data[0] == Contents::kTag,
       CUBLAS_STATUS_INVALID_VALUE, Contents::kName, " was never initialised");
  Contents contents;
  std::memcpy(static_cast<void*>(&contents), opaque, sizeof contents);
  return contents;
}

}  // namespace opzero::cuda_sim::cublaslt
