// What needs a merge, a cold process or several processes.
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "tests/harness/simulator.h"
#include "tests/merge/calls.h"
#include "tests/stress/children.h"

namespace harness {
namespace {

namespace fs = std::filesystem;

using ProcessTest = DeviceTest;

// Returns the batch norm's output, and checks that no input has changed.
Bytes TransposedConvolutionThenBatchNorm(bool merges) {
  Calls calls(merges);
  const Dims shape = {1, 4, 1, 1};
  const Array weights = Iota(ACL_FLOAT, {4, 2, 1, 1}, 1);
  const Array counts = Iota(ACL_FLOAT, {4}, 1);
  aclTensor* weight = calls.Holding(weights);
  aclTensor* scale = calls.Holding(counts);
  aclTensor* sums = calls.Inferred(ACL_FLOAT, shape);
  aclTensor* out = calls.Poisoned(ACL_FLOAT, shape);
  const aclIntArray* ones = calls.Ints({1, 1});
  const aclIntArray* zeros = calls.Ints({0, 0});
  ADD(calls, aclnnConvolution, calls.Holding(counts.Reshaped(shape)), weight, nullptr, ones, zeros,
      ones, true, zeros, 2, sums, 0);
  ADD(calls, aclnnBatchNorm, sums, scale, calls.Holding(Array(ACL_FLOAT, {4}, {0.5})),
      calls.Holding(counts), calls.Holding(Array(ACL_FLOAT, {4}, {3})), false, 0.1, 1.0, out,
      nullptr, nullptr);
  calls.Run();
  EXPECT_EQ(calls.Read(weight), weights.bytes());
  EXPECT_EQ(calls.Read(scale), counts.bytes());
  return calls.Read(out);
}

TEST_F(ProcessTest, BatchNormAfterAGroupedTransposedConvolution) {
  constexpr std::array kExpected = {3.5, 8.5, 60.5, 92.5};
  for (const bool merges : {true, true, false, false}) {
    std::array<float, 4> out{};
    std::memcpy(out.data(), TransposedConvolutionThenBatchNorm(merges).data(), sizeof out);
    for (size_t i = 0; i < out.size(); ++i) EXPECT_NEAR(out[i], kExpected[i], 1e-6 * kExpected[i]);
  }
}

Arguments SumOfEqualValues(int value, int64_t count = 100003) {
  return {Array(ACL_FLOAT, {count}, {value}), Dims{0}, false, ACL_FLOAT,
          Out(Array(ACL_FLOAT, {}, {count * value}))};
}

void ExpectResults(Call& planned, const Stream& stream) {
  Succeed(planned.Launch(stream));
  Succeed(aclrtSynchronizeStream(stream.get()));
  EXPECT_TRUE(planned.HasResults());
}

void ExpectThreadsShareAColdCache(int rounds) {
  for (const std::launch planner : {std::launch::deferred, std::launch::async}) {
    const auto sum = [&](int t) {
      const Stream stream;
      Call call(OP(aclnnReduceSum), SumOfEqualValues(t + 1));
      for (int round = 0; round < rounds; ++round) {
        call.Reset();
        std::async(planner, [&] {
          Succeed(aclrtSetDevice(0));
          Succeed(call.Plan());
        }).get();
        ExpectResults(call, stream);
      }
    };
    EXPECT_TRUE(PassesInChildren([&] { OnThreads(8, sum); }, 1, /*seconds=*/600));
  }
}

TEST(ProcessDeathTest, ThreadsStartOnAColdCache) { ExpectThreadsShareAColdCache(2); }
TEST(ProcessDeathTest, DISABLED_ThreadsStartOnManyColdCaches) { ExpectThreadsShareAColdCache(200); }

// Without this, root writes to a read-only folder.
void DropCapabilities() {
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  ASSERT_EQ(syscall(SYS_capset, &header, none.data()), 0);
}

void ChangeOneByte(const fs::path& file) {
  const auto middle = static_cast<std::streamoff>(fs::file_size(file) / 2);
  std::fstream stream(file);
  const int old = stream.seekg(middle).get();
  stream.seekp(middle).put(static_cast<char>(old ^ 1));
}

TEST(ProcessDeathTest, ProcessesShareAKernelCacheThatGetsDamaged) {
  const fs::path folder = fs::path(testing::TempDir()) / ("p22_" + std::to_string(getpid()));
  fs::create_directory(folder);
  const auto add = [&] {
    setenv("OPZERO_CACHE_DIR", folder.c_str(), 1);
    Succeed(aclrtSetDevice(0));
    ExpectRuns(OP(aclnnAdd), {Vector(ACL_FLOAT, {1, 2}), Vector(ACL_FLOAT, {10, 20}), 2,
                              Out(Vector(ACL_FLOAT, {21, 42}))});
  };
  const auto expect_repaired = [&] {
    EXPECT_TRUE(PassesInChildren(add, 8));
    EXPECT_EQ(fs::is_empty(folder), !IsSimulated());
    EXPECT_TRUE(PassesInChildren([&] {
      add();
      EXPECT_EQ(SimulatedCompilations(), 0);
    }));
  };
  const auto without_writing = [&] {
    DropCapabilities();
    ASSERT_FALSE(std::ofstream(folder / "probe").is_open());
    add();
    EXPECT_EQ(SimulatedCompilations() > 0, IsSimulated()) << "a damaged kernel was used";
  };
  const auto expect_recompiled = [&] {
    fs::permissions(folder, fs::perms::owner_read | fs::perms::owner_exec);
    EXPECT_TRUE(PassesInChildren(without_writing));
    fs::permissions(folder, fs::perms::owner_all);
  };
  expect_repaired();
  using Damage = void (*)(const fs::path&);
  for (const Damage damage : std::initializer_list<Damage>{
           [](const fs::path& file) { fs::resize_file(file, 0); },
           [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) / 2); },
           ChangeOneByte}) {
    for (const fs::path& file : fs::directory_iterator(folder)) damage(file);
    expect_recompiled();
    expect_repaired();
  }
  fs::remove_all(folder);
}

