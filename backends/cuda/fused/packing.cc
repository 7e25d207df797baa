#include "backends/cuda/fused/packing.h"

#include <bit>

namespace opzero::cuda {
namespace {

using op::PrimitiveCost;

// Lanes are unrolled, so they multiply the registers and the time to compile. Past the first cost
// a thread gets one vector, and past the second a shorter one.
constexpr int kCostOfSeveralVectors = 640;
constexpr int kCostOfOneVector = 1600;
constexpr int kRegisterBytes = 4;
constexpr int kMaxPackedBytes = 96 * kRegisterBytes;

// Of its widest operand, a thread keeps this much in flight. Twice as much of a row lets a block
// hold 4096 floats.
constexpr int kBytesInFlight = 32;
constexpr int kUsualLanes = 8;

constexpr int kMaxTileSize = 4096;
constexpr int kMaxTileBytes = 32 << 10;

// Roughly, in machine instructions over four.
int CostOf(const Instruction& instruction, const Layout& layout) {
  constexpr int kSimple = 1;
  constexpr int kSeries = 5;
  constexpr int kLong = 24;
  if (HasAccess(instruction)) {
    const bool plain =
        layout.accesses[instruction.slot].pads == 0 && instruction.opcode != Opcode::kGather;
    return plain ? kSimple : kSeries;
  }
  const int width = std::max(1, op::SizeOf(instruction.dtype) / kRegisterBytes);
  switch (op::InfoOf(instruction.primitive).cost) {
    case PrimitiveCost::kPeriodic:
    case PrimitiveCost::kLong:
      return kLong * width;
    case PrimitiveCost::kDivision:
    case PrimitiveCost::kSeries:
      return kSeries * width * width;
    default:
      return kSimple;
  }
}

std::vector<ValuePacking> TraceLanes(const Program& program, const Layout& layout) {
  std::vector<ValuePacking> values;
  values.reserve(program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    const bool arguments_vary = std::ranges::any_of(instruction.args, [&](int32_t argument) {
      return argument != kNoValue && values[argument].varies;
    });
    ValuePacking value = {.varies = arguments_vary};
    if (instruction.opcode == Opcode::kReduce) {
      value.varies = layout.form == Form::kColumns;
    } else if (HasAccess(instruction)) {
      const Walk walk = layout.accesses[instruction.slot].walk;
      value.varies |= walk != Walk::kRepeated;
      // A gather whose lanes share an index, as in an embedding, is a load from another line.
      value.moved = value.varies &&
                    (instruction.opcode == Opcode::kLoad || instruction.opcode == Opcode::kStore ||
                     (instruction.opcode == Opcode::kGather && !arguments_vary));
      value.vectored = value.moved && walk == Walk::kDense;
    }
    values.push_back(value);
  }
  return values;
}

void ChooseLanes(const Program& program, const Layout& layout, Packing& packing) {
  int narrowest = kVectorBytes;
  int widest = 1;
  int packed_bytes = 0;
  int cost = 0;
  for (size_t id = 0; id < packing.values.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    const ValuePacking& value = packing.values[id];
    if (!value.varies) continue;
    const int size = op::SizeOf(instruction.dtype);
    cost += CostOf(instruction, layout) * std::max(1, program.reduce_passes);
    if (value.vectored) narrowest = std::min(narrowest, size);
    if (value.moved || instruction.opcode == Opcode::kReduce) widest = std::max(widest, size);
    if (instruction.opcode != Opcode::kApply || instruction.level == Level::kRow) {
      packed_bytes += std::max(size, kRegisterBytes);
    }
  }
  const int vector = std::min(kVectorBytes / narrowest, kBytesInFlight / widest);
  const int depth = layout.form == Form::kRows ? 2 : 1;
  int lanes = std::max(vector, depth * std::min(kBytesInFlight / widest, kUsualLanes));
  const auto fits = [&] {
    return lanes * packed_bytes <= kMaxPackedBytes &&
           lanes * cost <= (lanes > vector ? kCostOfSeveralVectors : kCostOfOneVector);
  };
  while (lanes > 1 && !fits()) lanes /= 2;
  packing.lanes = lanes;
  packing.vector = std::min(vector, lanes);
}

}  // namespace

Packing ChoosePacking(const Program& program, const Layout& layout) {
  Packing packing = {.values = TraceLanes(program, layout)};
  if (!layout.narrow) ChooseLanes(program, layout, packing);

  int staged_bytes = 0;
  for (size_t id = 0; id < packing.values.size(); ++id) {
    const Instruction& instruction = program.instructions[id];
    ValuePacking& value = packing.values[id];
    const int size = op::SizeOf(instruction.dtype);
    if (HasAccess(instruction) && layout.accesses[instruction.slot].staged) staged_bytes += size;
    if (instruction.opcode == Opcode::kReduce ||
        (instruction.aliased && instruction.level == Level::kRow)) {
      value.saved_at = packing.saved_bytes;
      packing.saved_bytes += size * (value.varies ? packing.lanes : 1);
    }
  }
  if (staged_bytes > 0) {
    const unsigned size = std::min(kMaxTileSize, kMaxTileBytes / staged_bytes);
    packing.tile_bits = std::countr_zero(std::bit_floor(size));
  }
  return packing;
}

}  // namespace opzero::cuda
