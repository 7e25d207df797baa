// Prints the operator table for generate.py: on each line a name, a meaning, and the kind and name
// of each parameter, with tabs between.
#include <iostream>

#include "opdev/operator.h"

int main() {
  constexpr const char* kKinds[] = {
#define OPZ_NAME(kind, type) #kind,
      OPZ_PARAMETER_KINDS(OPZ_NAME)
#undef OPZ_NAME
  };
  for (const op::OperatorInfo* info : op::Operators()) {
    std::cout << info->name << '\t' << info->meaning;
    for (const op::Parameter& parameter : info->parameters) {
      std::cout << '\t' << kKinds[static_cast<int>(parameter.kind)] << ' ' << parameter.name;
    }
    std::cout << '\n';
  }
  return std::cout.flush() ? 0 : 1;
}
