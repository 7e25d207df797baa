/* What opzero adds to the aclnn interface. A failure's cause is in aclGetRecentErrMsg(). */
#ifndef OPZERO_OPZERO_H_
#define OPZERO_OPZERO_H_

#include "aclnn/aclnn_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* "host", "cuda", "legacy" or "cuda_sim". */
const char* opzGetFlavor(void);
const char* opzGetVersion(void);

/* Kernels, copies and library calls that a run of this executor queues. */
aclnnStatus opzGetLaunchCount(const aclOpExecutor* executor, uint64_t* count);
/* The recorded ops and their plan. `format` is "text". The string lives as long as the executor. */
aclnnStatus opzDescribePlan(aclOpExecutor* executor, const char* format, const char** description);
/* What a launch needs now; rebinding can change it. */
aclnnStatus opzGetWorkspaceSize(const aclOpExecutor* executor, uint64_t* size);
/* Points every use of this descriptor in an executor at new storage. */
aclnnStatus opzRebindTensor(aclOpExecutor* executor, const aclTensor* tensor, void* base);
/* Frees an array from aclGetViewShape and its siblings. */
void opzFreeDims(int64_t* dims);
/* Phase 2 of any operator. */
aclnnStatus opzExecute(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor,
                       aclrtStream stream);

/* dst = src, for any two dtypes (as Cast) and any strides, with src broadcast to dst. Each may be
 * in host memory or on any device. It runs on the default stream, and waits. */
aclnnStatus opzCopy(const aclTensor* dst, const aclTensor* src);
/* The same in the stream's order. It waits only if a side is ordinary host memory. */
aclnnStatus opzCopyAsync(const aclTensor* dst, const aclTensor* src, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
