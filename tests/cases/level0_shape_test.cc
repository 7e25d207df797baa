// Level-0 shape operators.
#include "aclnn_kernels/contiguous.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/slice.h"
#include "aclnn_kernels/transpose.h"
#include "level0/broadcast_to.h"
#include "level0/fill.h"
#include "level0/shape_op.h"
#include "level0/squeeze.h"
#include "level0/unsqueeze.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using Level0ShapeTest = DeviceTest;
using Level0DestinationTest = ComputingTest;

Body Reshape(const Dims& shape) {
  return [shape](Operands t, aclOpExecutor* e) {
    return l0op::Reshape(t[0], e->AllocIntArray(shape), e);
  };
}

Body Squeeze(const Dims& dim) {
  return [dim](Operands t, aclOpExecutor* e) {
    return l0op::SqueezeNd(t[0], e->AllocIntArray(dim), e);
  };
}

Body Unsqueeze(const Dims& dim) {
  return [dim](Operands t, aclOpExecutor* e) {
    return l0op::UnsqueezeNd(t[0], e->AllocIntArray(dim), e);
  };
}

Body Transpose(const Dims& perm) {
  return [perm](Operands t, aclOpExecutor* e) {
    return l0op::Transpose(t[0], e->AllocIntArray(perm), e);
  };
}

Body Slice(const Dims& offsets, const Dims& size) {
  return [offsets, size](Operands t, aclOpExecutor* e) {
    return l0op::Slice(t[0], e->AllocIntArray(offsets), e->AllocIntArray(size), e);
  };
}

Body BroadcastTo(const Dims& shape) {
  return [shape](Operands t, aclOpExecutor* e) {
    return l0op::BroadcastTo(t[0], e->AllocIntArray(shape), e);
  };
}

// Copies the second tensor into the body's result.
Body Overwriting(const Body& body) {
  return [body](Operands t, aclOpExecutor* e) { return l0op::ViewCopy(t[1], body(t, e), e); };
}

TEST_F(Level0ShapeTest, Reshape) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  for (const Layout layout : {kOffset, kPermuted}) {
    ExpectResult(Reshape({-1, 2}), {In(x, layout)}, x.Reshaped({3, 2}), kOneLaunch);
    ExpectResult(L0(l0op::Reshape(t[0], op::Shape{1, -1}, e)), {In(x, layout)}, x.Reshaped({1, 6}),
                 kOneLaunch);
  }
  ExpectResult(Reshape({}), {Iota(ACL_FLOAT, {1, 1}, 7)}, Iota(ACL_FLOAT, {}, 7));
  const Array empty(ACL_FLOAT, {2, 0});
  ExpectResult(Reshape({0, 5}), {empty}, empty.Reshaped({0, 5}), kNoLaunch);
  ExpectResult(Reshape({3, -1}), {empty}, empty.Reshaped({3, 0}), kNoLaunch);
  for (const Dims& shape :
       {Dims{4, 2}, Dims{-1, 4}, Dims{-1, -1}, Dims{-2, -3}, Dims{0, 3}, Dims{}}) {
    ExpectError(Reshape(shape), {x}, {"Reshape", "shape", ref::ToString(shape)});
  }
  ExpectError(Reshape({0, -1}), {empty}, {"Reshape", "shape", "[0, -1]"});
}

TEST_F(Level0ShapeTest, SqueezeNd) {
  const Array x = Iota(ACL_FLOAT, {1, 3, 1});
  ExpectResult(Squeeze({1, -1}), {x}, x.Reshaped({1, 3}));
  ExpectResult(Squeeze({}), {In(x, kGapped)}, x.Reshaped({3}));
  ExpectResult(L0(l0op::SqueezeNd(t[0], int64_t{0}, e)), {x}, x.Reshaped({3, 1}));
  ExpectResult(L0(l0op::SqueezeNd(t[0], 1, e)), {x}, x);
  const Array seven = Iota(ACL_FLOAT, {}, 7);
  for (const int64_t dim : {0, -1}) ExpectResult(Squeeze({dim}), {seven}, seven);
  ExpectError(Squeeze({1}), {seven}, {"SqueezeNd", "dim", "1"});
  ExpectError(Squeeze({0, -3}), {x}, {"SqueezeNd", "dim", "0"});
  ExpectError(L0(l0op::SqueezeNd(t[0], 3, e)), {x}, {"SqueezeNd", "dim", "3"});
}

