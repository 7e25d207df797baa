// The rules that hold for every level-0 function.
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/contiguous.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/transpose.h"
#include "level0/add.h"
#include "level0/broadcast_to.h"
#include "level0/fill.h"
#include "level0/mul.h"
#include "level0/muls.h"
#include "level0/reduce_mean.h"
#include "level0/reduce_sum_op.h"
#include "level0/shape_op.h"
#include "level0/unsqueeze.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0RulesTest = DeviceTest;
using Level0ResultTest = ComputingTest;
using op::DataType;
using op::Format;

TEST_F(Level0RulesTest, WorkTakesEffectInCallOrder) {
  const Array x = Iota(ACL_FLOAT, {67});
  const Array y = Iota(ACL_FLOAT, {67}, 100);
  const Body swap = [](Operands t, aclOpExecutor* e) {
    const aclTensor* kept = l0op::Muls(t[0], 1, e);
    l0op::ViewCopy(t[1], t[0], e);
    return l0op::ViewCopy(kept, t[1], e);
  };
  ExpectWrites(swap, {InOut(x, y), InOut(y, x)});
  const Body write_then_read = [](Operands t, aclOpExecutor* e) {
    l0op::ViewCopy(t[2], t[0], e);
    return l0op::Add(t[1], t[1], e);
  };
  // The second tensor is another descriptor of the first one's memory.
  const Tensor shared = In(x);
  const Tensor reversed = shared.View({67}, {-1}, 66);
  ExpectResult(write_then_read, {shared.Becomes(y), reversed, y}, ref::Flip(ref::Add(y, y), {0}));
  const Body write_twice = [](Operands t, aclOpExecutor* e) {
    l0op::ViewCopy(t[1], t[0], e);
    return l0op::ViewCopy(t[2], t[0], e);
  };
  ExpectWrites(write_twice, {Out(y), x, y});
}

TEST_F(Level0RulesTest, FusionDropsNoRounding) {
  const Array x = Random(ACL_FLOAT16, {1031});
  const Array y = Random(ACL_FLOAT16, {1031});
  ExpectResult(L0(l0op::Add(l0op::Mul(t[0], t[1], e), t[0], e)), {x, y},
               ref::Add(ref::Mul(x, y), x), kOneLaunch);
  const Array wide = Random(ACL_FLOAT, {1031});
  ExpectResult(L0(l0op::Cast(l0op::Cast(t[0], DataType::kBFloat16, e), DataType::kFloat32, e)),
               {wide}, ref::Cast(ref::Cast(wide, ACL_BF16), ACL_FLOAT), kOneLaunch);
}

TEST_F(Level0RulesTest, RowsMinusTheirMeansAndTheMeansAreOneLaunch) {
  // Whole numbers in rows of 64 have exact means.
  const Array x = RandomWhole(ACL_FLOAT, {37, 64}, -9, 9);
  const Array means = ref::Mean(x, {1}, true);
  const Body center = [](Operands t, aclOpExecutor* e) {
    const aclTensor* mean = l0op::ReduceMean(t[0], e->AllocIntArray({-1}), true, e);
    l0op::ViewCopy(mean, t[1], e);
    return l0op::Add(t[0], l0op::Muls(mean, -1, e), e);
  };
  ExpectResult(center, {x, Out(means)}, ref::Sub(x, means), kOneLaunch);
}

TEST_F(Level0RulesTest, DataMayBeAHostConstant) {
  const Array x = Random(ACL_FLOAT, {5, 3});
  const Array constant = Random(ACL_FLOAT, {3});
  const Body add = [&](Operands t, aclOpExecutor* e) {
    // The values are captured during the call.
    Array values = constant;
    const aclTensor* tensor = e->MakeConstant(values.element(0), {3}, DataType::kFloat32);
    values.Set(0, kNan);
    return l0op::Add(t[0], tensor, e);
  };
  ExpectResult(add, {x}, ref::Add(x, constant));
}

