// A library family of any number of operands, which chooses their layouts and takes only part of
// an epilogue.
#include "opdev/backend/library.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "aclnn_kernels/contiguous.h"
#include "level0/add.h"
#include "level0/family_op.h"
#include "level0/math.h"
#include "level0/mul.h"
#include "level0/muls.h"
#include "opdev/backend/registry.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using LibraryTest = DeviceTest;
using op::DataType;
using opzero::LibraryCall;
using opzero::Opcode;

// Inputs: `terms` matrices of one shape. Outputs: their sum and their product.
struct FoldCall {
  static constexpr const char* kName = "test_fold";

  int terms;
};

op::Strides ColumnMajor(const op::KernelTensor& matrix) { return {1, matrix.shape[0]}; }

// The last term and the product are column-major.
std::vector<size_t> ColumnMajorSlots(const LibraryCall& call) {
  return {opzero::ArgumentsOf<FoldCall>(call).terms - size_t{1}, call.inputs.size() + 1};
}

class Fold final : public opzero::BoundKernel {
 public:
  explicit Fold(LibraryCall call) : call_(std::move(call)) {}

  void Run(const opzero::KernelArguments& launch) const override {
    const op::Shape& shape = call_.outputs[0].shape;
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (int64_t column = 0; column < shape[1]; ++column) RunAt(launch, row, column);
    }
  }

 private:
  void RunAt(const opzero::KernelArguments& launch, int64_t row, int64_t column) const {
    const auto at = [&](size_t slot) -> float& {
      const op::Strides strides = opzero::SteppedStrides(opzero::OperandAt(call_, slot));
      return static_cast<float*>(launch.addresses[slot])[row * strides[0] + column * strides[1]];
    };
    float sum = 0;
    float product = 1;
    for (int term = 0; term < opzero::ArgumentsOf<FoldCall>(call_).terms; ++term) {
      sum += at(term);
      product *= at(term);
    }
    at(call_.inputs.size()) = sum;
    at(call_.inputs.size() + 1) = product;
    std::vector<float> values;
    for (const opzero::Instruction& step : call_.epilogue.instructions) {
      if (step.opcode == Opcode::kLoad) {
        values.push_back(values.empty() ? sum : at(step.slot));
      } else if (step.opcode == Opcode::kScalar) {
        values.push_back(op::Scalar::FromBytes(&launch.scalars[step.slot], step.dtype).ToDouble());
      } else if (step.opcode == Opcode::kApply) {
        values.push_back(values[step.args[0]] * values[step.args[1]]);
      } else {
        at(step.slot) = values[step.args[0]];
      }
    }
  }

  LibraryCall call_;
};

class FoldFamily final : public opzero::LibraryFamily {
 public:
  std::string Fit(LibraryCall& call) const override {
    for (const opzero::Instruction& step : call.epilogue.instructions) {
      if (step.opcode == Opcode::kApply && step.primitive != op::Primitive::kMul) {
        return "it only multiplies";
      }
    }
    for (size_t slot = 0; slot < opzero::OperandCount(call); ++slot) {
      op::KernelTensor& operand = opzero::OperandAt(call, slot);
      if (operand.dtype == DataType::kFloat32) continue;
      operand = {DataType::kFloat32, operand.shape, op::DenseStrides(operand.shape)};
    }
    for (const size_t slot : ColumnMajorSlots(call)) {
      opzero::OperandAt(call, slot).strides = ColumnMajor(opzero::OperandAt(call, slot));
    }
    return {};
  }

  std::unique_ptr<opzero::BoundKernel> Bind(const LibraryCall& call) const override {
    for (const size_t slot : ColumnMajorSlots(call)) {
      EXPECT_EQ(opzero::OperandAt(call, slot).strides, ColumnMajor(opzero::OperandAt(call, slot)));
    }
    return std::make_unique<Fold>(call);
  }
};

const l0op::FamilyOp<FoldCall> kFold(opzero::kLibraryTypes);
[[maybe_unused]] const bool kFoldRegistered =
    opzero::RegisterKernelFamily(FoldCall::kName, "host", std::make_unique<FoldFamily>());

std::pair<const aclTensor*, const aclTensor*> Folded(std::initializer_list<op::Argument> terms,
                                                     aclOpExecutor* e) {
  const aclTensor* first = terms.begin()->tensor;
  const auto [sum, product, third, fourth] =
      kFold
          .Record(e, terms, {.terms = static_cast<int>(terms.size())},
                  [&] {
                    return op::Results(e->AllocTensor(first->shape(), first->dtype()),
                                       e->AllocTensor(first->shape(), first->dtype()));
                  })
          .tensors;
  return {sum, product};
}