TEST_F(Level0ShapeTest, UnsqueezeNd) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  ExpectResult(Unsqueeze({0, -1}), {x}, x.Reshaped({1, 2, 3, 1}));
  ExpectResult(Unsqueeze({3, 1}), {In(x, kPermuted)}, x.Reshaped({2, 1, 3, 1}));
  ExpectResult(Unsqueeze({}), {x}, x);
  ExpectResult(L0(l0op::UnsqueezeNd(t[0], -2, e)), {x}, x.Reshaped({2, 1, 3}));
  ExpectError(Unsqueeze({0, -4}), {x}, {"UnsqueezeNd", "dim", "0"});
  ExpectError(L0(l0op::UnsqueezeNd(t[0], 3, e)), {x}, {"UnsqueezeNd", "dim", "3"});
}

TEST_F(Level0ShapeTest, WritingToAViewWritesItsInput) {
  const Array values = Iota(ACL_FLOAT, {2, 1, 3});
  ExpectWrites(Overwriting(Reshape({3, 2})), {Out(values, kOffset), values.Reshaped({3, 2})});
  ExpectWrites(Overwriting(Squeeze({1})), {Out(values, kGapped), values.Reshaped({2, 3})});
  ExpectWrites(Overwriting(Unsqueeze({0})),
               {Out(values, kPermuted), values.Reshaped({1, 2, 1, 3})});
}

TEST_F(Level0ShapeTest, WritingToACopyLeavesItsInput) {
  const Array x = Iota(ACL_FLOAT, {2, 3}, 1);
  const Array zeros(ACL_FLOAT, {2, 3});
  ExpectResult(Overwriting(Reshape({2, 3})), {In(x, kPermuted), zeros}, zeros);
  for (const Body& copy : {Transpose({0, 1}), Slice({0, 0}, {2, 3}), BroadcastTo({2, 3})}) {
    ExpectResult(Overwriting(copy), {x, zeros}, zeros);
  }
}

TEST_F(Level0ShapeTest, Transpose) {
  const Array x = Iota(ACL_FLOAT, {2, 3, 4});
  ExpectResult(Transpose({-1, 0, 1}), {x}, ref::Permute(x, {2, 0, 1}).Reshaped({4, 2, 3}),
               kOneLaunch);
  ExpectError(Transpose({1, 0}), {x}, {"Transpose", "perm", "[1, 0]"});
  ExpectError(Transpose({0, 1, -2}), {x}, {"Transpose", "perm", "1"});
  ExpectError(Transpose({0, 1, 3}), {x}, {"Transpose", "perm", "3"});
}

TEST_F(Level0ShapeTest, Slice) {
  const Array x = Iota(ACL_FLOAT, {2, 3});
  ExpectResult(Slice({0, 1}, {-1, 2}), {x}, Array(ACL_FLOAT, {2, 2}, {1, 2, 4, 5}), kOneLaunch);
  ExpectResult(Slice({2, 1}, {-1, 0}), {x}, Array(ACL_FLOAT, {0, 0}), kNoLaunch);
  ExpectError(Slice({0}, {1, 1}), {x}, {"Slice", "[0]"});
  ExpectError(Slice({0, 0}, {1}), {x}, {"Slice", "size", "[1]"});
  ExpectError(Slice({0, -1}, {1, 1}), {x}, {"Slice", "-1"});
  ExpectError(Slice({0, 4}, {1, 0}), {x}, {"Slice", "4"});
  ExpectError(Slice({0, 1}, {1, 3}), {x}, {"Slice", "size", "3"});
  ExpectError(Slice({0, 1}, {1, -2}), {x}, {"Slice", "size", "-2"});
  ExpectError(Slice({0, 1}, {1, INT64_MAX}), {x}, {"Slice", "size", "9223372036854775807"});
}

TEST_F(Level0ShapeTest, BroadcastTo) {
  const Array x(ACL_FLOAT, {2, 1}, {1, 2});
  ExpectResult(BroadcastTo({2, 2}), {x}, Array(ACL_FLOAT, {2, 2}, {1, 1, 2, 2}), kOneLaunch);
  ExpectResult(BroadcastTo({3, 2, 0}), {x}, Array(ACL_FLOAT, {3, 2, 0}), kNoLaunch);
  for (const Dims& shape : {Dims{2}, Dims{3, 2}, Dims{-1, 2}, Dims{0, 1}, Dims{1, 2}}) {
    ExpectError(BroadcastTo(shape), {x}, {"BroadcastTo", "shape", ref::ToString(shape)});
  }
}

