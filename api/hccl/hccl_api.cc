#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "api/acl/arguments.h"
#include "hccl/hccl.h"
#include "opdev/process/last_error.h"
#include "opdev/process/profiler.h"
#include "runtime/collectives/communicator.h"
#include "runtime/collectives/root.h"
#include "runtime/queues.h"

namespace opzero::collectives {
namespace {

using runtime::RequireEnum;
using runtime::RequireNotNull;
using runtime::Result;

std::shared_ptr<Communicator> CommunicatorOf(HcclComm comm) {
  std::shared_ptr<Communicator> communicator = communicators.Share(comm);
  op::Require(communicator->is_of_this_process(), "the communicator is a parent process's");
  return communicator;
}

// So that their sends arrive, and the other ranks do not take this one for dead.
void CloseAllAtExit() {
  for (const auto& communicator : communicators.ShareAll()) {
    if (communicator->is_of_this_process()) Guard("exit", [&] { communicator->Close(); });
  }
}

void Join(uint32_t ranks, const HcclRootInfo* info, uint32_t rank, HcclComm* comm) {
  HcclComm& result = Result(comm, "comm");
  RequireNotNull(info, "info");
  op::Require(ranks >= 1 && ranks <= kMostRanks, "ranks is ", ranks, ", not 1 to ", kMostRanks);
  RequireEnum(rank, ranks - 1, "rank");
  std::string_view bytes = BytesOf(*info);
  const auto invitation = Consume<Invitation>(bytes);
  op::Require(invitation.protocol == kProtocol, "info is not from this version's HcclGetRootInfo");
  result = communicators.Insert(std::make_shared<Communicator>(invitation, rank, ranks));
  [[maybe_unused]] static const int kRegistered = std::atexit(CloseAllAtExit);
}

// Makes one rank's call from its arguments, which it checks.
class CallReader {
 public:
  CallReader(const Communicator& communicator, Kind kind, HcclDataType type)
      : rank_(communicator.rank()), ranks_(communicator.count()), call_{kind} {
    using enum op::DataType;
    constexpr std::array kTypes = {kInt8,   kInt16, kInt32,  kFloat16, kFloat32, kInt64,
                                   kUInt64, kUInt8, kUInt16, kUInt32,  kFloat64, kBFloat16};
    RequireEnum(type, kTypes.size() - 1, "type");
    call_.dtype = kTypes[type];
  }

  const Call& call() const { return call_; }
  bool is_root() const { return call_.peer == rank_; }

  void Reduction(HcclReduceOp op) {
    RequireEnum(op, HCCL_REDUCE_MIN, "op");
    call_.reduction = static_cast<collectives::Reduction>(op);
  }

  void Peer(uint32_t peer) {
    RequireEnum(peer, ranks_ - 1, call_.is_point_to_point() ? "peer" : "root");
    call_.peer = static_cast<int>(peer);
  }

  void Buffers(const void* send, const void* receive, uint64_t count) {
    Send(send, count);
    Receive(receive, count);
  }
  void Send(const void* buffer, uint64_t count) {
    call_.count = Checked(buffer, count, "the buffer to send");
    call_.send = buffer;
  }
  void Receive(const void* buffer, uint64_t count) {
    call_.count = Checked(buffer, count, "the buffer to receive");
    call_.receive = const_cast<void*>(buffer);
  }

  // These two come before the other buffer.
  void SendPieces(const void* buffer, const void* counts, const void* offsets) {
    call_.sent = PiecesOf(counts, offsets, [&](uint64_t count) { Send(buffer, count); });
    call_.count = 0;
  }
  void ReceivePieces(const void* buffer, const void* counts, const void* offsets) {
    call_.received = PiecesOf(counts, offsets, [&](uint64_t count) { Receive(buffer, count); });
    call_.count = 0;
  }

  void RequireOwnPiece(const Pieces& pieces, uint64_t count) const {
    op::Require(pieces.counts[rank_] == count, "this rank's own piece has ", pieces.counts[rank_],
                " elements in the list, but ", count, " in the other buffer");
  }
  uint64_t OwnPiece(const Pieces& pieces) const { return pieces.counts[rank_]; }

 private:
  // No product of this with the ranks and an element's size overflows.
  static constexpr uint64_t kMostElements = uint64_t{1} << 46;

  uint64_t Checked(const void* buffer, uint64_t count, const char* name) const {
    op::Require(count <= kMostElements, "a count is ", count, ", but the most is 2^46");
    if (count > 0) RequireNotNull(buffer, name);
    op::Require(reinterpret_cast<uintptr_t>(buffer) % op::SizeOf(call_.dtype) == 0, name,
                " is not aligned to an element");
    return count;
  }

  Pieces PiecesOf(const void* counts, const void* offsets, const auto& check) const {
    const auto list = [&](const void* entries, const char* name) {
      RequireNotNull(entries, name);
      const auto* first = static_cast<const uint64_t*>(entries);
      return std::vector(first, first + ranks_);
    };
    Pieces pieces = {list(counts, "a list of counts"), list(offsets, "a list of offsets")};
    check(std::ranges::max(pieces.counts));
    op::Require(std::ranges::max(pieces.offsets) <= kMostElements, "an offset is over 2^46");
    return pieces;
  }

