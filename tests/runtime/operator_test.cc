// The runtime under real operators, where the other tests submit work of their own.
#include <array>
#include <memory>

#include "aclnnop/aclnn_add.h"
#include "aclnnop/aclnn_index_select.h"
#include "tests/runtime/fixture.h"

namespace opzero::runtime_test {
namespace {

using Floats = std::array<float, 2>;
using Tensor = std::unique_ptr<aclTensor, decltype(&aclDestroyTensor)>;

class OperatorTest : public DeviceTest {
 protected:
  template <typename T>
  uint8_t* Upload(const std::array<T, 2>& values) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
    return DeviceMemory(Bytes(bytes, bytes + sizeof values));
  }

  static Floats Download(const void* memory) {
    Floats values{};
    EXPECT_OK(opzMemcpy(values.data(), memory, sizeof values));
    return values;
  }

  static Tensor Pair(void* memory, aclDataType type = ACL_FLOAT) {
    const int64_t size = 2;
    const int64_t stride = 1;
    return {aclCreateTensor(&size, 1, type, &stride, 0, ACL_FORMAT_ND, &size, 1, memory),
            aclDestroyTensor};
  }

  // As ggml does: the workspace is taken and given back around the launch.
  aclError Execute(decltype(&aclnnAdd) launch, uint64_t size, aclOpExecutor* executor) {
    void* workspace = nullptr;
    if (size > 0) {
      EXPECT_OK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    }
    const aclError status = launch(workspace, size, executor, stream());
    EXPECT_OK(aclrtFree(workspace));
    return status;
  }

  // x += alpha * y
  void Accumulate(void* x, void* y, float alpha) {
    aclScalar* scalar = aclCreateScalar(&alpha, ACL_FLOAT);
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    ASSERT_OK(
        aclnnInplaceAddGetWorkspaceSize(Pair(x).get(), Pair(y).get(), scalar, &size, &executor));
    EXPECT_OK(aclDestroyScalar(scalar));
    EXPECT_OK(Execute(aclnnInplaceAdd, size, executor));
  }
};

TEST_F(OperatorTest, ReplaysKeepTheirArgumentsWhenDescriptorsAndExecutorsAreGone) {
  uint8_t* x = Upload(Floats{1, 2});
  uint8_t* y = Upload(Floats{10, 20});
  aclmdlRI graph = Capture([&] {
    Accumulate(x, y, 2);
    Accumulate(y, x, 1);
  });
  Accumulate(Upload(Floats{}), Upload(Floats{}), 100);
  EXPECT_OK(aclrtSynchronizeStream(stream()));
  EXPECT_EQ(Download(x), (Floats{1, 2}));

  EXPECT_OK(aclmdlRIExecuteAsync(graph, stream()));
  EXPECT_OK(aclmdlRIExecuteAsync(graph, stream()));
  EXPECT_OK(aclrtSynchronizeStream(stream()));
  EXPECT_EQ(Download(y), IsFlavor("legacy") ? (Floats{10, 20}) : (Floats{114, 228}));
}

TEST_F(OperatorTest, AReplayReportsABadIndexAndTheNextOneWorks) {
  if (IsFlavor("legacy")) GTEST_SKIP() << "no kernel reads the indices";
  using Indices = std::array<int32_t, 2>;
  uint8_t* table = Upload(Floats{5, 6});
  uint8_t* indices = Upload(Indices{1, 2});
  uint8_t* out = Upload(Floats{});
  aclmdlRI graph = Capture([&] {
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    ASSERT_OK(aclnnIndexSelectGetWorkspaceSize(Pair(table).get(), 0, Pair(indices, ACL_INT32).get(),
                                               Pair(out).get(), &size, &executor));
    EXPECT_OK(Execute(aclnnIndexSelect, size, executor));
  });
  aclrtStream other = NewStream();
  EXPECT_OK(aclmdlRIExecuteAsync(graph, other));
  EXPECT_FAILS(aclrtSynchronizeStream(other), ACL_ERROR_RT_AICORE_EXCEPTION, "index");

  EXPECT_OK(opzMemcpy(indices, Indices{1, 0}.data(), sizeof(Indices)));
  EXPECT_OK(aclmdlRIExecuteAsync(graph, other));
  EXPECT_OK(aclrtSynchronizeStream(other));
  EXPECT_EQ(Download(out), (Floats{6, 5}));
}

}  // namespace
}  // namespace opzero::runtime_test
