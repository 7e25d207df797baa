// The normalisations, Norm, cross entropy and triangular systems.
#include <cstring>

#include "tests/cases/norms/reference.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using NormalizationTest = DeviceTest;
using GroupNormTest = DeviceTest;
using NormTest = DeviceTest;
using CrossEntropyTest = DeviceTest;
using SolveTest = DeviceTest;

constexpr double kEps = 1e-5;

// Of statistics over the last `rank` axes.
Dims RowsOf(const Array& x, size_t rank = 1) {
  return {x.shape().begin(), x.shape().end() - static_cast<ptrdiff_t>(rank)};
}

enum class Place : uint8_t { kApart, kInPlace };

Tensor Result(const Tensor& x, const Array& expected, Place place, Layout layout = kDense) {
  return place == Place::kInPlace ? x.Becomes(expected) : Out(expected, layout);
}

void ExpectLayerNorm(const Tensor& x, const Array& weight, Place place = Place::kApart,
                     Layout layout = kDense, const Cost& cost = kOneLaunch) {
  const Array bias = Random(weight.dtype(), weight.shape());
  const Dims rows = RowsOf(x.values(), weight.rank());
  const auto [out, mean, rstd] =
      ref::Normalize(x.values(), {weight.size(), true, kEps, weight, bias});
  ExpectRuns(OP(aclnnLayerNorm),
             {x, weight.shape(), weight, In(bias, layout), kEps, Result(x, out, place, layout),
              Out(mean.Reshaped(rows), layout), Out(rstd.Reshaped(rows))},
             cost);
}

// As ggml passes it, rstd has lost its last axes.
void ExpectRmsNorm(const Tensor& x, const Array& gamma, Place place = Place::kApart,
                   Layout layout = kDense, const Cost& cost = kOneLaunch) {
  const auto [out, mean, rstd] = ref::Normalize(x.values(), {gamma.size(), false, kEps, gamma});
  ExpectRuns(OP(aclnnRmsNorm),
             {x, gamma, kEps, Result(x, out, place, layout),
              Out(rstd.Reshaped(RowsOf(x.values(), gamma.rank())), layout)},
             cost);
}

TEST_F(NormalizationTest, EveryDtypeIsOneLaunchWithNoWorkspace) {
  for (size_t i = 0; const aclDataType dtype : ref::kFloatTypes) {
    const Tensor x = In(Random(dtype, {1, 2, 5, 131}));
    if (IsSampled(i++, 2)) ExpectLayerNorm(x, Random(dtype, {131}));
    ExpectRmsNorm(x, Random(dtype == ACL_BF16 ? ACL_FLOAT : dtype, {131}));
  }
}

TEST_F(NormalizationTest, EveryLengthInPlace) {
  for (const int64_t length : {1, 7, 33, 576, 1025, 20011}) {
    const Cost& cost = length == 1 ? kNoWorkspace : kOneLaunch;
    const Tensor x = In(Random(ACL_FLOAT, {5, length}));
    ExpectRmsNorm(x, Random(ACL_FLOAT, {length}), Place::kInPlace, kDense, cost);
    ExpectLayerNorm(x, Random(ACL_FLOAT, {length}), Place::kInPlace, kDense, cost);
  }
  ExpectRmsNorm(In(Random(ACL_FLOAT, {1, 1, 1, 576})), Random(ACL_FLOAT, {576}), Place::kInPlace);
}

TEST_F(NormalizationTest, EveryLayoutAndSeveralAxes) {
  const Array x = Random(ACL_FLOAT, {3, 1, 5, 35});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (!IsSampled(i + 1, 4)) continue;
    ExpectRmsNorm(In(x, NthLayout(i)), Random(ACL_FLOAT, {35}), Place::kApart, NthLayout(i));
    ExpectLayerNorm(In(x, NthLayout(i)), Random(ACL_FLOAT, {5, 35}), Place::kApart,
                    NthLayout(i + 3));
  }
}

TEST_F(NormalizationTest, OnlyTheResultIsNeeded) {
  const Array x = Random(ACL_FLOAT, {1, 300, 384});
  ExpectRuns(OP(aclnnLayerNorm),
             {x, Dims{384}, nullptr, nullptr, kEps,
              Out(ref::Normalize(x, {384, true, kEps}).out.Reshaped({300, 384})), nullptr, nullptr},
             kOneLaunch);
}

