/* Seven fused operations for networks of convolution, batch norm and ReLU. Their numbers and labels
 * are those of cuDNN's fused-ops API. docs/fused-ops.md has the formulas. */
#ifndef OPZERO_FUSED_OPS_H_
#define OPZERO_FUSED_OPS_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum opzFusedOp {
  OPZ_FUSED_SCALE_BIAS_ACTIVATION_CONV_BNSTATS = 0,
  OPZ_FUSED_SCALE_BIAS_ACTIVATION_WGRAD = 1,
  OPZ_FUSED_BN_FINALIZE_STATISTICS_TRAINING = 2,
  OPZ_FUSED_BN_FINALIZE_STATISTICS_INFERENCE = 3,
  OPZ_FUSED_CONV_SCALE_BIAS_ADD_ACTIVATION = 4,
  OPZ_FUSED_SCALE_BIAS_ADD_ACTIVATION_GEN_BITMASK = 5,
  OPZ_FUSED_DACTIVATION_FORK_DBATCHNORM = 6
} opzFusedOp;

typedef enum opzVariantParamLabel {
  OPZ_PTR_XDATA = 0,
  OPZ_PTR_BN_EQSCALE = 1,
  OPZ_PTR_BN_EQBIAS = 2,
  OPZ_PTR_WDATA = 3,
  OPZ_PTR_DWDATA = 4,
  OPZ_PTR_YDATA = 5,
  OPZ_PTR_DYDATA = 6,
  OPZ_PTR_YSUM = 7,
  OPZ_PTR_YSQSUM = 8,
  OPZ_PTR_WORKSPACE = 9,
  OPZ_PTR_BN_SCALE = 10,
  OPZ_PTR_BN_BIAS = 11,
  OPZ_PTR_BN_SAVED_MEAN = 12,
  OPZ_PTR_BN_SAVED_INVSTD = 13,
  OPZ_PTR_BN_RUNNING_MEAN = 14,
  OPZ_PTR_BN_RUNNING_VAR = 15,
  OPZ_PTR_ZDATA = 16,
  OPZ_PTR_BN_Z_EQSCALE = 17,
  OPZ_PTR_BN_Z_EQBIAS = 18,
  OPZ_PTR_ACTIVATION_BITMASK = 19,
  OPZ_PTR_DXDATA = 20,
  OPZ_PTR_DZDATA = 21,
  OPZ_PTR_BN_DSCALE = 22,
  OPZ_PTR_BN_DBIAS = 23,
  OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES = 100,
  OPZ_SCALAR_INT64_T_BN_ACCUMULATION_COUNT = 101,
  OPZ_SCALAR_DOUBLE_BN_EXP_AVG_FACTOR = 102,
  OPZ_SCALAR_DOUBLE_BN_EPSILON = 103
} opzVariantParamLabel;

/* The enumerator's name; for any other number, a text that says it is invalid. Never null. */
const char* opzVariantParamLabelName(int label);

/* The addresses and scalars of one run. A label that its operation does not take is refused. */
typedef struct opzVariantPack opzVariantPack;

aclnnStatus opzCreateVariantPack(opzFusedOp op, opzVariantPack** pack);
/* Accepts null. */
aclnnStatus opzDestroyVariantPack(opzVariantPack* pack);
/* OPZ_PTR_*: set takes the device address, get a void**, which receives null if it is unset.
 * OPZ_SCALAR_*: both take the host address of the value, which is copied. */
aclnnStatus opzSetVariantParam(opzVariantPack* pack, opzVariantParamLabel label, void* value);
aclnnStatus opzGetVariantParam(const opzVariantPack* pack, opzVariantParamLabel label, void* value);

typedef enum opzActivation { OPZ_ACTIVATION_IDENTITY = 0, OPZ_ACTIVATION_RELU = 1 } opzActivation;

/* An OPZ_PTR_* label as a member of opzFusedOpConfig.stages. */
#define OPZ_STAGE(label) ((uint32_t)1 << (label))

/* Zero is each field's default. An operation ignores the fields that it has no use for. */
typedef struct opzFusedOpConfig {
  opzFusedOp op;
  /* The optional labels that are present, each as OPZ_STAGE(label). */
  uint32_t stages;
  opzActivation activation;
  /* ACL_FLOAT, ACL_FLOAT16 or ACL_BF16: of x, w, y, z and their gradients, and of the four EQSCALE
   * and EQBIAS vectors. Every other vector is float32. */
  aclDataType dataType;
  aclDataType eqType;
  /* ACL_FORMAT_NCHW or ACL_FORMAT_NHWC: how all the four-axis tensors lie in memory, densely. */
  aclFormat format;
  /* N, C, H, W in either format. Operations 2 and 3 read only C. */
  int64_t xShape[4];
  /* K, C / groups, R, S in either format. */
  int64_t wShape[4];
  /* Height, then width. A stride, a dilation or a number of groups of 0 stands for 1. */
  int64_t stride[2];
  int64_t padding[2];
  int64_t dilation[2];
  int64_t groups;
  /* As for aclnnConvolution. */
  int8_t mathMode;
} opzFusedOpConfig;

/* An operation planned for the current device. Threads may share it, and then take turns. */
typedef struct opzFusedPlan opzFusedPlan;

aclnnStatus opzCreateFusedPlan(const opzFusedOpConfig* config, opzFusedPlan** plan);
/* Accepts null. Runs that are queued or captured stay valid. */
aclnnStatus opzDestroyFusedPlan(opzFusedPlan* plan);

/* What opzGetWorkspaceSize, opzGetLaunchCount and opzDescribePlan say of the plan's executor. */
aclnnStatus opzGetFusedWorkspaceSize(const opzFusedPlan* plan, uint64_t* size);
aclnnStatus opzGetFusedLaunchCount(const opzFusedPlan* plan, uint64_t* count);
aclnnStatus opzDescribeFusedPlan(opzFusedPlan* plan, const char* format, const char** description);

/* Queues one run, or records it on a capturing stream. The pack may change or be destroyed as soon
 * as this returns. It plans nothing, unless the pack makes an output overlap another operand. */
aclnnStatus opzExecuteFusedPlan(opzFusedPlan* plan, const opzVariantPack* pack, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
