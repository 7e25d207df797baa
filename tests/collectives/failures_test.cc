// Bad arguments, strangers, and ranks that are lost or disagree.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>

#include "tests/collectives/ranks.h"

namespace harness {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string SumFails(const Rank& rank, int64_t count = 4, HcclDataType type = HCCL_DATA_TYPE_FP32) {
  const DeviceArray x(Array(ACL_FLOAT, {count}));
  return rank.FailureOf(
      HcclAllReduce(x.At(), x.At(), count, type, HCCL_REDUCE_SUM, rank.comm, rank.stream));
}

std::string JoinFails(const HcclRootInfo& info, uint32_t count, uint32_t own) {
  HcclComm comm = nullptr;
  return HcclCommInitRootInfo(count, &info, own, &comm) == HCCL_SUCCESS ? "" : aclGetRecentErrMsg();
}

TEST(CollectiveArgumentsTest, BadOnesAreRefusedAndTheCommunicatorGoesOn) {
  OnRanks(2, [](Rank& rank) {
    const DeviceArray x(Array(ACL_FLOAT, {8}));
    void* data = x.At();
    const auto refused = [](HcclResult status, const char* words) {
      EXPECT_NE(status, HCCL_SUCCESS) << words;
      EXPECT_THAT(aclGetRecentErrMsg(), HasSubstr(words));
    };
    constexpr HcclDataType kType = HCCL_DATA_TYPE_FP32;
    const std::array<uint64_t, 2> ones = {1, 1};
    refused(HcclBroadcast(data, 1, kType, 2, rank.comm, rank.stream), "root is 2");
    refused(HcclBroadcast(nullptr, 1, kType, 0, rank.comm, rank.stream), "null");
    refused(HcclBroadcast(static_cast<char*>(data) + 1, 1, kType, 0, rank.comm, rank.stream),
            "aligned");
    refused(HcclBroadcast(data, UINT64_MAX, kType, 0, rank.comm, rank.stream), "2^46");
    refused(HcclBroadcast(data, 1, static_cast<HcclDataType>(12), 0, rank.comm, rank.stream),
            "type is 12");
    refused(HcclBroadcast(data, 1, kType, 0, data, rank.stream), "communicator");
    refused(HcclBroadcast(data, 1, kType, 0, rank.comm, data), "stream");
    refused(HcclSend(data, 1, kType, rank.own, rank.comm, rank.stream), "this rank");
    refused(HcclAlltoAll(data, 1, kType, data, 2, kType, rank.comm, rank.stream), "receiveCount");
    refused(HcclAllGatherV(data, 2, data, ones.data(), ones.data(), kType, rank.comm, rank.stream),
            "own piece");
    refused(HcclGroupEnd(), "no group");
    EXPECT_THAT(JoinFails({}, 2, 0), HasSubstr("HcclGetRootInfo"));
    EXPECT_THAT(JoinFails(rank.info, 2, 2), HasSubstr("rank is 2"));
    EXPECT_THAT(JoinFails(rank.info, 4097, 0), HasSubstr("4096"));
    for (const char* name : {"HCCL_EXEC_TIMEOUT", "HCCL_IF_IP", "HCCL_SOCKET_IFNAME"}) {
      setenv(name, "soon", 1);
      EXPECT_THAT(JoinFails(rank.info, 2, 0), HasSubstr(name));
      unsetenv(name);
    }
    EXPECT_EQ(SumFails(rank), "");
  });
}

class CollectiveFailuresTest : public testing::Test {
  void SetUp() override {
    if (IsFlavor("legacy")) GTEST_SKIP() << "its ranks never meet";
  }
};

// Those of this process.
std::vector<sockaddr_in> Listeners() {
  std::vector<sockaddr_in> addresses;
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    int listens = 0;
    sockaddr_in address = {};
    socklen_t size = sizeof listens;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0)
      continue;
    size = sizeof address;
    getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
    addresses.push_back(address);
  }
  return addresses;
}

TEST_F(CollectiveFailuresTest, TheRootIsOnLoopbackAndStrangersHarmNothing) {
  OnRanksApart(2, [](Rank& rank) {
    if (rank.own == 0) {
      const std::vector<sockaddr_in> listeners = Listeners();
      ASSERT_EQ(listeners.size(), 1);
      ASSERT_EQ(listeners[0].sin_addr.s_addr, htonl(INADDR_LOOPBACK));
      for (const std::string& rubbish :
           {std::string("GET / HTTP/1.1\r\n\r\n"), std::string(100, '\0'), std::string("x")}) {
        const int client = socket(AF_INET, SOCK_STREAM, 0);
        ASSERT_EQ(connect(client, reinterpret_cast<const sockaddr*>(listeners.data()),
                          sizeof listeners[0]),
                  0);
        ASSERT_EQ(write(client, rubbish.data(), rubbish.size()), std::ssize(rubbish));
        char answer = 0;
        // One that has not yet said enough just stays open.
        if (rubbish.size() > 1) {
          EXPECT_LE(read(client, &answer, 1), 0);
        }
      }
      HcclRootInfo guess = rank.info;
      guess.internal[40] ^= 1;
      EXPECT_THAT(JoinFails(guess, 2, 1), HasSubstr("secret"));
    }
    Meet(2);
    rank.Join();
    EXPECT_EQ(SumFails(rank), "");
    if (IsFlavor("host")) {
      EXPECT_TRUE(Listeners().empty());
    }
  });
}

