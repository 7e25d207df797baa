// What only this engine has to get right. tests/collectives has the values of every call.
#include "backends/cuda/collectives/engine.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <thread>

#include "backends/cuda/testing/forked_ranks.h"
#include "opdev/error.h"

namespace opzero::cuda {
namespace {

using collectives::Call;
using collectives::Kind;
using collectives::Reduction;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr uint32_t kFaultCode = 7;

struct Member {
  explicit Member(ForkedRank& forked, int reach = 8)
      : rank(forked), engine(ConnectNccl(forked, reach)) {
    void* word = nullptr;
    Check(cudaMallocHost(&word, sizeof(uint32_t)), "cudaMallocHost");
    fault = new (word) uint32_t(0);
  }

  void Run(const std::vector<Call>& group) const {
    engine->Run(group, rank.stream, fault, kFaultCode);
  }

  void Wait() const { Check(cudaStreamSynchronize(rank.stream), "cudaStreamSynchronize"); }

  // Polls on another thread, while this one waits for the stream.
  std::string FailureWhileWaiting() const {
    std::string failure;
    std::thread poller([&] {
      try {
        for (;; usleep(1000)) engine->Poll();
      } catch (const op::Error& error) {
        failure = error.what();
      }
    });
    Wait();
    EXPECT_EQ(*fault, kFaultCode);
    poller.join();
    return failure;
  }

  cudaGraphExec_t Captured(const std::vector<Call>& group) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    Check(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeGlobal), "beginning");
    Run(group);
    Check(cudaStreamEndCapture(rank.stream, &graph), "ending");
    Check(cudaGraphInstantiate(&executable, graph, 0), "instantiating");
    Check(cudaGraphDestroy(graph), "destroying");
    return executable;
  }

  ForkedRank& rank;
  std::unique_ptr<collectives::Engine> engine;
  uint32_t* fault;
};

Call Sum(int32_t* data, uint64_t count = 1) {
  return {Kind::kAllReduce, data, data, count, op::DataType::kInt32};
}

Call Send(const int32_t* data, int peer) {
  return {Kind::kSend, data, nullptr, 1, op::DataType::kInt32, {}, peer};
}

Call Receive(int32_t* data, int peer) {
  return {Kind::kReceive, nullptr, data, 1, op::DataType::kInt32, {}, peer};
}

