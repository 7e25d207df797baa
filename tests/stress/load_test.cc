// Threads whose shapes and scalars keep changing get right results, and memory levels off.
#include <algorithm>
#include <barrier>
#include <cstring>
#include <iostream>
#include <optional>
#include <random>
#include <stdexcept>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "opdev/process/last_error.h"
#include "tests/merge/calls.h"
#include "tests/stress/children.h"

namespace harness {
namespace {

using LoadTest = DeviceTest;

// No length is below 5, where CUDA would compile other kernels.
constexpr int64_t kShortest = 5;
constexpr int64_t kLongest = 12;
constexpr int64_t kWidestPitch = 1000;

// Small whole numbers, so that every result is exact.
float InputAt(int64_t position) { return static_cast<float>(position * 7 % 11 - 5); }

Bytes Input() {
  std::vector<float> values(kLongest * kWidestPitch);
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = InputAt(i);
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

// One thread's stream and memory. Nearly every call that it makes is new to it.
class Client {
 public:
  // Chains of more than one shape each cost a plan, and on CUDA a compilation.
  Client(int seed, bool varies_chains) : random_(seed), varies_chains_(varies_chains) {}

  void MakeACall() {
    rows_ = Draw(kShortest, kLongest);
    columns_ = Draw(kShortest, kLongest);
    pitch_ = Draw(kLongest + 1, kWidestPitch);
    Calls calls(/*merges=*/true);
    const aclTensor* x = calls.View(input_.data(), ACL_FLOAT, {rows_, columns_}, {pitch_, 1});
    constexpr std::array kCalls = {&Client::Scale, &Client::Sum, &Client::Select, &Client::Multiply,
                                   &Client::Chain};
    (this->*kCalls[made_++ % kCalls.size()])(calls, x);
  }

 private:
  int64_t Draw(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  float X(int64_t row, int64_t column) const { return InputAt(row * pitch_ + column); }
  aclTensor* Output(Calls& calls, int64_t rows, int64_t columns) const {
    return calls.View(output_.data(), ACL_FLOAT, {rows, columns});
  }

  void Scale(Calls& calls, const aclTensor* x) {
    const auto factor = static_cast<float>(Draw(1, 1'000'000));
    ADD(calls, aclnnMuls, x, calls.Number(factor), Output(calls, rows_, columns_));
    Expect(calls, rows_, columns_, [&](int64_t r, int64_t c) { return X(r, c) * factor; });
  }

  void Sum(Calls& calls, const aclTensor* x) {
    ADD(calls, aclnnReduceSum, x, calls.Ints({1}), true, ACL_FLOAT, Output(calls, rows_, 1));
    Expect(calls, rows_, 1, [&](int64_t r, int64_t /*c*/) {
      float sum = 0;
      for (int64_t k = 0; k < columns_; ++k) sum += X(r, k);
      return sum;
    });
  }

  void Select(Calls& calls, const aclTensor* x) {
    ADD(calls, aclnnIndexSelect, x, 0, calls.View(falling_.data(), ACL_INT64, {kShortest}),
        Output(calls, kShortest, columns_));
    Expect(calls, kShortest, columns_,
           [&](int64_t r, int64_t c) { return X(kShortest - 1 - r, c); });
  }

  void Multiply(Calls& calls, const aclTensor* x) {
    const int64_t width = Draw(kShortest, kLongest);
    ADD(calls, aclnnMatmul, x, calls.View(input_.data(), ACL_FLOAT, {columns_, width}),
        Output(calls, rows_, width), 0);
    Expect(calls, rows_, width, [&](int64_t r, int64_t c) {
      float sum = 0;
      for (int64_t k = 0; k < columns_; ++k) sum += X(r, k) * InputAt(k * width + c);
      return sum;
    });
  }

  void Chain(Calls& calls, const aclTensor* x) {
    // The result is slope * x + intercept.
    float slope = 1;
    float intercept = 0;
    const aclTensor* last = x;
    for (int64_t left = varies_chains_ ? 9 : 3; left > 0; --left) {
      aclTensor* next =
          left == 1 ? Output(calls, rows_, columns_) : calls.Inferred(ACL_FLOAT, {rows_, columns_});
      const auto number = static_cast<float>(Draw(2, 4));
      const int64_t step = varies_chains_ ? Draw(1, 3) : left;
      if (step == 1) {
        ADD(calls, aclnnMuls, last, calls.Number(number), next);
        slope *= number;
        intercept *= number;
      } else if (step == 2) {
        ADD(calls, aclnnAdds, last, calls.Number(number), calls.Number(1), next);
        intercept += number;
      } else {
        ADD(calls, aclnnAdd, last, x, calls.Number(number), next);
        slope += number;
      }
      last = next;
    }
    calls.Merge();
    Expect(calls, rows_, columns_,
           [&](int64_t r, int64_t c) { return slope * X(r, c) + intercept; });
  }

  void Expect(const Calls& calls, int64_t rows, int64_t columns,
              absl::FunctionRef<float(int64_t, int64_t)> expected) {
    const uint64_t size = calls.WorkspaceSize();
    if (!workspace_ || workspace_->size() < size) workspace_.emplace(Bytes(size, kPoison));
    aclOpExecutor* executor = calls.executors().front();
    Succeed(aclSetAclOpExecutorRepeatable(executor));
    Succeed(opzExecute(workspace_->data(), size, executor, stream_.get()));
    std::array<float, kLongest * kLongest> actual{};
    Succeed(aclrtMemcpyAsync(actual.data(), sizeof actual, output_.data(), sizeof actual,
                             ACL_MEMCPY_DEVICE_TO_HOST, stream_.get()));
    Succeed(aclrtSynchronizeStream(stream_.get()));
    for (int64_t i = 0; i < rows * columns; ++i) {
      const float wanted = expected(i / columns, i % columns);
      if (actual[i] == wanted) continue;
      throw std::runtime_error(absl::StrCat("element ", i, " is ", actual[i], ", not ", wanted,
                                            ", of ", calls.Description()));
    }
  }

  std::mt19937 random_;
  bool varies_chains_;
  size_t made_ = 0;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t pitch_ = 0;
  Stream stream_;
  DeviceBuffer input_{Input()};
  DeviceBuffer falling_{ref::Flip(Iota(ACL_INT64, {kShortest}), {0}).bytes()};
  DeviceBuffer output_{Bytes(kLongest * kLongest * sizeof(float), kPoison)};
  std::optional<DeviceBuffer> workspace_;
};

constexpr int kCallsPerRound = 50;

// Returns by how many bytes the heap had grown after each round.
std::vector<int64_t> RunLoad(int threads, int calls_each, bool varies_chains) {
  const int rounds = calls_each / kCallsPerRound;
  std::vector<int64_t> growth;
  growth.reserve(rounds + 1);
  const int64_t at_first = LiveHeapBytes();
  std::barrier round_ends(threads,
                          [&]() noexcept { growth.push_back(LiveHeapBytes() - at_first); });
  OnThreads(threads, [&](int t) {
    const absl::Cleanup leave = [&] { round_ends.arrive_and_drop(); };
    Client client(t, varies_chains);
    for (int round = 0; round < rounds; ++round) {
      for (int call = 0; call < kCallsPerRound; ++call) client.MakeACall();
      round_ends.arrive_and_wait();
    }
  });
  growth.resize(rounds);
  return growth;
}

// The first half must be long enough to fill every cache that the calls use.
void ExpectLevelsOff(int threads, int calls_each, bool varies_chains) {
  const uint32_t first_code = opzero::FaultCode(absl::StrCat("before ", calls_each));
  const std::vector<int64_t> growth = RunLoad(threads, calls_each, varies_chains);
  const auto middle = growth.begin() + std::ssize(growth) / 2;
  const int64_t early = *std::max_element(growth.begin(), middle);
  const int64_t late = *std::max_element(middle, growth.end());
  std::cout << "the heap grew by at most " << early << " bytes in the first half, and " << late
            << " by the end\n";
  // Each cache drops half of itself when full, so their peaks coincide only now and then.
  EXPECT_LT(late, early + early / 8);
  // One for the gather, and this one.
  EXPECT_LE(opzero::FaultCode(absl::StrCat("after ", calls_each)) - first_code, 2);
}

TEST_F(LoadTest, EightThreadsGetRightResults) { RunLoad(8, 500, !IsFlavor("cuda_sim")); }

TEST_F(LoadTest, MemoryLevelsOff) { ExpectLevelsOff(1, 14'000, false); }

TEST_F(LoadTest, DISABLED_AMillionCalls) { ExpectLevelsOff(8, 125'000, !IsFlavor("cuda_sim")); }

}  // namespace
}  // namespace harness
