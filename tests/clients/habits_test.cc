// What ggml's CANN back end relies on, beyond what the other suites check.
#include <cfloat>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "opzero/runtime.h"
#include "tests/harness/harness.h"
#include "tests/harness/simulator.h"

// NOLINTBEGIN(readability-redundant-declaration): as ggml has it. Other types would not compile.
extern "C" aclnnStatus aclnnRotaryPositionEmbeddingGetWorkspaceSize(const aclTensor*,
                                                                    const aclTensor*,
                                                                    const aclTensor*, int64_t,
                                                                    const aclTensor*, uint64_t*,
                                                                    aclOpExecutor**);
// NOLINTEND(readability-redundant-declaration)

namespace harness {
namespace {

using HabitsTest = DeviceTest;

TEST_F(HabitsTest, RotaryWritesThroughAConstOutput) {
  const Array ones(ACL_FLOAT, {2}, {1});
  ExpectRuns(OP(aclnnRotaryPositionEmbedding),
             {Vector(ACL_FLOAT, {5, 3}), ones, ones, 1, Out(Vector(ACL_FLOAT, {2, 8}))});
}

TEST_F(HabitsTest, EnumsServeAsARankAndAnElementSize) {
  const int64_t rank = ACL_FORMAT_ND;
  EXPECT_EQ(rank, 2);
  EXPECT_EQ(sizeof(aclDataType), sizeof(float));
  EXPECT_TRUE((std::is_same_v<aclError, aclnnStatus>));
}

TEST_F(HabitsTest, OneWorkspaceIsReusedBetweenPhasesAndWithNoWait) {
  const Tensor square = In(Random(ACL_FLOAT, {33, 33}));
  const Tensor transposed = square.View({33, 33}, {1, 33});
  const Arguments in_place = {square.Becomes(transposed.values()), transposed};
  Call first(OP(aclnnInplaceCopy), in_place);
  Call second(OP(aclnnInplaceCopy), in_place);
  Succeed(first.Plan());
  Succeed(second.Plan());
  ASSERT_EQ(first.workspace_size() > 0, Computes());

  const DeviceBuffer pool(Bytes(first.workspace_size() + 1));
  const Stream stream;
  const auto reuse = [&] {
    Succeed(aclrtMemsetAsync(pool.data(), pool.size(), 0x55, pool.size(), stream.get()));
  };
  for (Call* call : {&first, &second}) {
    reuse();
    call->MakeRepeatable();
    Succeed(aclnnInplaceCopy(pool.data(), pool.size(), call->executor(), stream.get()));
  }
  reuse();
  Succeed(aclrtSynchronizeStream(stream.get()));
  EXPECT_TRUE(first.HasResults());
  EXPECT_TRUE(second.HasResults());
  EXPECT_EQ(pool.Read(), Bytes(pool.size(), std::byte{0x55}));
}

// A workspace would be the pool's next block, into which the padded input runs.
TEST_F(HabitsTest, PaddingAndPoolingTakeNoWorkspace) {
  const Array x = ref::Muls(Iota(ACL_FLOAT, {1, 1, 2, 3}, 1), -1);
  const Dims pairs = {1, 1, 1, 1, 0, 0, 0, 0};
  const Array padded = ref::PadLastAxes(x, pairs, "constant", -FLT_MAX);
  ExpectRuns(OP(aclnnConstantPadNd), {x, pairs, -FLT_MAX, Out(padded)}, kNoWorkspace);
  ExpectRuns(
      OP(aclnnMaxPool),
      {In(padded).WithFormat(ACL_FORMAT_NCHW), Dims{2, 3}, Dims{2, 2}, 0, Dims(4, 0), Dims{1, 1},
       false, Out(Array(ACL_FLOAT, {1, 1, 2, 2}, {-1, -2, -4, -5})).WithFormat(ACL_FORMAT_NCHW)},
      kNoWorkspace);
}

TEST_F(HabitsTest, AnUnusedDescriptorNeedsNoData) {
  const Dims shape = {1, 4};
  const Dims strides = {4, 1};
  const aclTensor* tensor = aclCreateTensor(shape.data(), 2, ACL_FLOAT, strides.data(), 0,
                                            ACL_FORMAT_ND, &shape[1], 1, nullptr);
  EXPECT_NE(tensor, nullptr);
  EXPECT_EQ(aclDestroyTensor(tensor), ACL_SUCCESS);
}

TEST_F(HabitsTest, ArangeFillsRankFourAndRstdLosesAnAxis) {
  ExpectRuns(OP(aclnnArange), {0.0F, 5.0F, 1.0F, Out(Iota(ACL_FLOAT, {1, 1, 1, 5}))});
  const Array x(ACL_FLOAT, {1, 2, 3, 8}, {2, -2});
  ExpectRuns(OP(aclnnRmsNorm), {x, Array(ACL_FLOAT, {8}, {1}), 0.0, Out(ref::Muls(x, 0.5)),
                                Out(Array(ACL_FLOAT, {1, 2, 3}, {0.5}))});
}

// The scales follow the bytes in one buffer. Neither product is a float16.
TEST_F(HabitsTest, BytesTimesFloat16ScalesAreComputedInFloat32) {
  const Array scales = Vector(ACL_FLOAT16, {2047, 60000});
  Array block(ACL_INT8, {68}, {127});
  for (int64_t i = 0; i < 4; ++i) *block.element(64 + i) = scales.bytes()[i];
  const Tensor buffer = In(block);
  const Array rows = ref::Expand(Array(ACL_FLOAT, {2, 1}, {127 * 2047, 127 * 60000}), {2, 32});
  ExpectRuns(OP(aclnnMul),
             {buffer.View({2, 32}, {32, 1}),
              buffer.WithDataType(ACL_FLOAT16).View({2, 1}, {1, 1}, 32), Out(rows)},
             kOneLaunch);
}

TEST_F(HabitsTest, MathModeTwoDoesNotNarrowBFloat16Weights) {
  constexpr int kBeyondFloat16 = 1 << 20;
  const Array weights(ACL_BF16, {3, 40, 5}, {kBeyondFloat16});
  const Array one_batch(ACL_FLOAT, {1, 2, 40}, {1, 2});
  ExpectRuns(OP(aclnnBatchMatMul),
             {one_batch, In(weights.Reshaped({3, 5, 40})).View({3, 40, 5}, {200, 1, 40}),
              Out(Array(ACL_FLOAT, {3, 2, 5}, {60 * kBeyondFloat16})), 2});
}

// An operator that waited for its stream would be refused during the capture.
TEST_F(HabitsTest, ACallForEachSliceNeitherWaitsNorCompiles) {
  constexpr int64_t kSlices = 300;
  const Array table = Random(ACL_FLOAT, {kSlices, 3, 8});
  const Array index = Vector(ACL_INT32, {2, 0});
  const Array expected = ref::Take(table, 1, index, ref::Negatives::kWrap);
  const DeviceBuffer tables(table.bytes());
  const DeviceBuffer indices(index.bytes());
  const Bytes blank(expected.bytes().size());
  const DeviceBuffer rows(blank);
  const Tensor tensors[] = {Blank(ACL_FLOAT, {3, 8}), In(index), Blank(ACL_FLOAT, {2, 8})};

  const Stream stream;
  Succeed(aclmdlRICaptureBegin(stream.get(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  uint64_t compilations = 0;
  for (int64_t slice = 0; slice < kSlices; ++slice) {
    aclTensor* x = tensors[0].CreateDescriptor(static_cast<float*>(tables.data()) + slice * 24);
    aclTensor* at = tensors[1].CreateDescriptor(indices.data());
    aclTensor* out = tensors[2].CreateDescriptor(static_cast<float*>(rows.data()) + slice * 16);
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    Succeed(aclnnGatherV2GetWorkspaceSize(x, 0, at, out, &size, &executor));
    Succeed(aclnnGatherV2(nullptr, 0, executor, stream.get()));
    for (const aclTensor* tensor : {x, at, out}) Succeed(aclDestroyTensor(tensor));
    if (slice == 0) compilations = SimulatedCompilations();
  }
  aclmdlRI graph = nullptr;
  Succeed(aclmdlRICaptureEnd(stream.get(), &graph));
  EXPECT_EQ(SimulatedCompilations(), compilations);
  EXPECT_TRUE(rows.Read() == blank);

  Succeed(aclmdlRIExecuteAsync(graph, stream.get()));
  Succeed(aclmdlRIDestroy(graph));
  EXPECT_TRUE(rows.Read() == (Computes() ? expected.bytes() : blank));
}

// Each new prompt frees the RoPE tables, and the graph of one token is then replayed again.
TEST_F(HabitsTest, AGraphOutlivesTheFreeingOfMemoryThatItUses) {
  static constexpr size_t kSize = 2 << 20;
  const auto allocate = [] {
    void* block = nullptr;
    Succeed(aclrtMalloc(&block, kSize, ACL_MEM_MALLOC_HUGE_FIRST));
    return block;
  };
  const auto free_bytes = [] {
    size_t free = 0;
    size_t total = 0;
    Succeed(aclrtGetMemInfo(ACL_HBM_MEM, &free, &total));
    return free;
  };
  const Array zeros(ACL_UINT8, {kSize});
  const DeviceBuffer result(zeros.bytes());
  void* filled = allocate();
  void* copied = allocate();
  void* computed = allocate();
  void* unrelated = allocate();

  const Stream stream;
  Succeed(aclmdlRICaptureBegin(stream.get(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  Succeed(aclrtMemsetAsync(filled, kSize, 7, kSize, stream.get()));
  Succeed(opzMemcpyAsync(copied, result.data(), kSize, stream.get()));
  aclTensor* tensor = In(zeros).CreateDescriptor(computed);
  uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
  Succeed(aclnnInplaceZeroGetWorkspaceSize(tensor, &size, &executor));
  Succeed(aclnnInplaceZero(nullptr, 0, executor, stream.get()));
  Succeed(aclDestroyTensor(tensor));
  aclmdlRI graph = nullptr;
  Succeed(aclmdlRICaptureEnd(stream.get(), &graph));

  // Only the simulator's free memory is this process's alone.
  const size_t with_all = free_bytes();
  Succeed(aclrtFree(unrelated));
  const size_t with_used = free_bytes();
  for (void* block : {filled, copied, computed}) Succeed(aclrtFree(block));
  if (IsSimulated()) {
    EXPECT_GT(with_used, with_all);
    EXPECT_EQ(free_bytes(), with_used);
  }

  const Bytes ones(kSize, std::byte{1});
  std::vector<void*> successors(4);
  for (void*& block : successors) {
    block = allocate();
    Succeed(opzMemcpy(block, ones.data(), kSize));
  }
  Succeed(aclmdlRIExecuteAsync(graph, stream.get()));
  Succeed(aclrtSynchronizeStream(stream.get()));
  for (void* block : successors) {
    Bytes now(kSize);
    Succeed(opzMemcpy(now.data(), block, kSize));
    EXPECT_TRUE(now == ones);
    Succeed(aclrtFree(block));
  }
  const size_t with_graph = free_bytes();
  Succeed(aclmdlRIDestroy(graph));
  if (IsSimulated()) {
    EXPECT_GE(free_bytes() - with_graph, 3 * kSize);
  }
}

}  // namespace
}  // namespace harness