// One of the three overloads that write the second tensor.
struct Overload {
  const char* name;
  Body body;
  Array result;
};

// `x` has shape [2, 1, 3].
std::vector<Overload> OverloadsOn(const Array& x) {
  const Body transpose = [](Operands t, aclOpExecutor* e) {
    const std::array<int32_t, 3> perm = {2, 0, 1};
    return l0op::Transpose(t[0], t[1], e->MakeConstant(perm.data(), {3}, op::DataType::kInt32), e);
  };
  const Body slice = [](Operands t, aclOpExecutor* e) {
    return l0op::Slice(t[0], t[1], e->MakeConstant({0, 0, 1}), e->MakeConstant({-1, 1, 2}), e);
  };
  const Body broadcast = [](Operands t, aclOpExecutor* e) {
    return l0op::BroadcastTo(t[0], t[1], e->MakeConstant({2, 2, 3}), e);
  };
  return {{"Transpose", transpose, ref::Permute(x, {2, 0, 1})},
          {"Slice", slice, ref::Crop(x, {0, 0, 1}, {2, 1, 2})},
          {"BroadcastTo", broadcast, ref::Expand(x, {2, 2, 3})}};
}

TEST_F(Level0ShapeTest, TheOverloadsWithADestination) {
  const Array x = Iota(ACL_FLOAT, {2, 1, 3});
  for (const auto& [name, body, result] : OverloadsOn(x)) {
    ExpectWrites(body, {x, Out(result, kGapped)}, kOneLaunch);
    ExpectError(body, {x, Blank(ACL_FLOAT, {result.size()})},
                {name, "y", ref::ToString(result.shape())});
    ExpectError(body, {x, Blank(ACL_INT32, result.shape())}, {name, "y", "int32"});
  }
}

TEST_F(Level0DestinationTest, TheDestinationIsTheResult) {
  const Array x = Iota(ACL_FLOAT, {2, 1, 3});
  for (const Overload& overload : OverloadsOn(x)) {
    Inspect({x, overload.result}, [&](Operands t, aclOpExecutor* e) {
      EXPECT_EQ(overload.body(t, e), t[1]) << overload.name;
    });
  }
}

TEST_F(Level0ShapeTest, AListMustBeAnIntegerHostConstant) {
  const Arguments tensors = {Iota(ACL_FLOAT, {1}), Blank(ACL_FLOAT, {1}), Array(ACL_INT64, {1})};
  ExpectError(L0(l0op::Transpose(t[0], t[1], t[2], e)), tensors, {"Transpose", "perm"});
  ExpectError(L0(l0op::Slice(t[0], t[1], t[2], e->MakeConstant({1}), e)), tensors,
              {"Slice", "offset"});
  ExpectError(L0(l0op::Slice(t[0], t[1], e->MakeConstant({0}), t[2], e)), tensors,
              {"Slice", "size"});
  const float one = 1;
  ExpectError(
      L0(l0op::BroadcastTo(t[0], t[1], e->MakeConstant(&one, {1}, op::DataType::kFloat32), e)),
      tensors, {"BroadcastTo", "shape", "float32"});
}

TEST_F(Level0ShapeTest, ShapeOp) {
  const Body shape = L0(l0op::Shape_op(t[0], e));
  ExpectResult(shape, {Array(ACL_FLOAT16, {2, 0, 3})}, Vector(ACL_INT64, {2, 0, 3}));
  ExpectResult(shape, {Array(ACL_FLOAT, {})}, Array(ACL_INT64, {0}), kNoLaunch);
  const Array sevens(ACL_FLOAT, {2, 3}, {7});
  const Arguments tensors = {Blank(ACL_INT8, {2, 3}, kPermuted), Vector(ACL_FLOAT, {7})};
  ExpectResult(L0(l0op::Fill(shape(t, e), t[1], e->AllocIntArray({2, 3}), e)), tensors, sevens);
  ExpectWrites(L0(l0op::BroadcastTo(t[1], t[0], shape(t, e), e)), {Out(sevens), tensors[1]});
}

}  // namespace
}  // namespace harness
