// Folds views into their consumers: instead of running a view, a kernel reads through it.
#pragma once

#include <cstdint>
#include <vector>

#include "executor/hash_tables.h"
#include "executor/planner/plan.h"
#include "executor/planner/sketch.h"

namespace opzero {

// Numbers paths, so that two that read the same elements through transposes and broadcasts alone
// get one number.
class PathTable {
 public:
  explicit PathTable(const Sketch& sketch) : sketch_(sketch) {}

  const Path& operator[](int32_t path) const { return paths_[path]; }

  // A path with no slice, reshape or pad.
  int32_t Direct(AxisMap axes) { return Number({.axes = axes}); }
  // The path of a value whose axes `map` takes to those of a value on `path`.
  int32_t Through(AxisMap map, int32_t path);
  // The path of the input of a slice, reshape or pad on `path`.
  int32_t Into(Value node, int32_t path);
  // The same, but it keeps the node even if the input has one element.
  int32_t IntoPad(Value node, int32_t path);

  // The axes of the domain along which a value on this path can change.
  op::AxisSet DomainAxes(int32_t path) const;

  const std::vector<Path>& all() const { return paths_; }

 private:
  int32_t Number(const Path& path);

  const Sketch& sketch_;
  std::vector<Path> paths_;
  HashMap<Path, int32_t> numbers_;
};

}  // namespace opzero
