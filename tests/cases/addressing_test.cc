// P1: offsets and counts beyond 32 bits.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using AddressingTest = DeviceTest;

// uint8 [3, 4] with rows 2^31 bytes apart, where element (r, c) is 10r + c. Only those twelve
// bytes of its storage are ever touched.
class FarRows {
 public:
  FarRows() {
    const Dims shape = {3, 4};
    const Dims strides = {kRowStride, 1};
    const int64_t size = 2 * kRowStride + 4;
    Succeed(aclrtMalloc(&base_, size, ACL_MEM_MALLOC_NORMAL_ONLY));
    for (int64_t row = 0; row < 3; ++row) {
      const Array values = Iota(ACL_UINT8, {4}, 10 * row);
      Succeed(aclrtMemcpy(RowAt(row), 4, values.element(0), 4, ACL_MEMCPY_HOST_TO_DEVICE));
    }
    descriptor_ = aclCreateTensor(shape.data(), 2, ACL_UINT8, strides.data(), 0, ACL_FORMAT_ND,
                                  &size, 1, base_);
  }
  FarRows(const FarRows&) = delete;
  FarRows& operator=(const FarRows&) = delete;
  ~FarRows() {
    aclDestroyTensor(descriptor_);
    aclrtFree(base_);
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
  static constexpr int64_t kRowStride = int64_t{1} << 31;

  void* RowAt(int64_t row) const { return static_cast<std::byte*>(base_) + row * kRowStride; }

  void* base_ = nullptr;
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
  if (IsFlavor("cuda_sim")) GTEST_SKIP() << "too many elements to simulate";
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
