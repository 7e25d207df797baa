#include "backends/common/testing/elements.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "opdev/scalar.h"

namespace opzero {
namespace {

using op::DataType;

bool IsNaN(const std::byte* element, DataType dtype) {
  return op::kFloatTypes.Contains(dtype) &&
         std::isnan(op::Scalar::FromBytes(element, dtype).ToDouble());
}

}  // namespace

Bytes RandomElements(DataType dtype, int64_t count, std::mt19937_64& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kEdges = {0.0,      -0.0,       1.0,       -1.0,    0.5,       -2.5,
                                 255.5,    65519.0,    65520.0,   0x1p31,  -0x1p31,   0x1p63,
                                 0x1p-140, -kInfinity, kInfinity, 0x1p-24, 1 + 0x1p-8};
  const int size = op::SizeOf(dtype);
  Bytes bytes(count * size);
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t kind = random() % 16;
    op::ScalarBits bits;
    if (kind < 2) {
      bits.words = {random(), random()};
    } else if (kind == 2) {
      const size_t edge = random() % (kEdges.size() + 1);
      bits = op::Scalar(edge < kEdges.size() ? kEdges[edge] : std::nan("")).To(dtype).bits();
    } else {
      std::uniform_real_distribution<double> small(-9, 9);
      const std::complex<double> value = {small(random), small(random)};
      bits = op::Scalar(dtype == DataType::kBool && kind % 2 == 0 ? 0.0 : value).To(dtype).bits();
    }
    std::memcpy(&bytes[i * size], &bits, size);
  }
  return bytes;
}

testing::AssertionResult SameElements(const Bytes& actual, const Bytes& expected, DataType dtype) {
  if (actual == expected) return testing::AssertionSuccess();
  if (dtype == DataType::kComplex64) dtype = DataType::kFloat32;
  if (dtype == DataType::kComplex128) dtype = DataType::kFloat64;
  const size_t size = op::SizeOf(dtype);
  for (size_t at = 0; at < actual.size(); at += size) {
    if (std::memcmp(&actual[at], &expected[at], size) == 0) continue;
    if (IsNaN(&actual[at], dtype) && IsNaN(&expected[at], dtype)) continue;
    return testing::AssertionFailure() << dtype << " number " << at / size << " is "
                                       << op::Scalar::FromBytes(&actual[at], dtype) << ", not "
                                       << op::Scalar::FromBytes(&expected[at], dtype);
  }
  return testing::AssertionSuccess();
}

}  // namespace opzero