TEST(NcclEngineTest, ShortIntegersWrapAndKeepTheirSigns) {
  ForkedRank::RunAll(2, [](ForkedRank& rank) {
    const Member member(rank);
    const auto reduced = [&](op::DataType dtype, Reduction reduction) {
      int16_t* x = rank.Upload(rank.own() == 0 ? std::vector<int16_t>{30'000, -2, 9}
                                               : std::vector<int16_t>{30'000, 3, 9});
      member.Run({{Kind::kAllReduce, x, x, 2, dtype, reduction}});
      return rank.Download(x, 3);
    };
    EXPECT_THAT(reduced(op::DataType::kInt16, Reduction::kSum), ElementsAre(-5536, 1, 9));
    EXPECT_THAT(reduced(op::DataType::kUInt16, Reduction::kProduct), ElementsAre(-5888, -6, 9));
    EXPECT_THAT(reduced(op::DataType::kInt16, Reduction::kMax), ElementsAre(30'000, 3, 9));
    EXPECT_THAT(reduced(op::DataType::kUInt16, Reduction::kMax), ElementsAre(30'000, -2, 9));

    int16_t* x = rank.Upload<int16_t>({1, 0, 2, 3});
    member.Run({{.kind = Kind::kReduceScatterV,
                 .send = x,
                 .receive = x,
                 .dtype = op::DataType::kInt16,
                 .sent = {{2, 1}, {2, 0}}}});
    EXPECT_THAT(rank.Download(x, 4),
                rank.own() == 0 ? ElementsAre(4, 6, 2, 3) : ElementsAre(2, 0, 2, 3));
    EXPECT_THAT([&] { member.Run({{Kind::kAllReduce, x, x, 1, op::DataType::kComplex64}}); },
                ThrowsMessage<op::Error>(HasSubstr("NCCL does not reduce complex64")));
  });
}

TEST(NcclEngineTest, BuffersMayBeTheSameWhereNcclsMayNot) {
  ForkedRank::RunAll(2, [](ForkedRank& rank) {
    const Member member(rank);
    const int own = rank.own();
    const auto result = [&](Kind kind) {
      int32_t* x = rank.Upload<int32_t>({(10 * own) + 1, (10 * own) + 2});
      member.Run({{kind, x, x, 1, op::DataType::kInt32, {}, /*peer=*/1}});
      return rank.Download(x, 2);
    };
    EXPECT_THAT(result(Kind::kAllToAll), ElementsAre(own + 1, own + 11));
    EXPECT_THAT(result(Kind::kAllGather), ElementsAre(1, 11));
    EXPECT_EQ(result(Kind::kReduceScatter)[0], 12 + (2 * own));
    EXPECT_EQ(result(Kind::kScatter)[0], 11 + own);
  });
}

TEST(NcclEngineTest, SendsWaitForNeitherTheirReceivesNorEachOther) {
  ForkedRank::RunAll(3, [](ForkedRank& rank) {
    const Member member(rank);
    const int next = (rank.own() + 1) % 3;
    const int previous = (rank.own() + 2) % 3;
    // The second time, the links are connected.
    for (int round = 0; round < 2; ++round) {
      int32_t* x = rank.Upload<int32_t>({rank.own(), 10 + rank.own(), 20 + rank.own()});
      member.Run({Send(x, next)});
      member.Run({Send(x + 1, previous)});
      member.Run({Send(x + 2, next)});
      member.Run({Sum(x, 3)});
      EXPECT_THAT(rank.Download(x, 3), ElementsAre(3, 33, 63));
      member.Run({Receive(x + 1, next)});
      member.Run({Receive(x, previous), Receive(x + 2, previous)});
      EXPECT_THAT(rank.Download(x, 3), ElementsAre(previous, 10 + next, 20 + previous));
    }
  });
}

TEST(NcclEngineTest, ASendOutlivesItsEngine) {
  ForkedRank::RunAll(2, [](ForkedRank& rank) {
    const Member member(rank);
    int32_t* x = rank.Upload<int32_t>({5 + rank.own()});
    if (rank.own() == 0) member.Run({Send(x, 1)});
    rank.Meet();
    if (rank.own() == 0) return;
    member.Run({Receive(x, 0)});
    EXPECT_THAT(rank.Download(x, 1), ElementsAre(5));
  });
}

TEST(NcclEngineTest, RanksBeyondReachExchangeInAGroup) {
  ForkedRank::RunAll(4, [](ForkedRank& rank) {
    const Member member(rank, /*reach=*/1);
    int32_t* x = rank.Upload<int32_t>(std::vector(4, rank.own()));
    std::vector<Call> group;
    for (int peer = 0; peer < 4; ++peer) {
      if (peer == rank.own()) continue;
      group.insert(group.end(), {Receive(x + peer, peer), Send(x + rank.own(), peer)});
    }
    member.Run(group);
    EXPECT_THAT(rank.Download(x, 4), ElementsAre(0, 1, 2, 3));
  });
}

TEST(NcclEngineTest, AGraphExchangesAndReducesOnEachReplay) {
  ForkedRank::RunAll(2, [](ForkedRank& rank) {
    const Member member(rank);
    const int peer = 1 - rank.own();
    int32_t* x = rank.Upload<int32_t>({rank.own(), -1, 1});
    cudaGraphExec_t graph = member.Captured({Receive(x + 1, peer), Send(x, peer), Sum(x + 2)});
    EXPECT_THAT(rank.Download(x, 3), ElementsAre(rank.own(), -1, 1));
    for (int replay = 0; replay < 3; ++replay) Check(cudaGraphLaunch(graph, rank.stream), "replay");
    EXPECT_THAT(rank.Download(x, 3), ElementsAre(rank.own(), peer, 8));
    EXPECT_EQ(*member.fault, 0);
    cudaGraphExecDestroy(graph);
  });
}

TEST(NcclEngineTest, ACallGoesOnThoughItsRankNeverWaitsForIt) {
  ForkedRank::RunAll(2, [](ForkedRank& rank) {
    const Member member(rank);
    int32_t* x = rank.Upload<int32_t>({4});
    member.Run({Sum(x)});
    if (rank.own() == 1) {
      EXPECT_THAT(rank.Download(x, 1), ElementsAre(8));
    }
    rank.Meet();
  });
}

// Rank 0 does `lone`, after a sum that both made and a second that both captured.
void WithAnAbsentPeer(const std::function<void(Member&, int32_t*, cudaGraphExec_t)>& lone) {
  ForkedRank::RunAll(2, [&](ForkedRank& rank) {
    Member member(rank);
    int32_t* x = rank.Upload<int32_t>({1});
    member.Run({Sum(x)});
    member.Wait();
    cudaGraphExec_t graph = member.Captured({Sum(x)});
    if (rank.own() == 0) {
      rank.gives_up = true;
      // Nothing is under way.
      member.engine->Poll();
      lone(member, x, graph);
    }
    cudaGraphExecDestroy(graph);
    rank.Meet();
  });
}

TEST(NcclEngineTest, GivingUpEndsAWaitWithAFault) {
  WithAnAbsentPeer([](Member& member, int32_t* x, cudaGraphExec_t) {
    member.Run({Sum(x)});
    EXPECT_EQ(member.FailureWhileWaiting(), "given up");
  });
}

TEST(NcclEngineTest, GivingUpEndsAReplayAndEveryLaterOne) {
  WithAnAbsentPeer([](Member& member, int32_t*, cudaGraphExec_t graph) {
    Check(cudaGraphLaunch(graph, member.rank.stream), "replay");
    EXPECT_EQ(member.FailureWhileWaiting(), "given up");
    *member.fault = 0;
    Check(cudaGraphLaunch(graph, member.rank.stream), "replay");
    member.Wait();
    EXPECT_EQ(*member.fault, kFaultCode);
  });
}

TEST(NcclEngineTest, AReplayFailsIfItsEngineWentAfterAFailureElsewhere) {
  WithAnAbsentPeer([](Member& member, int32_t*, cudaGraphExec_t graph) {
    member.engine.reset();
    Check(cudaGraphLaunch(graph, member.rank.stream), "replay");
    member.Wait();
    EXPECT_EQ(*member.fault, kFaultCode);
  });
}

TEST(NcclEngineTest, GivingUpEndsAWaitToConnect) {
  WithAnAbsentPeer([](Member& member, int32_t* x, cudaGraphExec_t) {
    EXPECT_THAT([&] { member.Run({Receive(x, 1)}); }, ThrowsMessage<op::Error>("given up"));
  });
  WithAnAbsentPeer([](Member& member, int32_t* x, cudaGraphExec_t) {
    member.Run({Send(x, 1)});
    member.Wait();
    EXPECT_THAT([&] { member.engine->Poll(); }, ThrowsMessage<op::Error>("given up"));
    EXPECT_EQ(*member.fault, 0);
  });
}

TEST(NcclEngineTest, AnErrorOfNcclsEndsAWaitWithAFault) {
  ForkedRank::RunAll(2, [](ForkedRank& rank) {
    const Member member(rank);
    int32_t* x = rank.Upload<int32_t>({1, 2});
    // Through a graph, or the error might come before Run has returned.
    cudaGraphExec_t graph = member.Captured({Sum(x, 1 + rank.own())});
    Check(cudaGraphLaunch(graph, rank.stream), "replay");
    cudaGraphExecDestroy(graph);
    EXPECT_THAT(member.FailureWhileWaiting(), HasSubstr("NCCL failed: bad usage"));
  });
}

// NOLINTBEGIN(concurrency-mt-unsafe): no other thread uses the environment.
TEST(NcclEngineTest, NcclIsConfinedToTheInterfaceUnlessTheUserChose) {
  ForkedRank::RunAll(1, [](ForkedRank& rank) {
    unsetenv("NCCL_SOCKET_IFNAME");
    const Member member(rank);
    EXPECT_STREQ(std::getenv("NCCL_SOCKET_IFNAME"), "=lo");
    rank.interface_name = "other";
    EXPECT_THAT([&] { ConnectNccl(rank, 1); },
                ThrowsMessage<op::Error>(HasSubstr("already listens on lo")));
  });
  ForkedRank::RunAll(1, [](ForkedRank& rank) {
    setenv("NCCL_SOCKET_IFNAME", "chosen", 1);
    const Member member(rank);
    EXPECT_STREQ(std::getenv("NCCL_SOCKET_IFNAME"), "chosen");
  });
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace
}  // namespace opzero::cuda
