#include "tests/fused_ops/fixture.h"

#include <algorithm>
#include <cmath>

#include "tests/reference/samples.h"

namespace harness::fused {
namespace {

using ref::Array;
using ref::Dims;

Dims StridesOf(const Dims& shape, bool channels_last) {
  Dims strides(shape.size());
  const Dims order = shape.size() == 1 ? Dims{0}
                     : channels_last   ? Dims{1, 3, 2, 0}
                                       : Dims{3, 2, 1, 0};
  int64_t stride = 1;
  for (const int64_t axis : order) strides[axis] = std::exchange(stride, stride * shape[axis]);
  return strides;
}

// Moves the elements from row-major order to where they lie in memory, or back.
Array Rearranged(const Array& from, bool channels_last, bool to_memory) {
  Array to(from.dtype(), from.shape());
  const Dims strides = StridesOf(from.shape(), channels_last);
  ref::ForEachIndex(from.shape(), [&](const Dims& index, int64_t position) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
    to.Copy(to_memory ? offset : position, from, to_memory ? position : offset);
  });
  return to;
}

Array Poison(aclDataType dtype, const Dims& shape) {
  Array array(dtype, shape);
  std::fill_n(array.element(0), array.bytes().size(), kPoison);
  return array;
}

Array RandomAbove(double least, int64_t length) {
  Array array = ref::Random(ACL_FLOAT, {length});
  for (int64_t i = 0; i < length; ++i) {
    array.Set(i, least + std::abs(static_cast<double>(array.Get(i).real)));
  }
  return array;
}

void AddRandomInputs(const Config& config, int64_t count, Arrays& inputs) {
  const Dims x(config.xShape, config.xShape + 4);
  const Dims y = fused_reference::ShapeOfY(config);
  const int64_t channels = y[1];
  const auto add = [&](bool wanted, Label label, aclDataType dtype, const Dims& shape) {
    if (wanted) inputs.emplace(label, ref::Random(dtype, shape));
  };
  const auto has = [&](Label label) { return (config.stages & OPZ_STAGE(label)) != 0; };
  const opzFusedOp op = config.op;
  const bool finalizes = op == kTraining || op == kInference;
  add(!finalizes, OPZ_PTR_XDATA, config.dataType, x);
  add(op == kConvolve || op == kLayer, OPZ_PTR_WDATA, config.dataType,
      Dims(config.wShape, config.wShape + 4));
  add(op == kWeightGradient || op == kBackward, OPZ_PTR_DYDATA, config.dataType, y);
  add(has(OPZ_PTR_ZDATA), OPZ_PTR_ZDATA, config.dataType, y);
  for (const Label label :
       {OPZ_PTR_BN_EQSCALE, OPZ_PTR_BN_EQBIAS, OPZ_PTR_BN_Z_EQSCALE, OPZ_PTR_BN_Z_EQBIAS}) {
    add(has(label), label, config.eqType, {op == kLayer ? channels : x[1]});
  }
  add(finalizes || op == kBackward, OPZ_PTR_BN_SCALE, ACL_FLOAT, {channels});
  add(finalizes, OPZ_PTR_BN_BIAS, ACL_FLOAT, {channels});
  add(op == kInference || has(OPZ_PTR_BN_RUNNING_MEAN), OPZ_PTR_BN_RUNNING_MEAN, ACL_FLOAT,
      {channels});
  if (op == kInference || has(OPZ_PTR_BN_RUNNING_VAR)) {
    inputs.emplace(OPZ_PTR_BN_RUNNING_VAR, RandomAbove(0.1, channels));
  }
  if (op == kTraining) {
    add(true, OPZ_PTR_YSUM, ACL_FLOAT, {channels});
    inputs.emplace(OPZ_PTR_YSQSUM, RandomAbove(17.0 / static_cast<double>(count), channels));
  }
  if (op == kBackward) {
    add(true, OPZ_PTR_BN_SAVED_MEAN, ACL_FLOAT, {channels});
    inputs.emplace(OPZ_PTR_BN_SAVED_INVSTD, RandomAbove(0.1, channels));
    add(config.activation == OPZ_ACTIVATION_RELU, OPZ_PTR_ACTIVATION_BITMASK, ACL_UINT8,
        {(ref::Count(x) + 7) / 8});
  }
}

}  // namespace

Config FullConfig(opzFusedOp op) {
  constexpr uint32_t kStatistics =
      OPZ_STAGE(OPZ_PTR_BN_SAVED_MEAN) | OPZ_STAGE(OPZ_PTR_BN_SAVED_INVSTD) |
      OPZ_STAGE(OPZ_PTR_BN_RUNNING_MEAN) | OPZ_STAGE(OPZ_PTR_BN_RUNNING_VAR);
  constexpr uint32_t kStages[] = {
      kEq | kSums | kBitmask,   kEq, kStatistics, 0, kEq | kZ | kZEq, kEq | kZ | kZEq | kBitmask,
      OPZ_STAGE(OPZ_PTR_DZDATA)};
  return {.op = op,
          .stages = kStages[op],
          .activation = OPZ_ACTIVATION_RELU,
          .format = ACL_FORMAT_NHWC,
          .xShape = {2, 5, 7, 9},
          .wShape = {6, 5, 3, 2},
          .stride = {2, 1},
          .padding = {1, 2}};
}

Plan::Plan(const Config& config) : plan_(nullptr, opzDestroyFusedPlan) {
  opzFusedPlan* plan = nullptr;
  Succeed(opzCreateFusedPlan(&config, &plan));
  plan_.reset(plan);
}

