// Level-0 gathers.
#include "level0/gather_elements.h"
#include "level0/gather_v2.h"
#include "level0/gather_v3.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0GatherTest = DeviceTest;
using ref::Negatives;

using Gather = const aclTensor* (*)(const aclTensor*, int64_t, const aclTensor*, aclOpExecutor*,
                                    int, bool);

template <int64_t kMode>
const aclTensor* WithImplMode(const aclTensor* self, int64_t axis, const aclTensor* indices,
                              aclOpExecutor* e, int batch_dims, bool negatives) {
  return l0op::GatherV2WithImplMode(self, axis, indices, kMode, e, batch_dims, negatives);
}

// The three names have one meaning.
struct Variant {
  const char* name;
  Gather gather;

  Body operator()(int64_t axis, int batch_dims = 0, bool negatives = false) const {
    return [=, gather = gather](Operands t, aclOpExecutor* e) {
      return gather(t[0], axis, t[1], e, batch_dims, negatives);
    };
  }
};

constexpr std::array<Variant, 4> kVariants = {{{"GatherV2", l0op::GatherV2},
                                               {"GatherV3", l0op::GatherV3},
                                               {"GatherV2WithImplMode", WithImplMode<0>},
                                               {"GatherV2WithImplMode", WithImplMode<-77>}}};

Body GatherElements(int64_t dim) {
  return [=](Operands t, aclOpExecutor* e) { return l0op::GatherElements(t[0], dim, t[1], e); };
}

TEST_F(Level0GatherTest, GatherV2ByExample) {
  const Arguments tensors = {Iota(ACL_FLOAT, {2, 3}, 1), Array(ACL_INT64, {2, 1}, {2, 0})};
  const Array taken(ACL_FLOAT, {2, 2, 1}, {3, 1, 6, 4});
  const Array batched(ACL_FLOAT, {2, 1}, {3, 4});
  for (const Variant& gather : kVariants) {
    ExpectResult(gather(1), tensors, taken, kOneLaunch);
    ExpectResult(gather(-1, 1), tensors, batched, kOneLaunch);
    ExpectResult(gather(1, -1), tensors, batched, kOneLaunch);
  }
}

TEST_F(Level0GatherTest, ByDefaultThereAreNoBatchesAndNoNegativeIndices) {
  const Arguments tensors = {Iota(ACL_FLOAT, {2, 3}, 1), Array(ACL_INT64, {2, 1}, {2, -1})};
  const Array taken(ACL_FLOAT, {2, 2, 1}, {3, 0, 6, 0});
  ExpectFaultyResult(L0(l0op::GatherV2(t[0], 1, t[1], e)), tensors, taken, {"GatherV2"});
  ExpectFaultyResult(L0(l0op::GatherV3(t[0], 1, t[1], e)), tensors, taken, {"GatherV3"});
  ExpectFaultyResult(L0(l0op::GatherV2WithImplMode(t[0], 1, t[1], 1, e)), tensors, taken,
                     {"GatherV2WithImplMode"});
}

TEST_F(Level0GatherTest, BatchesWithAxesBeforeAndAfter) {
  const Array x = RandomBits(ACL_FLOAT, {2, 3, 4, 5, 7});
  const Array indices = RandomWhole(ACL_INT32, {2, 3, 6}, -5, 4);
  for (const int batch_dims : {0, 1, 2}) {
    ExpectResult(kVariants[0](3, batch_dims, true), {In(x, kPermuted), In(indices, kGapped)},
                 ref::Take(x, 3, indices, Negatives::kWrap, batch_dims), kOneLaunch);
  }
  const Array one_each = RandomWhole(ACL_INT64, {2, 3}, 0, 3);
  ExpectResult(kVariants[0](2, 2), {x, one_each}, ref::Take(x, 2, one_each, Negatives::kFault, 2));
}

TEST_F(Level0GatherTest, IndicesMayBeAHostConstant) {
  ExpectResult(L0(l0op::GatherV2(t[0], 0, e->MakeConstant({2, 0, 2}), e)),
               {Vector(ACL_FLOAT, {10, 20, 30})}, Vector(ACL_FLOAT, {30, 10, 30}));
}

TEST_F(Level0GatherTest, ABadIndexYieldsZeros) {
  const Array x = Iota(ACL_FLOAT, {2, 2}, 1);
  for (const Variant& gather : kVariants) {
    ExpectFaultyResult(gather(0, 0, true), {x, Vector(ACL_INT64, {-3, -2, 2})},
                       Array(ACL_FLOAT, {3, 2}, {0, 0, 1, 2, 0, 0}), {gather.name});
  }
  ExpectFaultyResult(GatherElements(1), {x, Array(ACL_INT64, {2, 2}, {2, -2, -3, 1})},
                     Array(ACL_FLOAT, {2, 2}, {0, 1, 0, 4}), {"GatherElements"});
}

TEST_F(Level0GatherTest, GatherV2sErrors) {
  const Array x = Iota(ACL_FLOAT, {2, 3, 4});
  const Array indices(ACL_INT64, {2});
  for (const Variant& gather : kVariants) {
    ExpectError(gather(3), {x, indices}, {gather.name, "axis", "3"});
    ExpectError(gather(0), {Iota(ACL_FLOAT, {}), indices}, {gather.name});
    ExpectError(gather(0), {x, Array(ACL_UINT8, {2})}, {gather.name, "indices", "uint8"});
    ExpectError(gather(0, 1), {x, indices}, {gather.name, "batchDims", "1"});
    ExpectError(gather(2, 2), {x, indices}, {gather.name, "batchDims", "2"});
    ExpectError(gather(2, -2), {x, indices}, {gather.name, "batchDims", "-2"});
    ExpectError(gather(2, 1), {x, Array(ACL_INT64, {5})}, {gather.name, "indices", "[5]"});
    ExpectError(gather(0), {x, Array(ACL_INT64, Dims(7, 1))}, {gather.name, "9"});
  }
}

TEST_F(Level0GatherTest, GatherElements) {
  const Array x = Iota(ACL_FLOAT, {2, 2}, 1);
  const Array index(ACL_INT64, {2, 2}, {0, 0, -1, 0});
  ExpectResult(GatherElements(1), {x, index}, Array(ACL_FLOAT, {2, 2}, {1, 1, 4, 3}), kOneLaunch);
  // Nothing broadcasts: an index of one row reads the first row.
  ExpectResult(GatherElements(-1), {x, index.Reshaped({1, 4})},
               Array(ACL_FLOAT, {1, 4}, {1, 1, 2, 1}));
  ExpectError(GatherElements(2), {x, index}, {"GatherElements", "dim", "2"});
  ExpectError(GatherElements(0), {x, index.Reshaped({4})}, {"GatherElements", "index", "[4]"});
  ExpectError(GatherElements(0), {x, index.Reshaped({1, 4})},
              {"GatherElements", "index", "[1, 4]"});
  ExpectError(GatherElements(0), {x, x}, {"GatherElements", "index", "float32"});
  ExpectError(GatherElements(0), {Iota(ACL_FLOAT, {}), Array(ACL_INT64, {})}, {"GatherElements"});
}

}  // namespace
}  // namespace harness