  int rank_, ranks_;
  Call call_;
};

struct QueuedCall {
  std::shared_ptr<Communicator> communicator;
  aclrtStream stream;
  Call call;
};

struct OpenGroup {
  int depth = 0;
  std::vector<QueuedCall> calls;
};

thread_local OpenGroup open_group;

// Neighbours with one communicator and stream go together.
void SubmitAll(std::vector<QueuedCall> calls) {
  std::ranges::stable_partition(calls, [](const auto& each) {
    return each.call.kind == Kind::kSend && each.call.peer != each.communicator->rank();
  });
  std::vector<Call> group;
  for (size_t i = 0; i < calls.size(); ++i) {
    QueuedCall& each = calls[i];
    group.push_back(std::move(each.call));
    if (i + 1 == calls.size() || calls[i + 1].communicator != each.communicator ||
        calls[i + 1].stream != each.stream) {
      each.communicator->Submit(std::exchange(group, {}), each.stream);
    }
  }
}

// `read` gives the calls, for a communicator.
HcclResult IssueAll(const char* function, HcclComm comm, aclrtStream stream, const auto& read) {
  return Guard(function, [&] {
    const TraceSpan span("collective", function);
    const std::shared_ptr<Communicator> communicator = CommunicatorOf(comm);
    runtime::QueueOf(stream);
    for (Call& call : read(*communicator)) {
      open_group.calls.push_back({communicator, stream, std::move(call)});
    }
    if (open_group.depth == 0) SubmitAll(std::exchange(open_group.calls, {}));
  });
}

HcclResult Issue(const char* function, Kind kind, HcclDataType type, HcclComm comm,
                 aclrtStream stream, const auto& read) {
  return IssueAll(function, comm, stream, [&](const Communicator& communicator) {
    CallReader reader(communicator, kind, type);
    read(reader);
    return std::array{reader.call()};
  });
}

void ReadTransfer(CallReader& reader, void* buffer, uint64_t count, uint32_t peer) {
  reader.Peer(peer);
  reader.call().kind == Kind::kSend ? reader.Send(buffer, count) : reader.Receive(buffer, count);
}

void RequireOneType(HcclDataType sent, HcclDataType received) {
  op::Require(sent == received, "sendType is ", +sent, ", but receiveType is ", +received);
}

}  // namespace

extern "C" {

HcclResult HcclGetRootInfo(HcclRootInfo* info) {
  return Guard(__func__, [&] {
    HcclRootInfo& result = Result(info, "info");
    const Settings settings = Settings::FromEnvironment();
    const Invitation invitation = ActiveEngine() == nullptr ? Invitation{} : StartRoot(settings);
    std::memcpy(result.internal, &invitation, sizeof invitation);
  });
}

HcclResult HcclCommInitRootInfo(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                HcclComm* comm) {
  return Guard(__func__, [&] { Join(ranks, info, rank, comm); });
}

HcclResult HcclCommInitRootInfoConfig(uint32_t ranks, const HcclRootInfo* info, uint32_t rank,
                                      const void* /*config*/, HcclComm* comm) {
  return Guard(__func__, [&] { Join(ranks, info, rank, comm); });
}

HcclResult HcclCommDestroy(HcclComm comm) {
  return Guard(__func__, [&] {
    CommunicatorOf(comm);
    communicators.Erase(comm)->Close();
  });
}

HcclResult HcclGetCommAsyncError(HcclComm comm, HcclResult* error) {
  return Guard(__func__, [&] {
    HcclResult& result = Result(error, "error");
    if (const auto failure = CommunicatorOf(comm)->failure()) result = RecordError(*failure);
  });
}

HcclResult HcclGetCommName(HcclComm comm, char* name) {
  return Guard(__func__, [&] {
    RequireNotNull(name, "name");
    const std::string text = CommunicatorOf(comm)->name();
    std::memcpy(name, text.c_str(), text.size() + 1);
  });
}

HcclResult HcclGetRankId(HcclComm comm, uint32_t* rank) {
  return Guard(__func__, [&] { Result(rank, "rank") = CommunicatorOf(comm)->rank(); });
}

HcclResult HcclGetRankSize(HcclComm comm, uint32_t* ranks) {
  return Guard(__func__, [&] { Result(ranks, "ranks") = CommunicatorOf(comm)->count(); });
}

HcclResult HcclAllReduce(void* send, void* receive, uint64_t count, HcclDataType type,
                         HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kAllReduce, type, comm, stream, [&](CallReader& reader) {
    reader.Reduction(op);
    reader.Buffers(send, receive, count);
  });
}

HcclResult HcclReduce(void* send, void* receive, uint64_t count, HcclDataType type, HcclReduceOp op,
                      uint32_t root, HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kReduce, type, comm, stream, [&](CallReader& reader) {
    reader.Reduction(op);
    reader.Peer(root);
    reader.Send(send, count);
    if (reader.is_root()) reader.Receive(receive, count);
  });
}

