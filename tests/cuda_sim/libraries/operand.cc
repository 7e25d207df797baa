#include "tests/cuda_sim/libraries/operand.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tests/cuda_sim/access_checks.h"

namespace opzero::cuda_sim {
namespace {

// Ten bits of fraction, with ties away from zero as in PTX's cvt.rna.
float RoundToTf32(float value) {
  constexpr uint32_t kDropped = (1U << 13) - 1;
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(value) + kDropped / 2 + 1) & ~kDropped);
}

// Calls `body` with a value of the type that stores `format`.
template <typename Body>
void WithElement(Format format, Body body) {
  if (format == Format::kFloat16) return body(__half());
  if (format == Format::kBfloat16) return body(__nv_bfloat16());
  if (format == Format::kInt8) return body(int8_t());
  body(float());
}

Span CoverOf(const Operand& operand) {
  __int128 elements = 1;
  for (const auto [length, stride] : operand.axes) elements += __int128{length - 1} * stride;
  Require(elements <= std::numeric_limits<int64_t>::max() / 4, cudaErrorIllegalAddress,
          operand.name, " passes the end of the address space");
  return {AddressOf(operand.address), static_cast<size_t>(elements) * BytesOf(operand.format)};
}

// Calls `visit` with the address of each element, in order.
template <typename Visit>
void Walk(std::span<const Operand::Axis> axes, std::byte* address, size_t bytes, Visit visit) {
  const auto [length, stride] = axes.front();
  for (int64_t i = 0; i < length; ++i) {
    std::byte* at = address + i * stride * bytes;
    axes.size() == 1 ? visit(at) : Walk(axes.subspan(1), at, bytes, visit);
  }
}

}  // namespace

void RoundTo(Format format, std::span<float> values) {
  if (format == Format::kTf32) {
    for (float& value : values) value = RoundToTf32(value);
    return;
  }
  WithElement(format, [&]<typename Element>(Element) {
    for (float& value : values) value = static_cast<float>(Element(value));
  });
}

size_t Operand::size() const {
  size_t count = 1;
  for (const Axis& axis : axes) count *= axis.length;
  return count;
}

std::vector<float> Operand::Load(int device) const {
  if (size() == 0) return {};
  OpenToRead(device, CoverOf(*this), name);
  std::vector<float> values(size());
  float* next = values.data();
  WithElement(format, [&]<typename Element>(Element) {
    Walk(axes, PointerTo(AddressOf(address)), sizeof(Element), [&](const std::byte* at) {
      Element element;
      std::memcpy(static_cast<void*>(&element), at, sizeof element);
      *next++ = static_cast<float>(element);
    });
  });
  return values;
}

void Operand::Store(int device, std::span<const float> values) const {
  if (size() == 0) return;
  OpenToWrite(device, CoverOf(*this), name);
  const float* next = values.data();
  WithElement(format, [&]<typename Element>(Element) {
    Walk(axes, PointerTo(AddressOf(address)), sizeof(Element), [&](std::byte* at) {
      const Element element(*next++);
      std::memcpy(at, &element, sizeof element);
    });
  });
}

void Operand::Spoil(int device) const {
  if (size() == 0) return;
  OpenToWrite(device, CoverOf(*this), name);
  const size_t bytes = BytesOf(format);
  Walk(axes, PointerTo(AddressOf(address)), bytes,
       [=](std::byte* at) { std::memset(at, kDirtyByte, bytes); });
}

}  // namespace opzero::cuda_sim
