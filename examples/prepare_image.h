#pragma once

#include "aclnn/aclnn_base.h"

// `image` is uint8 [H, W, C], and `crop` is top, left, height, width. `out` is float32
// [1, C, height + 2 border, width + 2 border]. `means`, which may be null, gets its channels'
// means.
extern "C" aclnnStatus aclnnPrepareImageGetWorkspaceSize(
    const aclTensor* image, const aclIntArray* crop, const aclTensor* scale, const aclTensor* shift,
    int64_t border, aclTensor* out, aclTensor* means, uint64_t* workspaceSize,
    aclOpExecutor** executor);
extern "C" aclnnStatus aclnnPrepareImage(void* workspace, uint64_t workspaceSize,
                                         aclOpExecutor* executor, aclrtStream stream);
