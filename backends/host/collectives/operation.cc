#include "backends/host/collectives/operation.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/host/collectives/team.h"

namespace opzero::host {
namespace {

using collectives::Kind;
using collectives::Pieces;

std::unique_ptr<std::byte[]> NewBuffer(size_t bytes) {
  return std::make_unique_for_overwrite<std::byte[]>(bytes);
}

uint64_t TotalOf(const Pieces& pieces) {
  return std::reduce(pieces.counts.begin(), pieces.counts.end());
}

uint64_t EndOf(const Pieces& pieces) {
  uint64_t end = 0;
  for (size_t i = 0; i < pieces.counts.size(); ++i) {
    if (pieces.counts[i] > 0) end = std::max(end, pieces.offsets[i] + pieces.counts[i]);
  }
  return end;
}

Pieces EvenPieces(uint64_t count, int ranks) {
  Pieces pieces = {std::vector(ranks, count), {}};
  for (int rank = 0; rank < ranks; ++rank) pieces.offsets.push_back(rank * count);
  return pieces;
}

bool Overlap(const void* a, size_t a_bytes, const void* b, size_t b_bytes) {
  const auto first = reinterpret_cast<uintptr_t>(a);
  const auto second = reinterpret_cast<uintptr_t>(b);
  return first < second + b_bytes && second < first + a_bytes;
}

ucc_coll_buffer_info_t Whole(const void* buffer, uint64_t count, ucc_datatype_t type) {
  return {const_cast<void*>(buffer), count, type, UCC_MEMORY_TYPE_HOST};
}

ucc_coll_buffer_info_v_t InPieces(void* buffer, Pieces& pieces, ucc_datatype_t type) {
  return {buffer, pieces.counts.data(), pieces.offsets.data(), type, UCC_MEMORY_TYPE_HOST};
}

bool MovesNothing(const collectives::Call& call) {
  // No rank knows that of the others' pieces.
  if (call.kind == Kind::kAllToAllV) return false;
  return call.count + TotalOf(call.sent) + TotalOf(call.received) == 0;
}

}  // namespace

Operation::Operation(const collectives::Call& call, int rank, int ranks)
    : call_(call),
      rank_(rank),
      ranks_(ranks),
      carrier_(call.dtype, call.reduction),
      is_empty_(MovesNothing(call)),
      arguments_{.mask = UCC_COLL_ARGS_FIELD_FLAGS,
                 .coll_type = UCC_COLL_TYPE_BCAST,
                 .flags = UCC_COLL_ARGS_FLAG_COUNT_64BIT | UCC_COLL_ARGS_FLAG_DISPLACEMENTS_64BIT,
                 .root = static_cast<uint64_t>(call.peer)} {
  if (is_empty_) return;
  call.reduces()             ? DescribeReduction()
  : call.is_point_to_point() ? DescribeTransfer()
                             : DescribeMovement();
}

void* Operation::SourceApart(size_t sent_bytes, size_t received_bytes) {
  if (call_.send == nullptr || !Overlap(call_.send, sent_bytes, call_.receive, received_bytes)) {
    return const_cast<void*>(call_.send);
  }
  source_ = NewBuffer(sent_bytes);
  return std::memcpy(source_.get(), call_.send, sent_bytes);
}

void Operation::DescribeReduction() {
  constexpr std::array kOps = {UCC_OP_SUM, UCC_OP_PROD, UCC_OP_MAX, UCC_OP_MIN};
  constexpr std::array kCollectives = {UCC_COLL_TYPE_ALLREDUCE, UCC_COLL_TYPE_REDUCE,
                                       UCC_COLL_TYPE_REDUCE_SCATTER, UCC_COLL_TYPE_REDUCE_SCATTERV};
  arguments_.op = kOps.at(static_cast<size_t>(call_.reduction));
  arguments_.coll_type = kCollectives.at(static_cast<size_t>(call_.kind));
  const bool scatters = call_.kind >= Kind::kReduceScatter;
  const bool has_pieces = call_.kind == Kind::kReduceScatterV;
  if (!has_pieces) call_.sent = EvenPieces(call_.count, scatters ? ranks_ : 1);
  const uint64_t total = TotalOf(call_.sent);
  const size_t size = carrier_.size();

  void* source = nullptr;
  void* result = call_.receive;
  if (carrier_.is_plain() && !has_pieces) {
    source =
        !scatters && call_.send == result ? result : SourceApart(total * size, call_.count * size);
  } else {
    // UCC wants the pieces side by side.
    source_ = NewBuffer(total * size);
    source = source_.get();
    for (size_t i = 0, packed = 0; i < call_.sent.counts.size(); packed += call_.sent.counts[i++]) {
      const size_t offset = std::exchange(call_.sent.offsets[i], packed) * op::SizeOf(call_.dtype);
      carrier_.Pack(&source_[packed * size], static_cast<const std::byte*>(call_.send) + offset,
                    call_.sent.counts[i]);
    }
    if (scatters) result_ = NewBuffer(call_.count * size);
    if (scatters || result != nullptr) result = scatters ? result_.get() : source;
  }
  if (source == result) arguments_.flags |= UCC_COLL_ARGS_FLAG_IN_PLACE;
  arguments_.src.info = Whole(source, total, carrier_.type());
  if (has_pieces) {
    arguments_.dst.info_v = InPieces(result, call_.sent, carrier_.type());
  } else {
    arguments_.dst.info = Whole(result, call_.count, carrier_.type());
  }
}

void Operation::DescribeMovement() {
  // Only the size matters.
  const size_t size = op::SizeOf(call_.dtype);
  const ucc_datatype_t type = size == 2 ? UCC_DT_UINT16 : carrier_.type();
  const uint64_t count = call_.count;
  auto& from = arguments_.src;
  auto& to = arguments_.dst;
  switch (call_.kind) {
    case Kind::kBroadcast:
      arguments_.coll_type = UCC_COLL_TYPE_BCAST;
      from.info = Whole(call_.receive, count, type);
      return;
    case Kind::kAllGather:
      arguments_.coll_type = UCC_COLL_TYPE_ALLGATHER;
      from.info = Whole(SourceApart(count * size, count * ranks_ * size), count, type);
      to.info = Whole(call_.receive, count * ranks_, type);
      return;
    case Kind::kAllGatherV:
      arguments_.coll_type = UCC_COLL_TYPE_ALLGATHERV;
      from.info = Whole(SourceApart(count * size, EndOf(call_.received) * size), count, type);
      to.info_v = InPieces(call_.receive, call_.received, type);
      return;
    case Kind::kScatter:
      arguments_.coll_type = UCC_COLL_TYPE_SCATTERV;
      call_.sent = EvenPieces(count, ranks_);
      from.info_v = InPieces(SourceApart(count * ranks_ * size, count * size), call_.sent, type);
      to.info = Whole(call_.receive, count, type);
      return;
    default:
      arguments_.coll_type = UCC_COLL_TYPE_ALLTOALLV;
      if (call_.kind == Kind::kAllToAll) call_.sent = call_.received = EvenPieces(count, ranks_);
      from.info_v = InPieces(SourceApart(EndOf(call_.sent) * size, EndOf(call_.received) * size),
                             call_.sent, type);
      to.info_v = InPieces(call_.receive, call_.received, type);
  }
}

// A broadcast between two ranks, which UCC matches in order and apart from the collectives.
void Operation::DescribeTransfer() {
  const size_t bytes = call_.count * op::SizeOf(call_.dtype);
  const bool sends = call_.kind == Kind::kSend;
  void* buffer = call_.receive;
  if (sends) {
    source_ = NewBuffer(bytes);
    buffer = std::memcpy(source_.get(), call_.send, bytes);
  }
  const int sender = sends ? rank_ : call_.peer;
  arguments_.mask |= UCC_COLL_ARGS_FIELD_ACTIVE_SET;
  arguments_.coll_type = UCC_COLL_TYPE_BCAST;
  arguments_.src.info = Whole(buffer, bytes, UCC_DT_UINT8);
  arguments_.root = sender;
  arguments_.active_set = {static_cast<uint64_t>(sender), (sends ? call_.peer : rank_) - sender, 2};
}

void Operation::Finish() {
  if (is_empty_ || !call_.reduces() || call_.receive == nullptr) return;
  void* result = arguments_.dst.info.buffer;
  if (call_.kind == Kind::kAllReduce && call_.count * carrier_.size() <= kMostBytesAddedByAll) {
    carrier_.MakeNansAlike(result, call_.count);
  }
  if (result != call_.receive)
    carrier_.Unpack(call_.receive, static_cast<std::byte*>(result), call_.count);
}

}  // namespace opzero::host