TEST_F(NormalizationTest, ALargeMeanDoesNotCancelTheVariance) {
  const Array x(ACL_FLOAT, {2, 64}, {29999, 30001});
  ExpectRuns(OP(aclnnLayerNorm), {x, Dims{64}, nullptr, nullptr, 0,
                                  Out(Array(ACL_FLOAT, {2, 64}, {-1, 1})), nullptr, nullptr});
}

// Their sum rounds, and a small eps would magnify that.
TEST_F(NormalizationTest, EqualElementsGiveZeros) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_DOUBLE}) {
    for (const auto& [value, eps] : {std::pair(5.3, 1e-12), {33333.332, kEps}, {1.1e30, kEps}}) {
      const Array x(dtype, {2, 3, 768}, {value});
      const Array zeros(dtype, x.shape());
      ExpectRuns(OP(aclnnLayerNorm), {x, Dims{768}, nullptr, nullptr, eps, Out(zeros),
                                      Out(Array(dtype, {2, 3}, {value})), nullptr});
      if (!IsSampled(dtype == ACL_DOUBLE ? 1 : 0, 2)) continue;
      ExpectRuns(OP(aclnnGroupNorm),
                 {x, nullptr, nullptr, 2, 3, 768, 1, eps, Out(zeros), nullptr, nullptr});
    }
  }
}

// The mean lies between two neighbouring floats.
TEST_F(NormalizationTest, ElementsOneStepApartKeepTheirDigits) {
  const Array x(ACL_FLOAT, {2, 768}, {0x1p24, 0x1p24 + 2});
  ExpectRuns(OP(aclnnLayerNorm), {x, Dims{768}, nullptr, nullptr, 0,
                                  Out(Array(ACL_FLOAT, {2, 768}, {-1, 1})), nullptr, nullptr});
}

TEST_F(NormalizationTest, SquaresOfFloat16DoNotOverflow) {
  ExpectRmsNorm(In(Array(ACL_FLOAT16, {10, 131}, {60000, -300})), Random(ACL_FLOAT16, {131}));
}

TEST_F(NormalizationTest, AddRmsNormNormalisesTheRoundedSum) {
  for (const aclDataType dtype : {ACL_FLOAT, ACL_BF16}) {
    const Tensor x1 = In(Random(dtype, {1, 7, 131}));
    const Tensor x2 = In(Random(dtype, {1, 7, 131}));
    const Array gamma = Random(dtype, {131});
    const Array sum = ref::Add(x1.values(), x2.values());
    const auto [out, mean, rstd] = ref::Normalize(sum, {131, false, kEps, gamma});
    const Operator op = OP(aclnnAddRmsNorm);
    const Tensor rstd_out = Out(rstd.Reshaped({1, 7, 1}), kJunk);
    ExpectRuns(op, {x1, x2, gamma, kEps, Out(out), rstd_out, Out(sum)}, kOneLaunch);
    if (dtype != ACL_FLOAT) continue;
    ExpectRuns(op, {x1, x2, gamma, kEps, x2.Becomes(out), rstd_out, x1.Becomes(sum)}, kOneLaunch);
    // ggml may run both of its nodes in place. The last write is the result.
    ExpectRuns(op, {x1, x2, gamma, kEps, x1.Becomes(out), rstd_out, x1});
  }
}

TEST_F(NormalizationTest, NoRows) {
  const Tensor x = In(Array(ACL_FLOAT, {0, 5}));
  ExpectLayerNorm(x, Random(ACL_FLOAT, {5}), Place::kApart, kDense, kNoLaunch);
  ExpectRmsNorm(x, Random(ACL_FLOAT, {5}), Place::kApart, kDense, kNoLaunch);
}

