// A scan moves four elements at once wherever they are dense and aligned.
#include <utility>

#include "tests/harness/harness.h"

namespace harness {
namespace {

using VectorScanTest = DeviceTest;

// The bytes of the sums of a vector, when it and they start so many elements into their storages.
Bytes SumsAt(const Array& x, int64_t x_offset, int64_t out_offset) {
  const auto placed = [&](int64_t offset) {
    return In(ref::Cat({Array(x.dtype(), {offset}), x}, 0)).View(x.shape(), {1}, offset);
  };
  Call call(OP(aclnnCumsum), {placed(x_offset), 0, x.dtype(), placed(out_offset)});
  const Stream stream;
  Succeed(call.Plan());
  Succeed(call.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
  Bytes sums(x.bytes().size());
  const auto* start = static_cast<std::byte*>(call.base(3)) + sums.size() / x.size() * out_offset;
  Succeed(aclrtMemcpy(sums.data(), sums.size(), start, sums.size(), ACL_MEMCPY_DEVICE_TO_HOST));
  return sums;
}

// In float64 the last bits show the order of additions.
TEST_F(VectorScanTest, AlignmentChangesNoBit) {
  for (const int64_t length : {1027, 20011}) {
    Array x(ACL_DOUBLE, {length});
    for (int64_t i = 0; i < length; ++i) x.Set(i, 1.0 / static_cast<double>(i % 97 + 3));
    const Bytes aligned = SumsAt(x, 0, 0);
    EXPECT_TRUE(SumsAt(x, 1, 0) == aligned);
    EXPECT_TRUE(SumsAt(x, 0, 1) == aligned);
    EXPECT_TRUE(SumsAt(x, 3, 3) == aligned);
  }
}

// Rows of an odd length start at every alignment.
TEST_F(VectorScanTest, EverySizeOfElementAtEveryAlignment) {
  for (const aclDataType dtype : {ACL_INT8, ACL_FLOAT16, ACL_FLOAT, ACL_DOUBLE, ACL_COMPLEX128}) {
    const Array x = RandomWhole(dtype, {5, 131}, 1, 9);
    const Array sums = ref::Cumsum(x, 1);
    for (const auto& [from, to] : {std::pair{kDense, kDense},
                                   {kShifted, kDense},
                                   {kDense, kShifted},
                                   {kReversed, kOffset},
                                   {kPaddedRows, kGapped}}) {
      ExpectRuns(OP(aclnnCumsum), {In(x, from), 1, dtype, Out(sums, to)}, kOneLaunch);
    }
  }
}

TEST_F(VectorScanTest, SplitLines) {
  const Array x = RandomWhole(ACL_FLOAT, {3, 17002}, 1, 9);
  ExpectRuns(OP(aclnnCumsum), {x, 1, ACL_FLOAT, Out(ref::Cumsum(x, 1))}, {.launches = 2});
}

}  // namespace
}  // namespace harness
