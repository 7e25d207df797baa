// A Program scheduled for the interpreter.
#pragma once

#include <memory>
#include <vector>

#include "backends/host/fused/schedule.h"
#include "backends/host/fused/tiling.h"
#include "opdev/backend/backend.h"

namespace opzero::host {

class InterpretedKernel final : public FusedKernel {
 public:
  explicit InterpretedKernel(const Program& program);

  // Per element of a tile.
  int32_t register_bytes() const { return recomputing_.register_bytes; }

  std::unique_ptr<BoundKernel> Bind(const Geometry& geometry) const override;
  // With nothing hoisted.
  std::unique_ptr<BoundKernel> BindWhole(const Geometry& geometry) const;

 private:
  Program program_;
  Demands demands_;
  Schedule recomputing_;
  Schedule keeping_;
};

}  // namespace opzero::host
