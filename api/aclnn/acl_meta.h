/* Descriptors and executors. Lengths, strides and offsets count elements, outermost axis first. A
 * function that returns a pointer returns null on failure; aclGetRecentErrMsg has the cause. */
#ifndef ACLNN_ACL_META_H_
#define ACLNN_ACL_META_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { OK = 0 };

/* Copies the arrays and borrows the data, whose first element is at `base` plus `offset`. Null
 * `strides` means dense. With a `storageRank` of 0 the view is not checked against its storage. */
aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType type,
                           const int64_t* strides, int64_t offset, aclFormat format,
                           const int64_t* storageShape, uint64_t storageRank, void* base);
aclnnStatus aclInitTensor(aclTensor* tensor, const int64_t* shape, uint64_t rank, aclDataType type,
                          const int64_t* strides, int64_t offset, aclFormat format,
                          const int64_t* storageShape, uint64_t storageRank, void* base);

/* These copy their values. */
aclScalar* aclCreateScalar(const void* value, aclDataType type);
aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count);
aclFloatArray* aclCreateFloatArray(const float* values, uint64_t count);
aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t count);

/* A list owns its members, and destroys them with itself. */
aclTensorList* aclCreateTensorList(const aclTensor* const* members, uint64_t count);
aclScalarList* aclCreateScalarList(const aclScalar* const* members, uint64_t count);

/* These accept null, and never free a tensor's data. They may follow phase 1 at once. */
aclnnStatus aclDestroyTensor(const aclTensor* descriptor);
aclnnStatus aclDestroyScalar(const aclScalar* descriptor);
aclnnStatus aclDestroyIntArray(const aclIntArray* descriptor);
aclnnStatus aclDestroyFloatArray(const aclFloatArray* descriptor);
aclnnStatus aclDestroyBoolArray(const aclBoolArray* descriptor);
aclnnStatus aclDestroyTensorList(const aclTensorList* descriptor);
aclnnStatus aclDestroyScalarList(const aclScalarList* descriptor);

/* The caller frees `dims` with delete[], or from C with opzFreeDims. */
aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** dims, uint64_t* rank);
aclnnStatus aclGetStorageShape(const aclTensor* tensor, int64_t** dims, uint64_t* rank);
aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** dims, uint64_t* rank);
aclnnStatus aclGetViewOffset(const aclTensor* tensor, int64_t* offset);
aclnnStatus aclGetFormat(const aclTensor* tensor, aclFormat* format);
aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* type);

aclnnStatus aclGetIntArraySize(const aclIntArray* descriptor, uint64_t* size);
aclnnStatus aclGetFloatArraySize(const aclFloatArray* descriptor, uint64_t* size);
aclnnStatus aclGetBoolArraySize(const aclBoolArray* descriptor, uint64_t* size);
aclnnStatus aclGetTensorListSize(const aclTensorList* descriptor, uint64_t* size);
aclnnStatus aclGetScalarListSize(const aclScalarList* descriptor, uint64_t* size);

/* A launch uses an executor up, unless it was made repeatable or the launch refused the workspace.
 */
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor);

/* Points a tensor at new storage, for later launches. `index` counts tensor and list parameters
 * from 0, absent ones too. The Input and Output forms count only their own kind, and there a
 * `tensor` or `list` that phase 1 was given overrides the index, so it must be alive or null. If
 * operands come to overlap, the plan may need more workspace: opzGetWorkspaceSize tells, and a
 * launch refuses less. */
aclnnStatus aclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* base);
aclnnStatus aclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                  void* base);
aclnnStatus aclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                   void* base);
aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor* executor, size_t index, size_t member,
                                    aclTensorList* list, void* base);
aclnnStatus aclSetDynamicInputTensorAddr(aclOpExecutor* executor, size_t index, size_t member,
                                         aclTensorList* list, void* base);
aclnnStatus aclSetDynamicOutputTensorAddr(aclOpExecutor* executor, size_t index, size_t member,
                                          aclTensorList* list, void* base);
aclnnStatus AclSetTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor, void* base);
aclnnStatus AclSetInputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                  void* base);
aclnnStatus AclSetOutputTensorAddr(aclOpExecutor* executor, size_t index, aclTensor* tensor,
                                   void* base);
aclnnStatus AclSetDynamicTensorAddr(aclOpExecutor* executor, size_t index, size_t member,
                                    aclTensorList* list, void* base);
aclnnStatus AclSetDynamicInputTensorAddr(aclOpExecutor* executor, size_t index, size_t member,
                                         aclTensorList* list, void* base);
aclnnStatus AclSetDynamicOutputTensorAddr(aclOpExecutor* executor, size_t index, size_t member,
                                          aclTensorList* list, void* base);

#ifdef __cplusplus
}
#endif

#endif
