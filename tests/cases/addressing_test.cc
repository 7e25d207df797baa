// Offsets and counts beyond 32 bits.
#include "tests/harness/harness.h"
#include "tests/harness/simulator.h"

namespace harness {
namespace {

using AddressingTest = DeviceTest;

// uint8 [3, 4] with rows 2^31 bytes apart, where element (r, c) is 10r + c. There is memory only
// where the rows are, so an offset that is cut to 32 bits reads the wrong row or faults.
class FarRows {
 public:
  FarRows() {
    aclrtPhysicalMemProp memory = {.memAttr = ACL_HBM_MEM_HUGE,
                                   .location = {.id = 0, .type = ACL_MEM_LOCATION_TYPE_DEVICE}};
    size_t granule = 0;
    Succeed(
        aclrtMemGetAllocationGranularity(&memory, ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM, &granule));
    Succeed(aclrtReserveMemAddress(&base_, 2 * kRowStride + granule, 0, nullptr, 0));
    for (int64_t row = 0; row < kRows; ++row) {
      Succeed(aclrtMallocPhysical(&granules_[row], granule, &memory, 0));
      Succeed(aclrtMapMem(RowAt(row), granule, 0, granules_[row], 0));
      const Array values = Iota(ACL_UINT8, {4}, 10 * row);
      Succeed(aclrtMemcpy(RowAt(row), 4, values.element(0), 4, ACL_MEMCPY_HOST_TO_DEVICE));
    }
    const Dims shape = {kRows, 4};
    const Dims strides = {kRowStride, 1};
    const int64_t size = 2 * kRowStride + 4;
    descriptor_ = aclCreateTensor(shape.data(), 2, ACL_UINT8, strides.data(), 0, ACL_FORMAT_ND,
                                  &size, 1, base_);
  }
  FarRows(const FarRows&) = delete;
  FarRows& operator=(const FarRows&) = delete;
  ~FarRows() {
    aclDestroyTensor(descriptor_);
    for (int64_t row = 0; row < kRows; ++row) {
      aclrtUnmapMem(RowAt(row));
      aclrtFreePhysical(granules_[row]);
    }
    aclrtReleaseMemAddress(base_);
  }

  // `op`, with this tensor in place of its first argument.
  Operator AsFirstArgumentOf(Operator op) const {
    op.plan = [this, plan = op.plan](std::span<const Handle> given, uint64_t* size,
                                     aclOpExecutor** executor) {
      std::vector<Handle> handles(given.begin(), given.end());
      handles[0].tensor = descriptor_;
      return plan(handles, size, executor);
    };
    return op;
  }

 private:
  static constexpr int64_t kRows = 3;
  static constexpr int64_t kRowStride = int64_t{1} << 31;

  void* RowAt(int64_t row) const { return static_cast<std::byte*>(base_) + row * kRowStride; }

  void* base_ = nullptr;
  std::array<aclrtDrvMemHandle, kRows> granules_{};
  aclTensor* descriptor_ = nullptr;
};

TEST_F(AddressingTest, RowsFarApart) {
  const FarRows x;
  const Array values(ACL_UINT8, {3, 4}, {0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23});
  const Array selected(ACL_UINT8, {3, 4}, {20, 21, 22, 23, 0, 1, 2, 3, 10, 11, 12, 13});
  ExpectRuns(x.AsFirstArgumentOf(OP(aclnnIndexSelect)),
             {nullptr, 0, Vector(ACL_INT32, {2, 0, 1}), Out(selected)});
  ExpectRuns(x.AsFirstArgumentOf(OP(aclnnPermute)),
             {nullptr, Dims{1, 0}, Out(ref::Permute(values, {1, 0}))});
  ExpectRuns(x.AsFirstArgumentOf(OP(aclnnSlice)),
             {nullptr, 0, 2, 3, 1, Out(Iota(ACL_UINT8, {1, 4}, 20))});
  ExpectRuns(x.AsFirstArgumentOf(OP(aclnnReduceSum)),
             {nullptr, Dims{0}, false, ACL_UINT8, Out(ref::Sum(values, {0}))});
  ExpectRuns(
      x.AsFirstArgumentOf(OP(aclnnConstantPadNd)),
      {nullptr, Dims{1, 0, 1, 1}, 9, Out(ref::PadLastAxes(values, {1, 0, 1, 1}, "constant", 9))});

  const Operator copy_in = x.AsFirstArgumentOf(OP(aclnnInplaceCopy));
  ExpectRuns(copy_in, {nullptr, selected});
  ExpectRuns(x.AsFirstArgumentOf(OP(aclnnMuls)), {nullptr, 1, Out(selected)});
}

TEST_F(AddressingTest, ASumOfMoreElementsThan32BitsCount) {
  if (IsSimulated()) GTEST_SKIP() << "too many elements to simulate";
  const int64_t count = (int64_t{1} << 32) + 3;
  Call call(OP(aclnnReduceSum), {In(Vector(ACL_UINT8, {1})).Expanded({count}), Dims{0}, false,
                                 ACL_INT64, Out(Array(ACL_INT64, {}, {4294967299}))});
  const Stream stream;
  Succeed(call.Plan());
  Succeed(call.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
  EXPECT_TRUE(call.HasResults());
}

}  // namespace
}  // namespace harness
