#include "tests/cuda_sim/libraries/nccl_mesh.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "backends/cuda/optional/nccl_abi.h"
#include "tests/cuda_sim/libraries/call.h"

namespace opzero::cuda_sim {
namespace {

constexpr int kMeshFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kMeshUsage = static_cast<int>(cuda::nccl::Result::kInvalidUsage);

struct Introduction {
  int rank, count;
};

struct Envelope {
  uint64_t topic, call_bytes, data_bytes;
};

// bind or connect, at a rank's abstract address.
bool Reach(decltype(&connect) action, int socket, const std::string& name, int rank) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  absl::StrCat("opzero-sim-", name, "-", rank)
      .copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  return action(socket, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

bool IsSameUser(int socket) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

}  // namespace

Mesh::Socket::~Socket() {
  if (is_open()) close(descriptor_);
}

Mesh::Socket Mesh::NewSocket() {
  Socket opened(socket(AF_UNIX, SOCK_STREAM | kMeshFlags, 0));
  Need(opened.is_open(), static_cast<int>(cuda::nccl::Result::kSystemError), "out of sockets");
  return opened;
}

Mesh::Mesh(std::string name, int own, int count)
    : name_(std::move(name)), own_(own), listener_(NewSocket()), peers_(count) {
  Need(Reach(bind, listener_.get(), name_, own) && listen(listener_.get(), SOMAXCONN) == 0,
       kMeshUsage, "rank ", own, " has joined twice");
}

void Mesh::Call(int peer) {
  Socket socket = NewSocket();
  const Introduction self = {own_, static_cast<int>(peers_.size())};
  if (Reach(connect, socket.get(), name_, peer) && IsSameUser(socket.get()) &&
      send(socket.get(), &self, sizeof(self), MSG_NOSIGNAL) == sizeof(self)) {
    peers_[peer].socket = std::move(socket);
  }
}

void Mesh::Answer() {
  while (true) {
    Socket socket(accept4(listener_.get(), nullptr, nullptr, kMeshFlags));
    if (!socket.is_open()) break;
    if (IsSameUser(socket.get())) strangers_.push_back(std::move(socket));
  }
  for (Socket& socket : strangers_) {
    Introduction other{};
    if (recv(socket.get(), &other, sizeof(other), 0) != sizeof(other)) continue;
    Need(other.count == std::ssize(peers_) && other.rank > own_ && other.rank < other.count,
         kMeshUsage, "rank ", other.rank, " counts ", other.count, " ranks, not ", peers_.size());
    peers_[other.rank].socket = std::move(socket);
  }
  std::erase_if(strangers_, [](const Socket& socket) { return !socket.is_open(); });
}

bool Mesh::Join() {
  for (int peer = 0; peer < own_; ++peer) {
    if (!peers_[peer].socket.is_open()) Call(peer);
  }
  Answer();
  const auto is_absent = [](const Peer& peer) { return !peer.socket.is_open(); };
  if (std::ranges::count_if(peers_, is_absent) > 1) return false;
  listener_ = Socket();
  return true;
}

void Mesh::Post(int peer, Topic topic, const Message& message) {
  if (peer == own_) {
    Inbox(peer, topic).push_back(message);
    return;
  }
  const Envelope envelope = {static_cast<uint64_t>(topic), message.call.size(),
                             message.data.size()};
  peers_[peer]
      .outgoing.append(reinterpret_cast<const char*>(&envelope), sizeof(envelope))
      .append(message.call)
      .append(message.data);
  Write(peers_[peer]);
}

void Mesh::Write(Peer& peer) {
  while (peer.sent < peer.outgoing.size()) {
    const ssize_t written = send(peer.socket.get(), &peer.outgoing[peer.sent],
                                 peer.outgoing.size() - peer.sent, MSG_NOSIGNAL);
    // The last to finish may find that the others have gone.
    if (written < 0 && errno == EPIPE) break;
    if (written < 0) return;
    peer.sent += written;
  }
  peer.outgoing.clear();
  peer.sent = 0;
}

void Mesh::Read(Peer& peer) {
  std::array<char, 1 << 16> chunk;
  for (ssize_t size = 0; (size = recv(peer.socket.get(), chunk.data(), chunk.size(), 0)) > 0;) {
    peer.incoming.append(chunk.data(), size);
  }
  for (Envelope envelope{}; peer.incoming.size() >= sizeof(envelope);) {
    std::memcpy(&envelope, peer.incoming.data(), sizeof(envelope));
    const size_t data_at = sizeof(envelope) + envelope.call_bytes;
    if (peer.incoming.size() < data_at + envelope.data_bytes) return;
    peer.inboxes.at(envelope.topic)
        .push_back({peer.incoming.substr(sizeof(envelope), envelope.call_bytes),
                    peer.incoming.substr(data_at, envelope.data_bytes)});
    peer.incoming.erase(0, data_at + envelope.data_bytes);
  }
}

void Mesh::Exchange() {
  for (Peer& peer : peers_) {
    if (!peer.socket.is_open()) continue;
    Write(peer);
    Read(peer);
  }
}

}  // namespace opzero::cuda_sim
