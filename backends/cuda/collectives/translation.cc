#include "backends/cuda/collectives/translation.h"

#include <algorithm>
#include <functional>

#include "backends/cuda/runtime/check.h"
#include "opdev/error.h"

namespace opzero::cuda {
namespace {

using collectives::Kind;

struct Conversion {
  void* to;
  const void* from;
  uint64_t count;
  bool widens;
  bool is_signed;
};

constexpr const char* kConversionText = R"(#include "opzero/prelude.cuh"

struct Conversion {
  void* to;
  const void* from;
  uint64_t count;
  bool widens;
  bool is_signed;
};

extern "C" __global__ void convert_width(const __grid_constant__ Conversion p) {
  const uint64_t step = uint64_t{gridDim.x} * blockDim.x;
  for (uint64_t at = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x; at < p.count; at += step) {
    if (p.widens) {
      const uint16_t bits = static_cast<const uint16_t*>(p.from)[at];
      static_cast<int32_t*>(p.to)[at] = p.is_signed ? static_cast<int16_t>(bits) : int32_t{bits};
    } else {
      static_cast<uint16_t*>(p.to)[at] = static_cast<const uint32_t*>(p.from)[at];
    }
  }
}
)";

nccl::Type ReducedType(op::DataType dtype) {
  using enum op::DataType;
  switch (dtype) {
    case kInt8:
      return nccl::Type::kInt8;
    case kUInt8:
      return nccl::Type::kUInt8;
    case kInt32:
      return nccl::Type::kInt32;
    case kUInt32:
      return nccl::Type::kUInt32;
    case kInt64:
      return nccl::Type::kInt64;
    case kUInt64:
      return nccl::Type::kUInt64;
    case kFloat16:
      return nccl::Type::kFloat16;
    case kBFloat16:
      return nccl::Type::kBFloat16;
    case kFloat32:
      return nccl::Type::kFloat32;
    case kFloat64:
      return nccl::Type::kFloat64;
    default:
      op::FailWith(ACL_ERROR_UNSUPPORTED_DATA_TYPE, "NCCL does not reduce ", dtype);
  }
}

nccl::Operator OperatorOf(collectives::Reduction reduction) {
  using enum collectives::Reduction;
  if (reduction == kSum) return nccl::Operator::kSum;
  if (reduction == kProduct) return nccl::Operator::kProduct;
  return reduction == kMax ? nccl::Operator::kMax : nccl::Operator::kMin;
}

}  // namespace

DeviceKernel LoadWidthConversion() {
  return DeviceKernel::Load({.entry = "convert_width", .text = kConversionText});
}

Translation::Translation(const collectives::Call& call, const collectives::Ranks& ranks,
                         cudaStream_t stream, const DeviceKernel& conversion,
                         absl::FunctionRef<std::byte*(size_t)> lend)
    : call_(call),
      own_(ranks.own()),
      count_(ranks.count()),
      stream_(stream),
      conversion_(conversion),
      dtype_(call.dtype),
      input_(static_cast<const std::byte*>(call.send)),
      output_(static_cast<std::byte*>(call.receive)) {
  const uint64_t inputs = Extent(&Translation::Sent);
  const uint64_t outputs = Extent(&Translation::Received);
  if (call.reduces() && (dtype_ == op::DataType::kInt16 || dtype_ == op::DataType::kUInt16)) {
    dtype_ = op::DataType::kInt32;
    std::byte* wide = lend(inputs * sizeof(int32_t));
    Convert(wide, input_, inputs, /*widens=*/true);
    input_ = wide;
    output_ = wide + (Sent(own_).offset * sizeof(int32_t));
    return;
  }
  const size_t size = op::SizeOf(dtype_);
  const bool overlap = inputs != 0 && outputs != 0 &&
                       std::less()(input_, output_ + (outputs * size)) &&
                       std::less<const std::byte*>()(output_, input_ + (inputs * size));
  if (overlap && !IsInPlace()) {
    std::byte* copy = lend(inputs * size);
    Check(cudaMemcpyAsync(copy, input_, inputs * size, cudaMemcpyDefault, stream_),
          "cudaMemcpyAsync");
    input_ = copy;
  }
}

Translation::Part Translation::Sent(int rank) const {
  switch (call_.kind) {
    case Kind::kScatter:
      return own_ == call_.peer ? Part{rank * call_.count, call_.count} : Part{};
    case Kind::kReduceScatter:
    case Kind::kAllToAll:
      return {rank * call_.count, call_.count};
    case Kind::kReduceScatterV:
    case Kind::kAllToAllV:
      return {call_.sent.offsets[rank], call_.sent.counts[rank]};
    case Kind::kAllGatherV:
      return {0, call_.received.counts[own_]};
    case Kind::kSend:
      return {0, rank == call_.peer ? call_.count : 0};
    case Kind::kReceive:
      return {};
    default:
      return {0, call_.count};
  }
}