TEST_F(ProcessTest, AChildOfAProcessWhoseThreadsHaveStarted) {
  const Operator sum = OP(aclnnReduceSum);
  const Stream stream;
  Call known(sum, SumOfEqualValues(1));
  Call unknown(sum, SumOfEqualValues(1, 100019));
  Succeed(known.Plan());
  known.MakeRepeatable();
  ExpectResults(known, stream);
  known.Reset();
  const auto in_child = [&] {
    if (IsSimulated()) {
      EXPECT_EQ(known.Launch(stream), ACL_ERROR_RT_NO_DEVICE);
      EXPECT_EQ(unknown.Plan(), ACL_ERROR_RT_NO_DEVICE);
      EXPECT_TRUE(LastErrorMentions({"fork"}));
      return;
    }
    for (Call* call : {&known, &unknown}) {
      Succeed(call->Plan());
      ExpectResults(*call, stream);
    }
  };
  ASSERT_TRUE(PassesInChildren(in_child, 1, /*seconds=*/10));

  std::atomic<int64_t> planned = 0;
  const std::jthread planner([&](const std::stop_token& stop) {
    Succeed(aclrtSetDevice(0));
    while (!stop.stop_requested()) {
      Call call(sum, SumOfEqualValues(1, 5 + planned % 5000));
      EXPECT_EQ(call.Plan(), ACL_SUCCESS);
      ++planned;
      planned.notify_one();
    }
  });
  for (int round = 0; round < 20; ++round) {
    planned.wait(planned);
    ASSERT_TRUE(PassesInChildren(in_child, 1, /*seconds=*/10));
  }
}

}  // namespace
}  // namespace harness
