// What the real NVRTC makes of the kernels that the public interface chooses for the workloads of
// bench/workloads.py. Only phase 1 runs. The simulator itself refuses a kernel that spills.
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "acl/acl.h"
#include "aclnnop/operators.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opzero/opzero.h"
#include "tests/cuda_sim/real_nvrtc.h"

namespace opzero::cuda_sim {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using Dims = std::vector<int64_t>;

constexpr int64_t kSide = 4096;
const Dims kSquare = {kSide, kSide};
const Dims kImages = {32, 64, 56, 56};
const Dims kPadded = {32, 64, 58, 58};

// Makes descriptors, and phase-1 calls that it then merges.
class Chain {
 public:
  aclTensor* Tensor(const Dims& shape, aclDataType type = ACL_FLOAT, const Dims& strides = {}) {
    constexpr size_t kBytes = size_t{1} << 28;
    void* address = nullptr;
    EXPECT_EQ(aclrtReserveMemAddress(&address, kBytes, 0, nullptr, 0), ACL_SUCCESS);
    Keep(address, aclrtReleaseMemAddress);
    return Keep(aclCreateTensor(shape.data(), shape.size(), type,
                                strides.empty() ? nullptr : strides.data(), 0, ACL_FORMAT_ND,
                                nullptr, 0, address),
                aclDestroyTensor);
  }
  aclTensor* Virtual() { return Keep(opzCreateInferredTensor(), aclDestroyTensor); }
  aclScalar* Scalar(double value) {
    return Keep(aclCreateScalar(&value, ACL_DOUBLE), aclDestroyScalar);
  }
  aclIntArray* Ints(const Dims& values) {
    return Keep(aclCreateIntArray(values.data(), values.size()), aclDestroyIntArray);
  }

  template <typename Phase1, typename... Arguments>
  void Call(Phase1* phase1, Arguments... arguments) {
    ASSERT_EQ(phase1(arguments..., &workspace_, &calls_.emplace_back()), ACL_SUCCESS)
        << aclGetRecentErrMsg();
  }

  // A merged chain must need no workspace.
  void Finish() {
    aclOpExecutor* executor = calls_.front();
    if (calls_.size() > 1) {
      ASSERT_EQ(opzMergeExecutors(calls_.data(), calls_.size(), &workspace_, &executor),
                ACL_SUCCESS);
      EXPECT_EQ(workspace_, 0);
    }
    aclDestroyAclOpExecutor(executor);
  }

 private:
  template <typename T, typename Destroy>
  T* Keep(T* object, Destroy destroy) {
    kept_.emplace_back(object, destroy);
    return object;
  }

