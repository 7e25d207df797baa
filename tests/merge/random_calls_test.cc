// Seeded lists of calls on views that overlap in every way, and on virtual tensors.
#include <cstdlib>
#include <cstring>
#include <random>

#include "tests/merge/calls.h"

namespace harness {
namespace {

constexpr int64_t kSide = 4;
const Dims kSquare = {kSide, kSide};

// Makes the same calls whether or not they are merged. All values are whole and small, so that
// sums and products are exact in any order.
class Script {
 public:
  Script(Calls& calls, int seed, void* arena, void* weights)
      : calls_(calls), random_(seed), arena_(arena), weights_(weights) {}

  void AddCall() {
    aclTensor* x = Source();
    // Sums of four can grow a value past float32's whole numbers if there are more than these.
    switch (const int choice = Pick(growths_ < 10 ? 17 : 10);
            growths_ += choice >= 10 ? 1 : 0, choice) {
      case 0:
        return Add(aclnnMulGetWorkspaceSize, x, Weights(kSquare));
      case 1:
        return Add(aclnnMaximumGetWorkspaceSize, x, Source());
      case 2:
        return Add(aclnnReluGetWorkspaceSize, x);
      case 3:
        return Add(aclnnPermuteGetWorkspaceSize, x, calls_.Ints({1, 0}));
      case 4:
        return Add(aclnnFlipGetWorkspaceSize, x, calls_.Ints({Pick(2)}));
      case 5:
        return Add(aclnnRollGetWorkspaceSize, x, calls_.Ints({1}), calls_.Ints({Pick(2)}));
      case 6:
        return Add(aclnnConstantPadNdGetWorkspaceSize, x, calls_.Ints({1, -1}), calls_.Number(1));
      case 7:
        return ADD(calls_, aclnnInplaceCopy, Destination(), x);
      case 8:
        return JoinHalves(x);
      case 9:
        return ADD(calls_, aclnnInplaceMul, x, Weights({kSide}));
      case 10:
        return Add(aclnnAddGetWorkspaceSize, x, Source(), calls_.Number(1));
      case 11:
        return ADD(calls_, aclnnInplaceAdd, x, Source(), calls_.Number(1));
      case 12:
        return Add(aclnnCumsumGetWorkspaceSize, x, Pick(2), ACL_FLOAT);
      case 13:
        return SpreadSums(x);
      default:
        return Product(x);
    }
  }

 private:
  int Pick(size_t count) { return static_cast<int>(random_() % count); }

  template <typename Phase1, typename... Arguments>
  void Add(Phase1* phase1, Arguments... arguments) {
    calls_.Add(phase1, arguments..., Destination());
  }

  aclTensor* InArena() {
    static const std::vector<std::pair<Dims, int64_t>> kViews = {
        {{4, 1}, 0},  {{4, 1}, 0},    {{4, 1}, 0}, {{4, 1}, 16}, {{4, 1}, 16},
        {{4, 1}, 32}, {{4, 1}, 48},   {{1, 4}, 0}, {{4, 1}, 10}, {{8, 2}, 16},
        {{8, 2}, 17}, {{-4, -1}, 47}, {{8, 1}, 32}};
    const auto& [strides, offset] = kViews[Pick(kViews.size())];
    return calls_.View(arena_, ACL_FLOAT, kSquare, strides, offset);
  }

  aclTensor* Weights(const Dims& shape) {
    return calls_.View(weights_, ACL_FLOAT, shape, {}, Pick(4));
  }

  aclTensor* Seen(aclTensor* tensor) { return Pick(4) == 0 ? calls_.Transposed(tensor) : tensor; }

  aclTensor* Source() {
    if (latest_ != nullptr && Pick(2) == 0) return latest_;
    return virtuals_.empty() || Pick(2) == 0 ? InArena() : Seen(virtuals_[Pick(virtuals_.size())]);
  }

