#include <algorithm>
#include <array>
#include <deque>

#include "tests/runtime/fixture.h"

namespace opzero::runtime_test {
namespace {

enum class Place : uint8_t { kPageable, kPinned, kDevice };
constexpr std::array kPlaces = {Place::kPageable, Place::kPinned, Place::kDevice};

aclrtMemcpyKind KindOf(Place dst, Place src) {
  if (src == Place::kDevice) {
    return dst == Place::kDevice ? ACL_MEMCPY_DEVICE_TO_DEVICE : ACL_MEMCPY_DEVICE_TO_HOST;
  }
  return dst == Place::kDevice ? ACL_MEMCPY_HOST_TO_DEVICE : ACL_MEMCPY_HOST_TO_HOST;
}

class CopyTest : public DeviceTest {
 protected:
  static constexpr size_t kSize = 300;

  uint8_t* Memory(Place place, const Bytes& contents) {
    if (place == Place::kPageable) return pageable_.emplace_back(contents).data();
    return place == Place::kPinned ? PinnedMemory(contents) : DeviceMemory(contents);
  }

  // Host memory is read directly, so that nothing waits on the test's behalf.
  static Bytes Contents(Place place, const uint8_t* memory) {
    return place == Place::kDevice ? Read(memory, kSize) : Bytes(memory, memory + kSize);
  }

  // Between every two places, `copy` must turn Pattern 2 into `expected`, from Pattern 1.
  void ExpectEverywhere(
      const Bytes& expected,
      const std::function<aclError(uint8_t*, const uint8_t*, aclrtMemcpyKind)>& copy) {
    for (const Place to : kPlaces) {
      for (const Place from : kPlaces) {
        SCOPED_TRACE(testing::Message()
                     << "place " << static_cast<int>(from) << " to " << static_cast<int>(to));
        uint8_t* dst = Memory(to, Pattern(kSize, 2));
        EXPECT_OK(copy(dst, Memory(from, Pattern(kSize, 1)), KindOf(to, from)));
        EXPECT_EQ(Contents(to, dst), expected);
      }
    }
  }

  aclError ThenWait(aclError status) {
    return status != ACL_SUCCESS ? status : aclrtSynchronizeStream(stream());
  }

