// InplaceMaskedScatter.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using MaskedScatterTest = DeviceTest;

void ExpectScatter(const Array& x, const Tensor& mask, const Tensor& src, Layout layout = kDense) {
  const Array result = ref::MaskedScatter(x, mask.values(), src.values());
  ExpectRuns(OP(aclnnInplaceMaskedScatter), {InOut(x, result, layout), mask, src});
}

TEST_F(MaskedScatterTest, EveryDtype) {
  for (size_t i = 0; i < ref::kAllTypes.size(); ++i) {
    if (!IsSampled(i + 1, 3)) continue;
    const aclDataType dtype = ref::kAllTypes[i];
    ExpectScatter(RandomBits(dtype, {7, 19}), In(Random(ACL_BOOL, {7, 19})),
                  In(RandomBits(dtype, {133})));
  }
}

TEST_F(MaskedScatterTest, EveryLayoutIsTakenInRowMajorOrder) {
  const Array x = Random(ACL_FLOAT, {7, 1, 19});
  const Array mask = Random(ACL_BOOL, {7, 1, 19});
  const Array src = Random(ACL_FLOAT, {11, 13});
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (IsSampled(i, 3))
      ExpectScatter(x, In(mask, NthLayout(i + 3)), In(src, NthLayout(i)), NthLayout(i + 5));
  }
}

TEST_F(MaskedScatterTest, TheMaskBroadcastsAndMayBeBytes) {
  const Array x = Random(ACL_FLOAT, {7, 19});
  const Tensor src = In(Random(ACL_FLOAT, {133}));
  ExpectScatter(x, In(Random(ACL_BOOL, {7, 1})), src);
  ExpectScatter(x, In(RandomWhole(ACL_UINT8, {19}, 0, 2)), src);
}

TEST_F(MaskedScatterTest, NoneAllAndSomeOfManyElements) {
  for (const int64_t length : {1, 33, 1025, 200003}) {
    const Array x = Random(ACL_FLOAT, {length});
    const Tensor src = In(Random(ACL_FLOAT, {length}));
    ExpectScatter(x, In(Array(ACL_BOOL, {length}, {false})), src);
    ExpectScatter(x, In(Array(ACL_BOOL, {length}, {true})), src);
    ExpectScatter(x, In(Random(ACL_BOOL, {length})), src);
  }
}

TEST_F(MaskedScatterTest, SrcIsReadAsItWasBeforeTheCall) {
  const Tensor x = In(Random(ACL_FLOAT, {5003}));
  const Array mask = Random(ACL_BOOL, {5003});
  ExpectRuns(OP(aclnnInplaceMaskedScatter),
             {x.Becomes(ref::MaskedScatter(x.values(), mask, x.values())), mask, x});
}

TEST_F(MaskedScatterTest, EmptyAndRankZero) {
  const Array nothing(ACL_FLOAT, {0});
  ExpectRuns(OP(aclnnInplaceMaskedScatter), {nothing, Array(ACL_BOOL, {0}), nothing}, kNoLaunch);
  ExpectScatter(Iota(ACL_FLOAT, {3}), In(Array(ACL_BOOL, {3})), In(nothing));
  ExpectScatter(Iota(ACL_FLOAT, {}), In(Array(ACL_BOOL, {}, {true})), In(Iota(ACL_FLOAT, {}, 7)));
}

TEST_F(MaskedScatterTest, AShortSrcLeavesTheRestAndIsReported) {
  const Array x = Random(ACL_FLOAT, {5003});
  const Array mask(ACL_BOOL, {5003}, {true});
  for (const int64_t length : {0, 2, 5002}) {
    const Array src = Random(ACL_FLOAT, {length});
    ExpectFault(OP(aclnnInplaceMaskedScatter),
                {InOut(x, ref::MaskedScatter(x, mask, src)), mask, src},
                {"aclnnInplaceMaskedScatter"});
  }
}

// The source runs out in the first thread's part, and then in the last one's.
TEST_F(MaskedScatterTest, AShortSrcForManyElements) {
  const Array x = Random(ACL_FLOAT, {331, 307});
  for (const int64_t width : {1, 307}) {
    const Array mask = Random(ACL_BOOL, {331, width});
    for (const int64_t length : {1009, 40009}) {
      const Array src = Random(ACL_FLOAT, {length});
      ExpectFault(OP(aclnnInplaceMaskedScatter),
                  {InOut(x, ref::MaskedScatter(x, mask, src), kPaddedRows), mask, src},
                  {"aclnnInplaceMaskedScatter"});
    }
  }
}

TEST_F(MaskedScatterTest, BadArgumentsAreRefused) {
  const Operator op = OP(aclnnInplaceMaskedScatter);
  const Array x = Iota(ACL_FLOAT, {3});
  const Array mask(ACL_BOOL, {3});
  ExpectNullsRefused(op, {x, mask, x}, {"x", "mask", "src"});
  ExpectRefused(op, {x, Array(ACL_BOOL, {2, 3}), x}, {"mask", "[2, 3]", "[3]"});
  ExpectTypeRefused(op, {x, x, x}, {"mask", "float32"});
  ExpectTypeRefused(op, {x, mask, Iota(ACL_INT32, {3})}, {"src", "int32"});
}

}  // namespace
}  // namespace harness
