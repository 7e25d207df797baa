#include "runtime/collectives/settings.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "opdev/error.h"

namespace opzero::collectives {
namespace {

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Clock::duration Timeout(const char* name, int32_t seconds) {
  const std::string_view text = Variable(name);
  op::Require(text.empty() || (absl::SimpleAtoi(text, &seconds) && seconds >= 0), name, " is \"",
              text, "\", not a number of seconds, or 0 for no limit");
  return std::chrono::seconds(seconds == 0 ? INT32_MAX : seconds);
}

// A list of prefixes. After "=" they are whole names, and after "^" those to avoid.
bool Names(std::string_view list, std::string_view interface) {
  const bool avoids = absl::ConsumePrefix(&list, "^");
  const bool exact = absl::ConsumePrefix(&list, "=");
  const std::vector<std::string_view> names = absl::StrSplit(list, ',', absl::SkipEmpty());
  return avoids != std::ranges::any_of(names, [&](std::string_view name) {
           return exact ? interface == name : interface.starts_with(name);
         });
}

void ChooseInterface(Settings& settings) {
  const std::string ip(Variable("HCCL_IF_IP"));
  const std::string_view names = Variable("HCCL_SOCKET_IFNAME");
  in_addr wanted = {htonl(INADDR_LOOPBACK)};
  op::Require(ip.empty() || inet_pton(AF_INET, ip.c_str(), &wanted) == 1, "HCCL_IF_IP is \"", ip,
              "\", not an IPv4 address");
  const bool by_name = ip.empty() && !names.empty();

  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) op::FailWith(ACL_ERROR_FAILURE, "cannot list the interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    const in_addr address = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
    if ((entry->ifa_flags & IFF_UP) == 0 ||
        !(by_name ? Names(names, entry->ifa_name) : address.s_addr == wanted.s_addr)) {
      continue;
    }
    settings.interface = entry->ifa_name;
    settings.address = address;
    settings.is_loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
    if (!settings.is_loopback) return;
  }
  if (!settings.interface.empty()) return;
  op::Require(!by_name, "HCCL_SOCKET_IFNAME is \"", names,
              "\", which names no interface that is up and has an IPv4 address");
  op::Require(ip.empty(), "HCCL_IF_IP is ", ip, ", which no interface that is up has");
  op::Fail("the loopback interface is down");
}

}  // namespace

Settings Settings::FromEnvironment() {
  const std::string_view checks = Variable("OPZERO_CHECK_COLLECTIVES");
  op::Require(checks.empty() || checks == "0" || checks == "1", "OPZERO_CHECK_COLLECTIVES is \"",
              checks, "\", not 0 or 1");
  Settings settings = {.connect_timeout = Timeout("HCCL_CONNECT_TIMEOUT", 120),
                       .exec_timeout = Timeout("HCCL_EXEC_TIMEOUT", 1836),
                       .checks_calls = checks == "1"};
  ChooseInterface(settings);
  return settings;
}

std::string MachineName() {
  std::string name;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> name;
  for (const char* space : {"/proc/self/ns/ipc", "/proc/self/ns/net", "/proc/self/ns/pid"}) {
    std::error_code ignored;
    name += std::filesystem::read_symlink(space, ignored).string();
  }
  return name;
}

}  // namespace opzero::collectives