 private:
  std::deque<Bytes> pageable_;
};

TEST_F(CopyTest, Linear) {
  Bytes expected = Pattern(kSize, 2);
  std::copy_n(Pattern(kSize, 1).begin() + 5, 201, expected.begin() + 3);
  ExpectEverywhere(expected, [](uint8_t* dst, const uint8_t* src, aclrtMemcpyKind kind) {
    return aclrtMemcpy(dst + 3, 250, src + 5, 201, kind);
  });
  ExpectEverywhere(expected, [&](uint8_t* dst, const uint8_t* src, aclrtMemcpyKind kind) {
    return ThenWait(aclrtMemcpyAsync(dst + 3, 250, src + 5, 201, kind, stream()));
  });
  ExpectEverywhere(expected, [](uint8_t* dst, const uint8_t* src, aclrtMemcpyKind /*kind*/) {
    return opzMemcpy(dst + 3, src + 5, 201);
  });
  ExpectEverywhere(expected, [&](uint8_t* dst, const uint8_t* src, aclrtMemcpyKind /*kind*/) {
    return ThenWait(opzMemcpyAsync(dst + 3, src + 5, 201, stream()));
  });
}

TEST_F(CopyTest, PitchedLeavesTheGapsAlone) {
  for (const size_t dst_pitch : {13, 31}) {
    for (const size_t src_pitch : {13, 17}) {
      Bytes expected = Pattern(kSize, 2);
      const Bytes source = Pattern(kSize, 1);
      for (size_t row = 0; row < 7; ++row) {
        std::copy_n(&source[row * src_pitch], 13, &expected[row * dst_pitch]);
      }
      ExpectEverywhere(expected, [&](uint8_t* dst, const uint8_t* src, aclrtMemcpyKind kind) {
        return aclrtMemcpy2d(dst, dst_pitch, src, src_pitch, 13, 7, kind);
      });
      ExpectEverywhere(expected, [&](uint8_t* dst, const uint8_t* src, aclrtMemcpyKind kind) {
        return ThenWait(aclrtMemcpy2dAsync(dst, dst_pitch, src, src_pitch, 13, 7, kind, stream()));
      });
    }
  }
}

TEST_F(CopyTest, FillsWithTheLowByte) {
  Bytes expected = Pattern(kSize);
  std::fill_n(expected.begin() + 1, 99, 0xAB);
  for (const Place place : kPlaces) {
    uint8_t* memory = Memory(place, Pattern(kSize));
    EXPECT_OK(aclrtMemset(memory + 1, 200, 0x12AB, 99));
    EXPECT_EQ(Contents(place, memory), expected);

    // The fill must come after this copy, whoever does it.
    EXPECT_OK(opzMemcpyAsync(memory, DeviceMemory(Pattern(kSize)), kSize, stream()));
    EXPECT_OK(ThenWait(aclrtMemsetAsync(memory + 1, 200, 0x12AB, 99, stream())));
    EXPECT_EQ(Contents(place, memory), expected);
  }
}

// ggml frees its tables straight after queueing their upload.
TEST_F(CopyTest, APageableSourceIsConsumedBeforeTheCallReturns) {
  for (const size_t size : {100, 3 << 20}) {
    uint8_t* memory = DeviceMemory(Bytes(size));
    Bytes source = Pattern(size);
    LaunchDelay(stream());
    EXPECT_OK(
        aclrtMemcpyAsync(memory, size, source.data(), size, ACL_MEMCPY_HOST_TO_DEVICE, stream()));
    std::ranges::fill(source, 0);
    EXPECT_OK(aclrtSynchronizeStream(stream()));
    EXPECT_TRUE(Read(memory, size) == Pattern(size));
  }
}

TEST_F(CopyTest, NothingToDoSucceeds) {
  uint8_t* memory = DeviceMemory(Pattern(8));
  EXPECT_OK(aclrtMemcpy(nullptr, 0, nullptr, 0, ACL_MEMCPY_HOST_TO_DEVICE));
  EXPECT_OK(aclrtMemcpy2d(memory, 4, nullptr, 4, 4, 0, ACL_MEMCPY_HOST_TO_DEVICE));
  EXPECT_OK(aclrtMemset(nullptr, 0, 1, 0));
  EXPECT_OK(opzMemcpy(memory, memory, 8));
  EXPECT_EQ(Read(memory, 8), Pattern(8));
}

TEST_F(CopyTest, RefusalsWriteNothing) {
  constexpr aclError kInvalid = ACL_ERROR_INVALID_PARAM;
  constexpr aclrtMemcpyKind kKind = ACL_MEMCPY_DEVICE_TO_DEVICE;
  uint8_t* dst = DeviceMemory(Pattern(64));
  const uint8_t* src = DeviceMemory(Bytes(64));
  EXPECT_FAILS(aclrtMemcpy(dst, 8, src, 9, kKind), kInvalid, "count is 9 but the capacity");
  EXPECT_FAILS(aclrtMemcpyAsync(dst, 8, src, 9, kKind, stream()), kInvalid, "count is 9");
  EXPECT_FAILS(aclrtMemset(dst, 8, 0, 9), kInvalid, "count is 9");
  EXPECT_FAILS(aclrtMemsetAsync(dst, 8, 0, 9, stream()), kInvalid, "count is 9");
  EXPECT_FAILS(aclrtMemset(nullptr, 8, 0, 8), kInvalid, "dst is null");
  EXPECT_FAILS(opzMemcpy(dst, nullptr, 8), kInvalid, "src is null");
  EXPECT_FAILS(opzMemcpy(dst, dst + 7, 8), kInvalid, "overlaps");
  EXPECT_FAILS(opzMemcpy(dst, src, SIZE_MAX), kInvalid, "more than there are addresses");
  EXPECT_FAILS(aclrtMemcpy2d(dst, 8, src, 7, 8, 2, kKind), kInvalid, "pitch of src is 7");
  EXPECT_FAILS(aclrtMemcpy2d(dst, 8, src, 8, 8, (size_t{1} << 61) + 1, kKind), kInvalid, "span");
  EXPECT_OK(aclrtSynchronizeStream(stream()));
  EXPECT_EQ(Read(dst, 64), Pattern(64));
}

}  // namespace
}  // namespace opzero::runtime_test