TEST_F(Level0RulesTest, TheFirstMessageSurvivesAChainOfCalls) {
  ExpectError(L0(l0op::ViewCopy(l0op::Muls(l0op::Add(t[0], t[1], e), 2, e), t[0], e)),
              {Iota(ACL_FLOAT, {3}), Iota(ACL_FLOAT, {4})}, {"Add", "[3]", "[4]"});
}

TEST_F(Level0ResultTest, AskingAboutAFailedResultFailsWithItsMessage) {
  const std::function<void(const aclTensor*, aclOpExecutor*)> questions[] = {
      [](const aclTensor* t, aclOpExecutor* e) { e->AllocTensor(t->shape(), DataType::kInt8); },
      [](const aclTensor* t, aclOpExecutor* e) { e->ConvertToTensor(1, t->dtype()); },
      [](const aclTensor* t, aclOpExecutor* e) {
        e->AllocIntArray({t->rank(), t->num_elements()});
      },
      [](const aclTensor* t, aclOpExecutor*) { op::ExpectOutput({t, "t"}, {3}, DataType::kInt8); }};
  for (const auto& ask : questions) {
    const auto body = [&](Operands t, aclOpExecutor* e) { ask(l0op::Add(t[0], t[1], e), e); };
    EXPECT_ANY_THROW(Inspect({Iota(ACL_FLOAT, {3}), Iota(ACL_FLOAT, {4})}, body));
    EXPECT_TRUE(LastErrorMentions({"Add", "[3]", "[4]"}));
  }
}

TEST_F(Level0RulesTest, AnOperatorsArgumentsServeAsParameters) {
  const op::Elementwise weighted(
      "Weighted", [](const op::Expr& x, const op::Param& a, const op::Param& b, const op::Param& c,
                     const op::Param& d) { return x * a + b + c * d; });
  const op::Named<double> rate = {0.5, "rate"};
  const op::Named<int64_t> count = {3, "count"};
  const Body body = [&](Operands t, aclOpExecutor* e) {
    const op::Named<const aclScalar*> scalar = {e->AllocScalar(5), "scalar"};
    return weighted(e, {t[0]}, {rate, count, scalar, scalar.value});
  };
  ExpectResult(body, {Vector(ACL_FLOAT, {2, 4})}, Vector(ACL_FLOAT, {29, 30}));
}

TEST_F(Level0RulesTest, ANullIsAnError) {
  const Array x = Iota(ACL_FLOAT, {3});
  ExpectError(L0(l0op::Add(t[0], nullptr, e)), {x}, {"Add", "other", "null"});
  ExpectError(L0(l0op::ReduceSumOp(t[0], nullptr, false, e)), {x}, {"ReduceSumOp", "axes", "null"});
}

TEST_F(Level0RulesTest, RanksAndCountsHaveLimits) {
  const Array one = Iota(ACL_FLOAT, {1});
  constexpr int64_t kHuge = int64_t{1} << 31;
  ExpectError(L0(l0op::UnsqueezeNd(t[0], int64_t{0}, e)), {Array(ACL_FLOAT, Dims(8, 1))},
              {"UnsqueezeNd", "9"});
  ExpectError(L0(l0op::BroadcastTo(t[0], e->AllocIntArray({kHuge, kHuge, 2}), e)), {one},
              {"BroadcastTo", "2147483648"});
  // The count of elements fits, but that of bytes does not.
  ExpectError(L0(l0op::BroadcastTo(t[0], e->AllocIntArray({kHuge, kHuge}), e)), {one},
              {"BroadcastTo", "2147483648"});
}

TEST_F(Level0RulesTest, GraphsAndDefinitionsHaveLimits) {
  const Array one = Iota(ACL_FLOAT, {1});
  const Body endless = [](Operands t, aclOpExecutor* e) {
    const aclTensor* sum = t[0];
    for (int i = 0; i < 1 << 18 && sum != nullptr; ++i) sum = l0op::Add(sum, t[0], e);
    return sum;
  };
  ExpectError(endless, {one}, {"graph", "262144"});
  const op::Elementwise lengthy("Lengthy", [](const op::Expr& x) {
    op::Expr sum = x;
    for (int i = 0; i < 1024; ++i) sum = sum + x;
    return sum;
  });
  ExpectError(L0(lengthy(e, {t[0]})), {one}, {"Lengthy", "1024", "terms"});
}

