// cuBLASLt's handle, heuristic and matmul: D = epilogue(alpha op(A) op(B) + beta C).
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <set>
#include <vector>

#include "tests/cuda_sim/libraries/cublaslt_descriptors.h"
#include "tests/cuda_sim/libraries/operand.h"

namespace opzero::cuda_sim::cublaslt {
namespace {

constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;
constexpr size_t kWorkspaceAlignment = 256;
constexpr size_t kWidestVector = 16;
constexpr int64_t kMostBatches = 65'535;
// From this depth the first algorithm splits the sum in two, which takes a workspace.
constexpr int64_t kSplitDepth = 32;

// Each holds its device.
using Handles = HandleTable<cublasLtHandle_t, int>;

struct Descriptions {
  std::set<std::string> texts;
};

// Its operands have the axes (batch, row, column), after any transposition, and no address yet.
struct Problem {
  Matmul matmul;
  Operand a, b, c, d;

  int64_t depth() const { return a.axes[2].length; }
  bool has(cublasLtEpilogue_t step) const { return (matmul.epilogue & step) != 0; }
  bool is_integer() const { return matmul.compute_type == CUBLAS_COMPUTE_32I; }
  bool fused() const { return matmul.epilogue != CUBLASLT_EPILOGUE_DEFAULT; }
  // What an algorithm's kernel is compiled for.
  std::array<int32_t, 4> kind() const {
    return {matmul.compute_type, static_cast<int32_t>(matmul.epilogue),
            static_cast<int32_t>(a.format) * 8 + static_cast<int32_t>(d.format),
            matmul.transpose_a * 4 + matmul.transpose_b};
  }
};

struct Algorithm {
  static constexpr uint64_t kTag = Layout::kTag + 3;
  static constexpr const char* kName = "the algorithm";

