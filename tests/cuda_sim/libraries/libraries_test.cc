#include <cublasLt.h>
#include <cudnn_graph.h>

#include <bit>
#include <cmath>
#include <future>
#include <thread>

#include "tests/cuda_sim/libraries/control.h"
#include "tests/cuda_sim/machine.h"
#include "tests/cuda_sim/tests/support.h"

namespace opzero::cuda_sim {
namespace {

using ::testing::IsEmpty;
using ::testing::IsNan;
using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;

// TF32 and the 16-bit types round it to 1.
constexpr float kNearOne = 1 + 0x1p-12F;

class LibraryTest : public SimulatorTest {
 protected:
  void TearDown() override {
    OfferEngines(VendorLibrary::kCublasLt, Engines::kAll);
    OfferEngines(VendorLibrary::kCudnn, Engines::kAll);
    SimulatorTest::TearDown();
  }

  int* Upload(const Floats& values) {
    std::vector<int> words;
    for (const float value : values) words.push_back(std::bit_cast<int>(value));
    return Device(words);
  }

  Floats Download(const int* address, size_t count) const {
    Floats values;
    for (const int word : Read(address, count)) values.push_back(std::bit_cast<float>(word));
    return values;
  }

  std::string Fault() const {
    cudaStreamSynchronize(stream);
    return TakeFault();
  }
};

// By columns, A = [1 3 5; 2 4 6] and B = [1 0; 0 1; 1 -1].
class CublasLtTest : public LibraryTest {
 protected:
  void SetUp() override {
    LibraryTest::SetUp();
    ASSERT_EQ(cublasLtCreate(&handle), CUBLAS_STATUS_SUCCESS);
    cublasLtMatmulDescInit(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulPreferenceInit(&preference);
    Shape(2, 2, 3);
    a = Upload({1, 2, 3, 4, 5, 6});
    b = Upload({1, 0, 1, 0, 1, -1});
    c = d = Device(8);
  }

  void TearDown() override {
    cublasLtDestroy(handle);
    LibraryTest::TearDown();
  }

  void Shape(int m, int n, int k, cudaDataType type = CUDA_R_32F) {
    cublasLtMatrixLayoutInit(&a_layout, type, m, k, m);
    cublasLtMatrixLayoutInit(&b_layout, type, k, n, k);
    cublasLtMatrixLayoutInit(&d_layout, type, m, n, m);
  }

  void Set(cublasLtMatmulDescAttributes_t name, auto value) {
    ASSERT_EQ(
        cublasLtMatmulDescSetAttribute(&matmul, name, static_cast<void*>(&value), sizeof value), 0);
  }
  void Set(cublasLtMatmulPreferenceAttributes_t name, auto value) {
    ASSERT_EQ(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof value), 0);
  }
  static void Set(cublasLtMatrixLayoutOpaque_t& layout, cublasLtMatrixLayoutAttribute_t name,
                  auto value) {
    ASSERT_EQ(cublasLtMatrixLayoutSetAttribute(&layout, name, &value, sizeof value), 0);
  }

  // Asks the heuristic and launches. Returns the refusal, or "".
  std::string Multiply(float alpha = 1, float beta = 0) {
    int count = 0;
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, &matmul, &a_layout, &b_layout, &d_layout, &d_layout,
                                       &preference, 1, &chosen, &count);
    if (status == CUBLAS_STATUS_SUCCESS) {
      status =
          cublasLtMatmul(handle, &matmul, &alpha, a, &a_layout, b, &b_layout, &beta, c, &d_layout,
                         d, &d_layout, &chosen.algo, workspace, workspace_bytes, stream);
    }
    return status == CUBLAS_STATUS_SUCCESS ? "" : cublasLtGetStatusString(status);
  }

  Floats Product(size_t count, float alpha = 1, float beta = 0) {
    EXPECT_EQ(Multiply(alpha, beta), "");
    return Download(d, count);
  }

