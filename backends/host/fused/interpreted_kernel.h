// A Program scheduled for the interpreter, with its routines compiled or without.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/host/fused/schedule.h"
#include "backends/host/fused/tiling.h"
#include "opdev/backend/backend.h"

namespace opzero::host {

class InterpretedKernel final : public FusedKernel {
 public:
  explicit InterpretedKernel(const Program& program);

  std::unique_ptr<BoundKernel> Bind(const Geometry& geometry) const override;
  std::unique_ptr<BoundKernel> BindBatch(std::span<const int64_t> lengths) const override {
    return BindBatchOf(*this, lengths);
  }
  // With each member bound by another kernel of the same program.
  std::unique_ptr<BoundKernel> BindBatchOf(const FusedKernel& kernel,
                                           std::span<const int64_t> lengths) const;
  // With nothing hoisted.
  std::unique_ptr<BoundKernel> BindWhole(const Geometry& geometry) const;

 private:
  // The program in one tier.
  struct Scheduled {
    Scheduled(const Program& program, const std::vector<Node>& nodes, Tier tier);

    // Null if the system forbids the tier, or the geometry does not suit it.
    std::unique_ptr<BoundKernel> Bind(const Geometry& geometry) const;

    Tier tier;
    Schedule recomputing;
    Schedule keeping;
    Demands demands;
  };

  InterpretedKernel(const Program& program, const std::vector<Node>& nodes);

  Program program_;
  Scheduled interpreted_;
  Scheduled compiled_;
  std::optional<Scheduled> summing_;
};

}  // namespace opzero::host
