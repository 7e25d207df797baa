#include "backends/common/testing/evaluator.h"

#include <cstring>
#include <vector>

#include "opdev/graph/element.h"

namespace opzero {
namespace {

using op::Primitive;
using op::ScalarBits;

template <typename T>
T As(const ScalarBits& bits) {
  T value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T>
ScalarBits Bits(T value) {
  ScalarBits bits;
  std::memcpy(bits.words.data(), &value, sizeof value);
  return bits;
}

template <typename T>
ScalarBits Apply(Primitive primitive, const std::array<ScalarBits, 3>& x) {
  constexpr op::DataType kType = element::kDataTypeOf<T>;
  if (primitive == Primitive::kSelect) return As<element::Bool>(x[0]).byte != 0 ? x[1] : x[2];
#define OPZ_APPLY(name, arity, ...)                                                         \
  if constexpr (op::InfoOf(Primitive::k##name).types.Contains(kType) &&                     \
                !op::kHalfTypes.Contains(kType) && !op::IsConversion(Primitive::k##name) && \
                Primitive::k##name != Primitive::kSelect) {                                 \
    if (primitive == Primitive::k##name) {                                                  \
      return [&]<size_t... kArg>(std::index_sequence<kArg...>) {                            \
        return Bits(element::name(As<T>(x[kArg])...));                                      \
      }(std::make_index_sequence<arity>());                                                 \
    }                                                                                       \
  }
  OPZ_PRIMITIVES(OPZ_APPLY)
#undef OPZ_APPLY
  op::Fail(op::InfoOf(primitive).name, " does not take ", kType);
}

ScalarBits Apply(Primitive primitive, op::DataType dtype, const std::array<ScalarBits, 3>& x) {
  return element::VisitType(dtype, [&]<typename T> { return Apply<T>(primitive, x); });
}

class Evaluator {
 public:
  Evaluator(const Program& program, const Geometry& geometry, const KernelArguments& arguments)
      : program_(program),
        geometry_(geometry),
        arguments_(arguments),
        point_(op::Dims::Filled(geometry.extents.size(), 0)),
        values_(program.instructions.size()) {}

  void Run() {
    do {
      for (int pass = 0; pass <= program_.reduce_passes; ++pass) {
        bool first = true;
        do {
          RunPoint(pass, first);
          first = false;
        } while (Advance(geometry_.reduced_axes));
      }
    } while (Advance(~geometry_.reduced_axes));
  }

 private:
  bool Advance(op::AxisSet axes) {
    for (int axis = point_.size() - 1; axis >= 0; --axis) {
      if (!op::HasAxis(axes, axis)) continue;
      if (++point_[axis] < geometry_.extents[axis]) return true;
      point_[axis] = 0;
    }
    return false;
  }

  void RunPoint(int pass, bool first_of_row) {
    for (size_t i = 0; i < values_.size(); ++i) {
      const Instruction& instruction = program_.instructions[i];
      const bool due = instruction.level == Level::kElement || first_of_row;
      if (instruction.opcode == Opcode::kReduce) {
        if (instruction.ready != pass + 1) continue;
        const ScalarBits& x = values_[instruction.args[0]];
        if (first_of_row) values_[i] = instruction.primitive == Primitive::kAdd ? ScalarBits() : x;
        if (first_of_row && instruction.primitive != Primitive::kAdd) continue;
        values_[i] = Apply(instruction.primitive, instruction.dtype, {values_[i], x});
      } else if (instruction.opcode == Opcode::kStore) {
        if (pass < program_.reduce_passes || !due) continue;
        std::memcpy(Address(instruction, 0), &values_[instruction.args[0]],
                    op::SizeOf(instruction.dtype));
      } else if (instruction.ready <= pass && due) {
        values_[i] = Compute(instruction);
      }
    }
  }

  ScalarBits Compute(const Instruction& instruction) const {
    std::array<ScalarBits, 3> x;
    op::DataType dtype = instruction.dtype;  // Of the last argument.
    for (size_t i = 0; i < x.size() && instruction.args[i] != kNoValue; ++i) {
      x[i] = values_[instruction.args[i]];
      dtype = program_.instructions[instruction.args[i]].dtype;
    }
    switch (instruction.opcode) {
      case Opcode::kScalar:
        return arguments_.scalars[instruction.slot];
      case Opcode::kLoad:
        return Locate(instruction).inside ? Read(instruction, 0) : x[0];
      case Opcode::kGather:
        return Gather(instruction, op::Scalar::FromBytes(x.data(), dtype).ToInt64());
      case Opcode::kIndex:
        return Bits(Locate(instruction).position);
      case Opcode::kInside:
        return Bits(element::Truth(Locate(instruction).inside));
      default:
        if (instruction.primitive == Primitive::kBitcast) return x[0];
        if (instruction.primitive != Primitive::kCast)
          return Apply(instruction.primitive, dtype, x);
        return op::Scalar::FromBytes(x.data(), dtype).To(instruction.dtype).bits();
    }
  }

  struct Location {
    int64_t position;
    bool inside;
  };

  Location Locate(const Instruction& instruction) const {
    const Access& access = geometry_.accesses[instruction.slot];
    Location location{access.offset, !access.outside};
    for (int axis = 0; axis < point_.size(); ++axis) {
      int64_t j = point_[axis];
      if (const AxisPad& pad = access.pads[axis]; pad.mode != PadMode::kNone) {
        j = pad.start + pad.step * j;
        if (pad.mode == PadMode::kConstant && !pad.InRange(j)) location.inside = false;
        j = pad.Resolve(j);
      }
      location.position += access.strides[axis] * j;
    }
    return location;
  }

  std::byte* Address(const Instruction& instruction, int64_t shift) const {
    return static_cast<std::byte*>(arguments_.addresses[instruction.slot]) +
           (Locate(instruction).position + shift) * op::SizeOf(instruction.dtype);
  }

  ScalarBits Read(const Instruction& instruction, int64_t shift) const {
    return op::Scalar::FromBytes(Address(instruction, shift), instruction.dtype).bits();
  }

  ScalarBits Gather(const Instruction& instruction, int64_t index) const {
    const Access::Gather& gather = geometry_.accesses[instruction.slot].gather;
    if (gather.wraps && index < 0) index += gather.length;
    if (index >= 0 && index < gather.length) return Read(instruction, index * gather.stride);
    if (gather.fault != 0) *arguments_.fault = gather.fault;
    return {};
  }

  const Program& program_;
  const Geometry& geometry_;
  const KernelArguments& arguments_;
  op::Dims point_;
  std::vector<ScalarBits> values_;
};

}  // namespace

void EvaluatePlainly(const Program& program, const Geometry& geometry,
                     const KernelArguments& arguments) {
  Evaluator(program, geometry, arguments).Run();
}

}  // namespace opzero
