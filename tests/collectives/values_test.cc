// What each call leaves on each rank.
#include <cmath>
#include <numeric>

#include "tests/collectives/ranks.h"

namespace harness {
namespace {

class CollectiveValuesTest : public testing::TestWithParam<uint32_t> {
  void SetUp() override {
    if (IsFlavor("legacy")) GTEST_SKIP() << "it moves no data";
  }
};

INSTANTIATE_TEST_SUITE_P(Ranks, CollectiveValuesTest, testing::Values(1, 2, 3, 4));

constexpr std::array kCollectiveTypes = {ACL_INT8,   ACL_INT16,  ACL_INT32,  ACL_FLOAT16,
                                         ACL_FLOAT,  ACL_INT64,  ACL_UINT64, ACL_UINT8,
                                         ACL_UINT16, ACL_UINT32, ACL_DOUBLE, ACL_BF16};
constexpr HcclDataType kInt32 = HCCL_DATA_TYPE_INT32;

Array Made(aclDataType dtype, int64_t count, const std::function<double(int64_t)>& element) {
  Array array(dtype, {count});
  for (int64_t i = 0; i < count; ++i) array.Set(i, element(i));
  return array;
}

// Element i of a rank's buffer.
double Mark(int64_t rank, int64_t i) { return static_cast<double>(rank * 1'000'000 + i); }
Array Marks(int64_t rank, int64_t count) {
  return Made(ACL_INT32, count, [&](int64_t i) { return Mark(rank, i); });
}

#define EXPECT_HOLDS(buffer, ...) EXPECT_TRUE((buffer).Read(rank).bytes() == (__VA_ARGS__).bytes())

TEST_P(CollectiveValuesTest, EveryReductionOfEveryDtype) {
  OnRanks(GetParam(), [](Rank& rank) {
    for (int number = 0; number < 4 * std::ssize(kCollectiveTypes); ++number) {
      const auto type = static_cast<HcclDataType>(number / 4);
      const auto op = static_cast<HcclReduceOp>(number % 4);
      const aclDataType dtype = kCollectiveTypes[type];
      SCOPED_TRACE(number);
      const double sign = dtype == ACL_INT8 || dtype == ACL_FLOAT16 || dtype == ACL_DOUBLE ? -1 : 1;
      const auto term = [&](int64_t of, int64_t i) {
        return static_cast<double>(1 + (of + i) % 3) * (i % 2 == 0 ? sign : 1);
      };
      const auto reduced = [&](int64_t i) {
        double result = term(0, i);
        for (uint32_t of = 1; of < rank.count; ++of) {
          const double x = term(of, i);
          result = std::array{result + x, result * x, std::max(result, x), std::min(result, x)}[op];
        }
        return result;
      };
      const int64_t part = number % 5 == 0 ? 2500 : 7;
      const int64_t count = part * rank.count;
      const Array own = Made(dtype, count, [&](int64_t i) { return term(rank.own, i); });
      const DeviceArray x(own), all(own), at_root(own), scattered(Array(dtype, {part}));
      const uint32_t root = number % rank.count;
      EXPECT_OK(HcclAllReduce(number % 3 == 0 ? all.At() : x.At(), all.At(), count, type, op,
                              rank.comm, rank.stream));
      EXPECT_OK(HcclReduce(number % 3 == 1 ? at_root.At() : x.At(), at_root.At(), count, type, op,
                           root, rank.comm, rank.stream));
      EXPECT_OK(HcclReduceScatter(x.At(), scattered.At(), part, type, op, rank.comm, rank.stream));
      EXPECT_HOLDS(all, Made(dtype, count, reduced));
      EXPECT_HOLDS(at_root, rank.own == root ? Made(dtype, count, reduced) : own);
      EXPECT_HOLDS(scattered,
                   Made(dtype, part, [&](int64_t i) { return reduced(rank.own * part + i); }));
      EXPECT_HOLDS(x, own);
    }
  });
}

TEST_P(CollectiveValuesTest, EveryRankGetsTheSameBits) {
  OnRanks(GetParam(), [](Rank& rank) {
    for (const HcclDataType type :
         {HCCL_DATA_TYPE_FP16, HCCL_DATA_TYPE_BFP16, HCCL_DATA_TYPE_FP32, HCCL_DATA_TYPE_FP64}) {
      for (const HcclReduceOp op : {HCCL_REDUCE_SUM, HCCL_REDUCE_MAX, HCCL_REDUCE_MIN}) {
        for (const int64_t count : {64, 2048, 4096, 4097, 30'000}) {
          Array own = Made(kCollectiveTypes[type], count, [&](int64_t i) {
            return i == 1 ? (rank.own % 2 == 0 ? 0.0 : -0.0)
                          : std::sin(Mark(rank.own, i)) * std::pow(9, rank.own);
          });
          own.Set(0, kNan);
          *own.element(0) |= static_cast<std::byte>(rank.own);
          const DeviceArray x(own), of_first(own);
          EXPECT_OK(HcclAllReduce(x.At(), x.At(), count, type, op, rank.comm, rank.stream));
          EXPECT_OK(HcclBroadcast((rank.own == 0 ? x : of_first).At(), count, type, 0, rank.comm,
                                  rank.stream));
          if (rank.own > 0) {
            EXPECT_HOLDS(x, of_first.Read(rank)) << type << " " << op << " " << count;
          }
          EXPECT_TRUE(std::isnan(x.Read(rank).Get(0).real));
        }
      }
    }
  });
}

TEST_P(CollectiveValuesTest, AnAllReduceOfSeveralFragments) {
  constexpr int64_t kCount = 400'003;
  OnRanks(GetParam(), [](Rank& rank) {
    const DeviceArray x(Marks(rank.own, kCount)), sums(Marks(9, kCount));
    const Array wanted = Made(ACL_INT32, kCount, [&](int64_t i) {
      return rank.count * (Mark(0, i) + Mark(rank.count - 1, i)) / 2;
    });
    for (const DeviceArray* result : {&sums, &x}) {
      EXPECT_OK(HcclAllReduce(x.At(), result->At(), kCount, kInt32, HCCL_REDUCE_SUM, rank.comm,
                              rank.stream));
      EXPECT_HOLDS(*result, wanted);
    }
  });
}

TEST_P(CollectiveValuesTest, EvenPartsAlsoInPlace) {
  OnRanks(GetParam(), [](Rank& rank) {
    for (const int64_t part : {0, 3, 40'000}) {
      const int64_t count = part * rank.count;
      const int64_t own = rank.own * part;
      const uint32_t root = rank.count - 1;
      const Array marks = Marks(rank.own, count);
      const DeviceArray x(marks), gathered(marks), exchanged(marks), summed(marks),
          scattered(Marks(9, part));
      EXPECT_OK(
          HcclAllGather(gathered.At(own), gathered.At(), part, kInt32, rank.comm, rank.stream));
      EXPECT_OK(
          HcclAlltoAll(x.At(), part, kInt32, exchanged.At(), part, kInt32, rank.comm, rank.stream));
      EXPECT_OK(HcclReduceScatter(summed.At(), summed.At(own), part, kInt32, HCCL_REDUCE_MAX,
                                  rank.comm, rank.stream));
      EXPECT_OK(HcclScatter(rank.own == root ? x.At() : nullptr, scattered.At(), part, kInt32, root,
                            rank.comm, rank.stream));
      EXPECT_HOLDS(gathered, Made(ACL_INT32, count, [&](int64_t i) { return Mark(i / part, i); }));
      EXPECT_HOLDS(exchanged, Made(ACL_INT32, count,
                                   [&](int64_t i) { return Mark(i / part, own + i % part); }));
      EXPECT_HOLDS(summed, Made(ACL_INT32, count, [&](int64_t i) {
                     return Mark(i / part == rank.own ? root : rank.own, i);
                   }));
      EXPECT_HOLDS(scattered,
                   Made(ACL_INT32, part, [&](int64_t i) { return Mark(root, own + i); }));
    }
  });
}

// Rank r's piece has 3 r elements, and they lie 10 apart in falling order.
TEST_P(CollectiveValuesTest, UnevenPiecesWithGaps) {
  OnRanks(GetParam(), [](Rank& rank) {
    std::vector<uint64_t> counts, offsets;
    for (uint64_t of = 0; of < rank.count; ++of) {
      counts.push_back(3 * of);
      offsets.push_back(10 * (rank.count - 1 - of));
    }
    const int64_t own = int64_t{3} * rank.own;
    const int64_t room = int64_t{10} * rank.count;
    const auto owner = [&](int64_t i) { return rank.count - 1 - i / 10; };
    const std::vector<uint64_t> alike(rank.count, own);
    const DeviceArray x(Marks(rank.own, room)), gathered(Marks(9, room)), exchanged(Marks(9, room)),
        reduced(Marks(9, own));
    EXPECT_OK(HcclAllGatherV(x.At(), own, gathered.At(), counts.data(), offsets.data(), kInt32,
                             rank.comm, rank.stream));
    EXPECT_OK(HcclAlltoAllV(x.At(), counts.data(), offsets.data(), kInt32, exchanged.At(),
                            alike.data(), offsets.data(), kInt32, rank.comm, rank.stream));
    EXPECT_OK(HcclReduceScatterV(x.At(), counts.data(), offsets.data(), reduced.At(), own, kInt32,
                                 HCCL_REDUCE_MAX, rank.comm, rank.stream));
    const auto start = static_cast<int64_t>(offsets[rank.own]);
    EXPECT_HOLDS(gathered, Made(ACL_INT32, room, [&](int64_t i) {
                   return i % 10 < 3 * owner(i) ? Mark(owner(i), i % 10) : Mark(9, i);
                 }));
    EXPECT_HOLDS(exchanged, Made(ACL_INT32, room, [&](int64_t i) {
                   return i % 10 < own ? Mark(owner(i), start + i % 10) : Mark(9, i);
                 }));
    EXPECT_HOLDS(reduced,
                 Made(ACL_INT32, own, [&](int64_t i) { return Mark(rank.count - 1, start + i); }));
  });
}

TEST_P(CollectiveValuesTest, RanksThatAllSendFirstKeepTheirOrder) {
  constexpr int64_t kLong = 900'000;
  OnRanks(GetParam(), [](Rank& rank) {
    const uint32_t next = (rank.own + 1) % rank.count;
    const uint32_t previous = (rank.own + rank.count - 1) % rank.count;
    const DeviceArray x(Marks(rank.own, kLong)), brief(Marks(9, 2)), batched(Marks(9, kLong));
    std::array items = {HcclSendRecvItem{HCCL_RECV, batched.At(), kLong, kInt32, previous},
                        HcclSendRecvItem{HCCL_SEND, x.At(), kLong, kInt32, next}};
    EXPECT_OK(HcclBatchSendRecv(items.data(), items.size(), rank.comm, rank.stream));
    EXPECT_HOLDS(batched, Marks(previous, kLong));
    if (rank.count == 1) return;
    EXPECT_OK(HcclSend(x.At(), kLong, kInt32, next, rank.comm, rank.stream));
    EXPECT_OK(HcclSend(x.At(), 2, kInt32, next, rank.comm, rank.stream));
    EXPECT_OK(HcclRecv(x.At(), kLong, kInt32, previous, rank.comm, rank.stream));
    EXPECT_OK(HcclRecv(brief.At(), 2, kInt32, previous, rank.comm, rank.stream));
    EXPECT_HOLDS(x, Marks(previous, kLong));
    EXPECT_HOLDS(brief, Marks(previous, 2));
  });
}

TEST_P(CollectiveValuesTest, AGroupIsCapturedAndReplayed) {
  OnRanks(GetParam(), [](Rank& rank) {
    const DeviceArray x(Array(ACL_INT32, {5}, {1}));
    aclmdlRI graph = nullptr;
    EXPECT_OK(aclmdlRICaptureBegin(rank.stream, ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
    EXPECT_OK(HcclGroupStart());
    EXPECT_OK(HcclAllReduce(x.At(), x.At(), 5, kInt32, HCCL_REDUCE_SUM, rank.comm, rank.stream));
    EXPECT_OK(HcclGroupEnd());
    EXPECT_OK(aclmdlRICaptureEnd(rank.stream, &graph));
    EXPECT_HOLDS(x, Array(ACL_INT32, {5}, {1}));
    for (int replay = 0; replay < 2; ++replay) EXPECT_OK(aclmdlRIExecuteAsync(graph, rank.stream));
    EXPECT_HOLDS(x, Array(ACL_INT32, {5}, {std::pow(rank.count, 2)}));
    EXPECT_OK(aclmdlRIDestroy(graph));
  });
}

}  // namespace
}  // namespace harness
