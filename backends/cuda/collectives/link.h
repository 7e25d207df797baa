// Sends to one peer, and receives from it. A communicator of NCCL's runs one call at a time, and
// its send lasts until the receive, so each direction has a communicator to itself.
#pragma once

#include <deque>
#include <future>
#include <vector>

#include "backends/cuda/collectives/nccl_communicator.h"
#include "backends/cuda/collectives/watch.h"

namespace opzero::cuda {

class Link {
 public:
  Link(Watch& watch, int device, const nccl::UniqueId& outward, const nccl::UniqueId& inward)
      : watch_(watch), device_(device), outward_id_(outward), inward_id_(inward) {}

  // Starts to connect, unless it has. That ends once the peer has opened its side too.
  void Open();
  // Copies the data aside in `stream`. It goes from there, once the link is connected.
  void Post(const collectives::Call& send, cudaStream_t stream);
  // Does what needs no wait, and says whether the link can take a call in a stream.
  bool Advance();
  // Fails if posted sends can no longer hope for the link to connect.
  void CheckOnPosted();

  // These need Advance to have said yes, and to say so again before the stream is given more.
  void Send(const void* data, size_t bytes, cudaStream_t stream) const;
  void Receive(void* data, size_t bytes, cudaStream_t stream) const;

  // For sends under capture, which must not draw the posted ones' stream into it.
  cudaStream_t branch() const { return branch_.get(); }

  void Close(bool abort, const std::shared_ptr<const void>& used,
             std::vector<std::future<void>>& closing);

 private:
  enum class Stage : uint8_t { kUnopened, kOpening, kOpen };

  struct Posted {
    Watch::Entry* entry;
    const std::byte* data;
    OwnedEvent copied;
    collectives::Clock::time_point at;
  };

  void Greet();
  bool AreBothReady() const;

  Watch& watch_;
  int device_;
  nccl::UniqueId outward_id_, inward_id_;
  Stage stage_ = Stage::kUnopened;
  NcclCommunicator outward_, inward_;
  OwnedStream sends_, greeting_, branch_;
  std::deque<Posted> posted_;
};

}  // namespace opzero::cuda
