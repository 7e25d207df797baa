#include "tests/cuda_sim/libraries/nccl_kernel.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/cuda_sim/access_checks.h"
#include "tests/cuda_sim/libraries/call.h"

namespace opzero::cuda_sim {
namespace {

namespace nccl = cuda::nccl;

template <typename Body>
auto WithNcclType(nccl::Type type, Body body) {
  using enum nccl::Type;
  if (type == kInt8) return body(int8_t{});
  if (type == kUInt8) return body(uint8_t{});
  if (type == kInt32) return body(int32_t{});
  if (type == kUInt32) return body(uint32_t{});
  if (type == kInt64) return body(int64_t{});
  if (type == kUInt64) return body(uint64_t{});
  if (type == kFloat16) return body(__half());
  if (type == kBFloat16) return body(__nv_bfloat16());
  if (type == kFloat32) return body(float{});
  return body(double{});
}

// Integers wrap, every step rounds to the type, and an extreme drops a NaN.
template <typename T>
T Combined(nccl::Operator op, T a, T b) {
  using enum nccl::Operator;
  if constexpr (std::is_integral_v<T>) {
    if (op == kMax || op == kMin) return op == kMax ? std::max(a, b) : std::min(a, b);
    const auto wide = [](T value) { return uint64_t{static_cast<std::make_unsigned_t<T>>(value)}; };
    return static_cast<T>(op == kSum ? wide(a) + wide(b) : wide(a) * wide(b));
  } else if constexpr (std::is_floating_point_v<T>) {
    if (op == kMax || op == kMin) return op == kMax ? std::fmax(a, b) : std::fmin(a, b);
    return op == kSum ? a + b : a * b;
  } else {
    return T(Combined<float>(op, a, b));
  }
}

void CombineInto(std::string& total, const std::string& part, const NcclCall& call) {
  WithNcclType(call.type, [&]<typename T>(T a) {
    for (size_t at = 0; at < total.size(); at += sizeof(T)) {
      T b = a;
      std::memcpy(static_cast<void*>(&a), &total[at], sizeof(T));
      std::memcpy(static_cast<void*>(&b), &part[at], sizeof(T));
      a = Combined(call.op, a, b);
      std::memcpy(&total[at], &a, sizeof(T));
    }
  });
}

}  // namespace

size_t NcclCall::bytes() const {
  return count * WithNcclType(type, [](auto element) { return sizeof(element); });
}

Span NcclCall::Input(int own, int ranks) const {
  if (kind == Kind::kReceive || (kind == Kind::kBroadcast && own != peer)) return {};
  return {AddressOf(send), bytes() * (kind == Kind::kReduceScatter ? ranks : 1)};
}

Span NcclCall::Output(int own, int ranks) const {
  if (kind == Kind::kSend || (kind == Kind::kReduce && own != peer)) return {};
  return {AddressOf(receive), bytes() * (kind == Kind::kAllGather ? ranks : 1)};
}

std::string NcclCall::Describe() const {
  constexpr std::array kNames = {"ncclAllReduce", "ncclReduce", "ncclReduceScatter",
                                 "ncclAllGather", "ncclBroadcast"};
  const std::string elements = absl::StrCat(count, " of type ", static_cast<int>(type));
  if (!is_collective()) return absl::StrCat("a transfer of ", elements);
  return absl::StrCat(kNames.at(static_cast<size_t>(kind)), " of ", elements, ", operator ",
                      static_cast<int>(op), " and root ", peer);
}

NcclKernel::NcclKernel(std::span<const NcclCall> calls, Mesh& mesh, int own, int ranks, int device)
    : unfinished_(calls.begin(), calls.end()),
      mesh_(mesh),
      own_(own),
      ranks_(ranks),
      device_(device) {
  for (const NcclCall& call : calls) {
    const Span input = call.Input(own, ranks);
    if (input.size != 0) OpenToRead(device, input, "NCCL's input");
    const std::string_view data(reinterpret_cast<const char*>(PointerTo(input.begin)), input.size);
    if (call.kind == NcclCall::Kind::kSend) {
      mesh.Post(call.peer, Topic::kData, {call.Describe(), std::string(data)});
    }
    for (int peer = 0; call.is_collective() && peer < ranks; ++peer) {
      const bool is_split = call.kind == NcclCall::Kind::kReduceScatter;
      const std::string_view part =
          is_split ? data.substr(peer * call.bytes(), call.bytes()) : data;
      mesh.Post(peer, Topic::kCollective, {call.Describe(), std::string(part)});
    }
  }
}

Message NcclKernel::Take(int peer, Topic topic, const NcclCall& call) {
  std::deque<Message>& inbox = mesh_.Inbox(peer, topic);
  Message message = std::move(inbox.front());
  inbox.pop_front();
  Need(message.call == call.Describe(), static_cast<int>(nccl::Result::kInvalidUsage), "rank ",
       own_, " runs ", call.Describe(), ", but rank ", peer, " runs ", message.call);
  return message;
}

void NcclKernel::Store(const NcclCall& call, const std::string& data) const {
  const Span output = call.Output(own_, ranks_);
  if (output.size == 0) return;
  OpenToWrite(device_, output, "NCCL's output");
  std::memcpy(PointerTo(output.begin), data.data(), output.size);
}

bool NcclKernel::TryToEnd(const NcclCall& call) {
  using enum NcclCall::Kind;
  if (!call.is_collective()) {
    const Topic topic = call.kind == kSend ? Topic::kReceipt : Topic::kData;
    if (mesh_.Inbox(call.peer, topic).empty()) return false;
    Store(call, Take(call.peer, topic, call).data);
    if (call.kind == kReceive) mesh_.Post(call.peer, Topic::kReceipt, {call.Describe()});
    return true;
  }
  for (int peer = 0; peer < ranks_; ++peer) {
    if (mesh_.Inbox(peer, Topic::kCollective).empty()) return false;
  }
  std::string result;
  for (int peer = 0; peer < ranks_; ++peer) {
    const Message part = Take(peer, Topic::kCollective, call);
    if (peer == 0 || call.kind == kAllGather || call.kind == kBroadcast) {
      result += part.data;
    } else {
      CombineInto(result, part.data, call);
    }
  }
  Store(call, result);
  return true;
}

bool NcclKernel::Advance() {
  mesh_.Exchange();
  // Nothing arrives during the pass, so calls that share an inbox end in their order.
  std::vector<NcclCall> left;
  for (const NcclCall& call : unfinished_) {
    if (!TryToEnd(call)) left.push_back(call);
  }
  unfinished_ = std::move(left);
  for (int peer = 0; peer < ranks_; ++peer) {
    if (!mesh_.HasSentAll(peer)) return false;
  }
  return unfinished_.empty();
}

}  // namespace opzero::cuda_sim
