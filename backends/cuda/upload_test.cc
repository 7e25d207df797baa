#include "backends/cuda/upload.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cuda/testing/device_buffer.h"
#include "gtest/gtest.h"
#include "tests/cuda_sim/control.h"

namespace opzero::cuda {
namespace {

class UploadTest : public testing::TestWithParam<int64_t> {
 protected:
  UploadTest() { std::memcpy(scalars_.data()->words.data(), bytes_.data(), bytes_.size()); }

  // The source is gone by the time that the device runs.
  void UploadAndForget(cudaStream_t stream) {
    void* const addresses[] = {target_.data()};
    const uint64_t launches = cuda_sim::LaunchCount();
    kernel_->Run({{.addresses = addresses, .stream = stream}, scalars_});
    EXPECT_EQ(cuda_sim::LaunchCount() - launches, kernel_->launch_count());
    std::ranges::fill(scalars_, op::ScalarBits());
  }

  std::mt19937_64 random_{1};
  Bytes bytes_ = RandomElements(op::DataType::kInt8, GetParam(), random_);
  std::vector<op::ScalarBits> scalars_{(bytes_.size() - 1) / sizeof(op::ScalarBits) + 1};
  DeviceBuffer target_{Bytes(bytes_.size())};
  std::unique_ptr<BoundKernel> kernel_ = BindUpload(GetParam());
};

TEST_P(UploadTest, WritesExactlyTheBytes) {
  UploadAndForget(nullptr);
  EXPECT_EQ(target_.Read(), bytes_);
}

TEST_P(UploadTest, ACapturedGraphCarriesTheBytes) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  UploadAndForget(stream);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  EXPECT_NE(target_.Read(), bytes_);
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
  EXPECT_EQ(target_.Read(), bytes_);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

INSTANTIATE_TEST_SUITE_P(, UploadTest, testing::Values(7, 1024, 1025, 32000, 64003));

}  // namespace
}  // namespace opzero::cuda
