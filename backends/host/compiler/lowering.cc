// In a register, a bfloat16 is the float32 of the same value, a bool is a mask, and eight float16
// are packed in the lower block. So a value that is only moved keeps every bit.
#include "backends/host/compiler/lowering.h"

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <vector>

#include "backends/host/compiler/compiled_loop.h"
#include "backends/host/compiler/recording.h"
#include "backends/host/loops/loop.h"

namespace opzero::host::compiler {
namespace {

#define OPZ_VECTOR_FUNCTION
#include "backends/host/loops/vector_math.inc"

using op::DataType;
using op::Primitive;

constexpr op::DataTypeSet kLoweredTypes =
    op::kHalfTypes | op::DataTypeSet{DataType::kFloat32, DataType::kBool};

// Within each block. A byte of 0x80 stands for zero.
Vector Shuffled(Vector x, const Constant& bytes) {
  return Apply(Code::kShuffleBytes, x, Recording::Add(bytes));
}

Vector Unpacked(Vector x, DataType dtype) {
  if (dtype == DataType::kBFloat16) {
    return Shuffled(x, {0x01008080, 0x03028080, 0x05048080, 0x07068080, 0x09088080, 0x0B0A8080,
                        0x0D0C8080, 0x0F0E8080});
  }
  if (dtype != DataType::kBool) return x;
  const Vector bytes = Shuffled(x, {0x80808000, 0x80808001, 0x80808002, 0x80808003, 0x80808004,
                                    0x80808005, 0x80808006, 0x80808007});
  return hn::Not(Apply(Code::kEqualIntegers, bytes, Splat(0)));
}

Vector Packed(Vector x, DataType dtype) {
  constexpr uint32_t kZero = 0x80808080;
  const auto joined = [](Vector blocks) {
    return hn::Or(blocks, Apply(Code::kUpperBlock, blocks));
  };
  if (dtype == DataType::kBFloat16) {
    return joined(
        Shuffled(x, {0x07060302, 0x0F0E0B0A, kZero, kZero, kZero, kZero, 0x07060302, 0x0F0E0B0A}));
  }
  if (dtype != DataType::kBool) return x;
  return joined(Shuffled(hn::And(x, FromBits(SplatInteger(1))),
                         {0x0C080400, kZero, kZero, kZero, kZero, 0x0C080400, kZero, kZero}));
}

Vector ToFloat32(Vector x, DataType from) {
  if (from == DataType::kFloat16) return Apply(Code::kFromHalves, x);
  return from == DataType::kBool ? hn::IfThenElseZero(x, Splat(1)) : x;
}

Vector FromFloat32(Vector x, DataType to) {
  if (to == DataType::kFloat16) return Apply(Code::kToHalves, x);
  if (to == DataType::kBFloat16) {
    return hn::And(RoundToBFloat16(x), FromBits(SplatInteger(~0xFFFF)));
  }
  return to == DataType::kBool ? hn::Ne(x, Splat(0)) : x;
}

using Arguments = const std::array<Vector, 3>&;
using Function = Vector (*)(Arguments x);

#define OPZ_LOWER(name, formula) \
  case Primitive::k##name:       \
    return [](Arguments x) { return formula; }

Function OfMasks(Primitive primitive) {
  switch (primitive) {
    OPZ_LOWER(Not, hn::Not(x[0]));
    OPZ_LOWER(And, hn::And(x[0], x[1]));
    OPZ_LOWER(Or, hn::Or(x[0], x[1]));
    OPZ_LOWER(Xor, hn::Xor(x[0], x[1]));
    default:
      return nullptr;
  }
}

Function OfFloats(Primitive primitive) {
  switch (primitive) {
#define OPZ_LOWER_FUNCTION(name) OPZ_LOWER(name, name(x[0]));
    OPZ_VECTOR_FUNCTIONS(OPZ_LOWER_FUNCTION)
#undef OPZ_LOWER_FUNCTION
    OPZ_LOWER(Neg, hn::Neg(x[0]));
    OPZ_LOWER(Abs, hn::Abs(x[0]));
    OPZ_LOWER(Sqrt, hn::Sqrt(x[0]));
    OPZ_LOWER(Floor, hn::Floor(x[0]));
    OPZ_LOWER(Ceil, hn::Ceil(x[0]));
    OPZ_LOWER(Trunc, hn::Trunc(x[0]));
    OPZ_LOWER(Round, hn::Round(x[0]));
    OPZ_LOWER(Add, hn::Add(x[0], x[1]));
    OPZ_LOWER(Sub, hn::Sub(x[0], x[1]));
    OPZ_LOWER(Mul, hn::Mul(x[0], x[1]));
    OPZ_LOWER(Div, hn::Div(x[0], x[1]));
    OPZ_LOWER(Min, Minimum(x[0], x[1]));
    OPZ_LOWER(Max, Maximum(x[0], x[1]));
    OPZ_LOWER(Equal, hn::Eq(x[0], x[1]));
    OPZ_LOWER(NotEqual, hn::Ne(x[0], x[1]));
    OPZ_LOWER(Less, hn::Lt(x[0], x[1]));
    OPZ_LOWER(LessEqual, hn::Le(x[0], x[1]));
    OPZ_LOWER(Fma, hn::MulAdd(x[0], x[1], x[2]));
    OPZ_LOWER(Select, hn::IfThenElse(x[0], x[1], x[2]));
    default:
      return nullptr;
  }
}

#undef OPZ_LOWER

Vector Applied(const Instruction& step, DataType in, Arguments x) {
  if (step.primitive == Primitive::kExp && step.slot == kNeverPositive)
    return ExpOfNonPositive(x[0]);
  if (step.primitive != Primitive::kCast) {
    return (in == DataType::kBool ? OfMasks : OfFloats)(step.primitive)(x);
  }
  return in == step.dtype ? x[0] : FromFloat32(ToFloat32(x[0], in), step.dtype);
}

}  // namespace

bool CanLower(Primitive primitive, DataType out, DataType in) {
  const int lanes = SimdLanes();
  if (lanes < kLanes || !kLoweredTypes.Contains(out) || !kLoweredTypes.Contains(in)) return false;
  // A copy of a bool keeps its byte, which a mask would lose.
  if (primitive == Primitive::kCast) return in != DataType::kBool || out != in;
  if (in == DataType::kBool) return OfMasks(primitive) != nullptr;
  if (in == DataType::kFloat16) return false;
  // A long function gains more from wider vectors than from staying in registers.
  if (lanes > kLanes && op::InfoOf(primitive).cost >= op::PrimitiveCost::kSeries) return false;
  return OfFloats(primitive) != nullptr;
}

Listing Lower(const Program& formula) {
  const Recording recording;
  std::vector<int> element_sizes(formula.access_count);
  std::vector<Vector> values;
  for (const Instruction& step : formula.instructions) {
    std::array<Vector, 3> x;
    DataType in = step.dtype;
    for (size_t i = 0; i < x.size() && step.args[i] != kNoValue; ++i) {
      x[i] = values[step.args[i]];
      in = formula.instructions[step.args[i]].dtype;
    }
    if (step.opcode == Opcode::kApply) {
      values.push_back(Applied(step, in, x));
      continue;
    }
    element_sizes[step.slot] = op::SizeOf(step.dtype);
    Line move = {.code = Code::kRead, .immediate = step.slot, .pace = Pace::kEachVector};
    if (step.opcode == Opcode::kLoad) {
      if (step.level != Level::kElement) move.pace = Pace::kEachRow;
      values.push_back(Unpacked(Recording::Add(move), step.dtype));
    } else {
      move.code = step.opcode == Opcode::kStore ? Code::kWrite : Code::kSum;
      // Packing drops the lower halves, so they need not be cleared.
      const Instruction& made = formula.instructions[step.args[0]];
      if (made.opcode == Opcode::kApply && made.primitive == Primitive::kCast &&
          made.dtype == DataType::kBFloat16 &&
          formula.instructions[made.args[0]].dtype == DataType::kFloat32) {
        x[0] = RoundToBFloat16(values[made.args[0]]);
      }
      move.args[0] = Packed(x[0], step.dtype).line;
      values.push_back(Recording::Add(move));
    }
  }
  Listing listing = recording.Finish();
  listing.element_sizes = std::move(element_sizes);
  return listing;
}

}  // namespace opzero::host::compiler