TEST_F(Level0ResultTest, AConstantHasALimit) {
  const Dims entries((16 << 20) / sizeof(int64_t) + 1);
  Inspect({Iota(ACL_FLOAT, {1})},
          [&](Operands, aclOpExecutor* e) { EXPECT_THROW(e->MakeConstant(entries), op::Error); });
}

TEST_F(Level0RulesTest, AnEmptyResultIsCheckedAndLaunchesNothing) {
  const Array empty(ACL_FLOAT, {0, 3});
  ExpectResult(L0(l0op::Mul(l0op::Add(t[0], t[1], e), t[0], e)), {empty, Iota(ACL_FLOAT, {3})},
               empty, kNoLaunch);
  ExpectError(L0(l0op::Add(t[0], t[1], e)), {empty, Iota(ACL_FLOAT, {4})},
              {"Add", "[0, 3]", "[4]"});
}

TEST_F(Level0ResultTest, ANullExecutorIsAnError) {
  Inspect({Iota(ACL_FLOAT, {3})}, [](Operands t, aclOpExecutor*) {
    EXPECT_EQ(l0op::Mul(t[0], t[0], nullptr), nullptr);
    EXPECT_TRUE(LastErrorMentions({"Mul", "executor", "null"}));
  });
}

TEST_F(Level0ResultTest, AResultIsDenseAndItsInputIsUnchanged) {
  Inspect({In(Iota(ACL_FLOAT, {2, 3}), kReversed)}, [](Operands t, aclOpExecutor* e) {
    EXPECT_EQ(ToDims(l0op::Muls(t[0], 2, e)->strides()), (Dims{3, 1}));
    EXPECT_EQ(ToDims(l0op::Transpose(t[0], e->AllocIntArray({1, 0}), e)->strides()), (Dims{2, 1}));
    EXPECT_EQ(ToDims(l0op::BroadcastTo(t[0], e->AllocIntArray({4, 2, 3}), e)->strides()),
              (Dims{6, 3, 1}));
    EXPECT_EQ(ToDims(t[0]->shape()), (Dims{2, 3}));
    EXPECT_EQ(ToDims(t[0]->strides()), (Dims{-3, -1}));
    EXPECT_EQ(t[0]->offset(), 5);
  });
}

TEST_F(Level0ResultTest, AResultKeepsTheFirstInputsFormatAtTheSameRank) {
  const Array x = Iota(ACL_FLOAT, {1, 2, 3, 4});
  Inspect({In(x).WithFormat(ACL_FORMAT_NHWC), x}, [](Operands t, aclOpExecutor* e) {
    const aclIntArray* last = e->AllocIntArray({3});
    const aclIntArray* shape = e->AllocIntArray({1, 1, 1, 1});
    const aclTensor* one = l0op::ReduceSumOp(t[0], e->AllocIntArray({}), true, e);
    for (const aclTensor* kept : {l0op::Add(t[0], t[1], e), l0op::Cast(t[0], DataType::kInt8, e),
                                  one, l0op::Reshape(t[0], op::Shape{4, 3, 2, 1}, e)}) {
      EXPECT_EQ(kept->format(), Format::kNHWC);
    }
    for (const aclTensor* lost :
         {l0op::Add(t[1], t[0], e), l0op::ReduceSumOp(t[0], last, false, e),
          l0op::Reshape(t[0], op::Shape{24}, e),
          l0op::Transpose(t[0], e->AllocIntArray({0, 1, 2, 3}), e),
          l0op::Fill(e->MakeConstant({1, 1, 1, 1}), one, shape, e), l0op::Shape_op(t[0], e)}) {
      EXPECT_EQ(lost->format(), Format::kND);
    }
  });
}

}  // namespace
}  // namespace harness