  cublasLtHandle_t handle;
  cublasLtMatmulDescOpaque_t matmul;
  cublasLtMatmulPreferenceOpaque_t preference;
  cublasLtMatrixLayoutOpaque_t a_layout, b_layout, d_layout;
  cublasLtMatmulHeuristicResult_t chosen;
  int *a, *b, *c, *d;
  int* workspace = nullptr;
  size_t workspace_bytes = 0;
};

TEST_F(CublasLtTest, FollowsLayouts) {
  EXPECT_THAT(Product(4), ElementsAre(6, 8, -2, -2));
  Set(d_layout, CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  EXPECT_THAT(Product(4), ElementsAre(6, -2, 8, -2));
  // Now op(A) = [1 2 3; 4 5 6].
  cublasLtMatrixLayoutInit(&a_layout, CUDA_R_32F, 3, 2, 3);
  Set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  Set(d_layout, CUBLASLT_MATRIX_LAYOUT_LD, int64_t{4});
  EXPECT_THAT(Product(7), ElementsAre(4, -1, 8, -2, 10, -1, IsNan()));
}

TEST_F(CublasLtTest, RepeatsAMatrixOverABatch) {
  Shape(2, 1, 3);
  for (auto* layout : {&a_layout, &b_layout, &d_layout})
    Set(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 2);
  Set(b_layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{3});
  Set(d_layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t{3});
  for (const auto name :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    Set(name, 4);
  EXPECT_THAT(Product(5), ElementsAre(6, 8, IsNan(), -2, -2));
}

TEST_F(CublasLtTest, ScalesAddsAndRunsTheEpilogue) {
  const LibraryRuns before = LibraryRunCount(VendorLibrary::kCublasLt);
  c = Upload({1, 2, 3, 4});
  EXPECT_THAT(Product(4, 2, -1), ElementsAre(11, 14, -7, -8));
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, Upload({10, 1}));
  EXPECT_THAT(Product(4), ElementsAre(16, 9, 8, 0));
  OfferEngines(VendorLibrary::kCublasLt, Engines::kPlainOnly);
  EXPECT_THAT(Multiply(), HasSubstr("no algorithm"));
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
  EXPECT_THAT(Product(4), ElementsAre(6, 8, -2, -2));
  OfferEngines(VendorLibrary::kCublasLt, Engines::kNone);
  EXPECT_THAT(Multiply(), HasSubstr("no algorithm"));
  EXPECT_EQ(LibraryRunCount(VendorLibrary::kCublasLt).plain, before.plain + 2);
  EXPECT_EQ(LibraryRunCount(VendorLibrary::kCublasLt).fused, before.fused + 1);
}

TEST_F(CublasLtTest, ItsReluDropsNan) {
  a = Upload(Floats(6, NAN));
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
  EXPECT_THAT(Product(4), Each(0));
}

TEST_F(CublasLtTest, FaultsOnTooManyBatchesAnOddStepOrAMisalignedBias) {
  const auto fault_of_batches = [&](int32_t count, int64_t step) {
    Shape(1, 1, 1);
    for (auto* layout : {&a_layout, &b_layout, &d_layout})
      Set(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
    Set(d_layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, step);
    c = d = Device(count * step);
    EXPECT_EQ(Multiply(), "");
    return Fault();
  };
  EXPECT_EQ(fault_of_batches(65'535, 4), "");
  EXPECT_THAT(fault_of_batches(65'536, 4), HasSubstr("65536 batches"));
  EXPECT_THAT(fault_of_batches(2, 5), HasSubstr("20 bytes apart"));
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, b + 1);
  EXPECT_THAT(fault_of_batches(1, 1), HasSubstr("bias is not aligned"));
}

TEST_F(CublasLtTest, RoundsAsItsTypesSay) {
  Shape(1, 1, 1);
  a = Upload({kNearOne});
  EXPECT_THAT(Product(1), ElementsAre(kNearOne));
  Set(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_THAT(Product(1), ElementsAre(1));
  Set(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, CUBLAS_COMPUTE_32F);
  // The pair (2, 3) in float16 is (2, 32) in bfloat16.
  a = b = Device(std::vector{0x4200'4000});
  Shape(1, 1, 2, CUDA_R_16F);
  ASSERT_EQ(Multiply(), "");
  EXPECT_EQ(Read(d, 1)[0] & 0xFFFF, 0x4A80);  // 13
  Shape(1, 1, 2, CUDA_R_16BF);
  Set(d_layout, CUBLASLT_MATRIX_LAYOUT_TYPE, CUDA_R_32F);
  EXPECT_THAT(Product(1), ElementsAre(1028));
}

TEST_F(CublasLtTest, IsOneDeferredLaunchThatCanBeCaptured) {
  const uint64_t launches = LaunchCount();
  const uint64_t runs = KernelRunCount();
  cudaGraph_t graph;
  cudaGraphExec_t replay;
  Ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  ASSERT_EQ(Multiply(1, 1), "");
  Ok(cudaStreamEndCapture(stream, &graph));
  Ok(cudaGraphInstantiate(&replay, graph, 0));
  Ok(cudaMemsetAsync(d, 0, 4 * sizeof(float), stream));
  for (int i = 0; i < 2; ++i) Ok(cudaGraphLaunch(replay, stream));
  EXPECT_EQ(KernelRunCount(), runs);
  EXPECT_THAT(Download(d, 4), ElementsAre(12, 16, -4, -4));
  EXPECT_EQ(LaunchCount(), launches + 1);
  EXPECT_EQ(KernelRunCount(), runs + 2);
  Ok(cudaGraphExecDestroy(replay));
  Ok(cudaGraphDestroy(graph));
}

TEST_F(CublasLtTest, RefusesBadDescriptors) {
  const int32_t narrow = 2;
  EXPECT_EQ(cublasLtMatrixLayoutSetAttribute(&a_layout, CUBLASLT_MATRIX_LAYOUT_LD, &narrow,
                                             sizeof narrow),
            CUBLAS_STATUS_INVALID_VALUE);
  Set(b_layout, CUBLASLT_MATRIX_LAYOUT_LD, int64_t{2});
  EXPECT_THAT(Multiply(), HasSubstr("B has a leading dimension of 2, below 3"));
  Set(b_layout, CUBLASLT_MATRIX_LAYOUT_ROWS, uint64_t{2});
  EXPECT_THAT(Multiply(), HasSubstr("A has 3 columns but cuBLASLt's B has 2 rows"));
  Shape(2, 2, 3);
  Set(b_layout, CUBLASLT_MATRIX_LAYOUT_TYPE, CUDA_R_16F);
  EXPECT_THAT(Multiply(), HasSubstr("A and B differ in type"));
  Shape(2, 2, 3, CUDA_R_16F);
  Set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  EXPECT_THAT(Multiply(), HasSubstr("the bias is null"));
  Set(d_layout, CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  EXPECT_THAT(Multiply(), HasSubstr("needs a column-major D"));
  Set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, CUDA_R_32F);
  EXPECT_THAT(Multiply(), HasSubstr("the bias does not have D's type"));
}

TEST_F(CublasLtTest, ChecksAddresses) {
  ++a;
  EXPECT_THAT(Multiply(), HasSubstr("is not aligned to 256 bytes"));
  Set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 4);
  ASSERT_EQ(Multiply(), "");
  EXPECT_THAT(Fault(), HasSubstr("offset 24 of 24 bytes"));
  std::vector<int> on_host(6);
  a = on_host.data();
  ASSERT_EQ(Multiply(), "");
  EXPECT_THAT(Fault(), HasSubstr("pageable host memory"));
  a = c = d = Upload({1, 2, 3, 4, 5, 6});
  EXPECT_THAT(Product(4), Each(IsNan()));
}

TEST_F(CublasLtTest, UsesTheWorkspaceThatItAsksFor) {
  Shape(1, 1, 64);
  a = b = Upload(Floats(64, 2));
  Set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{4096});
  EXPECT_THAT(Multiply(), HasSubstr("the workspace has 0 bytes"));
  workspace_bytes = chosen.workspaceSize;
  workspace = Upload(Floats(1024)) + 4;
  EXPECT_THAT(Multiply(), HasSubstr("is not aligned to 256 bytes"));
  workspace -= 4;
  EXPECT_THAT(Product(1), ElementsAre(256));
  EXPECT_THAT(Read(workspace, workspace_bytes / sizeof(int)), Each(kDirty));
}

using Descriptor = cudnnBackendDescriptor_t;

std::string RefusalIn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return "";
  std::array<char, 200> message;
  cudnnGetLastErrorString(message.data(), message.size());
  return absl::StrCat(status, ": ", message.data());
}

// Tensors have the ids 1 (x), 2 (w) and 3 (y), and a graph's addresses go in that order.
class CudnnTest : public LibraryTest {
 protected:
  struct Attribute {
    template <typename T>
    Attribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value)
        : name(name), type(type), count(1), elements(static_cast<const void*>(&value)) {}
    template <typename T>
    Attribute(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
              const std::vector<T>& values)
        : name(name),
          type(type),
          count(std::ssize(values)),
          elements(static_cast<const void*>(values.data())) {}

    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    int64_t count;
    const void* elements;
  };

  static constexpr auto kChild = CUDNN_TYPE_BACKEND_DESCRIPTOR;
  static constexpr auto kForward = CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
  static constexpr auto kBackwardData =
      CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR;
  static constexpr auto kBackwardFilter =
      CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR;

  void SetUp() override {
    LibraryTest::SetUp();
    ASSERT_EQ(cudnnCreate(&handle), CUDNN_STATUS_SUCCESS);
    ASSERT_EQ(cudnnSetStream(handle, stream), CUDNN_STATUS_SUCCESS);
    workspace = Device(256);
  }

  void TearDown() override {
    for (Descriptor descriptor : made) cudnnBackendDestroyDescriptor(descriptor);
    cudnnDestroy(handle);
    LibraryTest::TearDown();
  }

  Descriptor New(cudnnBackendDescriptorType_t type) {
    EXPECT_EQ(cudnnBackendCreateDescriptor(type, &made.emplace_back()), CUDNN_STATUS_SUCCESS);
    return made.back();
  }

  // Notes the first failure in `refusal`.
  void Note(cudnnStatus_t status) {
    if (refusal.empty()) refusal = RefusalIn(status);
  }
  std::string TakeRefusal() { return std::exchange(refusal, ""); }

  Descriptor Make(cudnnBackendDescriptorType_t type, std::initializer_list<Attribute> attributes) {
    Descriptor descriptor = New(type);
    for (const auto& [name, kind, count, elements] : attributes) {
      Note(cudnnBackendSetAttribute(descriptor, name, kind, count, elements));
    }
    Note(cudnnBackendFinalize(descriptor));
    return descriptor;
  }

  // One with a negative id is virtual.
  Descriptor Tensor(int64_t id, const Sizes& lengths, const Sizes& strides,
                    cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
                {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id},
                 {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type},
                 {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, alignment},
                 {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, lengths},
                 {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides},
                 {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id < 0}});
  }

  Descriptor Nchw(int64_t id, const Sizes& n) {
    return Tensor(id, n, {n[1] * n[2] * n[3], n[2] * n[3], n[3], 1});
  }
  Descriptor Nhwc(int64_t id, const Sizes& n) {
    return Tensor(id, n, {n[1] * n[2] * n[3], 1, n[1] * n[3], n[1]});
  }

  Descriptor Convolution(cudnnBackendDescriptorType_t type, Descriptor x, Descriptor w,
                         Descriptor y) {
    Descriptor window =
        Make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
             {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT},
              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, mode},
              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2}},
              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, stride},
              {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dilation},
              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, padding},
              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, padding}});
    // Each pass numbers its attributes in a row: alpha, beta, the window, w, x, y.
    const int first = type == kForward        ? CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA
                      : type == kBackwardData ? CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA
                                              : CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA;
    const auto name = [&](int i) { return static_cast<cudnnBackendAttributeName_t>(first + i); };
    return Make(type, {{name(0), CUDNN_TYPE_FLOAT, 1.0F},
                       {name(1), CUDNN_TYPE_FLOAT, 0.0F},
                       {name(2), kChild, window},
                       {name(3), kChild, w},
                       {name(4), kChild, x},
                       {name(5), kChild, y}});
  }

  Descriptor Function(cudnnPointwiseMode_t function,
                      cudnnNanPropagation_t nan = CUDNN_NOT_PROPAGATE_NAN) {
    return Make(CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
                {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, function},
                 {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT},
                 {CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, nan}});
  }

  Descriptor Step(Descriptor function, Descriptor x, Descriptor b, Descriptor y) {
    // A step of one input sets x twice.
    return Make(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
                {{CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, kChild, function},
                 {b != nullptr ? CUDNN_ATTR_OPERATION_POINTWISE_BDESC
                               : CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                  kChild, b != nullptr ? b : x},
                 {CUDNN_ATTR_OPERATION_POINTWISE_XDESC, kChild, x},
                 {CUDNN_ATTR_OPERATION_POINTWISE_YDESC, kChild, y}});
  }

  // A 1 by 1 convolution of single elements.
  Descriptor Multiplication() {
    return Convolution(kForward, Nchw(1, kOne), Nchw(2, kOne), Nchw(3, kOne));
  }

  std::vector<Descriptor> Configs(const std::vector<Descriptor>& operations,
                                  cudnnBackendHeurMode_t heuristic = CUDNN_HEUR_MODE_A) {
    Descriptor graph = Make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
                            {{CUDNN_ATTR_OPERATIONGRAPH_OPS, kChild, operations}});
    Descriptor query = Make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                            {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, kChild, graph},
                             {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, heuristic}});
    int64_t count = 0;
    Note(
        cudnnBackendGetAttribute(query, CUDNN_ATTR_ENGINEHEUR_RESULTS, kChild, 0, &count, nullptr));
    std::vector<Descriptor> configs(count);
    for (Descriptor& config : configs) config = New(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    Note(cudnnBackendGetAttribute(query, CUDNN_ATTR_ENGINEHEUR_RESULTS, kChild, count, &count,
                                  static_cast<void*>(configs.data())));
    return configs;
  }

  std::vector<cudnnBackendNumericalNote_t> NotesOf(Descriptor config) {
    Descriptor engine = New(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    Note(cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE, kChild, 1, nullptr,
                                  static_cast<void*>(&engine)));
    std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    int64_t count = 0;
    Note(cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                  CUDNN_TYPE_NUMERICAL_NOTE, std::ssize(notes), &count,
                                  notes.data()));
    notes.resize(count);
    return notes;
  }

  Descriptor Plan(Descriptor config) {
    return Make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
                {{CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, kChild, config},
                 {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle}});
  }

  // Returns the first refusal since the last was taken, or "".
  std::string Execute(Descriptor plan, const std::vector<int*>& addresses) {
    Sizes ids;
    while (ids.size() < addresses.size()) ids.push_back(std::ssize(ids) + 1);
    Note(cudnnBackendExecute(
        handle, plan,
        Make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
             {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids},
              {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses},
              {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace}})));
    return TakeRefusal();
  }

  // The one tensor that is given no values is the result.
  Floats RunConfig(Descriptor config, const std::vector<Floats>& tensors, size_t count) {
    int* result = Device(count);
    std::vector<int*> addresses;
    addresses.reserve(tensors.size());
    for (const Floats& values : tensors)
      addresses.push_back(values.empty() ? result : Upload(values));
    EXPECT_EQ(Execute(Plan(config), addresses), "");
    return Download(result, count);
  }

  // The last engine is exact.
  Floats Result(const std::vector<Descriptor>& operations, const std::vector<Floats>& tensors,
                size_t count) {
    const std::vector<Descriptor> configs = Configs(operations);
    return RunConfig(configs.at(configs.size() - 1), tensors, count);
  }

  const Sizes kOne = {1, 1, 1, 1};
  cudnnHandle_t handle;
  int* workspace;
  int64_t alignment = 16;
  cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  Sizes stride = {1, 1}, dilation = {1, 1}, padding = {0, 0};
  std::vector<Descriptor> made;
  std::string refusal;
};