  std::vector<std::shared_ptr<void>> kept_;
  std::vector<aclOpExecutor*> calls_;
  uint64_t workspace_ = 0;
};

#define CALL(name, ...) c.Call(name##GetWorkspaceSize, __VA_ARGS__)

void Add(Chain& c) {
  const Dims length = {kSide * kSide};
  CALL(aclnnAdd, c.Tensor(length), c.Tensor(length), c.Scalar(1), c.Tensor(length));
}

void AddMixedTransposed(Chain& c) {
  CALL(aclnnAdd, c.Tensor(kSquare, ACL_FLOAT16, {1, kSide}), c.Tensor(kSquare), c.Scalar(2),
       c.Tensor(kSquare));
}

void MulBroadcast(Chain& c) {
  CALL(aclnnMul, c.Tensor(kSquare), c.Tensor({kSide}), c.Tensor(kSquare));
}

template <aclDataType kType>
void Cast(Chain& c) {
  CALL(aclnnCast, c.Tensor(kSquare), kType, c.Tensor(kSquare, kType));
}

void Transpose(Chain& c) {
  CALL(aclnnPermute, c.Tensor(kSquare), c.Ints({1, 0}), c.Tensor(kSquare));
}

void ChannelsLast(Chain& c) {
  CALL(aclnnPermute, c.Tensor(kImages, ACL_FLOAT16), c.Ints({0, 2, 3, 1}),
       c.Tensor({32, 56, 56, 64}, ACL_FLOAT16));
}

void Slice(Chain& c) {
  CALL(aclnnSlice, c.Tensor(kSquare), 1, 512, 3584, 1, c.Tensor({kSide, 3072}));
}

void PadByReflection(Chain& c) {
  CALL(aclnnReflectionPad2d, c.Tensor(kImages), c.Ints({1, 1, 1, 1}), c.Tensor(kPadded));
}

void PadWithZeros(Chain& c) {
  CALL(aclnnConstantPadNd, c.Tensor(kImages), c.Ints({1, 1, 1, 1}), c.Scalar(0), c.Tensor(kPadded));
}

void Embedding(Chain& c) {
  CALL(aclnnEmbedding, c.Tensor({50257, 768}), c.Tensor({8192}, ACL_INT64), c.Tensor({8192, 768}));
}

void Gather(Chain& c) {
  CALL(aclnnGather, c.Tensor(kSquare), 1, c.Tensor({kSide, 1024}, ACL_INT64),
       c.Tensor({kSide, 1024}));
}

void IndexAdd(Chain& c) {
  aclTensor* table = c.Tensor({kSide, 768});
  CALL(aclnnIndexAdd, table, 0, c.Tensor({16384}, ACL_INT64), c.Tensor({16384, 768}), c.Scalar(1),
       table);
}

void MaskedScatter(Chain& c) {
  CALL(aclnnInplaceMaskedScatter, c.Tensor(kSquare), c.Tensor(kSquare, ACL_BOOL),
       c.Tensor({kSide * kSide / 2}));
}

void ScatterAdd(Chain& c) {
  const Dims shape = {kSide, 1024};
  aclTensor* sums = c.Tensor(shape);
  CALL(aclnnScatterAdd, sums, 1, c.Tensor(shape, ACL_INT64), c.Tensor(shape), sums);
}

void Cumsum(Chain& c) {
  CALL(aclnnCumsum, c.Tensor({kSide, 1024}), 1, ACL_FLOAT, c.Tensor({kSide, 1024}));
}

void TopK(Chain& c) {
  CALL(aclnnTopk, c.Tensor({32, 50257}), 50, -1, true, true, c.Tensor({32, 50}),
       c.Tensor({32, 50}, ACL_INT64));
}

template <int64_t... kDims>
void Sum(Chain& c) {
  CALL(aclnnReduceSum, c.Tensor(kSquare), c.Ints({kDims...}), false, ACL_FLOAT,
       c.Tensor(Dims(2 - sizeof...(kDims), kSide)));
}

void Softmax(Chain& c) { CALL(aclnnSoftmax, c.Tensor(kSquare), 1, c.Tensor(kSquare)); }

void RmsNorm(Chain& c) {
  aclTensor* const v[] = {c.Virtual(), c.Virtual(), c.Virtual(), c.Virtual(),
                          c.Virtual(), c.Virtual(), c.Virtual()};
  const auto [x, square, mean, shifted, scale, normal, weighted] = v;
  CALL(aclnnCast, c.Tensor(kSquare, ACL_BF16), ACL_FLOAT, x);
  CALL(aclnnMul, x, x, square);
  CALL(aclnnMean, square, c.Ints({1}), true, ACL_FLOAT, mean);
  CALL(aclnnAdds, mean, c.Scalar(1e-6), c.Scalar(1), shifted);
  CALL(aclnnRsqrt, shifted, scale);
  CALL(aclnnMul, x, scale, normal);
  CALL(aclnnMul, normal, c.Tensor({kSide}, ACL_BF16), weighted);
  CALL(aclnnCast, weighted, ACL_BF16, c.Tensor(kSquare, ACL_BF16));
}

void SwiGlu(Chain& c) {
  aclTensor* active = c.Virtual();
  CALL(aclnnSilu, c.Tensor(kSquare, ACL_BF16), active);
  CALL(aclnnMul, active, c.Tensor(kSquare, ACL_BF16), c.Tensor(kSquare, ACL_BF16));
}

void TwelveSteps(Chain& c) {
  aclTensor* a = c.Tensor(kSquare);
  aclTensor* b = c.Tensor(kSquare);
  aclTensor* value = a;
  for (int pair = 1; pair <= 6; ++pair) {
    aclTensor* product = c.Virtual();
    CALL(aclnnMul, value, a, product);
    value = pair < 6 ? c.Virtual() : c.Tensor(kSquare);
    CALL(aclnnAdd, product, b, c.Scalar(1), value);
  }
}

#undef CALL

// A kernel is compiled once in a process, so no two of these may share one. Some are not wide:
// a pad shifts its input against its output, a masked scatter's scan, a scatter and top-k take any
// strides, and a row has one sum to store.
struct Workload {
  const char* name;
  void (*plan)(Chain& c);
  bool wide_loads = true;
  bool wide_stores = true;
  size_t kernels = 1;
  size_t mover = 0;  // The kernel that moves the data.
  const char* mover_name = "";
};

constexpr Workload kWorkloads[] = {
    {"add", Add},
    {"add_mixed_t", AddMixedTransposed},
    {"mul_bcast", MulBroadcast},
    {"cast_bf16", Cast<ACL_BF16>},
    {"cast_fp16", Cast<ACL_FLOAT16>},
    {"transpose", Transpose},
    {"nhwc", ChannelsLast},
    {"slice", Slice},
    {.name = "pad_reflect", .plan = PadByReflection, .wide_loads = false},
    {.name = "pad_const", .plan = PadWithZeros, .wide_loads = false},
    {"embedding", Embedding},
    {"gather_last", Gather},
    // The others make keys of the indices, and stand in for CUB's sort of those.
    {.name = "index_add", .plan = IndexAdd, .kernels = 3, .mover = 1},
    {.name = "masked_scatter", .plan = MaskedScatter, .wide_loads = false, .wide_stores = false},
    {.name = "scatter_add",
     .plan = ScatterAdd,
     .wide_loads = false,
     .wide_stores = false,
     .mover_name = "ScatterInBlock"},
    {"cumsum", Cumsum},
    {.name = "topk", .plan = TopK, .wide_loads = false, .wide_stores = false, .mover_name = "TopK"},
    {.name = "sum_all", .plan = Sum<0, 1>, .wide_stores = false},
    {.name = "sum_last", .plan = Sum<1>, .wide_stores = false},
    {"sum_first", Sum<0>},
    {"softmax", Softmax},
    {"rmsnorm", RmsNorm},
    {"swiglu", SwiGlu},
    {"twelve_steps", TwelveSteps},
};

void PrintTo(const Workload& workload, std::ostream* out) { *out << workload.name; }

class WorkloadTest : public testing::TestWithParam<Workload> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(ChecksWithRealNvrtc()) << "OPZERO_SIM_NVRTC is not set";
    // A kernel from the back end's own cache would not be compiled. Nothing can be written here.
    setenv("OPZERO_CACHE_DIR", "/dev/null/kernels", 1);
    ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
    WatchMachineCode([this](const MachineCode& code) { compiled_.push_back(code); });
  }
  void TearDown() override { WatchMachineCode({}); }

  std::vector<MachineCode> compiled_;
};

