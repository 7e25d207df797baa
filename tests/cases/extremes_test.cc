// Amax, Amin and ArgMax.
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ExtremesTest = DeviceTest;

void ExpectAmax(const Tensor& x, const Dims& dims, bool keep_dims = false, Layout layout = kDense) {
  ExpectRuns(OP(aclnnAmax),
             {x, dims, keep_dims, Out(ref::Amax(x.values(), dims, keep_dims), layout)});
}

void ExpectAmin(const Tensor& x, const Dims& dims, bool keep_dims = false) {
  ExpectRuns(OP(aclnnAmin), {x, dims, keep_dims, Out(ref::Amin(x.values(), dims, keep_dims))});
}

void ExpectArgMax(const Tensor& x, int64_t dim, aclDataType index_type = ACL_INT64,
                  Layout layout = kDense) {
  ExpectRuns(OP(aclnnArgMax),
             {x, dim, false, Out(ref::Cast(ref::ArgMax(x.values(), dim), index_type), layout)});
}

TEST_F(ExtremesTest, EveryDtype) {
  for (size_t i = 0; i < ref::kRealTypes.size(); ++i) {
    const aclDataType dtype = ref::kRealTypes[i];
    // Beside random rows, each extreme value fills a row, which shows a wrong starting value.
    const Array extremes = ref::Extremes(dtype);
    const Array uniform = ref::Repeat(extremes.Reshaped({extremes.size(), 1}), {1, 67});
    const Tensor x = In(ref::Cat({uniform, Random(dtype, {9, 67})}, 0));
    if (IsSampled(i, 2)) ExpectAmax(x, {1});
    if (IsSampled(i + 1, 2)) ExpectAmin(x, {1});
    if (IsSampled(i + 2, 3) && dtype != ACL_BOOL) ExpectArgMax(x, 1);
  }
}

TEST_F(ExtremesTest, AxesAndLayouts) {
  const Array x = Random(ACL_FLOAT, {5, 1, 9, 35});
  ExpectAmax(In(x), {});
  ExpectAmax(In(x), {0, -1}, true);
  ExpectAmin(In(x), {2, 1}, true);
  for (const int64_t dim : {0, 1, -2}) ExpectArgMax(In(x), dim, ACL_INT32);
  for (size_t i = 0; i < kAllLayouts.size(); ++i) {
    if (!IsSampled(i, 3)) continue;
    ExpectAmax(In(x, NthLayout(i)), {3}, false, NthLayout(i + 5));
    ExpectArgMax(In(x, NthLayout(i)), 3, ACL_INT64, NthLayout(i + 5));
  }
  ExpectRuns(OP(aclnnArgMax), {x, 2, true, Out(ref::ArgMax(x, 2, true))});
}

TEST_F(ExtremesTest, TheFirstOfEqualMaximaWinsAtEveryLength) {
  for (const int64_t length : {1, 2, 31, 33, 257, 1025, 4099, 70001}) {
    const int64_t highest = length / 8;
    ExpectArgMax(In(RandomWhole(ACL_FLOAT, {3, length}, -highest, 0)), 1);
    ExpectArgMax(In(RandomWhole(ACL_FLOAT, {length, 3}, -highest, 0)), 0);
  }
  ExpectRuns(OP(aclnnArgMax),
             {Vector(ACL_FLOAT, {-1, -0.0, 0.0}), 0, false, Out(Array(ACL_INT64, {}, {1}))});
}

TEST_F(ExtremesTest, ANaNWinsWhereverItIs) {
  for (const int64_t position : {0, 1, 64, 100001, 100002}) {
    Array x = Random(ACL_FLOAT, {100003});
    x.Set(50, kInf);
    x.Set(position, kNan);
    x.Set(100002, kNan);
    const Tensor nan = InOut(Array(ACL_FLOAT, {}), Array(ACL_FLOAT, {}, {kNan}));
    ExpectRuns(OP(aclnnAmax), {x, Dims{0}, false, nan});
    ExpectRuns(OP(aclnnAmin), {x, Dims{0}, false, nan});
    ExpectRuns(OP(aclnnArgMax), {x, 0, false, Out(Array(ACL_INT64, {}, {position}))});
  }
}

TEST_F(ExtremesTest, ManyBlocksAndThreads) {
  const Tensor x = In(Random(ACL_FLOAT, {523, 509}));
  ExpectAmax(x, {0});
  ExpectAmax(x, {1});
  ExpectAmin(x, {0, 1});
  ExpectArgMax(x, 1);
}

TEST_F(ExtremesTest, EmptyAndRankZero) {
  const Array empty(ACL_FLOAT, {0, 3});
  ExpectRuns(OP(aclnnAmax), {empty, Dims{1}, false, Out(Array(ACL_FLOAT, {0}))}, kNoLaunch);
  ExpectRuns(OP(aclnnArgMax), {empty, 1, false, Out(Array(ACL_INT64, {0}))}, kNoLaunch);
  const Tensor seven = In(Array(ACL_FLOAT, {}, {7}));
  ExpectAmin(seven, {-1});
  ExpectArgMax(seven, 0);
}

TEST_F(ExtremesTest, BadArgumentsAreRefused) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  const Array empty(ACL_FLOAT, {2, 0});
  const Array complexes = Iota(ACL_COMPLEX64, {2, 3});
  const Tensor out = Blank(ACL_FLOAT, {2});
  for (const Operator& op : {OP(aclnnAmax), OP(aclnnAmin)}) {
    ExpectNullsRefused(op, {x, Dims{1}, false, out}, {"x", "dims", "", "out"});
    ExpectRefused(op, {x, Dims{2}, false, out}, {"dims", "2"});
    ExpectRefused(op, {x, Dims{1, 1}, false, out}, {"dims", "1"});
    ExpectRefused(op, {x, Dims{0}, false, out}, {"out", "[2]", "[3]"});
    ExpectRefused(op, {empty, Dims{1}, false, out}, {"x", "[2, 0]"});
    ExpectTypeRefused(op, {complexes, Dims{1}, false, Blank(ACL_COMPLEX64, {2})},
                      {"x", "complex64"});
  }
  const Operator argmax = OP(aclnnArgMax);
  const Tensor indices = Blank(ACL_INT64, {2});
  ExpectNullsRefused(argmax, {x, 1, false, indices}, {"x", "", "", "out"});
  ExpectRefused(argmax, {x, 2, false, indices}, {"dim", "2"});
  ExpectRefused(argmax, {x, 0, false, indices}, {"out", "[2]", "[3]"});
  ExpectRefused(argmax, {empty, 1, false, indices}, {"x", "[2, 0]"});
  ExpectTypeRefused(argmax, {complexes, 1, false, indices}, {"x", "complex64"});
  ExpectTypeRefused(argmax, {x, 1, false, out}, {"out", "float32"});
}

}  // namespace
}  // namespace harness
