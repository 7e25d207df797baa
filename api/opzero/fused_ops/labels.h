// The labels of a variant pack, and which of them each operation takes.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "opzero/fused_ops.h"

namespace opzero::fused {

using Label = opzVariantParamLabel;

inline constexpr int kPointerCount = OPZ_PTR_BN_DBIAS + 1;
inline constexpr int kFirstScalar = OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES;
inline constexpr int kLabelCount = kPointerCount + OPZ_SCALAR_DOUBLE_BN_EPSILON - kFirstScalar + 1;

constexpr bool IsPointer(int label) { return label >= 0 && label < kPointerCount; }
constexpr bool IsLabel(int label) {
  return IsPointer(label) || (label >= kFirstScalar && label <= OPZ_SCALAR_DOUBLE_BN_EPSILON);
}

// Numbers the labels with no gap before the scalars.
constexpr int IndexOf(Label label) {
  return IsPointer(label) ? label : label - kFirstScalar + kPointerCount;
}
constexpr Label LabelAt(int index) {
  return static_cast<Label>(IsPointer(index) ? index : index - kPointerCount + kFirstScalar);
}

inline const char* NameOf(Label label) { return opzVariantParamLabelName(label); }

class LabelSet {
 public:
  constexpr LabelSet(std::initializer_list<Label> labels = {}) {
    for (const Label label : labels) Add(label);
  }

  constexpr void Add(Label label) { bits_ |= 1U << IndexOf(label); }
  constexpr bool Contains(Label label) const { return (bits_ >> IndexOf(label) & 1U) != 0; }

 private:
  uint32_t bits_ = 0;
};

struct Operation {
  // Fails, by name, for a label that it does not take.
  void RequireTakes(Label label) const;
  bool convolves() const {
    return required.Contains(OPZ_PTR_WDATA) || required.Contains(OPZ_PTR_DWDATA);
  }

  const char* name;
  LabelSet required;
  LabelSet optional;  // A configuration's stages choose among these.
  LabelSet written;
  LabelSet others;  // Taken, as the workspace is, though a plan may not need them.
};

// Fails for a number that names none.
const Operation& OperationOf(opzFusedOp op);

}  // namespace opzero::fused
