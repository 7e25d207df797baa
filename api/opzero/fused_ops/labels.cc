#include "api/opzero/fused_ops/labels.h"

#include <iterator>

#include "opdev/error.h"

namespace opzero::fused {
namespace {

constexpr Operation kOperations[] = {
    {.name = "OPZ_FUSED_SCALE_BIAS_ACTIVATION_CONV_BNSTATS",
     .required = {OPZ_PTR_XDATA, OPZ_PTR_WDATA, OPZ_PTR_YDATA},
     .optional = {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS, OPZ_PTR_YSUM, OPZ_PTR_YSQSUM,
                  OPZ_PTR_ACTIVATION_BITMASK},
     .written = {OPZ_PTR_YDATA, OPZ_PTR_YSUM, OPZ_PTR_YSQSUM, OPZ_PTR_ACTIVATION_BITMASK}},
    {.name = "OPZ_FUSED_SCALE_BIAS_ACTIVATION_WGRAD",
     .required = {OPZ_PTR_XDATA, OPZ_PTR_DYDATA, OPZ_PTR_DWDATA},
     .optional = {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS},
     .written = {OPZ_PTR_DWDATA}},
    {.name = "OPZ_FUSED_BN_FINALIZE_STATISTICS_TRAINING",
     .required = {OPZ_PTR_YSUM, OPZ_PTR_YSQSUM, OPZ_PTR_BN_SCALE, OPZ_PTR_BN_BIAS,
                  OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS, OPZ_SCALAR_INT64_T_BN_ACCUMULATION_COUNT,
                  OPZ_SCALAR_DOUBLE_BN_EPSILON},
     .optional = {OPZ_PTR_BN_SAVED_MEAN, OPZ_PTR_BN_SAVED_INVSTD, OPZ_PTR_BN_RUNNING_MEAN,
                  OPZ_PTR_BN_RUNNING_VAR},
     .written = {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS, OPZ_PTR_BN_SAVED_MEAN,
                 OPZ_PTR_BN_SAVED_INVSTD, OPZ_PTR_BN_RUNNING_MEAN, OPZ_PTR_BN_RUNNING_VAR},
     .others = {OPZ_SCALAR_DOUBLE_BN_EXP_AVG_FACTOR}},
    {.name = "OPZ_FUSED_BN_FINALIZE_STATISTICS_INFERENCE",
     .required = {OPZ_PTR_BN_SCALE, OPZ_PTR_BN_BIAS, OPZ_PTR_BN_RUNNING_MEAN,
                  OPZ_PTR_BN_RUNNING_VAR, OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS,
                  OPZ_SCALAR_DOUBLE_BN_EPSILON},
     .written = {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS}},
    {.name = "OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION",
     .required = {OPZ_PTR_XDATA, OPZ_PTR_WDATA, OPZ_PTR_YDATA},
     .optional = {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS, OPZ_PTR_ZDATA, OPZ_PTR_BN_Z_EQSCALE,
                  OPZ_PTR_BN_Z_EQBIAS},
     .written = {OPZ_PTR_YDATA}},
    {.name = "OPZ_FUSED_SCALE_BIAS_ADD_ACTIVATION_GEN_BITMASK",
     .required = {OPZ_PTR_XDATA, OPZ_PTR_YDATA},
     .optional = {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS, OPZ_PTR_ZDATA, OPZ_PTR_BN_Z_EQSCALE,
                  OPZ_PTR_BN_Z_EQBIAS, OPZ_PTR_ACTIVATION_BITMASK},
     .written = {OPZ_PTR_YDATA, OPZ_PTR_ACTIVATION_BITMASK}},
    {.name = "OPZ_FUSED_DACTIVATION_FORK_DBATCHNORM",
     .required = {OPZ_PTR_DYDATA, OPZ_PTR_XDATA, OPZ_PTR_BN_SCALE, OPZ_PTR_BN_SAVED_MEAN,
                  OPZ_PTR_BN_SAVED_INVSTD, OPZ_PTR_DXDATA, OPZ_PTR_BN_DSCALE, OPZ_PTR_BN_DBIAS},
     .optional = {OPZ_PTR_ACTIVATION_BITMASK, OPZ_PTR_DZDATA},
     .written = {OPZ_PTR_DXDATA, OPZ_PTR_DZDATA, OPZ_PTR_BN_DSCALE, OPZ_PTR_BN_DBIAS},
     .others = {OPZ_PTR_BN_BIAS, OPZ_SCALAR_DOUBLE_BN_EPSILON}},
};

constexpr const char* kLabelNames[kLabelCount] = {
    "OPZ_PTR_XDATA",
    "OPZ_PTR_BN_EQSCALE",
    "OPZ_PTR_BN_EQBIAS",
    "OPZ_PTR_WDATA",
    "OPZ_PTR_DWDATA",
    "OPZ_PTR_YDATA",
    "OPZ_PTR_DYDATA",
    "OPZ_PTR_YSUM",
    "OPZ_PTR_YSQSUM",
    "OPZ_PTR_WORKSPACE",
    "OPZ_PTR_BN_SCALE",
    "OPZ_PTR_BN_BIAS",
    "OPZ_PTR_BN_SAVED_MEAN",
    "OPZ_PTR_BN_SAVED_INVSTD",
    "OPZ_PTR_BN_RUNNING_MEAN",
    "OPZ_PTR_BN_RUNNING_VAR",
    "OPZ_PTR_ZDATA",
    "OPZ_PTR_BN_Z_EQSCALE",
    "OPZ_PTR_BN_Z_EQBIAS",
    "OPZ_PTR_ACTIVATION_BITMASK",
    "OPZ_PTR_DXDATA",
    "OPZ_PTR_DZDATA",
    "OPZ_PTR_BN_DSCALE",
    "OPZ_PTR_BN_DBIAS",
    "OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES",
    "OPZ_SCALAR_INT64_T_BN_ACCUMULATION_COUNT",
    "OPZ_SCALAR_DOUBLE_BN_EXP_AVG_FACTOR",
    "OPZ_SCALAR_DOUBLE_BN_EPSILON",
};

constexpr LabelSet kWorkspace = {OPZ_PTR_WORKSPACE, OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES};

}  // namespace

void Operation::RequireTakes(Label label) const {
  op::Require(IsLabel(label), "label is ", static_cast<int>(label), ", which is invalid");
  op::Require(required.Contains(label) || optional.Contains(label) || others.Contains(label) ||
                  kWorkspace.Contains(label),
              name, " does not take ", NameOf(label));
}

const Operation& OperationOf(opzFusedOp op) {
  op::Require(static_cast<size_t>(op) < std::size(kOperations), "op is ", static_cast<int>(op),
              ", which is no fused operation");
  return kOperations[op];
}

}  // namespace opzero::fused

const char* opzVariantParamLabelName(int label) {
  namespace fused = opzero::fused;
  if (!fused::IsLabel(label)) return "invalid variant parameter label";
  return fused::kLabelNames[fused::IndexOf(static_cast<fused::Label>(label))];
}