auto FoldedThree(Operands t, aclOpExecutor* e) {
  return Folded({{"a", t[0]}, {"b", t[1]}, {"c", t[2]}}, e);
}

struct Terms {
  explicit Terms(aclDataType dtype = ACL_FLOAT)
      : a(RandomWhole(dtype, {5, 7}, 1, 4)),
        b(RandomWhole(dtype, {5, 7}, 1, 4)),
        c(RandomWhole(dtype, {5, 7}, 1, 4)) {}

  Array a, b, c;
  Array sum = ref::Add(ref::Add(a, b), c);
  Array product = ref::Mul(ref::Mul(a, b), c);
};

// Writes ending(sum) to t[3], and the product to t[4].
Body Writing(
    const std::function<const aclTensor*(const aclTensor*, Operands, aclOpExecutor*)>& ending) {
  return [ending](Operands t, aclOpExecutor* e) {
    const auto [sum, product] = FoldedThree(t, e);
    l0op::ViewCopy(ending(sum, t, e), t[3], e);
    return l0op::ViewCopy(product, t[4], e);
  };
}

const aclTensor* Unchanged(const aclTensor* sum, Operands /*t*/, aclOpExecutor* /*e*/) {
  return sum;
}

TEST_F(LibraryTest, OperandsThatLieAsItWantsAreNotCopied) {
  const Terms x;
  ExpectWrites(
      Writing(Unchanged),
      {x.a, In(x.b, kGapped), In(x.c, kPermuted), Out(x.sum, kGapped), Out(x.product, kPermuted)},
      kOneLaunch);
}

TEST_F(LibraryTest, AnyOtherIsCopied) {
  const Terms x;
  ExpectWrites(Writing(Unchanged), {x.a, x.b, x.c, Out(x.sum), Out(x.product, kPermuted)},
               {.launches = 2});
  for (const Layout layout : kAllLayouts) {
    ExpectWrites(Writing(Unchanged),
                 {x.a, x.b, In(x.c, layout), Out(x.sum), Out(x.product, layout)});
  }
  const Terms half(ACL_FLOAT16);
  ExpectWrites(Writing(Unchanged), {half.a, half.b, half.c, Out(half.sum), Out(half.product)});
}

TEST_F(LibraryTest, ItTakesWhatItCanOfAnEpilogue) {
  const Terms x;
  const Array row = RandomWhole(ACL_FLOAT, {7}, 1, 9);
  const Array scaled = ref::Mul(ref::Muls(x.sum, 3), row);
  const auto scale = [](const aclTensor* sum, Operands t, aclOpExecutor* e) {
    return l0op::Mul(l0op::Muls(sum, 3, e), t[5], e);
  };
  const auto scale_and_add = [&](const aclTensor* sum, Operands t, aclOpExecutor* e) {
    return l0op::Add(scale(sum, t, e), t[5], e);
  };
  const Tensor last = In(x.c, kPermuted);
  const Tensor product = Out(x.product, kPermuted);
  ExpectWrites(Writing(scale), {x.a, x.b, last, Out(scaled), product, row}, kOneLaunch);
  ExpectWrites(Writing(scale_and_add), {x.a, x.b, last, Out(ref::Add(scaled, row)), product, row},
               {.launches = 2});
}

TEST_F(LibraryTest, AnOutputMayBeUnusedOrUsedFirst) {
  const Terms x;
  const Arguments terms = {x.a, x.b, In(x.c, kPermuted)};
  ExpectResult(L0(FoldedThree(t, e).first), terms, x.sum, {.launches = 1});
  ExpectResult(L0(FoldedThree(t, e).second), terms, x.product, {.launches = 2});
  ExpectResult(
      [](Operands t, aclOpExecutor* e) {
        const auto [sum, product] = FoldedThree(t, e);
        const aclTensor* doubled = l0op::Muls(sum, 2, e);
        return l0op::Mul(doubled, l0op::Muls(product, 3, e), e);
      },
      terms, ref::Mul(ref::Muls(x.sum, 6), x.product), {.launches = 2});
}

TEST_F(LibraryTest, OneInputIsEnough) {
  const Terms x;
  ExpectResult(L0(l0op::Muls(Folded({{"a", t[0]}}, e).first, 2, e)), {In(x.a, kPermuted)},
               ref::Muls(x.a, 2), {.launches = 1});
}

}  // namespace
}  // namespace harness
