// The stand-in must fail or hang wherever NCCL may.
#include "tests/cuda_sim/libraries/nccl.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "backends/cuda/testing/forked_ranks.h"

namespace opzero::cuda_sim {
namespace {

using cuda::ForkedRank;
using cuda::nccl::Operator;
using cuda::nccl::Result;
using cuda::nccl::Type;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A test that something hangs can only pass wrongly if this is too short, never fail.
constexpr int kMillisecondsOfAHang = 50;

struct Party {
  explicit Party(ForkedRank& forked) : rank(forked) {
    cuda::nccl::UniqueId id{};
    EXPECT_EQ(nccl.GetUniqueId(&id), Result::kSuccess);
    std::memcpy(&id, rank.Gather({id.bytes.begin(), id.bytes.end()})[0].data(), sizeof(id));
    cuda::nccl::Config config = {.blocking = 0};
    Settle(nccl.CommInitRankConfig(&comm, rank.count(), id, rank.own(), &config));
  }

  Result State() const {
    Result state{};
    EXPECT_EQ(nccl.CommGetAsyncError(comm, &state), Result::kSuccess);
    return state;
  }

  void Settle(Result started) const {
    EXPECT_EQ(started, Result::kInProgress);
    while (State() == Result::kInProgress) usleep(200);
  }

  Result Send(size_t count = 1) const {
    return nccl.Send(x, count, Type::kInt32, peer, comm, rank.stream);
  }
  Result Receive(cudaStream_t stream) const {
    return nccl.Recv(x + 1, 1, Type::kInt32, peer, comm, stream);
  }
  Result Sum() const {
    return nccl.AllReduce(x, x, 1, Type::kInt32, Operator::kSum, comm, rank.stream);
  }

  // Which connects both directions.
  void Exchange() const {
    nccl.GroupStart();
    EXPECT_EQ(Send(), Result::kSuccess);
    EXPECT_EQ(Receive(rank.stream), Result::kSuccess);
    Settle(nccl.GroupEnd());
    EXPECT_THAT(rank.Download(x, 2), ElementsAre(rank.own(), peer));
  }

  void ExpectHangUntilAborted(cudaStream_t stream) const {
    for (int i = 0; i < kMillisecondsOfAHang; ++i, usleep(1000)) {
      EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
    }
    rank.Meet();
    std::thread aborter([&] { EXPECT_EQ(nccl.CommAbort(comm), Result::kSuccess); });
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    aborter.join();
  }

  void ExpectDisagreement(const char* words) const {
    while (State() == Result::kSuccess) usleep(200);
    EXPECT_EQ(State(), Result::kInvalidUsage);
    EXPECT_THAT(nccl.GetLastError(comm), HasSubstr(words));
    ExpectHangUntilAborted(rank.stream);
  }

  const cuda::nccl::Functions& nccl = NcclFunctions();
  ForkedRank& rank;
  int peer = 1 - rank.own();
  int32_t* x = rank.Upload<int32_t>({rank.own(), -1});
  cuda::nccl::Comm* comm = nullptr;
};

void OnBoth(void (*body)(const Party&)) {
  ForkedRank::RunAll(2, [&](ForkedRank& rank) { body(Party(rank)); });
}

TEST(NcclTest, FirstSendsNeverConnectUnlessGroupedWithReceives) {
  OnBoth([](const Party& party) {
    EXPECT_EQ(party.Send(), Result::kInProgress);
    party.rank.Meet();
    usleep(kMillisecondsOfAHang * 1000);
    EXPECT_EQ(party.State(), Result::kInProgress);
    EXPECT_EQ(party.Receive(party.rank.stream), Result::kInvalidArgument);
    EXPECT_EQ(party.nccl.CommDestroy(party.comm), Result::kInvalidArgument);
    EXPECT_EQ(party.nccl.CommAbort(party.comm), Result::kSuccess);
  });
}

TEST(NcclTest, TwoSendsFirstHangEvenWithTheReceivesInAnotherStream) {
  OnBoth([](const Party& party) {
    party.Exchange();
    cudaStream_t other = nullptr;
    EXPECT_EQ(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking), cudaSuccess);
    party.Settle(party.Send());
    party.Settle(party.Receive(other));
    party.ExpectHangUntilAborted(other);
  });
}

TEST(NcclTest, ASendOrACollectiveThatIsNotMatchedHangs) {
  OnBoth([](const Party& party) {
    party.Exchange();
    party.Settle(party.Sum());
    party.Settle(party.rank.own() == 0 ? party.Send() : party.Sum());
    party.ExpectHangUntilAborted(party.rank.stream);
  });
}

TEST(NcclTest, CallsThatDisagreeFailAndHang) {
  OnBoth([](const Party& party) {
    party.Settle(party.rank.own() == 0
                     ? party.Sum()
                     : party.nccl.AllReduce(party.x, party.x, 1, Type::kInt32, Operator::kMax,
                                            party.comm, party.rank.stream));
    party.ExpectDisagreement("operator 2");
  });
  OnBoth([](const Party& party) {
    if (party.rank.own() == 0) {
      party.Settle(party.Send(2));
      party.ExpectHangUntilAborted(party.rank.stream);
    } else {
      party.Settle(party.Receive(party.rank.stream));
      party.ExpectDisagreement("rank 0 runs a transfer of 2");
    }
  });
}

TEST(NcclTest, GroupsNestAndABadCallSpoilsOne) {
  OnBoth([](const Party& party) {
    const cuda::nccl::Functions& nccl = party.nccl;
    cudaStream_t stream = party.rank.stream;
    EXPECT_EQ(nccl.GroupEnd(), Result::kInvalidUsage);
    nccl.GroupStart();
    EXPECT_EQ(party.Sum(), Result::kSuccess);
    EXPECT_EQ(nccl.Send(party.x, 1, Type::kInt32, 2, party.comm, stream), Result::kInvalidArgument);
    EXPECT_EQ(nccl.GroupEnd(), Result::kInvalidArgument);
    EXPECT_EQ(nccl.AllGather(party.x + party.peer, party.x, 1, Type::kInt32, party.comm, stream),
              Result::kInvalidArgument);

    nccl.GroupStart();
    nccl.GroupStart();
    EXPECT_EQ(party.Sum(), Result::kSuccess);
    EXPECT_EQ(nccl.GroupEnd(), Result::kSuccess);
    EXPECT_THAT(party.rank.Download(party.x, 1), ElementsAre(party.rank.own()));
    party.Settle(nccl.GroupEnd());
    EXPECT_THAT(party.rank.Download(party.x, 1), ElementsAre(1));
    EXPECT_EQ(nccl.CommDestroy(party.comm), Result::kSuccess);
    EXPECT_EQ(party.Sum(), Result::kInvalidArgument);
  });
}

}  // namespace
}  // namespace opzero::cuda_sim