Translation::Part Translation::Received(int rank) const {
  switch (call_.kind) {
    case Kind::kAllGather:
    case Kind::kAllToAll:
      return {rank * call_.count, call_.count};
    case Kind::kAllGatherV:
    case Kind::kAllToAllV:
      return {call_.received.offsets[rank], call_.received.counts[rank]};
    case Kind::kReduceScatterV:
      return {0, call_.sent.counts[own_]};
    case Kind::kReduce:
      return {0, own_ == call_.peer ? call_.count : 0};
    case Kind::kScatter:
    case Kind::kReceive:
      return {0, rank == call_.peer ? call_.count : 0};
    case Kind::kSend:
      return {};
    default:
      return {0, call_.count};
  }
}

uint64_t Translation::Extent(Part (Translation::*part)(int) const) const {
  uint64_t extent = 0;
  for (int rank = 0; rank < count_; ++rank) {
    const auto [offset, count] = (this->*part)(rank);
    if (count != 0) extent = std::max(extent, offset + count);
  }
  return extent;
}

// Whether it is made of sends and receives.
bool Translation::Exchanges() const { return call_.kind >= Kind::kScatter; }

// In the one way that NCCL allows: this rank's own part does not move.
bool Translation::IsInPlace() const {
  if (call_.kind == Kind::kAllToAll || call_.kind == Kind::kAllToAllV) return false;
  const size_t size = op::SizeOf(dtype_);
  return input_ + (Sent(own_).offset * size) == output_ + (Received(own_).offset * size);
}

void Translation::Convert(void* to, const void* from, uint64_t count, bool widens) const {
  constexpr uint32_t kThreads = 256;
  constexpr uint64_t kMostBlocks = 4096;
  if (count == 0) return;
  const Conversion conversion = {to, from, count, widens, call_.dtype == op::DataType::kInt16};
  const auto blocks = static_cast<uint32_t>(std::min(((count - 1) / kThreads) + 1, kMostBlocks));
  conversion_.Launch({.blocks_x = blocks, .threads = kThreads}, &conversion, stream_);
}

void Translation::Issue(nccl::Comm* communicator) const {
  const nccl::Functions& nccl = Nccl();
  const size_t size = op::SizeOf(dtype_);
  // What is only moved goes as bytes.
  const nccl::Type type = call_.reduces() ? ReducedType(dtype_) : nccl::Type::kUInt8;
  const nccl::Operator op = OperatorOf(call_.reduction);
  const auto reduce = [&](Part part, int root) {
    if (part.count == 0) return;
    CheckNccl(nccl.Reduce(input_ + (part.offset * size), output_, part.count, type, op, root,
                          communicator, stream_),
              "ncclReduce");
  };
  const auto broadcast = [&](Part part, int root) {
    if (part.count == 0) return;
    CheckNccl(nccl.Broadcast(input_, output_ + (part.offset * size), part.count * size, type, root,
                             communicator, stream_),
              "ncclBroadcast");
  };
  const auto exchange = [&](int peer) {
    if (const auto [offset, count] = Sent(peer); count != 0) {
      CheckNccl(
          nccl.Send(input_ + (offset * size), count * size, type, peer, communicator, stream_),
          "ncclSend");
    }
    if (const auto [offset, count] = Received(peer); count != 0) {
      CheckNccl(
          nccl.Recv(output_ + (offset * size), count * size, type, peer, communicator, stream_),
          "ncclRecv");
    }
  };

  const uint64_t count = call_.count;
  switch (call_.kind) {
    case Kind::kAllReduce:
      CheckNccl(nccl.AllReduce(input_, output_, count, type, op, communicator, stream_),
                "ncclAllReduce");
      break;
    case Kind::kReduce:
      reduce({0, count}, call_.peer);
      break;
    case Kind::kReduceScatter:
      CheckNccl(nccl.ReduceScatter(input_, output_, count, type, op, communicator, stream_),
                "ncclReduceScatter");
      break;
    case Kind::kReduceScatterV:
      for (int rank = 0; rank < count_; ++rank) reduce(Sent(rank), rank);
      break;
    case Kind::kAllGather:
      CheckNccl(nccl.AllGather(input_, output_, count * size, type, communicator, stream_),
                "ncclAllGather");
      break;
    case Kind::kAllGatherV:
      for (int rank = 0; rank < count_; ++rank) broadcast(Received(rank), rank);
      break;
    case Kind::kBroadcast:
      broadcast({0, count}, call_.peer);
      break;
    default:
      for (int rank = 0; rank < count_; ++rank) {
        if (rank != own_) exchange(rank);
      }
  }
}

void Translation::Finish() const {
  if (dtype_ != call_.dtype) {
    Convert(call_.receive, output_, Extent(&Translation::Received), /*widens=*/false);
  } else if (Exchanges() && Sent(own_).count != 0 && !IsInPlace()) {
    const size_t size = op::SizeOf(dtype_);
    Check(cudaMemcpyAsync(
              output_ + (Received(own_).offset * size), input_ + (Sent(own_).offset * size),
              std::min(Sent(own_).count, Received(own_).count) * size, cudaMemcpyDefault, stream_),
          "cudaMemcpyAsync");
  }
}

}  // namespace opzero::cuda
