/* The whole runtime interface. docs/runtime.md is its manual. */
#ifndef ACL_ACL_H_
#define ACL_ACL_H_

#include "acl/acl_base.h"
#include "acl/acl_mdl.h"
#include "acl/acl_op.h"
#include "acl/acl_rt.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Optional: everything works without it. A repeat returns ACL_ERROR_REPEAT_INITIALIZE and does no
   harm. The path is not read. */
aclError aclInit(const char* configPath);
/* Waits for all work. Handles and memory stay valid, and aclInit may be called again. */
aclError aclFinalize(void);

/* Why this thread's last failing call failed. Never null; valid until its next failure. */
const char* aclGetRecentErrMsg(void);
const char* aclrtGetSocName(void);
aclError aclrtGetVersion(int32_t* major, int32_t* minor, int32_t* patch);

#ifdef __cplusplus
}
#endif

#endif
