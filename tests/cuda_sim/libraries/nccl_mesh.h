// Messages between the processes of one of NCCL's communicators. The sockets are local, and have no
// name in any file system. Nothing here waits, and a peer's death goes unnoticed, as it does
// between the GPUs of a machine.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

namespace opzero::cuda_sim {

// Messages of one topic from one rank stay in order.
enum class Topic : uint8_t {
  kConnectCollective,
  kConnectSend,
  kConnectReceive,
  kCollective,
  kData,
  kReceipt,
  kCount,
};

struct Message {
  std::string call;  // What the sender takes the call to be.
  std::string data;
};

class Mesh {
 public:
  Mesh(std::string name, int own, int count);

  // True once every rank has joined.
  bool Join();
  void Post(int peer, Topic topic, const Message& message);
  // Moves what can be moved.
  void Exchange();
  bool HasSentAll(int peer) const { return peers_[peer].outgoing.empty(); }
  std::deque<Message>& Inbox(int peer, Topic topic) {
    return peers_[peer].inboxes[static_cast<size_t>(topic)];
  }

 private:
  class Socket {
   public:
    explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
    Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
    Socket& operator=(Socket&& other) noexcept {
      std::swap(descriptor_, other.descriptor_);
      return *this;
    }
    ~Socket();

    int get() const { return descriptor_; }
    bool is_open() const { return descriptor_ >= 0; }

   private:
    int descriptor_;
  };

  struct Peer {
    Socket socket;
    std::string outgoing, incoming;
    size_t sent = 0;
    std::array<std::deque<Message>, static_cast<size_t>(Topic::kCount)> inboxes;
  };

  static Socket NewSocket();
  void Call(int peer);
  void Answer();
  static void Write(Peer& peer);
  static void Read(Peer& peer);

  std::string name_;
  int own_;
  Socket listener_;
  std::vector<Socket> strangers_;
  std::vector<Peer> peers_;
};

}  // namespace opzero::cuda_sim
