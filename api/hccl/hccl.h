/* Collectives among processes. Counts and offsets are in elements. See docs/distributed.md. */
#ifndef HCCL_HCCL_H_
#define HCCL_HCCL_H_

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The runtime's statuses. aclGetRecentErrMsg says why a call failed. */
typedef aclError HcclResult;
#define HCCL_SUCCESS 0

typedef void* HcclComm;

typedef enum {
  HCCL_DATA_TYPE_INT8,
  HCCL_DATA_TYPE_INT16,
  HCCL_DATA_TYPE_INT32,
  HCCL_DATA_TYPE_FP16,
  HCCL_DATA_TYPE_FP32,
  HCCL_DATA_TYPE_INT64,
  HCCL_DATA_TYPE_UINT64,
  HCCL_DATA_TYPE_UINT8,
  HCCL_DATA_TYPE_UINT16,
  HCCL_DATA_TYPE_UINT32,
  HCCL_DATA_TYPE_FP64,
  HCCL_DATA_TYPE_BFP16
} HcclDataType;

typedef enum { HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, HCCL_REDUCE_MAX, HCCL_REDUCE_MIN } HcclReduceOp;

typedef enum { HCCL_SEND, HCCL_RECV } HcclSendRecvType;

typedef struct {
  HcclSendRecvType sendRecvType;
  void* buf;
  uint64_t count;
  HcclDataType dataType;
  uint32_t remoteRank;
} HcclSendRecvItem;

/* Whoever has these bytes can join. */
typedef struct {
  char internal[4108];
} HcclRootInfo;

/* One process calls this, and gives the result to every rank. It serves one communicator. */
HcclResult HcclGetRootInfo(HcclRootInfo* info);
/* On the thread's device. It waits for every rank. */
HcclResult HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                HcclComm* comm);
/* `config` is not read. */
HcclResult HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                      const void* config, HcclComm* comm);
/* Waits only for this rank's sends to be received. */
HcclResult HcclCommDestroy(HcclComm comm);
/* The communicator's failure, or 0. After one, every call on it fails. */
HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* error);
/* `name` has room for 128 bytes. */
HcclResult HcclGetCommName(HcclComm comm, char* name);
HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank);
HcclResult HcclGetRankSize(HcclComm comm, uint32_t* ranks);

HcclResult HcclAllReduce(void* send, void* receive, uint64_t count, HcclDataType type,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclReduce(void* send, void* receive, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream);
HcclResult HcclReduceScatter(void* send, void* receive, uint64_t receiveCount, HcclDataType type,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream);
HcclResult HcclAllGather(void* send, void* receive, uint64_t sendCount, HcclDataType type,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclBroadcast(void* buffer, uint64_t count, HcclDataType type, uint32_t root,
                         HcclComm comm, aclrtStream stream);
HcclResult HcclScatter(void* send, void* receive, uint64_t receiveCount, HcclDataType type,
                       uint32_t root, HcclComm comm, aclrtStream stream);
/* Both counts are of one rank's part. */
HcclResult HcclAlltoAll(const void* send, uint64_t sendCount, HcclDataType sendType,
                        const void* receive, uint64_t receiveCount, HcclDataType receiveType,
                        HcclComm comm, aclrtStream stream);

/* The counts and offsets of these are host arrays, with a uint64_t for each rank. */
HcclResult HcclAlltoAllV(const void* send, const void* sendCounts, const void* sendOffsets,
                         HcclDataType sendType, const void* receive, const void* receiveCounts,
                         const void* receiveOffsets, HcclDataType receiveType, HcclComm comm,
                         aclrtStream stream);
HcclResult HcclAllGatherV(void* send, uint64_t sendCount, void* receive, const void* receiveCounts,
                          const void* receiveOffsets, HcclDataType type, HcclComm comm,
                          aclrtStream stream);
HcclResult HcclReduceScatterV(void* send, const void* sendCounts, const void* sendOffsets,
                              void* receive, uint64_t receiveCount, HcclDataType type,
                              HcclReduceOp op, HcclComm comm, aclrtStream stream);

/* A send does not wait for its receive. */
HcclResult HcclSend(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclRecv(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream);
HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t count, HcclComm comm,
                             aclrtStream stream);

/* Between these a thread's calls are only checked. The outermost end queues them, sends first. */
HcclResult HcclGroupStart(void);
HcclResult HcclGroupEnd(void);

#ifdef __cplusplus
}
#endif

#endif
