/* Capture: record a stream's work once, and replay it. */
#ifndef ACL_ACL_MDL_H_
#define ACL_ACL_MDL_H_

#include "acl/acl_base.h"
#include "acl/acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void* aclmdlRI;

/* Every mode acts as RELAXED: any thread may allocate and free during a capture. */
typedef enum aclmdlRICaptureMode {
  ACL_MODEL_RI_CAPTURE_MODE_GLOBAL = 0,
  ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL = 1,
  ACL_MODEL_RI_CAPTURE_MODE_RELAXED = 2
} aclmdlRICaptureMode;

typedef enum aclmdlRICaptureStatus {
  ACL_MODEL_RI_CAPTURE_STATUS_NONE = 0,
  ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE = 1,
  ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED = 2
} aclmdlRICaptureStatus;

/* Work queued between these two is recorded, not run. The default stream cannot be captured. */
aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode);
aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph);
/* `graph` may be null. It receives the handle that aclmdlRICaptureEnd will return, or null. */
aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI* graph);

/* Replays with the recorded addresses and scalars, on any stream of the same device. */
aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream);
/* Replays that are already queued still complete. */
aclError aclmdlRIDestroy(aclmdlRI graph);

#ifdef __cplusplus
}
#endif

#endif