TEST_F(CollectiveFailuresTest, ARankThatNeverArrivesIsNamed) {
  OnRanksApart(2, [](Rank& rank) {
    setenv("HCCL_CONNECT_TIMEOUT", "2", 1);
    if (rank.own == 0) {
      EXPECT_THAT(JoinFails(rank.info, 2, 0),
                  AllOf(HasSubstr("rank 1 did not arrive"), HasSubstr("HCCL_CONNECT_TIMEOUT")));
    }
  });
}

TEST_F(CollectiveFailuresTest, ADeadRankIsNamedAndLeavesNoSharedMemory) {
  const auto ours_in_shared_memory = [] {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
      const std::string name = entry.path().filename();
      if (name.starts_with("ucx")) names.insert(name);
    }
    return names;
  };
  const std::set<std::string> before = ours_in_shared_memory();
  for (const uint32_t victim : {0, 2}) {
    OnRanks(3, [&](Rank& rank) {
      EXPECT_EQ(SumFails(rank), "");
      Meet(3);
      if (rank.own == victim) rank.Die();
      const std::string named = "rank " + std::to_string(victim) + " died";
      EXPECT_THAT(SumFails(rank, 100'000), HasSubstr(named));
      EXPECT_THAT(SumFails(rank), HasSubstr(named));
    });
  }
  // Another test's may be there for an instant.
  for (const std::string& name : ours_in_shared_memory()) {
    if (before.contains(name)) continue;
    sleep(2);
    EXPECT_FALSE(ours_in_shared_memory().contains(name));
  }
}

TEST_F(CollectiveFailuresTest, ARankThatLeftOrLagsIsNamed) {
  OnRanks(2, [](Rank& rank) {
    if (rank.own == 0) {
      EXPECT_THAT(SumFails(rank), HasSubstr("rank 1 left"));
    }
  });
  OnRanksApart(2, [](Rank& rank) {
    setenv("HCCL_EXEC_TIMEOUT", "1", 1);
    rank.Join();
    if (rank.own == 1) {
      EXPECT_THAT(SumFails(rank), AllOf(HasSubstr("rank 0"), HasSubstr("HCCL_EXEC_TIMEOUT")));
    }
    Meet(2);
  });
}

TEST_F(CollectiveFailuresTest, ARankThatLeavesWithASendUnderWayHoldsNobodyUp) {
  OnRanks(2, [](Rank& rank) {
    if (rank.own == 1) {
      EXPECT_THAT(SumFails(rank), HasSubstr("rank 0 left"));
      return;
    }
    // Freeing it would wait for the send on CUDA.
    void* data = nullptr;
    EXPECT_OK(aclrtMalloc(&data, 4 << 20, ACL_MEM_MALLOC_HUGE_FIRST));
    EXPECT_OK(HcclSend(data, 4 << 20, HCCL_DATA_TYPE_UINT8, 1, rank.comm, rank.stream));
  });
}

TEST_F(CollectiveFailuresTest, ASendOutlivesItsCommunicator) {
  const Array sent(ACL_FLOAT, {600'000}, {1, 2, 3});
  OnRanks(2, [&](Rank& rank) {
    const DeviceArray x(rank.own == 0 ? sent : Array(ACL_FLOAT, sent.shape()));
    usleep(rank.own * 200'000);
    const auto transfer = rank.own == 0 ? HcclSend : HcclRecv;
    EXPECT_OK(
        transfer(x.At(), sent.size(), HCCL_DATA_TYPE_FP32, 1 - rank.own, rank.comm, rank.stream));
    EXPECT_TRUE(x.Read(rank).bytes() == sent.bytes());
  });
}

TEST_F(CollectiveFailuresTest, TheCheckShowsEachRanksCall) {
  const auto checking = [](const std::function<void(Rank&)>& body) {
    OnRanksApart(2, [&](Rank& rank) {
      if (rank.own == 1) setenv("OPZERO_CHECK_COLLECTIVES", "1", 1);
      rank.Join();
      EXPECT_EQ(SumFails(rank), "");
      body(rank);
      Meet(2);
    });
  };
  checking([](Rank& rank) {
    EXPECT_THAT(rank.own == 0 ? SumFails(rank, 4) : SumFails(rank, 5, HCCL_DATA_TYPE_INT32),
                AllOf(HasSubstr("rank 0: AllReduce of 4 float32, sum"),
                      HasSubstr("rank 1: AllReduce of 5 int32")));
  });
  checking([](Rank& rank) {
    if (rank.own == 1)
      return static_cast<void>(
          HcclSend(nullptr, 0, HCCL_DATA_TYPE_FP32, 0, rank.comm, rank.stream));
    const DeviceArray x(Array(ACL_FLOAT, {3}));
    EXPECT_THAT(rank.FailureOf(HcclRecv(x.At(), 3, HCCL_DATA_TYPE_FP32, 1, rank.comm, rank.stream)),
                AllOf(HasSubstr("rank 1: Send of 0"), HasSubstr("rank 0: Recv of 3")));
  });
}

}  // namespace
}  // namespace harness
