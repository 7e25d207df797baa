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
/* The recorded ops and their plan, as "text" or Graphviz "dot". The string lives as long as the
 * executor. */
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

/* A dense tensor with no memory: a value passed between merged calls. Null if it fails. It and its
 * views are freed by aclDestroyTensor, in any order, once their last phase-1 call has returned. */
aclTensor* opzCreateVirtualTensor(const int64_t* shape, uint64_t rank, aclDataType type);
/* One that takes its shape and dtype from the phase-1 call that first writes it. */
aclTensor* opzCreateInferredTensor(void);
/* Views of a virtual tensor that has its shape. One length may be -1. As in Tensor.view, a permuted
 * view takes only a shape that strides can express. */
aclTensor* opzReshapeVirtualTensor(const aclTensor* tensor, const int64_t* shape, uint64_t rank);
aclTensor* opzPermuteVirtualTensor(const aclTensor* tensor, const int64_t* axes, uint64_t rank);
/* One executor that does what running these in order would. On success it has consumed them; on
 * failure they are untouched. */
aclnnStatus opzMergeExecutors(aclOpExecutor* const* executors, uint64_t count,
                              uint64_t* workspaceSize, aclOpExecutor** merged);

/* dst = src, for any two dtypes (as Cast) and any strides, with src broadcast to dst. Each may be
 * in host memory or on any device. It runs on the default stream, and waits. */
aclnnStatus opzCopy(const aclTensor* dst, const aclTensor* src);
/* The same in the stream's order. It waits only if a side is ordinary host memory. */
aclnnStatus opzCopyAsync(const aclTensor* dst, const aclTensor* src, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
