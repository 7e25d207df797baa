// What the device does for a group of NCCL's calls. None waits for another of the group.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "backends/cuda/optional/nccl_abi.h"
#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/libraries/nccl_mesh.h"

namespace opzero::cuda_sim {

struct NcclCall {
  enum class Kind : uint8_t {
    kAllReduce,
    kReduce,
    kReduceScatter,
    kAllGather,
    kBroadcast,
    kSend,
    kReceive,
  };

  bool is_collective() const { return kind < Kind::kSend; }
  size_t bytes() const;  // Of `count` elements.
  // What rank `own` of `ranks` reads and writes.
  Span Input(int own, int ranks) const;
  Span Output(int own, int ranks) const;
  // All that the ranks must agree on.
  std::string Describe() const;

  Kind kind;
  const void* send;
  void* receive;
  size_t count;
  cuda::nccl::Type type;
  cuda::nccl::Operator op = cuda::nccl::Operator::kSum;
  int peer = 0;  // Or the root.
};

class NcclKernel {
 public:
  // Reads the inputs and posts them.
  NcclKernel(std::span<const NcclCall> calls, Mesh& mesh, int own, int ranks, int device);

  // True once it has ended. A send, however small, lasts until its receive, and a collective until
  // every rank has begun it. Throws a Refusal if ranks disagree.
  bool Advance();

 private:
  bool TryToEnd(const NcclCall& call);
  Message Take(int peer, Topic topic, const NcclCall& call);
  void Store(const NcclCall& call, const std::string& data) const;

  std::vector<NcclCall> unfinished_;
  Mesh& mesh_;
  int own_, ranks_, device_;
};

}  // namespace opzero::cuda_sim