uint64_t Plan::workspace_size() const {
  uint64_t size = 0;
  Succeed(opzGetFusedWorkspaceSize(get(), &size));
  return size;
}

uint64_t Plan::launch_count() const {
  uint64_t count = 0;
  Succeed(opzGetFusedLaunchCount(get(), &count));
  return count;
}

std::string Plan::description() const {
  const char* text = nullptr;
  Succeed(opzDescribeFusedPlan(get(), "text", &text));
  return text;
}

Pack::Pack(opzFusedOp op) : op_(op), pack_(nullptr, opzDestroyVariantPack) {
  opzVariantPack* pack = nullptr;
  Succeed(opzCreateVariantPack(op, &pack));
  pack_.reset(pack);
}

void Pack::Set(Label label, void* value) const { Succeed(opzSetVariantParam(get(), label, value)); }

void Pack::SetScalars(Scalars scalars) const {
  if (op_ == kTraining || op_ == kInference) Set(OPZ_SCALAR_DOUBLE_BN_EPSILON, &scalars.epsilon);
  if (op_ != kTraining) return;
  Set(OPZ_SCALAR_INT64_T_BN_ACCUMULATION_COUNT, &scalars.count);
  Set(OPZ_SCALAR_DOUBLE_BN_EXP_AVG_FACTOR, &scalars.factor);
}

void Pack::ProvideWorkspace(size_t size) {
  workspace_.emplace(Bytes(size, kPoison), Placement::kBetweenGuardBytes, 1);
  Set(OPZ_PTR_WORKSPACE, workspace_->data());
  Set(OPZ_SCALAR_SIZE_T_WORKSPACE_SIZE_IN_BYTES, &size);
}

DeviceArray::DeviceArray(const Array& values, aclFormat format)
    : first_(values),
      channels_last_(format == ACL_FORMAT_NHWC),
      buffer_(Rearranged(values, channels_last_, /*to_memory=*/true).bytes()) {}

DeviceArray::DeviceArray(aclDataType dtype, const Dims& shape, aclFormat format)
    : DeviceArray(Poison(dtype, shape), format) {}

Dims DeviceArray::strides() const { return StridesOf(shape(), channels_last_); }

Array DeviceArray::Read() const {
  Array stored(first_.dtype(), shape());
  std::ranges::copy(buffer_.Read(), stored.element(0));
  return Rearranged(stored, channels_last_, /*to_memory=*/false);
}

Trial::Trial(const Config& config, const Plan& plan, Scalars scalars, Arrays given)
    : config_(config), plan_(plan.get()), pack_(config.op) {
  AddRandomInputs(config, scalars.count, given);
  expected_ = fused_reference::Outputs(config, given, scalars);
  if (config.op == kConvolve) {
    expected_.merge(fused_reference::Sums(config, expected_.at(OPZ_PTR_YDATA)));
  }
  for (const auto& [label, values] : given) operands_.try_emplace(label, values, config.format);
  for (const auto& [label, values] : expected_) {
    operands_.try_emplace(label, values.dtype(), values.shape(), config.format);
  }
  for (const auto& [label, operand] : operands_) pack_.Set(label, operand.data());
  pack_.SetScalars(scalars);
  pack_.ProvideWorkspace(plan.workspace_size());
}

void Trial::Alias(Label output, Label input) {
  aliases_.emplace(output, input);
  operands_.erase(output);
  pack_.Set(output, operands_.at(input).data());
}

const DeviceArray& Trial::Holder(Label label) const {
  return operands_.at(aliases_.contains(label) ? aliases_.at(label) : label);
}

aclnnStatus Trial::Queue(const Stream& stream) const {
  return opzExecuteFusedPlan(plan_, pack_.get(), stream.get());
}

aclnnStatus Trial::Run() const {
  const Stream stream;
  const aclnnStatus status = Queue(stream);
  Succeed(aclrtSynchronizeStream(stream.get()));
  return status;
}

testing::AssertionResult Trial::HasResults() const {
  if (!Computes()) return IsUntouched();
  Arrays expected;
  if (config_.op == kConvolve) {
    expected = fused_reference::Sums(config_, Holder(OPZ_PTR_YDATA).Read());
  }
  expected.insert(expected_.begin(), expected_.end());
  std::vector<const DeviceArray*> written;
  for (const auto& [label, values] : expected) {
    const Array actual = written.emplace_back(&Holder(label))->Read();
    for (int64_t i = 0; i < values.size(); ++i) {
      if (values.Accepts(i, actual.element(i))) continue;
      return testing::AssertionFailure()
             << opzVariantParamLabelName(label) << "[" << i << "] is "
             << values.Describe(actual.element(i)) << ", not " << values.Describe(i);
    }
  }
  for (const auto& [label, operand] : operands_) {
    if (std::ranges::count(written, &operand) != 0 ? !operand.GuardsAreIntact()
                                                   : !operand.IsUntouched()) {
      return testing::AssertionFailure() << "a stray write hit " << opzVariantParamLabelName(label);
    }
  }
  return testing::AssertionResult(pack_.workspace()->GuardsAreIntact()) << "workspace overrun";
}

testing::AssertionResult Trial::IsUntouched() const {
  for (const auto& [label, operand] : operands_) {
    if (!operand.IsUntouched()) {
      return testing::AssertionFailure() << opzVariantParamLabelName(label) << " was written";
    }
  }
  const DeviceBuffer& workspace = *pack_.workspace();
  return testing::AssertionResult(workspace.Read() == Bytes(workspace.size(), kPoison))
         << "the workspace was written";
}

}  // namespace harness::fused
