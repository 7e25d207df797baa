// What holds for every operator, tried from its signature alone.
#include <gmock/gmock.h>

#include <algorithm>
#include <string_view>

#include "tests/arguments/trial.h"

namespace harness {
namespace {

using enum op::ParameterKind;

struct Change {
  std::string name;
  std::function<void(Slot&)> apply;
};

bool HoldsTensors(const Slot& slot) { return slot.parameter.info().has_tensors() && !slot.is_null; }

// Lists and text have no optional kind. A list's sample shows that it may be, and text's default.
bool MayBeNull(const Slot& slot) {
  const char* python_default = slot.parameter.python_default;
  return slot.parameter.info().is_optional || slot.is_null ||
         (python_default != nullptr && std::string_view(python_default) == "''");
}

bool HasDynamicOutput(const Sample& sample) {
  return std::ranges::any_of(sample.slots,
                             [](const Slot& slot) { return op::IsDynamic(slot.parameter.kind); });
}

// No operator can take these.
std::vector<Change> Faults(const Slot& slot) {
  std::vector<Change> faults;
  if (slot.parameter.info().holds != op::Holds::kValue && !MayBeNull(slot)) {
    faults.push_back({"null", [](Slot& s) { s.is_null = true; }});
  }
  if (HoldsTensors(slot)) {
    faults.push_back({"of strings", [](Slot& s) { s.dtype = ACL_STRING; }});
    faults.push_back({"of no dtype", [](Slot& s) { s.dtype = ACL_DT_UNDEFINED; }});
    faults.push_back({"of negative length", [](Slot& s) { s.dims.push_back(-1); }});
    faults.push_back(
        {"overflowing", [](Slot& s) { s.dims.insert(s.dims.end(), 2, int64_t{1} << 32); }});
    faults.push_back({"without data", [](Slot& s) { s.has_data = false; }});
    if (!slot.parameter.info().is_read())
      faults.push_back({"too large", [](Slot& s) { s.dims.push_back(3); }});
  }
  const std::string_view name = slot.parameter.name;
  for (const int64_t axis : {int64_t{9}, int64_t{-9}, INT64_MAX, INT64_MIN}) {
    const std::string label = std::to_string(axis);
    if (name == "dim" || name == "dtype")
      faults.push_back({label, [=](Slot& s) { s.number = s.parameter.kind == kType ? 99 : axis; }});
    if (name == "dims") faults.push_back({label, [=](Slot& s) { s.dims[0] = axis; }});
  }
  return faults;
}

std::vector<ref::Real> OddNumbers(op::ParameterKind kind) {
  switch (kind) {
    case kBool:
      return {0, 1};
    case kInt8:
      return {-128, -1, 1, 2, 3, 4};
    case kInt32:
      return {INT32_MIN, -1, 1, 3, INT32_MAX};
    case kInt:
      return {INT64_MIN, -2, -1, 0, 2, 3, 5, int64_t{1} << 32, INT64_MAX};
    case kUInt:
      return {0, int64_t{1} << 32, INT64_MAX};
    case kFloat:
    case kDouble:
    case kScalar:
    case kOptionalScalar:
    case kScalarList:
      return {INT64_MIN, -1, -0.5, 0, 2, INT64_MAX, 1e30, kInf, kNan};
    default:
      return {};
  }
}

// An operator may take or refuse these.
std::vector<Change> Oddities(const Slot& slot) {
  std::vector<Change> changes;
  const op::ParameterKind kind = slot.parameter.kind;
  if (slot.is_inferred || kind == kType) return changes;
  if (MayBeNull(slot)) changes.push_back({"toggled", [](Slot& s) { s.is_null = !s.is_null; }});
  if (kind == kText) changes.push_back({"unknown", [](Slot& s) { s.text = "\"%s\xff"; }});
  if (HoldsTensors(slot)) {
    for (const aclDataType dtype :
         {ACL_BOOL, ACL_UINT8, ACL_INT32, ACL_BF16, ACL_DOUBLE, ACL_COMPLEX64, ACL_INT4}) {
      changes.push_back({"of dtype " + std::to_string(dtype), [=](Slot& s) { s.dtype = dtype; }});
    }
  }
  const bool is_array =
      (kind == kIntArray || kind == kOptionalIntArray || kind == kBoolArray) && !slot.is_null;
  if (HoldsTensors(slot) || is_array) {
    changes.push_back({"empty of axes", [](Slot& s) { s.dims.clear(); }});
    if (!slot.dims.empty()) {
      changes.push_back({"one shorter", [](Slot& s) { s.dims.pop_back(); }});
    }
    changes.push_back({"one longer", [](Slot& s) { s.dims.insert(s.dims.begin(), 2); }});
    changes.push_back(
        {"of eight", [](Slot& s) { s.dims.insert(s.dims.begin(), 8 - s.dims.size(), 1); }});
    for (size_t axis = 0; axis < slot.dims.size(); ++axis) {
      for (const int64_t entry :
           is_array ? Dims{0, -1, 5, INT32_MAX, int64_t{1} << 62, INT64_MAX, INT64_MIN}
                    : Dims{0, 1, 5, int64_t{1} << 40}) {
        changes.push_back({"with " + std::to_string(entry) + " at " + std::to_string(axis),
                           [=](Slot& s) { s.dims[axis] = entry; }});
      }
    }
  }
  for (const ref::Real number : OddNumbers(kind))
    changes.push_back({std::to_string(number), [=](Slot& s) { s.number = number; }});
  return changes;
}

void ExpectClearRefusal(aclnnStatus status) {
  EXPECT_THAT(status, testing::AnyOf(ACLNN_ERR_PARAM_INVALID, ACLNN_ERR_UNSUPPORTED_TYPE))
      << aclGetRecentErrMsg();
}

// Whether phase 1 takes the call. A refusal may blame another argument than the odd one.
bool IsTaken(Trial& trial, const Sample& sample) {
  const std::vector<Bytes> before = trial.Contents();
  const aclnnStatus status = trial.Plan();
  if (status == ACL_SUCCESS) return true;
  ExpectClearRefusal(status);
  const auto is_named = [&](const Slot& slot) {
    return bool{LastErrorMentions({sample.op.name, slot.parameter.name})};
  };
  const bool result_overflows =
      LastErrorMentions({sample.op.name, "overflows int64"}) ||
      LastErrorMentions({sample.op.name, "more elements than int64 holds"});
  EXPECT_TRUE(std::ranges::any_of(sample.slots, is_named) || result_overflows)
      << aclGetRecentErrMsg();
  EXPECT_EQ(trial.Contents(), before);
  return false;
}

class ArgumentsTest : public DeviceTest {
 protected:
  static Sample Settled(const Sample& sample) {
    Trial trial(sample);
    Succeed(trial.Plan());
    return trial.Settled();
  }