  uint64_t tag = kTag;
  std::array<int32_t, 4> kind;
  Alignments alignments;
  uint32_t workspace = 0;
  // Whether the two halves of the sum meet in D's type.
  bool rounds_halves = false;
  bool runs = true;
};

void NeedHandle(cublasLtHandle_t handle) {
  Need(Global<Handles>().Holds(handle), CUBLAS_STATUS_NOT_INITIALIZED,
       "the handle was destroyed or never created");
  const int device = Global<Handles>().Get(handle);
  Need(device == ThisThread().device, kInvalid, "the handle is of device ", device,
       ", but the current device is ", ThisThread().device);
}

Format FormatOf(uint32_t type, const char* name) {
  if (type == CUDA_R_16F) return Format::kFloat16;
  if (type == CUDA_R_16BF) return Format::kBfloat16;
  if (type == CUDA_R_8I) return Format::kInt8;
  if (type == CUDA_R_32I) return Format::kInt32;
  Need(type == CUDA_R_32F, kUnsupported, name, " has type ", type, ", which the simulator lacks");
  return Format::kFloat32;
}

// Only C may repeat a row or column, by a leading dimension of 0.
Operand MatrixOf(const char* name, const Layout& layout, int32_t operation,
                 bool may_repeat = false) {
  constexpr uint64_t kLimit = std::numeric_limits<int32_t>::max();
  const bool by_rows = layout.order == CUBLASLT_ORDER_ROW;
  Need(by_rows || layout.order == CUBLASLT_ORDER_COL, kUnsupported, name, " has order ",
       layout.order);
  Need(operation >= CUBLAS_OP_N && operation <= CUBLAS_OP_C, kInvalid, name, " has operation ",
       operation);
  Need(layout.batches >= 1 && layout.batch_stride >= 0, kInvalid, name, " has ", layout.batches,
       " batches with a stride of ", layout.batch_stride);
  Need(layout.rows <= kLimit && layout.columns <= kLimit && layout.leading <= int64_t{kLimit},
       kUnsupported, "a size of ", name, " does not fit 32 bits");
  Operand::Axis rows = {static_cast<int64_t>(layout.rows), by_rows ? layout.leading : 1};
  Operand::Axis columns = {static_cast<int64_t>(layout.columns), by_rows ? 1 : layout.leading};
  const int64_t least = std::max<int64_t>(by_rows ? columns.length : rows.length, 1);
  Need(layout.leading >= least || (may_repeat && layout.leading == 0), kInvalid, name,
       " has a leading dimension of ", layout.leading, ", below ", least);
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  return {absl::StrCat("cuBLASLt's ", name),
          FormatOf(layout.type, name),
          nullptr,
          {{layout.batches, layout.batch_stride}, rows, columns}};
}

// What float32 inputs are rounded to.
Format InputFormatOf(int32_t compute_type) {
  switch (compute_type) {
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return Format::kFloat32;
    case CUBLAS_COMPUTE_32F_FAST_16F:
      return Format::kFloat16;
    case CUBLAS_COMPUTE_32F_FAST_16BF:
      return Format::kBfloat16;
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return Format::kTf32;
    default:
      throw Refusal(kUnsupported, "the simulator lacks compute type ", compute_type);
  }
}

// The manual's list for IMMA kernels with a regular data ordering, but for the addresses.
void NeedImmaRules(const Problem& problem) {
  const auto& [matmul, a, b, c, d] = problem;
  Need(a.format == Format::kInt8 && d.format == Format::kInt32 && matmul.scale_type == CUDA_R_32I,
       kUnsupported, "integer sums take int8, and int32 for D and the scale type");
  Need(!problem.fused(), kUnsupported, "int32 results take no epilogue");
  Need(matmul.transpose_a == CUBLAS_OP_T && matmul.transpose_b == CUBLAS_OP_N, kUnsupported,
       "int8 takes only the TN format");
  Need(d.axes[1].length % 4 == 0 && problem.depth() % 4 == 0, kUnsupported,
       "int8 needs m and k to be multiples of 4");
  for (const Operand* matrix : {&a, &b, &c}) {
    Need(std::max(matrix->axes[1].stride, matrix->axes[2].stride) % 4 == 0, kUnsupported,
         matrix->name, " has a leading dimension that is no multiple of 4");
  }
}

void NeedSupportedTypes(const Problem& problem) {
  const auto& [matmul, a, b, c, d] = problem;
  Need(a.format == b.format, kUnsupported, "A and B differ in type");
  Need(c.format == d.format, kUnsupported, "C and D differ in type");
  if (problem.is_integer()) return NeedImmaRules(problem);
  Need(a.format != Format::kInt8 && a.format != Format::kInt32, kUnsupported,
       "the simulator sums integers only as integers");
  Need(d.format == a.format || d.format == Format::kFloat32, kUnsupported,
       "D has neither A's type nor float32");
  Need(InputFormatOf(matmul.compute_type) == Format::kFloat32 || a.format == Format::kFloat32,
       kUnsupported, "a fast compute type takes only float32 matrices");
  Need(matmul.scale_type == CUDA_R_32F, kUnsupported, "the scale type is not float32");
  Need(!problem.has(CUBLASLT_EPILOGUE_BIAS) || matmul.bias_type == -1 ||
           FormatOf(matmul.bias_type, "the bias") == d.format,
       kUnsupported, "the bias does not have D's type");
}

void NeedMatchingShapes(const Problem& problem) {
  const auto& [matmul, a, b, c, d] = problem;
  const auto need_equal = [](const Operand& x, size_t x_axis, const Operand& y, size_t y_axis) {
    constexpr std::array kAxes = {" batches", " rows", " columns"};
    Need(x.axes[x_axis].length == y.axes[y_axis].length, kInvalid, x.name, " has ",
         x.axes[x_axis].length, kAxes[x_axis], " but ", y.name, " has ", y.axes[y_axis].length,
         kAxes[y_axis], ", after any transposition");
  };
  need_equal(a, 2, b, 1);
  for (const size_t axis : {0, 1}) need_equal(a, axis, d, axis);
  for (const size_t axis : {0, 2}) need_equal(b, axis, d, axis);
  for (const size_t axis : {0, 1, 2}) need_equal(c, axis, d, axis);
  Need(d.axes[0].length == 1 || d.axes[0].stride != 0, kInvalid, "D's batches overlap");
}

Problem ProblemOf(cublasLtMatmulDesc_t descriptor, cublasLtMatrixLayout_t a,
                  cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  const auto matmul = Read<Matmul>(descriptor);
  const auto d_layout = Read<Layout>(d);
  const auto c_layout = c != nullptr ? Read<Layout>(c) : d_layout;
  Problem problem = {matmul, MatrixOf("A", Read<Layout>(a), matmul.transpose_a),
                     MatrixOf("B", Read<Layout>(b), matmul.transpose_b),
                     MatrixOf("C", c_layout, CUBLAS_OP_N, true),
                     MatrixOf("D", d_layout, CUBLAS_OP_N)};
  NeedMatchingShapes(problem);
  NeedSupportedTypes(problem);
  Need(matmul.transpose_c == CUBLAS_OP_N, kUnsupported, "C cannot be transposed");
  Need(c_layout.order == d_layout.order, kUnsupported, "C and D differ in order");
  Need(matmul.pointer_mode == CUBLASLT_POINTER_MODE_HOST, kUnsupported,
       "the simulator takes alpha and beta only from the host");
  Need(matmul.bias_batch_stride >= 0, kInvalid, "the bias has a negative batch stride");
  if (problem.fused()) {
    Need(matmul.epilogue != 0 && (matmul.epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS) == 0,
         kUnsupported, "the simulator lacks epilogue ", matmul.epilogue);
    Need(d_layout.order == CUBLASLT_ORDER_COL, kUnsupported, "an epilogue needs a column-major D");
  }
  return problem;
}

// Best first. Each relies on all the alignment that it was promised.
std::vector<Algorithm> AlgorithmsFor(const Problem& problem, const Preference& preference) {
  Need(Offers(VendorLibrary::kCublasLt, problem.fused()), kUnsupported,
       "no algorithm, as the test asked");
  const std::array matrices = {&problem.a, &problem.b, &problem.c, &problem.d};
  for (size_t i = 0; i < matrices.size(); ++i) {
    const uint32_t promised = preference.alignments[i];
    const size_t least = problem.is_integer() ? 4 : BytesOf(matrices[i]->format);
    Need(std::has_single_bit(promised) && promised >= least, kUnsupported, "no algorithm takes ",
         matrices[i]->name, " aligned to ", promised, " bytes");
  }
  const Algorithm whole = {.kind = problem.kind(),
                           .alignments = preference.alignments,
                           .runs = !OffersUnrunnable(VendorLibrary::kCublasLt)};
  Algorithm split = whole;
  // Small beside any operand, and no multiple of an alignment.
  split.workspace = kWorkspaceAlignment + sizeof(float) * std::min<size_t>(problem.d.size(), 63);
  split.rounds_halves =
      (preference.reduction_schemes & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) != 0;
  if (problem.depth() < kSplitDepth || preference.reduction_schemes == 0 ||
      preference.max_workspace < split.workspace) {
    return {whole};
  }
  return {split, whole};
}

// The part of op(A) op(B) that depths from `begin` to `end` contribute.
template <typename Sum = float>
std::vector<Sum> Product(const Problem& problem, const std::vector<float>& a,
                         const std::vector<float>& b, int64_t begin, int64_t end) {
  const int64_t rows = problem.d.axes[1].length;
  const int64_t columns = problem.d.axes[2].length;
  const int64_t depth = problem.depth();
  std::vector<Sum> product;
  product.reserve(problem.d.size());
  std::vector<double> sums;
  for (int64_t row = 0; row < problem.d.axes[0].length * rows; ++row) {
    sums.assign(columns, 0);
    for (int64_t k = begin; k < end; ++k) {
      const double left = a[row * depth + k];
      const float* right = b.data() + (row / rows * depth + k) * columns;
      for (int64_t column = 0; column < columns; ++column) sums[column] += left * right[column];
    }
    product.insert(product.end(), sums.begin(), sums.end());
  }
  return product;
}

// What cuBLASLt has been reported, or may be feared, to accept and then fault on.
void FaultOnHiddenLimits(const Problem& problem, const Algorithm& algorithm) {
  const int64_t batches = problem.d.axes[0].length;
  Require(batches <= kMostBatches, cudaErrorLaunchFailure, "cuBLASLt was given ", batches,
          " batches, more than ", kMostBatches);
  const std::array matrices = {&problem.a, &problem.b, &problem.c, &problem.d};
  for (size_t i = 0; i < matrices.size(); ++i) {
    const size_t step = matrices[i]->axes[0].stride * BytesOf(matrices[i]->format);
    const size_t vector = std::min<size_t>(algorithm.alignments[i], kWidestVector);
    Require(batches == 1 || step % vector == 0, cudaErrorMisalignedAddress, matrices[i]->name,
            " has batches ", step, " bytes apart, but is read by ", vector);
  }
  Require(
      !problem.has(CUBLASLT_EPILOGUE_BIAS) || AddressOf(problem.matmul.bias) % kWidestVector == 0,
      cudaErrorMisalignedAddress, "cuBLASLt's bias is not aligned to ", kWidestVector, " bytes");
}

void Compute(const Problem& problem, const Algorithm& algorithm, float alpha, float beta,
             int device) {
  FaultOnHiddenLimits(problem, algorithm);
  const Operand& d = problem.d;
  std::vector<float> c;
  if (beta != 0) c = problem.c.Load(device);
  d.Spoil(device);
  std::vector<float> a = problem.a.Load(device);
  std::vector<float> b = problem.b.Load(device);
  for (auto* input : {&a, &b}) RoundTo(InputFormatOf(problem.matmul.compute_type), *input);
  std::vector<float> bias;
  if (problem.has(CUBLASLT_EPILOGUE_BIAS)) {
    bias = Operand{"cuBLASLt's bias",
                   d.format,
                   problem.matmul.bias,
                   {{d.axes[0].length, problem.matmul.bias_batch_stride}, {d.axes[1].length, 1}}}
               .Load(device);
  }

  const int64_t middle = algorithm.rounds_halves ? problem.depth() / 2 : 0;
  std::vector<float> first_half = Product(problem, a, b, 0, middle);
  RoundTo(d.format, first_half);
  std::vector<float> result = Product(problem, a, b, middle, problem.depth());
  for (size_t i = 0; i < result.size(); ++i) {
    float& value = result[i];
    value = alpha * (first_half[i] + value);
    if (!c.empty()) value += beta * c[i];
    if (!bias.empty()) value += bias[i / d.axes[2].length];
    if (problem.has(CUBLASLT_EPILOGUE_RELU)) value = std::fmax(value, 0.0F);
  }
  d.Store(device, result);
}

void ComputeIntegers(const Problem& problem, const Algorithm& algorithm, int device) {
  FaultOnHiddenLimits(problem, algorithm);
  problem.d.Spoil(device);
  std::vector<float> bits;
  for (const int64_t sum : Product<int64_t>(problem, problem.a.Load(device), problem.b.Load(device),
                                            0, problem.depth())) {
    bits.push_back(std::bit_cast<float>(static_cast<int32_t>(sum)));
  }
  problem.d.Store(device, bits);
}

void NeedAddress(const void* address, size_t alignment, std::string_view what) {
  Need(address != nullptr, kInvalid, what, " is null");
  NeedAligned(address, alignment, kUnsupported, what);
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  return Call([&] {
    cublasLtHandle_t& result = NotNull(lightHandle, kInvalid, "the result pointer");
    result = Global<Handles>().Add(DeviceForNewHandle());
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  return Call([&] { Global<Handles>().Take(lightHandle); }, Purpose::kRelease);
}

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

const char* cublasLtGetStatusName(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED:
      return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "CUBLAS_STATUS_EXECUTION_FAILED";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "CUBLAS_STATUS_NOT_SUPPORTED";
    default:
      return "a status that the simulator never returns";
  }
}

// Unlike NVIDIA's, this names the cause of the thread's latest refusal.
const char* cublasLtGetStatusString(cublasStatus_t status) {
  const Refusal& last = LastRefusal(VendorLibrary::kCublasLt);
  if (status == CUBLAS_STATUS_SUCCESS || status != last.status)
    return cublasLtGetStatusName(status);
  const std::scoped_lock lock(Global<Machine>().mutex);
  return Global<Descriptions>().texts.insert(last.what()).first->c_str();
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int* returnAlgoCount) {
  return Call([&] {
    NeedHandle(lightHandle);
    int& count = NotNull(returnAlgoCount, kInvalid, "the result count") = 0;
    Need(requestedAlgoCount > 0 && heuristicResultsArray != nullptr, kInvalid,
         "no room for a result");
    const Problem problem = ProblemOf(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
    for (const Algorithm& algorithm : AlgorithmsFor(problem, Read<Preference>(preference))) {
      if (count == requestedAlgoCount) break;
      auto& result = heuristicResultsArray[count++] = {.workspaceSize = algorithm.workspace};
      Fill(&result.algo, algorithm);
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc,
                              const void* B, cublasLtMatrixLayout_t Bdesc, const void* beta,
                              const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
  const cublasStatus_t status = Call([&] {
    NeedHandle(lightHandle);
    Problem problem = ProblemOf(computeDesc, Adesc, Bdesc, Cdesc, Ddesc);
    const auto algorithm =
        algo != nullptr ? Read<Algorithm>(algo)
                        : AlgorithmsFor(problem, {.max_workspace = workspaceSizeInBytes}).front();
    Need(algorithm.kind == problem.kind(), kUnsupported,
         "the algorithm is for other types, transpositions or another epilogue");
    Need(algorithm.runs, kUnsupported, "the algorithm does not run, as the test asked");
    const float alpha_value = NotNull(static_cast<const float*>(alpha), kInvalid, "alpha");
    const float beta_value = NotNull(static_cast<const float*>(beta), kInvalid, "beta");
    Need(!problem.is_integer() ||
             (std::bit_cast<int32_t>(alpha_value) == 1 && std::bit_cast<int32_t>(beta_value) == 0),
         kUnsupported, "for integers, the simulator takes only an alpha of 1 and a beta of 0");

    NeedAddress(problem.a.address = A, algorithm.alignments[0], "A");
    NeedAddress(problem.b.address = B, algorithm.alignments[1], "B");
    if (beta_value != 0 || C != nullptr)
      NeedAddress(problem.c.address = C, algorithm.alignments[2], "C");
    NeedAddress(problem.d.address = D, algorithm.alignments[3], "D");
    Need(C != D || Cdesc == nullptr || Read<Layout>(Cdesc) == Read<Layout>(Ddesc), kInvalid,
         "C and D share an address but not a layout");
    if (problem.has(CUBLASLT_EPILOGUE_BIAS))
      NeedAddress(problem.matmul.bias, BytesOf(problem.d.format), "the bias");
    Need(workspaceSizeInBytes >= algorithm.workspace, kInvalid, "the workspace has ",
         workspaceSizeInBytes, " bytes, but the algorithm needs ", algorithm.workspace);
    if (workspaceSizeInBytes != 0) NeedAddress(workspace, kWorkspaceAlignment, "the workspace");

    LaunchLibraryWork(stream, {VendorLibrary::kCublasLt,
                               problem.fused(),
                               {AddressOf(workspace), workspaceSizeInBytes},
                               algorithm.workspace,
                               [=](int device) {
                                 if (problem.is_integer())
                                   return ComputeIntegers(problem, algorithm, device);
                                 Compute(problem, algorithm, alpha_value, beta_value, device);
                               }});
  });
  if (status == kUnsupported) CountRefusedLaunch(VendorLibrary::kCublasLt);
  return status;
}

}  // extern "C"

}  // namespace opzero::cuda_sim::cublaslt
