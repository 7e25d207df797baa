#include "tests/copies/fixture.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <ostream>

namespace harness {
namespace {

constexpr size_t kGuardBytes = 256;

}  // namespace

std::ostream& operator<<(std::ostream& out, Place place) {
  return out << std::array{"pageable", "pinned", "device 0", "device 1"}[place];
}

std::vector<Place> StreamPlaces() {
  uint32_t devices = 0;
  Succeed(aclrtGetDeviceCount(&devices));
  if (devices == 1) return {kPinned, kDevice0};
  return {kPinned, kDevice0, kDevice1};
}

std::vector<Place> Places() {
  std::vector<Place> places = StreamPlaces();
  places.push_back(kPageable);
  return places;
}

Placed::Placed(const Tensor& tensor, Place place)
    : tensor_(tensor), place_(place), lead_(kGuardBytes + tensor.storage().shift) {
  const Bytes& contents = tensor.storage().contents;
  first_.assign(lead_ + contents.size() + kGuardBytes, std::byte{0xA5});
  std::ranges::copy(contents, &first_[lead_]);
  void* block = nullptr;
  if (place == kPageable) {
    block = new std::byte[first_.size()];
  } else if (place == kPinned) {
    Succeed(aclrtMallocHost(&block, first_.size()));
  } else {
    Succeed(aclrtSetDevice(place - kDevice0));
    Succeed(aclrtMalloc(&block, first_.size(), ACL_MEM_MALLOC_NORMAL_ONLY));
    Succeed(aclrtSetDevice(0));
  }
  block_ = static_cast<std::byte*>(block);
  Succeed(opzMemcpy(block_, first_.data(), first_.size()));
  View(tensor);
}

Placed::~Placed() {
  for (const aclTensor* descriptor : descriptors_) aclDestroyTensor(descriptor);
  if (place_ == kPageable) {
    delete[] block_;
  } else {
    EXPECT_EQ(place_ == kPinned ? aclrtFreeHost(block_) : aclrtFree(block_), ACL_SUCCESS);
  }
}

const aclTensor* Placed::View(const Tensor& view) {
  return descriptors_.emplace_back(view.CreateDescriptor(block_ + lead_));
}

void Placed::Write(const Bytes& contents) {
  Succeed(opzMemcpy(block_ + lead_, contents.data(), contents.size()));
}

Bytes Placed::Read() const {
  Bytes bytes(first_.size());
  Succeed(opzMemcpy(bytes.data(), block_, bytes.size()));
  return bytes;
}

testing::AssertionResult Placed::Holds(const Tensor& view) const {
  Bytes actual = Read();
  testing::AssertionResult result = testing::AssertionSuccess();
  if (const ref::Array* expected = view.expected()) {
    const int64_t size = ref::SizeOf(expected->dtype());
    view.ForEachElement([&](int64_t position, int64_t offset) {
      std::byte* element = &actual[lead_ + offset];
      if (result && !expected->Accepts(position, element)) {
        result = testing::AssertionFailure()
                 << "element " << position << " is " << expected->Describe(element) << ", not "
                 << expected->Describe(position);
      }
      std::memcpy(element, &first_[lead_ + offset], size);
    });
  }
  if (result && std::memcmp(actual.data(), first_.data(), actual.size()) != 0) {
    return testing::AssertionFailure()
           << "byte " << std::ranges::mismatch(actual, first_).in1 - actual.begin()
           << " of the block must not change, but did";
  }
  return result;
}

void CopyTest::SetUp() {
  DeviceTest::SetUp();
  if (!IsSkipped()) stream_ = std::make_unique<Stream>();
}

aclnnStatus CopyTest::Copy(const aclTensor* dst, const aclTensor* src, Form form) const {
  if (form == kBlocking) return opzCopy(dst, src);
  const aclnnStatus status = opzCopyAsync(dst, src, stream());
  Synchronize();
  return status;
}

void CopyTest::ExpectCopies(const Tensor& dst, Place to, const Tensor& src, Place from,
                            std::source_location where) const {
  const Placed source(src, from);
  for (const Form form : {kBlocking, kAsync}) {
    const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()),
                                     testing::Message()
                                         << (form == kAsync ? "async " : "blocking ") << src
                                         << " in " << from << " to " << dst << " in " << to);
    const Placed destination(dst, to);
    ASSERT_EQ(Copy(destination.get(), source.get(), form), ACL_SUCCESS) << aclGetRecentErrMsg();
    EXPECT_TRUE(destination.HasResult());
    EXPECT_TRUE(source.IsUntouched());
  }
}

void CopyTest::ExpectCopiesEverywhere(const Tensor& dst, const Tensor& src,
                                      std::source_location where) const {
  for (const Place from : Places()) {
    for (const Place to : Places()) {
      ExpectCopies(dst, to, src, from, where);
      if (HasFailure()) return;
    }
  }
}

void CopyTest::ExpectCopiesWithin(const Tensor& dst, const Tensor& src,
                                  std::source_location where) const {
  for (const Place place : Places()) {
    for (const Form form : {kBlocking, kAsync}) {
      const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()),
                                       testing::Message()
                                           << (form == kAsync ? "async " : "blocking ") << place);
      Placed memory(dst, place);
      ASSERT_EQ(Copy(memory.get(), memory.View(src), form), ACL_SUCCESS) << aclGetRecentErrMsg();
      EXPECT_TRUE(memory.HasResult());
    }
  }
}

}  // namespace harness
