// A library's operand in device memory, and its passage to and from dense float32 values.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace opzero::cuda_sim {

// Nothing is stored as kTf32. kInt32 passes as the bits of float32 values, which cannot hold it.
enum class Format : uint8_t { kFloat32, kFloat16, kBfloat16, kTf32, kInt8, kInt32 };

constexpr size_t BytesOf(Format format) {
  if (format == Format::kInt8) return 1;
  return format == Format::kFloat32 || format == Format::kInt32 ? 4 : 2;
}

void RoundTo(Format format, std::span<float> values);

// Values go in the order of `axes`, the last fastest. Memory that `device` may not touch is a
// fault.
struct Operand {
  struct Axis {
    int64_t length;
    int64_t stride;  // In elements, and not negative.
  };

  std::string name;
  Format format;
  const void* address;
  std::vector<Axis> axes;

  size_t size() const;
  std::vector<float> Load(int device) const;
  void Store(int device, std::span<const float> values) const;
  // A GPU writes some results before it has read all its inputs. Doing this to the output first
  // turns an input that shares its memory into NaN.
  void Spoil(int device) const;
};

}  // namespace opzero::cuda_sim
