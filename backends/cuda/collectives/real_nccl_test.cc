// NVIDIA's own library, which makes an id without a device.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>

#include "backends/cuda/collectives/nccl_communicator.h"

namespace opzero::cuda {
namespace {

// Those of this process.
std::vector<std::string> ListeningAddresses() {
  std::vector<std::string> addresses;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    int listens = 0;
    socklen_t size = sizeof(listens);
    getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
    if (listens == 0) continue;
    sockaddr_storage storage{};
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    size = sizeof(storage);
    getsockname(descriptor, address, &size);
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    addresses.emplace_back(host.data());
  }
  return addresses;
}

TEST(RealNcclTest, AnIdListensOnlyOnTheInterface) {
#if !__has_include(<nccl.h>)
  GTEST_SKIP() << "the toolkit has no NCCL";
#endif
  unsetenv("NCCL_SOCKET_IFNAME");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  ConfineNcclTo("lo");
  NewNcclId();
  EXPECT_THAT(ListeningAddresses(), testing::ElementsAre(testing::AnyOf("127.0.0.1", "::1")));
}

}  // namespace
}  // namespace opzero::cuda
