/* A C99 client. Prints the flavor and then x + 2 y, or why there is no device. */
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_add.h"
#include "opzero/opzero.h"

enum { kCount = 3, kBytes = kCount * sizeof(float) };

static void Check(aclError status) {
  if (status == ACL_SUCCESS) return;
  printf("failed: %s\n", aclGetRecentErrMsg());
  exit(1);
}

static aclTensor* Upload(const float* values, void** memory) {
  const int64_t shape = kCount;
  Check(aclrtMalloc(memory, kBytes, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(aclrtMemcpy(*memory, kBytes, values, kBytes, ACL_MEMCPY_HOST_TO_DEVICE));
  return aclCreateTensor(&shape, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &shape, 1, *memory);
}

int main(void) {
  printf("%s ", opzGetFlavor());
  if (aclrtSetDevice(0) != ACL_SUCCESS) {
    printf("has no device: %s\n", aclGetRecentErrMsg());
    return 0;
  }
  float values[3][kCount] = {{1, 2, 3}, {10, 20, 30}, {-1, -1, -1}};
  void* memory[3];
  aclTensor* tensors[3];
  for (int i = 0; i < 3; ++i) tensors[i] = Upload(values[i], &memory[i]);
  const float two = 2;
  const aclScalar* alpha = aclCreateScalar(&two, ACL_FLOAT);

  uint64_t workspace_size = 0;
  aclOpExecutor* executor = NULL;
  Check(aclnnAddGetWorkspaceSize(tensors[0], tensors[1], alpha, tensors[2], &workspace_size,
                                 &executor));
  Check(aclnnAdd(NULL, 0, executor, NULL));
  Check(aclrtSynchronizeStream(NULL));
  Check(aclrtMemcpy(values[2], kBytes, memory[2], kBytes, ACL_MEMCPY_DEVICE_TO_HOST));
  printf("gives %g %g %g\n", values[2][0], values[2][1], values[2][2]);

  Check(aclDestroyScalar(alpha));
  for (int i = 0; i < 3; ++i) {
    Check(aclDestroyTensor(tensors[i]));
    Check(aclrtFree(memory[i]));
  }
  return 0;
}
