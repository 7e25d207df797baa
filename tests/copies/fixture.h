// Tensors in each kind of memory, and copies between them.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <source_location>
#include <vector>

#include "opzero/opzero.h"
#include "opzero/runtime.h"
#include "tests/harness/device.h"
#include "tests/harness/expect.h"
#include "tests/harness/simulator.h"
#include "tests/harness/tensor.h"
#include "tests/reference/reference.h"

namespace harness {

enum Place : uint8_t { kPageable, kPinned, kDevice0, kDevice1 };
enum Form : uint8_t { kBlocking, kAsync };

std::ostream& operator<<(std::ostream& out, Place place);

// Leaves out kDevice1 where there is one device.
std::vector<Place> Places();
// Those that a stream can use without the host.
std::vector<Place> StreamPlaces();

// A tensor's storage in some place, between guard bytes.
class Placed {
 public:
  Placed(const Tensor& tensor, Place place);
  Placed(const Placed&) = delete;
  Placed& operator=(const Placed&) = delete;
  ~Placed();

  const aclTensor* get() const { return descriptors_.front(); }
  // A descriptor for another view of the same storage.
  const aclTensor* View(const Tensor& view);
  void Write(const Bytes& contents);

  // The view holds what it expects, if anything, and every other byte is as it was at first. None
  // of these waits for a stream that the test made.
  testing::AssertionResult Holds(const Tensor& view) const;
  testing::AssertionResult HasResult() const { return Holds(tensor_); }
  testing::AssertionResult IsUntouched() const { return Holds(tensor_.View({}, {})); }

 private:
  Bytes Read() const;

  Tensor tensor_;
  Place place_;
  size_t lead_;
  Bytes first_;  // With the guards.
  std::byte* block_ = nullptr;
  std::vector<aclTensor*> descriptors_;
};

class CopyTest : public DeviceTest {
 protected:
  void SetUp() override;

  aclrtStream stream() const { return stream_->get(); }
  void Synchronize() const { Succeed(aclrtSynchronizeStream(stream())); }
  // Returns once the copy is over.
  aclnnStatus Copy(const aclTensor* dst, const aclTensor* src, Form form) const;

  // In both forms, dst gets what it expects and no other byte changes on either side.
  void ExpectCopies(const Tensor& dst, Place to, const Tensor& src, Place from,
                    std::source_location where = std::source_location::current()) const;
  // The same from every place to every place.
  void ExpectCopiesEverywhere(const Tensor& dst, const Tensor& src,
                              std::source_location where = std::source_location::current()) const;
  // The same for two views of one storage, in every place.
  void ExpectCopiesWithin(const Tensor& dst, const Tensor& src,
                          std::source_location where = std::source_location::current()) const;

 private:
  std::unique_ptr<Stream> stream_;
};

}  // namespace harness
