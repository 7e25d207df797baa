// What the host's kernel families have in common.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "opdev/backend/backend.h"
#include "opdev/backend/registry.h"

namespace opzero::host {

using BindFunction = std::unique_ptr<BoundKernel> (*)(const op::KernelCall& call);

template <typename Kernel>
std::unique_ptr<BoundKernel> BindAs(const op::KernelCall& call) {
  return std::make_unique<Kernel>(call);
}

// Registers a family that takes every call.
inline bool RegisterFamily(std::string_view name, BindFunction bind) {
  class Family final : public KernelFamily {
   public:
    explicit Family(BindFunction bind) : bind_(bind) {}

    std::unique_ptr<BoundKernel> Bind(const op::KernelCall& call) const override {
      return bind_(call);
    }

   private:
    BindFunction bind_;
  };
  return RegisterKernelFamily(name, "host", std::make_unique<Family>(bind));
}

inline void ReportFault(const op::KernelLaunch& launch, uint32_t fault) {
  std::atomic_ref(*launch.fault).store(fault, std::memory_order_relaxed);
}

// Elements that are `stride` elements apart.
struct Strided {
  std::byte* data;
  int64_t stride;
  int64_t size;  // Of an element, in bytes.

  std::byte* At(int64_t i) const { return data + i * stride * size; }
  Strided From(int64_t i) const { return {At(i), stride, size}; }
};

}  // namespace opzero::host
