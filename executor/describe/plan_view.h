// What the descriptions of a plan say, whatever their format.
#pragma once

#include <cstddef>
#include <set>
#include <string>

#include "executor/bound_plan.h"
#include "opdev/recording/recorder.h"

namespace opzero {

class PlanView {
 public:
  PlanView(const Recorder& recorder, const BoundPlan& bound) : recorder_(recorder), bound_(bound) {}

  // The graph that the steps refer to.
  const Graph& graph() const;
  // The position among the recorded ops of each that has a part in this node.
  std::set<size_t> OpsOf(Value node) const;
  std::set<size_t> OpsOf(const Step& step) const;

  // "reduction of [8, 4] to [8, 1]".
  std::string Title(const Step& step) const;
  // Why the step is not part of the one before; empty for the first.
  std::string WhySeparate(size_t step) const;

  bool IsInWorkspace(const Operand& operand) const;

 private:
  const Recorder& recorder_;
  const BoundPlan& bound_;
};

}  // namespace opzero
