#include "python/extension/operator.h"

#include "python/extension/launch.h"

namespace opzero::python {
namespace {

constexpr size_t kInferences = 32;

size_t HashOf(const Arguments::Key& key) {
  uint64_t hash = 0;
  for (const uint64_t word : key) hash = (hash ^ word) * 0x9E3779B97F4A7C15;
  return hash >> 32;
}

bool IsWritten(const aclTensor& inferred) { return inferred.dtype() != op::DataType::kUndefined; }

}  // namespace

nb::object Operator::Call(const nb::tuple& values, nb::handle out) {
  Arguments arguments(definition_.parameters);
  try {
    arguments.Read(values, out);
  } catch (const op::Error& error) {
    // The library's own messages start with the operator's name too.
    op::FailWith(error.status(), definition_.name, ": ", error.what());
  }
  if (Merge* merge = Merge::Current()) {
    RecordInto(*merge, arguments);
  } else {
    if (!arguments.missing().empty()) AllocateResults(arguments);
    Run(arguments);
  }
  return arguments.Results();
}

const Phase1& Operator::Phase1In(const Flavor& flavor) {
  Phase1& phase1 = phase1_by_flavor_[&flavor];
  if (phase1 == nullptr) {
    const Engine& engine = flavor.engine();
    phase1 = definition_.steps.empty() ? engine.find(definition_.name) : engine.define(definition_);
  }
  return phase1;
}

OwnedExecutor Operator::Record(Arguments& arguments) {
  const Flavor& flavor = *arguments.place().flavor;
  const Phase1& phase1 = Phase1In(flavor);
  flavor.UseDevice(arguments.place().device);
  arguments.InferMissing();
  uint64_t unused = 0;
  aclOpExecutor* executor = nullptr;
  const nb::gil_scoped_release no_gil;
  flavor.Check(phase1(arguments.words(), &unused, &executor));
  return {executor, flavor.engine().aclDestroyAclOpExecutor};
}

void Operator::RecordInto(Merge& merge, Arguments& arguments) {
  merge.Add(arguments.place(), Record(arguments), arguments.owners());
  for (Arguments::Missing& output : arguments.missing()) {
    if (!IsWritten(*output.inferred)) continue;
    arguments.SetResult(output, nb::cast(Virtual(*arguments.place().flavor, merge.serial(),
                                                 std::move(output.inferred))));
  }
}

// Only phase 1 knows the results' shapes, so a call that is not like a recent one is recorded
// twice.
void Operator::AllocateResults(Arguments& arguments) {
  Arguments::Key key = arguments.MakeKey();
  inferences_.resize(kInferences);
  Inference& recent = inferences_[HashOf(key) % kInferences];
  if (recent.key != key) {
    Record(arguments);
    recent = {};
    for (const Arguments::Missing& output : arguments.missing()) {
      const aclTensor& tensor = *output.inferred;
      recent.results.push_back({IsWritten(tensor) ? &Dtype::Of(tensor.dtype()) : nullptr,
                                {tensor.shape().begin(), tensor.shape().end()}});
    }
    recent.key = std::move(key);
  }
  // A copy, since another thread may run while a result is allocated.
  const auto results = recent.results;
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [dtype, shape] = results[i];
    arguments.Supply(arguments.missing()[i],
                     dtype == nullptr ? nb::none() : arguments.place().Empty(shape, *dtype));
  }
}

void Operator::Run(Arguments& arguments) {
  const Flavor& flavor = *arguments.place().flavor;
  const Phase1& phase1 = Phase1In(flavor);
  Launch launch(arguments.place());
  const nb::gil_scoped_release no_gil;
  uint64_t workspace_size = 0;
  aclOpExecutor* planned = nullptr;
  flavor.Check(phase1(arguments.words(), &workspace_size, &planned));
  OwnedExecutor executor(planned, flavor.engine().aclDestroyAclOpExecutor);
  launch.Reserve(workspace_size);
  launch.Run(executor.release());
}

}  // namespace opzero::python
