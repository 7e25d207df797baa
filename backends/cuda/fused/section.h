// Prints instructions as straight-line code for one thread's lanes.
//
// Instruction N gives the variable vN, and access N is aN. The code expects `p`, `point` and, if
// any value varies, `span`.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cuda/fused/code_writer.h"
#include "backends/cuda/fused/layout.h"
#include "backends/cuda/fused/packing.h"
#include "opdev/graph/program.h"

namespace opzero::cuda {

using Ids = std::vector<int>;  // Numbers of instructions, in order.

std::string_view TypeName(op::DataType dtype);

class SectionPrinter {
 public:
  SectionPrinter(const Program& program, const Layout& layout, const Packing& packing,
                 CodeWriter& out)
      : code_(program.instructions), layout_(layout), packing_(packing), out_(out) {}

  // Evaluates `ids`: a reduction among them accumulates, and a store stores. The loads in `held`
  // are declared already, and those in `loaded` need no second read if the row is resident.
  void Section(const Ids& ids, const Ids& held = {}, const Ids& loaded = {});

  void DeclarePack(int id);
  // Fills declared packs. One branch serves them all, so that their reads overlap.
  void LoadPacks(const Ids& ids);

  // The type, from reduce.cuh, that combines values of a reduction.
  std::string ReductionOf(int id) const;

 private:
  bool IsStaged(int id) const;
  bool IsPack(int id) const;
  std::string Value(int id) const;
  std::string FillOf(int id) const;
  std::string Application(const Instruction& instruction) const;
  std::string Expression(int id) const;
  std::string ScalarReductionOf(int id) const;

  void SharedValue(int id);
  void Fetch(const Ids& ids, const Ids& held, const Ids& loaded);
  void LaneLoop(const Ids& ids);
  void LaneStatement(int id);
  void Finish(int id);

  std::span<const Instruction> code_;
  const Layout& layout_;
  const Packing& packing_;
  CodeWriter& out_;
};

}  // namespace opzero::cuda