  // Calls `check` with each change of each argument, and that argument's name.
  static void ForEachChange(const Sample& sample, std::vector<Change> (*changes)(const Slot&),
                            const std::function<void(const Sample&, const char*)>& check) {
    for (size_t position = 0; position < sample.slots.size(); ++position) {
      for (const Change& change : changes(sample.slots[position])) {
        const char* name = sample.slots[position].parameter.name;
        SCOPED_TRACE(sample.op.name + ": " + name + " " + change.name);
        Sample changed = sample;
        change.apply(changed.slots[position]);
        check(changed, name);
      }
    }
  }
};

TEST_F(ArgumentsTest, EveryOperatorInfersItsOutputsAndMerges) {
  size_t number = 0;
  for (const Sample& sample : Samples()) {
    SCOPED_TRACE(sample.op.name);
    Trial merged(sample);
    ASSERT_EQ(merged.Plan(), ACL_SUCCESS) << aclGetRecentErrMsg();
    if (!IsSampled(number++, 12)) continue;
    Trial alone(merged.Settled());
    Succeed(alone.Plan());
    const std::vector<Bytes> before = alone.Contents();
    if (alone.workspace_size() > 0) {
      EXPECT_EQ(alone.Run(1), ACLNN_ERR_PARAM_INVALID);
      EXPECT_TRUE(LastErrorMentions({"workspaceSize"}));
      EXPECT_EQ(alone.Contents(), before);
    }
    Succeed(alone.Run());
    if (HasDynamicOutput(sample)) {
      EXPECT_EQ(merged.MergeWithCopies(), ACLNN_ERR_PARAM_INVALID);
      EXPECT_TRUE(LastErrorMentions({sample.op.name, "depends on the data"}));
      continue;
    }
    Succeed(merged.MergeWithCopies());
    Succeed(merged.Run());
    EXPECT_EQ(merged.Contents(), alone.Contents());
  }
}

TEST_F(ArgumentsTest, FaultsAreRefusedByName) {
  if (!IsSampled(1, 2)) GTEST_SKIP() << "the rules are the same on every flavor";
  for (const Sample& sample : Samples()) {
    ForEachChange(Settled(sample), Faults, [](const Sample& faulty, const char* name) {
      Trial trial(faulty);
      const std::vector<Bytes> before = trial.Contents();
      ExpectClearRefusal(trial.Plan());
      EXPECT_TRUE(LastErrorMentions({faulty.op.name, name}));
      EXPECT_EQ(trial.Contents(), before);
    });
  }
}

TEST_F(ArgumentsTest, OdditiesAreRefusedOrStayInBounds) {
  if (!IsSampled(1, 2)) GTEST_SKIP() << "each would cost a compilation";
  for (const Sample& sample : Samples()) {
    ForEachChange(sample, Oddities, [](const Sample& odd, const char*) {
      Trial inferring(odd);
      if (!IsTaken(inferring, odd)) return;
      Trial trial(inferring.Settled());
      if (IsTaken(trial, odd) && trial.CanRun()) {
        // An index may be out of range by now.
        trial.Run();
        EXPECT_TRUE(trial.GuardsAreIntact());
      }
    });
  }
}

}  // namespace
}  // namespace harness