TEST_F(NormalizationTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array w = Iota(ACL_FLOAT, {3});
  const Tensor out = Blank(ACL_FLOAT, {2, 3});
  const Tensor rows = Blank(ACL_FLOAT, {2});
  const Operator layer = OP(aclnnLayerNorm);
  ExpectNullsRefused(layer, {x, Dims{3}, w, w, kEps, out, rows, nullptr},
                     {"x", "normalizedShape", "", "", "", "out", "", ""});
  for (const Dims& shape : {Dims{}, {2}, {1, 2, 3}, Dims(9, 1)}) {
    ExpectRefused(layer, {x, shape, w, w, kEps, out, rows, rows}, {"normalizedShape", "[2, 3]"});
  }
  ExpectRefused(layer, {x, Dims{3}, w, x, kEps, out, rows, rows}, {"bias", "[3]"});
  ExpectRefused(layer, {x, Dims{3}, w, w, kEps, out, out, rows}, {"meanOut", "[2, 1]"});
  ExpectRefused(OP(aclnnRmsNorm), {x, Iota(ACL_FLOAT, {2}), kEps, out, rows}, {"gamma", "[2]"});
  ExpectRefused(OP(aclnnRmsNorm), {x, w, kEps, rows, rows}, {"out", "[2, 3]"});
  ExpectTypeRefused(OP(aclnnRmsNorm), {Iota(ACL_INT32, {2, 3}), w, kEps, out, rows}, {"x"});
  ExpectRefused(OP(aclnnAddRmsNorm), {x, Iota(ACL_FLOAT, {2}), w, kEps, out, rows, out}, {"x2"});
  ExpectRefused(OP(aclnnAddRmsNorm), {x, x, w, kEps, out, rows, rows}, {"sumOut", "[2, 3]"});
}

void ExpectGroupNorm(const Tensor& x, int64_t groups, Place place, Layout layout = kDense,
                     const Cost& cost = kOneLaunch) {
  const Array values = x.values();
  const int64_t batch = values.shape()[0];
  const int64_t channels = values.shape()[1];
  const Array weight = Random(values.dtype(), {channels});
  const Array bias = Random(values.dtype(), {channels});
  Dims by_channel(values.rank() - 1, 1);
  by_channel[0] = channels;
  const auto [out, mean, rstd] =
      ref::Normalize(values, {values.size() / batch / groups, true, kEps,
                              weight.Reshaped(by_channel), bias.Reshaped(by_channel)});
  ExpectRuns(OP(aclnnGroupNorm),
             {x, weight, In(bias, layout), batch, channels, values.size() / batch / channels,
              groups, kEps, Result(x, out, place, layout),
              Out(mean.Reshaped({batch, groups}), layout), Out(rstd.Reshaped({batch, groups}))},
             cost);
}

TEST_F(GroupNormTest, AnyGroupsRankAndLayout) {
  const Array x = Random(ACL_FLOAT, {2, 6, 5, 7});
  for (size_t i = 0; const int64_t groups : {3, 1, 6}) {
    if (IsSampled(i++, 3)) ExpectGroupNorm(In(x), groups, Place::kInPlace);
  }
  ExpectGroupNorm(In(x, kPermuted), 2, Place::kApart, kGapped);
  ExpectGroupNorm(In(Random(ACL_FLOAT16, {3, 10})), 2, Place::kApart);
  ExpectGroupNorm(In(Random(ACL_FLOAT, {3, 2})), 2, Place::kInPlace, kDense, kNoWorkspace);
}

// GroupNorm with both statistics in one buffer, each at a number of bytes from its start.
class PackedStatistics {
 public:
  PackedStatistics(const Tensor& x, const Tensor& out, int64_t groups, size_t mean_at,
                   size_t rstd_at)
      : groups_(groups),
        buffer_(Bytes(std::max(mean_at, rstd_at) + groups * sizeof(float), kPoison)),
        mean_(Describe(mean_at)),
        rstd_(Describe(rstd_at)),
        call_(Redirected(), {x, nullptr, nullptr, 1, groups, x.values().size() / groups, groups, 0,
                             out, nullptr, nullptr}) {}
  PackedStatistics(const PackedStatistics&) = delete;
  PackedStatistics& operator=(const PackedStatistics&) = delete;
  ~PackedStatistics() {
    aclDestroyTensor(mean_);
    aclDestroyTensor(rstd_);
  }

  Call& call() { return call_; }
  std::byte* address(size_t at) const { return static_cast<std::byte*>(buffer_.data()) + at; }

  void Run() {
    const Stream stream;
    EXPECT_EQ(call_.workspace_size(), 0);
    Succeed(call_.Launch(stream));
    Succeed(aclrtSynchronizeStream(stream.get()));
    EXPECT_TRUE(call_.HasResults());
    EXPECT_TRUE(buffer_.GuardsAreIntact());
  }

