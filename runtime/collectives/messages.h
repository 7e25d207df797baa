// What the ranks and their root say to each other. All run one build on x86-64, so a struct travels
// as its bytes.
#pragma once

#include <netinet/in.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "opdev/error.h"

namespace opzero::collectives {

inline constexpr int kMostRanks = 4096;
inline constexpr auto kHeartbeat = std::chrono::milliseconds(250);
inline constexpr uint64_t kProtocol = 0x31'6F'72'65'7A'70'6F;  // "opzero1"

using Secret = std::array<uint8_t, 32>;

// The start of an HcclRootInfo.
struct Invitation {
  uint64_t protocol = kProtocol;
  sockaddr_in address;
  Secret secret;
  uint64_t process;  // Tells the root's own rank.
};

enum class Subject : uint32_t {
  // To the root.
  kHello,
  kBeat,     // How many collectives the rank has issued.
  kOffer,    // Its text for a gathering.
  kLeaving,  // As kBeat. It will make no more calls, but may have sends under way.
  kBye,      // As kBeat.
  // From it.
  kRefusal,
  kOffered,  // One for each rank, in order.
  kStates,
  // Either way: the other rank, and a text.
  kLetter,
};

struct Hello {
  Secret secret;
  int32_t rank;
  int32_t count;
  int32_t hosts_root;
};

struct RankState {
  enum Status : uint8_t { kAbsent, kPresent, kLeft, kDied };

  Status status = kAbsent;
  bool hosts_root = false;
  bool is_leaving = false;
  uint16_t silent_seconds = 0;
  uint32_t offers = 0;
  uint64_t collectives = 0;
};

struct Message {
  Subject subject;
  std::string body;
};

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Takes it off the front of `bytes`.
template <typename T>
T Consume(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) op::FailWith(ACL_ERROR_FAILURE, "a message is cut short");
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

}  // namespace opzero::collectives
