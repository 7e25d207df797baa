// NVIDIA's own libraries, which load without a device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cuda/optional/cufft.h"
#include "backends/cuda/optional/cusolver.h"
#include "backends/cuda/optional/find_function.h"
#include "backends/cuda/optional/nccl.h"
#include "opdev/error.h"

#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

namespace opzero::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(LoaderTest, TheLibrariesHaveEveryFunctionThatIsCalled) {
  EXPECT_NO_THROW(Cusolver::Load());
  EXPECT_NO_THROW(Cufft::Load());
}

#ifdef NCCL_MAJOR
TEST(LoaderTest, NcclIsAsWeDeclareIt) {
  using nccl::Operator;
  using nccl::Result;
  using nccl::Type;
  const auto numbers = [](auto... values) { return std::array{static_cast<size_t>(values)...}; };
  EXPECT_EQ(numbers(Result::kSuccess, Result::kInProgress), numbers(ncclSuccess, ncclInProgress));
  EXPECT_EQ(numbers(Type::kInt8, Type::kUInt8, Type::kInt32, Type::kUInt32, Type::kInt64,
                    Type::kUInt64, Type::kFloat16, Type::kBFloat16, Type::kFloat32, Type::kFloat64),
            numbers(ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64, ncclFloat16,
                    ncclBfloat16, ncclFloat32, ncclFloat64));
  EXPECT_EQ(numbers(Operator::kSum, Operator::kProduct, Operator::kMax, Operator::kMin),
            numbers(ncclSum, ncclProd, ncclMax, ncclMin));
  const ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  EXPECT_EQ(numbers(nccl::Config().magic, nccl::Config::kUnset, offsetof(nccl::Config, blocking),
                    sizeof(nccl::Config), sizeof(nccl::UniqueId)),
            numbers(config.magic, config.blocking, offsetof(ncclConfig_t, blocking),
                    offsetof(ncclConfig_t, splitShare), sizeof(ncclUniqueId)));
  // This finds every function.
  EXPECT_THAT([] { CheckNccl(Nccl().GroupEnd(), "ncclGroupEnd"); },
              ThrowsMessage<op::Error>(HasSubstr("ncclGroupEnd: invalid usage")));
}
#endif

TEST(LoaderTest, NamesWhatIsMissing) {
  EXPECT_THAT([] { FindFunction("libabsent.so.1", "f"); },
              ThrowsMessage<op::Error>(HasSubstr("libabsent.so.1: cannot open")));
  EXPECT_THAT([] { FindFunction("libc.so.6", "absent"); },
              ThrowsMessage<op::Error>(HasSubstr("undefined symbol: absent")));
}

}  // namespace
}  // namespace opzero::cuda
