// Prints docs/operators.md from the operator table and the registry. Given the page's path, it
// fails unless the page says the same.
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <utility>

#include "opdev/operator.h"
#include "opdev/registry.h"

namespace {

using opzero::RegistryEntry;

std::string DataTypes(op::DataTypeSet dtypes) {
  const auto spell = [](op::DataTypeSet set) { return (std::ostringstream() << set).str(); };
  const std::pair<op::DataTypeSet, const char*> groups[] = {
      {op::kAllTypes, "all"},
      {op::kRealTypes, "bool, integers, floats"},
      {op::kNumberTypes, "integers, floats, complex"},
      {op::kIntegerTypes | op::kFloatTypes, "integers, floats"},
      {op::kInexactTypes, "floats, complex"},
      {op::kFloatTypes, "floats"},
  };
  for (const auto& [group, name] : groups) {
    if (spell(group) == spell(dtypes)) return name;
  }
  return spell(dtypes);
}

// Each flavor's test checks its own part of this claim.
std::string Flavors(const RegistryEntry& entry) {
  bool implemented = !entry.traits.needs_kernel || opzero::OpsPassThrough();
  for (const auto* kernel = entry.newest_kernel.load(); kernel != nullptr; kernel = kernel->older) {
    implemented |= kernel->flavor == opzero::ActiveBackend().name();
  }
  return implemented ? "host, cuda, legacy" : std::string("not ") + opzero::FlavorName();
}

std::string Page() {
  std::ostringstream page;
  page << R"(# Operators and ops

`./bazelw run //tools/operator_docs > docs/operators.md` writes this page from the operator table and
the registry; a test on each flavor fails when it is stale. [semantics.md](semantics.md) has the rules
that all of them share.

## Operators

Each has `NAMEGetWorkspaceSize(parameters, &workspaceSize, &executor)` and
`NAME(workspace, workspaceSize, executor, stream)`. Every `aclnnop/` header declares all of them.

| Operator | Parameters | Meaning | Header |
|---|---|---|---|
)";
  for (const op::OperatorInfo* info : op::Operators()) {
    page << "| " << info->name << " | ";
    const char* separator = "";
    for (const op::Parameter& parameter : info->parameters) {
      page << std::exchange(separator, ", ") << parameter.name;
    }
    page << " | `" << info->meaning << "` | " << info->header << " |\n";
  }
  page << R"(
## Level-0 ops

The headers in `level0/` and `aclnn_kernels/` give each one's meaning. Integers are signed and unsigned,
of 8 to 64 bits; floats are float16, bfloat16, float32 and float64; complex is complex64 and
complex128. On `legacy` every op passes through. Names in lower case are the kernel families that do
not fuse, which other ops lower to.

| Op | Dtypes | Flavors |
|---|---|---|
)";
  for (const RegistryEntry* entry : opzero::DeclaredOps()) {
    page << "| " << entry->name << " | " << DataTypes(entry->dtypes.value_or(op::DataTypeSet{}))
         << " | " << Flavors(*entry) << " |\n";
  }
  return page.str();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return std::cout << Page() << std::flush ? 0 : 1;
  const std::string written = (std::ostringstream() << std::ifstream(argv[1]).rdbuf()).str();
  if (written == Page()) return 0;
  std::cerr << argv[1] << " is stale on " << opzero::FlavorName() << "; it should be:\n" << Page();
  return 1;
}
