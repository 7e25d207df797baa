// TCP between a rank and its root. Nothing here blocks.
#pragma once

#include <netinet/in.h>
#include <poll.h>

#include <optional>
#include <string>
#include <string_view>

#include "runtime/collectives/messages.h"

namespace opzero::collectives {

// A forked child does not keep it open, or a data loader would hide its parent's death.
class Socket {
 public:
  // On a free port, which it writes to `address`.
  static Socket Listening(sockaddr_in& address);
  static Socket ConnectingTo(const sockaddr_in& address);

  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  int descriptor() const { return descriptor_; }
  std::optional<Socket> Accept() const;

 private:
  explicit Socket(int descriptor);

  int descriptor_;
};

class Link {
 public:
  explicit Link(Socket socket) : socket_(std::move(socket)) {}

  // Then nothing more will arrive.
  bool is_broken() const { return is_broken_; }
  pollfd Interest() const;

  void Send(Subject subject, std::string_view body);
  // Writes and reads what it can.
  void Transfer();
  // The next message that has arrived whole. One with a longer body than `most` fails.
  std::optional<Message> Take(size_t most = size_t{1} << 20);

 private:
  void Flush();

  Socket socket_;
  std::string incoming_, outgoing_;
  bool is_broken_ = false;
};

}  // namespace opzero::collectives
