#include "runtime/collectives/link.h"

#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <set>
#include <system_error>
#include <utility>

#include "absl/base/no_destructor.h"
#include "opdev/process/process_lock.h"

namespace opzero::collectives {
namespace {

struct Envelope {
  Subject subject;
  uint32_t size;
};

// Under the tables' lock.
std::set<int>& OpenSockets() {
  static absl::NoDestructor<std::set<int>> sockets;
  return *sockets;
}

int Succeeded(int result, const char* call) {
  if (result >= 0) return result;
  op::FailWith(ACL_ERROR_FAILURE, call, ": ", std::generic_category().message(errno));
}

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  [[maybe_unused]] static const int kRegistered = pthread_atfork(nullptr, nullptr, [] {
    for (const int open : OpenSockets()) close(open);
    OpenSockets().clear();
  });
  const int on = 1;
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const auto lock = LockProcessTables();
  OpenSockets().insert(descriptor);
}

Socket::Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ < 0) return;
  const auto lock = LockProcessTables();
  if (OpenSockets().erase(descriptor_) > 0) close(descriptor_);
}

Socket Socket::Listening(sockaddr_in& address) {
  Socket listener(Succeeded(socket(AF_INET, SOCK_STREAM | kSocketFlags, 0), "socket"));
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  Succeeded(bind(listener.descriptor_, generic, size), "bind");
  Succeeded(listen(listener.descriptor_, kMostRanks), "listen");
  Succeeded(getsockname(listener.descriptor_, generic, &size), "getsockname");
  return listener;
}

Socket Socket::ConnectingTo(const sockaddr_in& address) {
  Socket client(Succeeded(socket(AF_INET, SOCK_STREAM | kSocketFlags, 0), "socket"));
  const int result =
      connect(client.descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  if (result < 0 && errno != EINPROGRESS) Succeeded(result, "connecting to the root");
  return client;
}

std::optional<Socket> Socket::Accept() const {
  const int accepted = accept4(descriptor_, nullptr, nullptr, kSocketFlags);
  if (accepted < 0) return std::nullopt;
  return Socket(accepted);
}

pollfd Link::Interest() const {
  return {socket_.descriptor(), static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT)};
}

void Link::Send(Subject subject, std::string_view body) {
  outgoing_ += BytesOf(Envelope{subject, static_cast<uint32_t>(body.size())});
  outgoing_ += body;
  Flush();
}

void Link::Flush() {
  if (outgoing_.empty()) return;
  const ssize_t sent = send(socket_.descriptor(), outgoing_.data(), outgoing_.size(), MSG_NOSIGNAL);
  if (sent > 0) outgoing_.erase(0, sent);
  // Reading finds the break, after whatever came before it.
  if (sent < 0 && errno != EAGAIN && errno != EINTR) outgoing_.clear();
}

void Link::Transfer() {
  Flush();
  std::array<char, 65536> bytes;
  const ssize_t received = recv(socket_.descriptor(), bytes.data(), bytes.size(), 0);
  if (received > 0) incoming_.append(bytes.data(), received);
  is_broken_ |= received == 0 || (received < 0 && errno != EAGAIN && errno != EINTR);
}

std::optional<Message> Link::Take(size_t most) {
  std::string_view rest = incoming_;
  if (rest.size() < sizeof(Envelope)) return std::nullopt;
  const auto [subject, size] = Consume<Envelope>(rest);
  if (size > most) op::FailWith(ACL_ERROR_FAILURE, "a message has ", size, " bytes");
  if (rest.size() < size) return std::nullopt;
  Message message = {subject, std::string(rest.substr(0, size))};
  incoming_.erase(0, sizeof(Envelope) + size);
  return message;
}

}  // namespace opzero::collectives
