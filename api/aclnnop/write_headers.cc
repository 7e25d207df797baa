// Writes the aclnnop/ headers from the operator table, into the folder that it is given.
#include <filesystem>
#include <fstream>
#include <iostream>

#include "opdev/operator.h"

namespace {

constexpr const char* kCTypes[] = {
#define OPZ_SPELLING(kind, type) #type,
    OPZ_PARAMETER_KINDS(OPZ_SPELLING)
#undef OPZ_SPELLING
};

constexpr const char* kOpening =
    R"(/* Every operator, generated from the operator table. Phase 1 checks and plans a call, and reports the
 * workspace that phase 2 needs to run it on a stream. */
#ifndef ACLNNOP_OPERATORS_H_
#define ACLNNOP_OPERATORS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif
)";

constexpr const char* kClosing = "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";

void Declare(const op::OperatorInfo& info, std::ostream& out) {
  out << "\n/* " << info.meaning << " */\naclnnStatus " << info.name << "GetWorkspaceSize(\n    ";
  for (const op::Parameter& parameter : info.parameters) {
    out << kCTypes[static_cast<int>(parameter.kind)] << ' ' << parameter.name << ", ";
  }
  out << "\n    uint64_t* workspaceSize, aclOpExecutor** executor);\naclnnStatus " << info.name
      << "(\n    void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream "
         "stream);\n";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: write_headers FOLDER\n";
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  std::ofstream all(folder / "operators.h");
  all << kOpening;
  bool written = true;
  for (const op::OperatorInfo* info : op::Operators()) {
    Declare(*info, all);
    // Clients disagree about which header declares what, so each declares everything.
    std::ofstream own(folder / info->header);
    written &= static_cast<bool>(own << "#include \"aclnnop/operators.h\"\n" << std::flush);
  }
  return all << kClosing << std::flush && written ? 0 : 1;
}
