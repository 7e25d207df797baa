/* Clients include this header by name. The operators themselves are in aclnnop/. */
#ifndef ACL_ACL_OP_H_
#define ACL_ACL_OP_H_

#include "acl/acl_base.h"
#include "acl/acl_rt.h"

#endif