TEST_P(WorkloadTest, MovesSixteenBytesWithoutDivisionOrLocalMemory) {
  constexpr size_t kArchitectures = 2;
  // To a multiprocessor, so that one's loads overlap another's work. It allows 80 registers.
  constexpr int kLeastBlocks = 3;
  const Workload& workload = GetParam();
  Chain chain;
  workload.plan(chain);
  ASSERT_FALSE(HasFailure());
  chain.Finish();
  ASSERT_EQ(compiled_.size(), workload.kernels * kArchitectures);
  const auto mover = std::span(compiled_).subspan(workload.mover * kArchitectures, kArchitectures);
  for (const MachineCode& code : mover) {
    const auto has = [&](const char* pattern) {
      return testing::Value(code.ptx, ContainsRegex(pattern));
    };
    ASSERT_EQ(code.kernels.size(), 1);
    EXPECT_THAT(code.kernels[0].kernel, HasSubstr(workload.mover_name));
    EXPECT_GE(code.kernels[0].resident_blocks, kLeastBlocks) << code.report;
    EXPECT_FALSE(has(R"((div|rem)\.[su](16|32|64))"));
    EXPECT_THAT(code.report, HasSubstr(" 0 bytes stack frame"));
    EXPECT_EQ(has(R"(ld\.global[.a-z]*\.(v4\..32|v2\..64))"), workload.wide_loads);
    EXPECT_EQ(has(R"(st\.global\.(v4\..32|v2\..64))"), workload.wide_stores);
  }
}

INSTANTIATE_TEST_SUITE_P(, WorkloadTest, testing::ValuesIn(kWorkloads),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace opzero::cuda_sim