  // Must be the last tensor that a call picks, since a new virtual one cannot be read yet.
  aclTensor* Destination() {
    const int choice = Pick(6);
    if (choice < 3) return latest_ = InArena();
    if (choice == 3 && !virtuals_.empty()) return latest_ = Seen(virtuals_[Pick(virtuals_.size())]);
    return latest_ = Seen(virtuals_.emplace_back(calls_.Virtual(ACL_FLOAT, kSquare)));
  }

  void JoinHalves(aclTensor* x) {
    const int axis = Pick(2);
    Dims shape = kSquare;
    shape[axis] /= 2;
    const std::vector<aclTensor*> halves = {calls_.Inferred(ACL_FLOAT, shape),
                                            calls_.Inferred(ACL_FLOAT, shape)};
    ADD(calls_, aclnnSlice, x, axis, 2, 4, 1, halves[0]);
    ADD(calls_, aclnnSlice, Source(), axis, 0, 4, 2, halves[1]);
    Add(aclnnCatGetWorkspaceSize, calls_.List(halves), axis);
  }

  void SpreadSums(aclTensor* x) {
    const bool in_memory = Pick(2) == 0;
    aclTensor* sums = in_memory ? calls_.View(arena_, ACL_FLOAT, {kSide}, {}, 60)
                                : calls_.Inferred(ACL_FLOAT, {kSide});
    ADD(calls_, aclnnReduceSum, x, calls_.Ints({Pick(2)}), false, ACL_FLOAT, sums);
    const aclTensor* spread = in_memory || Pick(2) == 0 ? sums : calls_.Reshaped(sums, {kSide, 1});
    Add(aclnnMaximumGetWorkspaceSize, Source(), spread);
  }

  void Product(aclTensor* x) {
    const aclTensor* weights = Weights(kSquare);
    ADD(calls_, aclnnMatmul, x, weights, Destination(), 0);
    if (Pick(2) == 0) Add(aclnnMulGetWorkspaceSize, latest_, Weights({kSide}));
    if (Pick(2) == 0) Add(aclnnReluGetWorkspaceSize, latest_);
  }

  Calls& calls_;
  std::mt19937 random_;
  void* arena_;
  void* weights_;
  std::vector<aclTensor*> virtuals_;
  aclTensor* latest_ = nullptr;
  int growths_ = 0;
};

// As numbers, since a product may give either zero.
std::vector<float> RunScript(int seed, bool merges, std::string& plan) {
  ref::Reseed();
  Calls calls(merges);
  const DeviceBuffer& arena = calls.Buffer(RandomWhole(ACL_FLOAT, {64}, -9, 9).bytes());
  Script script(calls, seed, arena.data(),
                calls.Buffer(RandomWhole(ACL_FLOAT, {20}, -1, 1).bytes()).data());
  for (int call = 0; call <= seed % 16; ++call) {
    script.AddCall();
    if (merges && seed % 5 == 0 && call % 3 == 1) calls.Merge();
  }
  calls.Run();
  if (merges) plan = calls.Description() + calls.Description("dot");
  EXPECT_TRUE(arena.GuardsAreIntact());
  std::vector<float> values(64);
  std::memcpy(values.data(), arena.Read().data(), arena.size());
  return values;
}

using RandomCallsTest = DeviceTest;

TEST_F(RandomCallsTest, MergedEqualSeparate) {
  // OPZERO_TEST_GRAPHS asks for a longer run. Each script costs the simulator a few compilations.
  const char* asked = std::getenv("OPZERO_TEST_GRAPHS");
  const int count = asked != nullptr ? std::stoi(asked) : IsSampled(1, 2) ? 2000 : 7;
  for (int seed = 0; seed < count && !HasFailure(); ++seed) {
    std::string plan;
    EXPECT_EQ(RunScript(seed, true, plan), RunScript(seed, false, plan)) << "seed " << seed << '\n'
                                                                         << plan;
  }
}

}  // namespace
}  // namespace harness