// y = (10 x[1], x[1] + 10 x[3], x[3])
TEST_F(CudnnTest, ComputesAllThreePasses) {
  stride = dilation = {1, 2};
  padding = {0, 1};
  const auto pass = [&](cudnnBackendDescriptorType_t type) {
    return Convolution(type, Nchw(1, {1, 1, 1, 5}), Nchw(2, {1, 1, 1, 2}), Nchw(3, {1, 1, 1, 3}));
  };
  const Floats x = {1, 2, 3, 4, 5}, w = {1, 10}, dy = {1, 2, 3};
  EXPECT_THAT(Result({pass(kForward)}, {x, w, {}}, 3), ElementsAre(20, 42, 4));
  EXPECT_THAT(Result({pass(kBackwardData)}, {{}, w, dy}, 5), ElementsAre(0, 12, 0, 23, 0));
  EXPECT_THAT(Result({pass(kBackwardFilter)}, {x, {}, dy}, 2), ElementsAre(16, 10));
  mode = CUDNN_CONVOLUTION;
  EXPECT_THAT(Result({pass(kForward)}, {x, w, {}}, 3), ElementsAre(2, 24, 40));
}

TEST_F(CudnnTest, FollowsLayoutsAndGroups) {
  const Sizes image = {1, 2, 2, 1};
  const auto result = [&](Descriptor x, int64_t group_channels, const Floats& w) {
    return Result({Convolution(kForward, x, Nchw(2, {2, group_channels, 1, 1}), Nchw(3, image))},
                  {{1, 2, 3, 4}, w, {}}, 4);
  };
  EXPECT_THAT(result(Nchw(1, image), 2, {1, 10, 0, -1}), ElementsAre(31, 42, -3, -4));
  EXPECT_THAT(result(Nhwc(1, image), 2, {1, 10, 0, -1}), ElementsAre(21, 43, -2, -4));
  EXPECT_THAT(result(Nchw(1, image), 1, {1, 10}), ElementsAre(1, 2, 30, 40));
}

