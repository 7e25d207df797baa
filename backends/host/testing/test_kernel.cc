#include "backends/host/testing/test_kernel.h"

#include <algorithm>
#include <utility>

#include "backends/common/testing/evaluator.h"
#include "backends/host/testing/new_code.h"
#include "hwy/targets.h"

namespace opzero::host {
namespace {

using op::DataType;

constexpr int kNoBuffer = -1;

}  // namespace

void ForEachTarget(const std::function<void()>& body) {
  const int64_t supported = hwy::SupportedTargets();
  const int64_t wanted = HWY_AVX3 | HWY_AVX2 | HWY_STATIC_TARGET;
  for (int64_t rest = supported & wanted; rest != 0; rest &= rest - 1) {
    const int64_t target = rest & -rest;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TestKernel::TestKernel(const op::Shape& extents, op::AxisSet reduced_axes)
    : geometry_{.extents = extents, .reduced_axes = reduced_axes} {}

Access TestKernel::Dense(Level level) const {
  Access access{.strides = op::Strides::Filled(geometry_.extents.size(), 0)};
  int64_t stride = 1;
  for (int axis = access.strides.size() - 1; axis >= 0 && level != Level::kUniform; --axis) {
    if (level == Level::kRow && op::HasAxis(geometry_.reduced_axes, axis)) continue;
    access.strides[axis] = std::exchange(stride, stride * geometry_.extents[axis]);
  }
  return access;
}

int TestKernel::AddBuffer(DataType dtype, Bytes bytes) {
  buffers_.push_back(std::move(bytes));
  buffer_types_.push_back(dtype);
  return static_cast<int>(buffers_.size()) - 1;
}

int32_t TestKernel::Add(Instruction instruction) {
  for (const int32_t arg : instruction.args) {
    if (arg == kNoValue) continue;
    instruction.ready = std::max(instruction.ready, (*this)[arg].ready);
    if (instruction.opcode == Opcode::kApply) {
      instruction.level = std::max(instruction.level, (*this)[arg].level);
    }
  }
  program_.reduce_passes = std::max(program_.reduce_passes, instruction.ready);
  program_.instructions.push_back(instruction);
  return static_cast<int32_t>(program_.instructions.size()) - 1;
}

int32_t TestKernel::AddAccess(int buffer, const Access& access) {
  geometry_.accesses.push_back(access);
  buffer_of_slot_.push_back(buffer);
  return program_.access_count++;
}

int32_t TestKernel::Scalar(const op::Scalar& value) {
  scalars_.push_back(value.bits());
  return Add({.opcode = Opcode::kScalar,
              .dtype = value.dtype(),
              .level = Level::kUniform,
              .slot = program_.scalar_count++});
}

int32_t TestKernel::Load(int buffer, const Access& access, Level level, int32_t fill) {
  return Add({.opcode = Opcode::kLoad,
              .dtype = buffer_types_[buffer],
              .level = level,
              .slot = AddAccess(buffer, access),
              .args = {fill, kNoValue, kNoValue}});
}

int32_t TestKernel::Gather(int buffer, const Access& access, int32_t index) {
  return Add({.opcode = Opcode::kGather,
              .dtype = buffer_types_[buffer],
              .level = Level::kElement,
              .slot = AddAccess(buffer, access),
              .args = {index, kNoValue, kNoValue}});
}

int32_t TestKernel::Position(Opcode opcode, const Access& access, Level level) {
  return Add({.opcode = opcode,
              .dtype = opcode == Opcode::kIndex ? DataType::kInt64 : DataType::kBool,
              .level = level,
              .slot = AddAccess(kNoBuffer, access)});
}

int32_t TestKernel::Cast(int32_t value, DataType dtype) {
  return Add({.opcode = Opcode::kApply, .dtype = dtype, .args = {value, kNoValue, kNoValue}});
}

int32_t TestKernel::Apply(op::Primitive primitive, int32_t a, int32_t b, int32_t c) {
  const DataType dtype = (*this)[c == kNoValue ? a : c].dtype;
  return Add({.opcode = Opcode::kApply,
              .dtype = op::InfoOf(primitive).gives_bool ? DataType::kBool : dtype,
              .primitive = primitive,
              .args = {a, b, c}});
}

int32_t TestKernel::Reduce(op::Primitive primitive, int32_t value) {
  return Add({.opcode = Opcode::kReduce,
              .dtype = (*this)[value].dtype,
              .level = Level::kRow,
              .primitive = primitive,
              .ready = (*this)[value].ready + 1,
              .args = {value, kNoValue, kNoValue}});
}

void TestKernel::Store(int buffer, const Access& access, int32_t value, Level level) {
  for (Instruction& load : program_.instructions) {
    if (load.opcode == Opcode::kLoad && buffer_of_slot_[load.slot] == buffer) load.aliased = true;
  }
  Add({.opcode = Opcode::kStore,
       .dtype = buffer_types_[buffer],
       .level = level,
       .slot = AddAccess(buffer, access),
       .args = {value, kNoValue, kNoValue}});
}

int TestKernel::Output(int32_t value, Level level) {
  const DataType dtype = (*this)[value].dtype;
  const op::AxisSet dropped = level == Level::kRow ? geometry_.reduced_axes : 0;
  const int64_t count = op::NumElements(op::ReducedShape(geometry_.extents, dropped, true));
  const int buffer = AddBuffer(dtype, Bytes(count * op::SizeOf(dtype), std::byte{0x5A}));
  Store(buffer, Dense(level), value, level);
  return buffer;
}

std::vector<void*> TestKernel::Addresses(Outcome& outcome) const {
  std::vector<void*> addresses;
  addresses.reserve(buffer_of_slot_.size());
  for (const int buffer : buffer_of_slot_) {
    addresses.push_back(buffer == kNoBuffer ? nullptr : outcome.buffers[buffer].data());
  }
  return addresses;
}

Outcome TestKernel::Run() const { return Run(*ActiveBackend().Compile(program_)->Bind(geometry_)); }

Outcome TestKernel::Run(const BoundKernel& kernel) const {
  Outcome outcome{buffers_};
  const std::vector<void*> addresses = Addresses(outcome);
  kernel.Run({{.addresses = addresses, .fault = &outcome.fault}, scalars_});
  return outcome;
}

Outcome TestKernel::Evaluate() const {
  Outcome outcome{buffers_};
  const std::vector<void*> addresses = Addresses(outcome);
  EvaluatePlainly(program_, geometry_,
                  {{.addresses = addresses, .fault = &outcome.fault}, scalars_});
  return outcome;
}

testing::AssertionResult TestKernel::MatchesEvaluator() const {
  const Outcome expected = Evaluate();
  testing::AssertionResult result = testing::AssertionSuccess();
  const auto check = [&] {
    const Outcome actual = Run();
    if (actual.fault != expected.fault) {
      result = testing::AssertionFailure()
               << "fault " << actual.fault << ", not " << expected.fault;
    }
    for (size_t i = 0; i < buffers_.size() && result; ++i) {
      result = SameElements(actual.buffers[i], expected.buffers[i], buffer_types_[i]);
      if (!result)
        result << " in buffer " << i << " on " << hwy::TargetName(hwy::SupportedTargets());
    }
  };
  ForEachTarget(check);
  if (result) {
    const NoNewCode forbidden;
    check();
    if (!result) result << ", interpreted";
  }
  if (result) return result;
  return result << "\nover " << geometry_.extents << ", reducing axis set "
                << geometry_.reduced_axes << "\n"
                << ToString(program_);
}

}  // namespace opzero::host