  void ExpectAt(size_t at, const Array& expected) const {
    const Bytes bytes = buffer_.Read();
    if (!Computes()) {
      EXPECT_EQ(bytes, Bytes(bytes.size(), kPoison));
      return;
    }
    for (int64_t i = 0; i < groups_; ++i) {
      const std::byte* element = &bytes[at + i * sizeof(float)];
      EXPECT_TRUE(expected.Accepts(i, element))
          << expected.Describe(element) << " is not " << expected.Describe(i);
    }
  }

 private:
  aclTensor* Describe(size_t at) const {
    return Blank(ACL_FLOAT, {1, groups_}, kJunk).CreateDescriptor(address(at));
  }

  Operator Redirected() const {
    Operator op = OP(aclnnGroupNorm);
    op.plan = [this, plan = op.plan](std::span<const Handle> given, uint64_t* size,
                                     aclOpExecutor** executor) {
      std::vector<Handle> handles(given.begin(), given.end() - 2);
      handles.insert(handles.end(), {{.tensor = mean_}, {.tensor = rstd_}});
      return plan(handles, size, executor);
    };
    return op;
  }

  int64_t groups_;
  DeviceBuffer buffer_;
  aclTensor* mean_;
  aclTensor* rstd_;
  Call call_;
};

TEST_F(GroupNormTest, StatisticsMayOverlapAndBeMisaligned) {
  constexpr int64_t kGroups = 5;
  const Tensor x = In(Random(ACL_FLOAT, {1, kGroups, 67}));
  const auto [out, mean, rstd] = ref::Normalize(x.values(), {67, true, 0});
  // The aligned calls come first, and must leave nothing in a cache for the others.
  for (const size_t rstd_at : {20, 8, 21, 5}) {
    PackedStatistics packed(x, x.Becomes(out), kGroups, 0, rstd_at);
    Succeed(packed.call().Plan());
    packed.Run();
    if (rstd_at >= kGroups * sizeof(float)) packed.ExpectAt(0, mean);
    packed.ExpectAt(rstd_at, rstd);
  }
}

TEST_F(GroupNormTest, AMisalignedStatisticKeepsEveryBit) {
  // Groups of one element are their own means. Here are both ends of every binade.
  Array x = RandomBits(ACL_FLOAT, {1, 2048});
  for (uint32_t i = 0; i < 1024; ++i) {
    const uint32_t bits = (i / 2 << 23) - i % 2;
    std::memcpy(x.element(i), &bits, sizeof bits);
  }
  for (int64_t i = 0; i < x.size(); ++i) x.Set(i, x.Get(i));  // One NaN stands for all.
  PackedStatistics packed(In(x), Out(x.Unspecified()), x.size(), 3, (x.size() + 1) * sizeof(float));
  Succeed(packed.call().Plan());
  packed.Run();
  packed.ExpectAt(3, x);
}

TEST_F(GroupNormTest, ASetterTakesOnlyAnAlignedAddress) {
  const Tensor x = In(Random(ACL_FLOAT, {1, 5, 67}));
  const auto [out, mean, rstd] = ref::Normalize(x.values(), {67, true, 0});
  for (const size_t rstd_at : {24, 21}) {
    PackedStatistics packed(x, x.Becomes(out), 5, 0, rstd_at);
    Succeed(packed.call().Plan());
    packed.call().MakeRepeatable();
    aclOpExecutor* executor = packed.call().executor();
    EXPECT_NE(aclSetOutputTensorAddr(executor, 2, nullptr, packed.address(21)), ACL_SUCCESS);
    EXPECT_TRUE(LastErrorMentions({"aligned"}));
    Succeed(aclSetOutputTensorAddr(executor, 2, nullptr, packed.address(20)));
    packed.Run();
    packed.ExpectAt(20, rstd);
  }
}