TEST_F(CudnnTest, ListsFirstTheEnginesToSkip) {
  const std::vector<Descriptor> configs = Configs({Multiplication()});
  ASSERT_EQ(configs.size(), 5);
  const auto run = [&](size_t i) { return RunConfig(configs[i], {{kNearOne}, {1}, {}}, 1)[0]; };
  EXPECT_THAT(NotesOf(configs[0]), ElementsAre(CUDNN_NUMERICAL_NOTE_TENSOR_CORE));
  EXPECT_EQ(run(0), 1);
  EXPECT_THAT(NotesOf(configs[1]), testing::Contains(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
  EXPECT_EQ(run(1), 1);
  EXPECT_THAT(NotesOf(configs[2]), ElementsAre(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
  EXPECT_NE(run(2), run(2));
  Plan(configs[3]);
  EXPECT_THAT(TakeRefusal(), HasSubstr("3010: "));
  EXPECT_THAT(NotesOf(configs[4]), IsEmpty());
  EXPECT_EQ(run(4), kNearOne);
}

TEST_F(CudnnTest, FusesAnEpilogueWithinItsLimits) {
  const Sizes image = {1, 2, 1, 2};
  const auto graph = [&](Descriptor x, cudnnNanPropagation_t nan = CUDNN_NOT_PROPAGATE_NAN) {
    return std::vector{
        Step(Function(CUDNN_POINTWISE_RELU_FWD, nan), Nhwc(-3, image), nullptr, Nhwc(3, image)),
        Step(Function(CUDNN_POINTWISE_ADD), Nhwc(-2, image), Nhwc(5, image), Nhwc(-3, image)),
        Step(Function(CUDNN_POINTWISE_MUL), Nhwc(-1, image), Nhwc(4, {1, 2, 1, 1}),
             Nhwc(-2, image)),
        Convolution(kForward, x, Nhwc(2, {2, 1, 1, 1}), Nhwc(-1, image))};
  };
  const std::vector<Floats> tensors = {{1, 2, 3, 4}, {1, 10}, {}, {2, -1}, {1, 21, NAN, 1}};
  const uint64_t fused = LibraryRunCount(VendorLibrary::kCudnn).fused;
  EXPECT_THAT(Result(graph(Nhwc(1, image)), tensors, 4), ElementsAre(3, 1, 0, 0));
  EXPECT_THAT(Result(graph(Nhwc(1, image), CUDNN_PROPAGATE_NAN), tensors, 4),
              ElementsAre(3, 1, 0, 0));
  EXPECT_EQ(LibraryRunCount(VendorLibrary::kCudnn).fused, fused + 2);

  EXPECT_THAT(Configs(graph(Nchw(1, image))), IsEmpty());
  alignment = 8;
  EXPECT_THAT(Configs(graph(Nhwc(1, image))), IsEmpty());
  alignment = 16;
  OfferEngines(VendorLibrary::kCudnn, Engines::kPlainOnly);
  EXPECT_THAT(Configs(graph(Nhwc(1, image)), CUDNN_HEUR_MODE_FALLBACK), IsEmpty());
  EXPECT_FALSE(Configs({Multiplication()}).empty());
  OfferEngines(VendorLibrary::kCudnn, Engines::kNone);
  EXPECT_THAT(Configs({Multiplication()}), IsEmpty());
  EXPECT_EQ(TakeRefusal(), "");
}

TEST_F(CudnnTest, FusesABiasWithChannelsFirstAndKeepsNanOnlyWhereItSaysSo) {
  const Sizes image = {1, 2, 1, 2};
  const std::vector<Descriptor> configs = Configs(
      {Convolution(kForward, Nchw(1, image), Nchw(2, {2, 2, 1, 1}), Nchw(-1, image)),
       Step(Function(CUDNN_POINTWISE_ADD), Nchw(-1, image), Nchw(4, {1, 2, 1, 1}), Nchw(-2, image)),
       Step(Function(CUDNN_POINTWISE_RELU_FWD, CUDNN_PROPAGATE_NAN), Nchw(-2, image), nullptr,
            Nchw(3, image))});
  ASSERT_EQ(configs.size(), 2);
  const std::vector<Floats> tensors = {{1, NAN, 3, 4}, {1, 10, 0, -1}, {}, {100, 1}};
  EXPECT_THAT(NotesOf(configs[0]), ElementsAre(CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP));
  EXPECT_THAT(RunConfig(configs[0], tensors, 4), ElementsAre(131, IsNan(), 0, IsNan()));
  EXPECT_THAT(RunConfig(configs[1], tensors, 4), ElementsAre(131, 0, 0, 0));
}

TEST_F(CudnnTest, FaultsIfACompiledPlanIsDestroyedWhileQueued) {
  const Sizes image = {1, 2, 1, 1};
  const auto fault_after_destroying = [&](int64_t group_channels) {
    Descriptor plan = Plan(Configs({Convolution(
        kForward, Nchw(1, image), Nchw(2, {2, group_channels, 1, 1}), Nchw(3, image))})[0]);
    EXPECT_EQ(Execute(plan, {Device(2), Device(4), Device(2)}), "");
    std::erase(made, plan);
    cudnnBackendDestroyDescriptor(plan);
    return Fault();
  };
  EXPECT_EQ(fault_after_destroying(2), "");
  EXPECT_THAT(fault_after_destroying(1), HasSubstr("plan was destroyed"));
}

TEST_F(CudnnTest, FaultsOnAPaddedLengthBeyond32Bits) {
  stride = padding = {1, INT32_MAX};
  padding[0] = 0;
  Descriptor plan = Plan(
      Configs({Convolution(kForward, Nchw(1, kOne), Nchw(2, kOne), Nchw(3, {1, 1, 1, 3}))})[0]);
  ASSERT_EQ(Execute(plan, {Device(1), Device(1), Device(3)}), "");
  EXPECT_THAT(Fault(), HasSubstr("overflows 32 bits"));
}

TEST_F(CudnnTest, RefusesBadDescriptors) {
  Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR, {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_DOUBLE, 1.0}});
  EXPECT_THAT(TakeRefusal(), HasSubstr("2010: "));
  Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR,
       {{CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, alignment}});
  EXPECT_THAT(TakeRefusal(), HasSubstr("knows no attribute"));
  Make(CUDNN_BACKEND_TENSOR_DESCRIPTOR, {});
  EXPECT_THAT(TakeRefusal(), HasSubstr("is required"));
  Convolution(kForward, New(CUDNN_BACKEND_TENSOR_DESCRIPTOR), Nchw(2, kOne), Nchw(3, kOne));
  EXPECT_THAT(TakeRefusal(), HasSubstr("is not finalized"));
  Convolution(kForward, Nchw(1, kOne), Nchw(2, kOne), Nchw(3, {1, 1, 1, 2}));
  EXPECT_THAT(TakeRefusal(), HasSubstr("y cannot have length 2"));
  Convolution(kForward, Nchw(1, {1, 3, 1, 1}), Nchw(2, {1, 2, 1, 1}), Nchw(3, kOne));
  EXPECT_THAT(TakeRefusal(), HasSubstr("no count of groups"));
  Convolution(kForward, Nchw(1, {1, 2, 1, 1}), Tensor(2, {1, 2, 1, 1}, {4, 2, 1, 1}),
              Nchw(3, kOne));
  EXPECT_THAT(TakeRefusal(), HasSubstr("the filter is not packed"));
  EXPECT_THAT(Configs({Convolution(kForward, Nchw(1, kOne), Tensor(2, kOne, kOne, CUDNN_DATA_HALF),
                                   Nchw(3, kOne))}),
              IsEmpty());
  EXPECT_EQ(TakeRefusal(), "");
}

TEST_F(CudnnTest, ChecksAddresses) {
  Descriptor plan = Plan(Configs({Multiplication()})[0]);
  int* memory = Device(8);
  EXPECT_THAT(Execute(plan, {memory, memory}), HasSubstr("no address for tensor 3"));
  EXPECT_THAT(Execute(plan, {memory, memory, memory + 1}), HasSubstr("not aligned to 16 bytes"));
  ASSERT_EQ(Execute(plan, {memory, memory, memory + 8}), "");
  EXPECT_THAT(Fault(), HasSubstr("cuDNN's tensor 3: a write of 4 bytes"));
  workspace = Device(4);
  ASSERT_EQ(Execute(plan, {memory, memory, memory + 4}), "");
  EXPECT_THAT(Fault(), HasSubstr("workspace"));
}

TEST_F(CudnnTest, AHandleKeepsToOneDeviceAndOneThreadAtATime) {
  Descriptor plan = Plan(Configs({Multiplication()})[0]);
  const std::vector<int*> addresses = {Device(1), Device(1), Device(1)};
  std::thread([&] { cudnnSetStream(handle, nullptr); }).join();
  EXPECT_THAT(Execute(plan, addresses), HasSubstr("another has changed its stream"));
  Ok(cudaSetDevice(1));
  EXPECT_THAT(Execute(plan, addresses), HasSubstr("the handle is of device 0"));
  Ok(cudaSetDevice(0));

  // The first call stays under way, waiting for this lock, until the second has been refused.
  std::unique_lock lock(Global<Machine>().mutex);
  std::promise<std::string> refused;
  const auto call = [&] {
    const std::string outcome = RefusalIn(cudnnSetStream(handle, stream));
    if (!outcome.empty()) refused.set_value(outcome);
  };
  const std::jthread first(call), second(call);
  EXPECT_THAT(refused.get_future().get(), HasSubstr("two threads use the handle at once"));
  lock.unlock();
}

}  // namespace
}  // namespace opzero::cuda_sim