HcclResult HcclReduceScatter(void* send, void* receive, uint64_t receiveCount, HcclDataType type,
                             HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kReduceScatter, type, comm, stream, [&](CallReader& reader) {
    reader.Reduction(op);
    reader.Buffers(send, receive, receiveCount);
  });
}

HcclResult HcclAllGather(void* send, void* receive, uint64_t sendCount, HcclDataType type,
                         HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kAllGather, type, comm, stream,
               [&](CallReader& reader) { reader.Buffers(send, receive, sendCount); });
}

HcclResult HcclBroadcast(void* buffer, uint64_t count, HcclDataType type, uint32_t root,
                         HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kBroadcast, type, comm, stream, [&](CallReader& reader) {
    reader.Peer(root);
    reader.Buffers(buffer, buffer, count);
  });
}

HcclResult HcclScatter(void* send, void* receive, uint64_t receiveCount, HcclDataType type,
                       uint32_t root, HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kScatter, type, comm, stream, [&](CallReader& reader) {
    reader.Peer(root);
    if (reader.is_root()) reader.Send(send, receiveCount);
    reader.Receive(receive, receiveCount);
  });
}

HcclResult HcclAlltoAll(const void* send, uint64_t sendCount, HcclDataType sendType,
                        const void* receive, uint64_t receiveCount, HcclDataType receiveType,
                        HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kAllToAll, sendType, comm, stream, [&](CallReader& reader) {
    RequireOneType(sendType, receiveType);
    op::Require(sendCount == receiveCount, "sendCount is ", sendCount, ", but receiveCount is ",
                receiveCount);
    reader.Buffers(send, receive, sendCount);
  });
}

HcclResult HcclAlltoAllV(const void* send, const void* sendCounts, const void* sendOffsets,
                         HcclDataType sendType, const void* receive, const void* receiveCounts,
                         const void* receiveOffsets, HcclDataType receiveType, HcclComm comm,
                         aclrtStream stream) {
  return Issue(__func__, Kind::kAllToAllV, sendType, comm, stream, [&](CallReader& reader) {
    RequireOneType(sendType, receiveType);
    reader.SendPieces(send, sendCounts, sendOffsets);
    reader.ReceivePieces(receive, receiveCounts, receiveOffsets);
    reader.RequireOwnPiece(reader.call().sent, reader.OwnPiece(reader.call().received));
  });
}

HcclResult HcclAllGatherV(void* send, uint64_t sendCount, void* receive, const void* receiveCounts,
                          const void* receiveOffsets, HcclDataType type, HcclComm comm,
                          aclrtStream stream) {
  return Issue(__func__, Kind::kAllGatherV, type, comm, stream, [&](CallReader& reader) {
    reader.ReceivePieces(receive, receiveCounts, receiveOffsets);
    reader.Send(send, sendCount);
    reader.RequireOwnPiece(reader.call().received, sendCount);
  });
}

HcclResult HcclReduceScatterV(void* send, const void* sendCounts, const void* sendOffsets,
                              void* receive, uint64_t receiveCount, HcclDataType type,
                              HcclReduceOp op, HcclComm comm, aclrtStream stream) {
  return Issue(__func__, Kind::kReduceScatterV, type, comm, stream, [&](CallReader& reader) {
    reader.Reduction(op);
    reader.SendPieces(send, sendCounts, sendOffsets);
    reader.Receive(receive, receiveCount);
    reader.RequireOwnPiece(reader.call().sent, receiveCount);
  });
}

HcclResult HcclSend(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  return Issue(__func__, Kind::kSend, type, comm, stream,
               [&](CallReader& reader) { ReadTransfer(reader, buffer, count, peer); });
}

HcclResult HcclRecv(void* buffer, uint64_t count, HcclDataType type, uint32_t peer, HcclComm comm,
                    aclrtStream stream) {
  return Issue(__func__, Kind::kReceive, type, comm, stream,
               [&](CallReader& reader) { ReadTransfer(reader, buffer, count, peer); });
}

HcclResult HcclBatchSendRecv(HcclSendRecvItem* items, uint32_t count, HcclComm comm,
                             aclrtStream stream) {
  return IssueAll(__func__, comm, stream, [&](const Communicator& communicator) {
    if (count > 0) RequireNotNull(items, "items");
    std::vector<Call> calls;
    for (const HcclSendRecvItem& item : std::span(items, count)) {
      RequireEnum(item.sendRecvType, HCCL_RECV, "sendRecvType");
      CallReader reader(communicator, item.sendRecvType == HCCL_SEND ? Kind::kSend : Kind::kReceive,
                        item.dataType);
      ReadTransfer(reader, item.buf, item.count, item.remoteRank);
      calls.push_back(reader.call());
    }
    return calls;
  });
}

HcclResult HcclGroupStart() {
  ++open_group.depth;
  return HCCL_SUCCESS;
}

HcclResult HcclGroupEnd() {
  return Guard(__func__, [] {
    op::Require(open_group.depth > 0, "this thread has started no group");
    if (--open_group.depth == 0) SubmitAll(std::exchange(open_group.calls, {}));
  });
}

}  // extern "C"
}  // namespace opzero::collectives