TEST_F(GroupNormTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 4, 3});
  const Tensor out = Blank(ACL_FLOAT, {2, 4, 3});
  const Tensor each = Blank(ACL_FLOAT, {2, 2});
  const Operator op = OP(aclnnGroupNorm);
  ExpectRefused(op, {x, nullptr, nullptr, 2, 4, 5, 2, kEps, out, each, each}, {"spatialSize", "5"});
  for (const int64_t groups : {3, 0}) {
    ExpectRefused(op, {x, nullptr, nullptr, 2, 4, 3, groups, kEps, out, each, each}, {"groups"});
  }
  ExpectRefused(op, {x, x, nullptr, 2, 4, 3, 2, kEps, out, each, each}, {"weight", "[4]"});
  ExpectRefused(op, {x, nullptr, nullptr, 2, 4, 3, 2, kEps, out, each, out}, {"rstdOut", "[2, 2]"});

  // One byte past an aligned address.
  const auto misaligned = [](aclDataType dtype, const Dims& shape, const Dims& strides) {
    return Blank(ACL_UINT8, {256}, kShifted).WithDataType(dtype).View(shape, strides);
  };
  const auto refused = [&](const Tensor& result, const Tensor& mean, Mentions mentions) {
    ExpectRefused(op, {x, nullptr, nullptr, 2, 4, 3, 2, kEps, result, mean, each}, mentions);
  };
  refused(misaligned(ACL_FLOAT, {2, 4, 3}, {12, 3, 1}), each, {"out", "aligned"});
  refused(out, misaligned(ACL_DOUBLE, {2, 2}, {2, 1}), {"meanOut", "aligned"});
  refused(out, misaligned(ACL_FLOAT, {2, 2}, {2, 0}), {"meanOut", "stride 0"});
  refused(out, misaligned(ACL_FLOAT, {2, 2}, {2, -1}), {"meanOut", "storage"});
}

void ExpectNorm(const Tensor& x, double p, const Dims& dims, bool keep_dims,
                const Cost& cost = kOneLaunch) {
  ExpectRuns(OP(aclnnNorm),
             {x, p, dims, keep_dims, Out(ref::VectorNorm(x.values(), p, dims, keep_dims))}, cost);
}

TEST_F(NormTest, EveryOrder) {
  const Tensor x = In(RandomWhole(ACL_FLOAT, {5, 67}, -40, 40));
  for (size_t i = 0; const double p : {2.0, 1.0, -kInf, 0.5, 0.0, kInf, 3.0, -2.0}) {
    if (IsSampled(i++, 2)) ExpectNorm(x, p, {1}, true);
  }
}

TEST_F(NormTest, AnyAxesDtypeAndLayout) {
  ExpectNorm(In(Random(ACL_DOUBLE, {5, 6, 7}), kGapped), 2, {0, -1}, false);
  ExpectNorm(In(Array(ACL_FLOAT16, {9, 33}, {300})), 2, {}, false);
  ExpectNorm(In(Array(ACL_FLOAT, {}, {-3})), 2, {}, false);
  ExpectNorm(In(Array(ACL_FLOAT, {3, 0})), 2, {1}, false);
}

TEST_F(NormTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2});
  const Operator op = OP(aclnnNorm);
  ExpectNullsRefused(op, {x, 2, Dims{1}, false, out}, {"x", "p", "dims", "", "out"});
  ExpectRefused(op, {x, ref::Complex(2, 1), Dims{1}, false, out}, {"p", "real"});
  ExpectRefused(op, {x, 2, Dims{0}, false, out}, {"out", "[3]"});
  ExpectRefused(op, {Array(ACL_FLOAT, {2, 0}), kInf, Dims{1}, false, out}, {"x", "nothing"});
  ExpectTypeRefused(op, {Iota(ACL_INT32, {2, 3}), 2, Dims{1}, false, out}, {"x", "int32"});
}

void ExpectCrossEntropy(const Tensor& logits, Place place, const Cost& cost = kOneLaunch) {
  const Array values = logits.values();
  const Array labels = Random(values.dtype(), values.shape());
  const auto [loss, gradient] = ref::SoftmaxCrossEntropy(values, labels);
  ExpectRuns(OP(aclnnSoftmaxCrossEntropyWithLogits),
             {logits, labels, Out(loss), Result(logits, gradient, place)}, cost);
}

TEST_F(CrossEntropyTest, IsOneLaunchAlsoInPlace) {
  ExpectCrossEntropy(In(Random(ACL_FLOAT16, {2, 3, 67}), kPaddedRows), Place::kApart);
  for (const int64_t classes : {10, 5003}) {
    ExpectCrossEntropy(In(ref::Muls(Random(ACL_FLOAT, {7, classes}), 40)), Place::kInPlace);
  }
  ExpectCrossEntropy(In(Array(ACL_FLOAT, {0, 5})), Place::kApart, kNoLaunch);
}

