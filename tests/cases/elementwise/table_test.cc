// What holds for every operator of table.cc.
#include "tests/cases/elementwise/table.h"

#include <algorithm>
#include <string>

#include "opzero/opzero.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using ref::Kind;

// Where activations bend, saturate and overflow.
Array Landmarks(aclDataType dtype, double largest) {
  const Array positive = Vector(dtype, {0, 1e-10, 0.5, 1, 2.5, 3, 6, 21, 80, 150, largest, kInf});
  return ref::Cat({positive, ref::Muls(positive, -1), Vector(dtype, {kNan})}, 0);
}

// Of rank 1. Complex values are real here; scalars_test.cc has others.
Array Samples(aclDataType dtype, bool alone) {
  if (ref::KindOf(dtype) == Kind::kComplex) return Iota(dtype, {9}, 1);
  if (ref::KindOf(dtype) < Kind::kFloat) return Iota(dtype, {9}, ref::IsSigned(dtype) ? -4 : 0);
  // A product of two stays finite, as it does in the reference.
  return ref::Cat({Landmarks(dtype, alone ? 1e30 : 1e4), Random(dtype, {alone ? 302 : 8})}, 0);
}

class PointwiseTest : public DeviceTest, public testing::WithParamInterface<size_t> {
 public:
  static const std::vector<Pointwise>& Table() {
    static const std::vector<Pointwise> kTable = PointwiseOperators();
    return kTable;
  }

 protected:
  static const Pointwise& row() { return Table()[GetParam()]; }
  static bool InPlace() { return row().parameters.starts_with('i'); }
  static size_t InputCount() {
    return std::ranges::count(row().parameters, 't') + (InPlace() ? 1 : 0);
  }

  // The second input broadcasts along the first, so that every pair of samples meets.
  static std::vector<Array> Inputs(aclDataType dtype) {
    const Array samples = Samples(dtype, InputCount() == 1);
    const int64_t n = samples.size();
    if (InputCount() == 1) return {samples.Reshaped({3, n / 3})};
    std::vector<Array> inputs = {ref::Expand(samples.Reshaped({n, 1}), {n, n}), samples};
    if (InputCount() == 3) inputs.push_back(ref::Roll(inputs[0], {2}, {0}));
    return inputs;
  }

  static aclDataType OutputType(aclDataType dtype) {
    if (InPlace()) return dtype;
    if (row().result == Pointwise::Result::kBool) return ACL_BOOL;
    for (const Value& scalar : row().scalars) dtype = ref::ResultType(Array(dtype, {1}), scalar);
    const bool whole = ref::KindOf(dtype) < Kind::kFloat;
    return whole && row().result == Pointwise::Result::kInexact ? ACL_FLOAT : dtype;
  }

  static Array Expected(const std::vector<Array>& inputs) {
    return ref::Map(row().formula, inputs, OutputType(inputs[0].dtype()), row().tolerance);
  }

  // In place, `out` stands for the first input.
  static Arguments Arrange(const std::vector<Tensor>& inputs, const Tensor& out) {
    Arguments arguments;
    size_t input = InPlace() ? 1 : 0;
    size_t scalar = 0;
    for (const char parameter : row().parameters) {
      if (parameter == 's') {
        arguments.emplace_back(row().scalars.at(scalar++));
      } else {
        arguments.emplace_back(parameter == 't' ? inputs.at(input++) : out);
      }
    }
    return arguments;
  }

  // Every tensor is alike, and nothing is expected to be written.
  static Arguments Unwritten(aclDataType dtype, const Dims& shape, const Dims& out_shape) {
    const Tensor x = In(Array(dtype, shape));
    return Arrange({x, x, x}, InPlace() ? x : Blank(OutputType(dtype), out_shape));
  }

  static void Run(aclDataType dtype, size_t layout, bool over_x) {
    const std::vector<Array> values = Inputs(dtype);
    std::vector<Tensor> inputs;
    inputs.reserve(values.size());
    for (const Array& input : values) inputs.push_back(In(input, NthLayout(layout++)));
    const Array expected = Expected(values);
    const Tensor out = over_x ? inputs[0].Becomes(expected) : Out(expected, NthLayout(layout + 2));
    ExpectRuns(row().op, Arrange(inputs, out), kOneLaunch);
  }
};

// The CUDA flavors take one dtype for each operator: a float, unless the result is bool.
TEST_P(PointwiseTest, GivesItsFormulaInOneLaunch) {
  std::vector<aclDataType> dtypes;
  for (const aclDataType dtype : ref::kAllTypes) {
    if (row().takes.Contain(dtype)) dtypes.push_back(dtype);
  }
  const auto floats = std::ranges::find(dtypes, ACL_FLOAT16) - dtypes.begin();
  const size_t chosen = row().result == Pointwise::Result::kBool ? GetParam() % dtypes.size()
                                                                 : floats + GetParam() % 4;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    if (!IsSampled(i + dtypes.size() - chosen, dtypes.size())) continue;
    const bool can_alias = OutputType(dtypes[i]) == dtypes[i];
    Run(dtypes[i], GetParam() + i, InPlace() || (can_alias && (GetParam() + i) % 3 == 0));
  }
}

TEST_P(PointwiseTest, LaunchesNothingForEmptyTensors) {
  ExpectRuns(row().op, Unwritten(ACL_FLOAT, {2, 0}, {2, 0}), kNoLaunch);
}

TEST_P(PointwiseTest, RefusesOtherDtypesAndShapes) {
  for (const aclDataType dtype : ref::kAllTypes) {
    if (row().takes.Contain(dtype)) continue;
    const Tensor x = In(Array(dtype, {3}));
    ExpectTypeRefused(row().op, Arrange({x, x, x}, x), {ref::NameOf(dtype)});
  }
  if (!InPlace()) ExpectRefused(row().op, Unwritten(ACL_FLOAT, {3}, {4}), {"out", "[4]", "[3]"});
  if (InPlace() && InputCount() == 2) {
    const Tensor x = Blank(ACL_FLOAT, {3});
    ExpectRefused(row().op, Arrange({x, Blank(ACL_FLOAT, {1, 3})}, x), {"[1, 3]", "broadcast"});
  }
}

TEST_P(PointwiseTest, GivesAVirtualOutputPyTorchsDtype) {
  if (InPlace()) return;
  const aclDataType dtype = row().takes.Contain(ACL_INT16) ? ACL_INT16 : ACL_BF16;
  const Call call(row().op, Unwritten(dtype, {3}, {3}));
  std::vector<Handle> handles = call.handles();
  aclTensor* out = handles.back().tensor = opzCreateInferredTensor();
  uint64_t workspace_size = 0;
  aclOpExecutor* executor = nullptr;
  Succeed(row().op.plan(handles, &workspace_size, &executor));
  aclDataType inferred = ACL_DT_UNDEFINED;
  Succeed(aclGetDataType(out, &inferred));
  EXPECT_EQ(inferred, OutputType(dtype));
  aclDestroyAclOpExecutor(executor);
  aclDestroyTensor(out);
}

INSTANTIATE_TEST_SUITE_P(Table, PointwiseTest,
                         testing::Range<size_t>(0, PointwiseTest::Table().size()),
                         [](const auto& test) {
                           return PointwiseTest::Table()[test.param].op.name + "_" +
                                  std::to_string(test.param);
                         });

}  // namespace
}  // namespace harness
