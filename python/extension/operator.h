// The one dispatcher, through which every operator and elementwise definition is called.
#pragma once

#include <map>
#include <vector>

#include "python/extension/arguments.h"

namespace opzero::python {

class Operator {
 public:
  // A definition with no steps names one of the table's operators.
  explicit Operator(Definition definition) : definition_(std::move(definition)) {}

  // `values` has an entry for each parameter, which for an output says whether it is wanted. `out`
  // is None, a tensor, or a tensor or None for each output that is wanted. Returns those outputs.
  nb::object Call(const nb::tuple& values, nb::handle out);

 private:
  struct Result {
    const Dtype* dtype;  // Null if the call does not write it.
    Integers shape;
  };
  // What the outputs of a recent call were.
  struct Inference {
    Arguments::Key key;
    absl::InlinedVector<Result, 2> results;
  };

  const Phase1& Phase1In(const Flavor& flavor);
  OwnedExecutor Record(Arguments& arguments);
  void RecordInto(Merge& merge, Arguments& arguments);
  void AllocateResults(Arguments& arguments);
  void Run(Arguments& arguments);

  Definition definition_;
  std::map<const Flavor*, Phase1> phase1_by_flavor_;
  std::vector<Inference> inferences_;
};

}  // namespace opzero::python