TEST_F(CrossEntropyTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Tensor loss = Blank(ACL_FLOAT, {2});
  const Tensor gradient = Blank(ACL_FLOAT, {2, 3});
  const Operator op = OP(aclnnSoftmaxCrossEntropyWithLogits);
  ExpectRefused(op, {x, Iota(ACL_FLOAT, {3}), loss, gradient}, {"labels", "[2, 3]"});
  ExpectRefused(op, {x, x, gradient, gradient}, {"lossOut", "[2]"});
  ExpectRefused(op, {Array(ACL_FLOAT, {2, 0}), x, loss, gradient}, {"logits", "nothing"});
}

struct System {
  aclDataType dtype = ACL_FLOAT;
  Dims a;
  Dims x;
  bool upper = false;
  bool transpose = false;
  bool unit_diagonal = false;
  size_t layout = 0;
};

void ExpectSolves(const System& s, Place place = Place::kApart) {
  Dims square = s.x;
  square.back() = s.a.back();
  const Array a = RandomWhole(s.dtype, s.a, 1, 5);
  const Array each_a = ref::Expand(a, square);
  const Array x = RandomWhole(s.dtype, s.x, 1, 9);
  const Tensor b = In(ref::TriangularProduct(each_a, x, s.upper, s.transpose, s.unit_diagonal),
                      NthLayout(s.layout));
  ExpectRuns(OP(aclnnTriangularSolve),
             {b, In(a, NthLayout(3 * s.layout)), s.upper, s.transpose, s.unit_diagonal,
              Result(b, x, place, NthLayout(5 * s.layout)), Out(each_a)},
             place == Place::kApart ? kNoWorkspace : Cost{});
}

TEST_F(SolveTest, EveryTriangleAndLayout) {
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    ExpectSolves({ACL_FLOAT, {2, 1, 9, 9}, {2, 1, 9, 5}, i % 2 == 1, i / 2 % 2 == 1, i >= 4, i});
  }
}

TEST_F(SolveTest, ManyRowsColumnsAndThreads) {
  ExpectSolves({ACL_FLOAT, {2, 67, 67}, {2, 67, 35}});
  ExpectSolves({ACL_DOUBLE, {259, 259}, {259, 1}, true});
  ExpectSolves({ACL_DOUBLE, {1, 1}, {1, 17}});
}

TEST_F(SolveTest, BatchesBroadcast) {
  ExpectSolves({ACL_FLOAT, {3, 1, 5, 5}, {2, 3, 4, 5, 2}});
  const Array a(ACL_FLOAT, {2, 2, 2}, {2, kNan, 1, 1, 1, kNan, 3, 0});
  // A singular system gives what the divisions do.
  ExpectRuns(OP(aclnnTriangularSolve),
             {Array(ACL_FLOAT, {2, 1}, {4, 5}), a, false, false, false,
              Out(Array(ACL_FLOAT, {2, 2, 1}, {2, 3, 4, -kInf})), Out(a)},
             kNoWorkspace);
}

TEST_F(SolveTest, InPlaceAndEmpty) {
  ExpectSolves({ACL_FLOAT, {9, 9}, {9, 5}}, Place::kInPlace);
  for (const Dims& x : {Dims{0, 3, 2}, {3, 0}}) ExpectSolves({ACL_FLOAT, {3, 3}, x});
  ExpectSolves({ACL_FLOAT, {0, 0}, {0, 2}});
}

TEST_F(SolveTest, BadArgumentsAreRefused) {
  const Array a = Iota(ACL_FLOAT, {3, 3});
  const Array b = Iota(ACL_FLOAT, {3, 2});
  const Tensor x = Blank(ACL_FLOAT, {3, 2});
  const Tensor copy = Blank(ACL_FLOAT, {3, 3});
  const Operator op = OP(aclnnTriangularSolve);
  ExpectRefused(op, {b, b, false, false, false, x, copy}, {"a", "square"});
  ExpectRefused(op, {Iota(ACL_FLOAT, {1, 2}), a, false, false, false, x, copy}, {"b", "[1, 2]"});
  ExpectRefused(op, {b, a, false, false, false, x, x}, {"aCopyOut", "[3, 3]"});
  ExpectTypeRefused(op, {Iota(ACL_FLOAT16, {3, 2}), a, false, false, false, x, copy}, {"b"});
  ExpectTypeRefused(op, {b, Iota(ACL_DOUBLE, {3, 3}), false, false, false, x, copy}, {"a"});
}

}  // namespace
}  // namespace harness
