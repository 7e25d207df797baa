// Usage: operator_docs IMPLEMENTATIONS [PAGE]
// Prints docs/operators.md from the operator table, the registry, and what list_ops printed on each
// flavor. Given the page's path, it fails unless the page says the same.
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <utility>

#include "opdev/backend/registry.h"
#include "opdev/operator.h"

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

// By op.
std::map<std::string, std::string> ReadFlavors(const char* path) {
  std::map<std::string, std::string> flavors;
  std::ifstream lines(path);
  for (std::string op, flavor; std::getline(lines >> op >> std::ws, flavor);) {
    flavors[op] += flavors[op].empty() ? flavor : ", " + flavor;
  }
  return flavors;
}

std::string Page(std::map<std::string, std::string> flavors) {
  std::ostringstream page;
  page << R"(# Operators and ops

`tools/refresh` writes this page from the operator table and
each flavor's registry; a test fails when it is stale. [semantics.md](semantics.md) has the rules
that all of them share.

## Operators

Each has `NAMEGetWorkspaceSize(parameters, &workspaceSize, &executor)` and
`NAME(workspace, workspaceSize, executor, stream)`. Every `aclnnop/` header declares all of them.

| Operator | Parameters | Meaning | Dtypes of the first | Header |
|---|---|---|---|---|
)";
  for (const op::OperatorInfo* info : op::Operators()) {
    page << "| " << info->name << " | ";
    const char* separator = "";
    for (const op::Parameter& parameter : info->parameters) {
      page << std::exchange(separator, ", ") << parameter.name;
    }
    const auto& dtypes = info->parameters.front().dtypes;
    page << " | `" << op::MeaningOf(*info) << "` | " << (dtypes ? DataTypes(*dtypes) : "") << " | "
         << info->header << " |\n";
  }
  page << R"(
## Level-0 ops

The headers in `level0/` and `aclnn_kernels/` give each one's meaning. Integers are signed and unsigned,
of 8 to 64 bits; floats are float16, bfloat16, float32 and float64; complex is complex64 and
complex128.

A flavor registers a kernel for an op, or on `legacy` a pass-through. Where it says "lowered" it has
neither, and the op becomes other ops and primitives, for which kernels are generated. Names in lower
case are the kernel families that do not fuse, which have no lowering. An operator's own formula, such as
`Silu`, is an op too, under the name that its plan shows.

| Op | Dtypes | Flavors |
|---|---|---|
)";
  for (const RegistryEntry* entry : opzero::DeclaredOps()) {
    page << "| " << entry->name << " | " << DataTypes(entry->dtypes.value_or(op::DataTypeSet{}))
         << " | " << flavors[entry->name] << " |\n";
  }
  return page.str();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const std::string page = Page(ReadFlavors(argv[1]));
  if (argc == 2) return std::cout << page << std::flush ? 0 : 1;
  if ((std::ostringstream() << std::ifstream(argv[2]).rdbuf()).str() == page) return 0;
  std::cerr << argv[2] << " is stale; it should be:\n" << page;
  return 1;
}
