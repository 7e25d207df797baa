// The device interface on the simulator, where CUDA's rules are narrower than they look.
#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "gtest/gtest.h"
#include "opdev/backend/device.h"

namespace opzero::cuda {
namespace {

TEST(RuntimeTest, CopiesBetweenAMappingAndAnotherDevice) {
  using Four = std::array<char, 4>;
  runtime::Runtime& devices = ActiveRuntime();
  const size_t granule = devices.Granularity(0);
  const runtime::Block mapped = devices.Reserve(0, granule, granule);
  const std::unique_ptr<runtime::PhysicalMemory> physical = devices.AllocatePhysical(0, granule);
  physical->Map(mapped.get());
  const absl::Cleanup unmap = [&] { physical->Unmap(mapped.get()); };
  const runtime::Block other = devices.Allocate(1, sizeof(Four));
  EXPECT_EQ(cudaMemcpy(other.get(), mapped.get(), 4, cudaMemcpyDefault), cudaErrorInvalidValue);

  const Four sent = {'a', 'b', 'c', 'd'};
  Four received = {};
  const std::unique_ptr<runtime::Stream> stream = devices.CreateStream(0, 0);
  stream->Copy({mapped.get(), 4, sent.data(), 4, 4, 1});
  stream->Copy({other.get(), 4, mapped.get(), 4, 4, 1});
  stream->Copy({mapped.get(), 3, other.get(), 2, 1, 2});
  stream->Copy({received.data(), 4, mapped.get(), 4, 4, 1});
  stream->Wait();
  EXPECT_EQ(received, (Four{'a', 'b', 'c', 'c'}));
}

TEST(RuntimeTest, CopiesRowsWhosePitchCudaRefuses) {
  using Six = std::array<char, 6>;
  runtime::Runtime& devices = ActiveRuntime();
  const runtime::Block from = devices.Allocate(0, sizeof(Six));
  const runtime::Block to = devices.Allocate(0, sizeof(Six));
  EXPECT_EQ(cudaMemcpy2D(to.get(), 2, from.get(), 3, 2, 2, cudaMemcpyDefault),
            cudaErrorInvalidValue);

  Six values = {'a', 'b', 'c', 'd', 'e', 'f'};
  const std::unique_ptr<runtime::Stream> stream = devices.CreateStream(0, 0);
  stream->Copy({from.get(), 6, values.data(), 6, 6, 1});
  stream->Copy({to.get(), 2, from.get(), 3, 2, 2});
  stream->Copy({values.data(), 4, to.get(), 4, 4, 1});
  stream->Wait();
  EXPECT_EQ(values, (Six{'a', 'b', 'd', 'e', 'e', 'f'}));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

// Wrapping a stream may allocate the word in which its kernels note faults.
TEST(RuntimeTest, AllocatingLeavesTheProgramsStrictCaptureValid) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  const runtime::Block pinned = ActiveRuntime().AllocatePinned(0, 4);
  const runtime::Block device = ActiveRuntime().Allocate(0, 4);
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace opzero::cuda
