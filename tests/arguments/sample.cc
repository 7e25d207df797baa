#include "tests/arguments/sample.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "absl/strings/str_split.h"

namespace harness {
namespace {

// What a parameter gets, by its name. A tensor is otherwise float32 [4, 4], a number 1, and an
// optional input null.
constexpr std::string_view kUsual =
    "mathMode=0 dtype=0 dims=[1] index=i[4] indices=i[4] mask=b[4,4] condition=b[4,4] gamma=[4] "
    "kernel=[2,2] stride=[1,1] padding=[1,1] dilation=[1,1] outputPadding=[0,0] outputSize=[2,2] "
    "transposed=0 autoPad=0 start=0 end=3 wantLse=1";

// And where that will not do, by the operators' names.
constexpr std::pair<std::string_view, std::string_view> kOwn[] = {
    {"AdaptiveAvgPool2d UpsampleNearest2d AvgPool2d MaxPool MaxPool2dWithIndices Im2col",
     "x=[1,2,4,4]"},
    {"BatchMatMul", "a=[2,4,4] b=[2,4,4]"},
    {"BatchNorm BatchNormBackward",
     "weight=[4] bias=[4] runningMean=[4] runningVar=[4] savedMean=[4] savedInvStd=[4]"},
    {"Convolution ConvolutionBackward",
     "x=[1,2,4,4] weight=[4,2,3,3] bias=[4] gradOut=[1,4,4,4] biasShape=[4]"},
    {"Dot Ger", "x=[4] y=[4]"},
    {"Expand", "shape=[2,4,4]"},
    {"FusedInferAttentionScoreV2",
     "query=[1,1,4,4] keys=[1,1,4,4] values=[1,1,4,4] scoreBias=[1,1,4,4] mask=null layout=BNSD "
     "tokensBefore=65535 tokensAfter=65535 sparseMode=0 precisionMode=0 blockSize=0 kvQuantMode=0 "
     "keyQuantMode=0 valueQuantMode=0"},
    {"Gather Scatter ScatterAdd", "index=i[4,4]"},
    {"GroupNorm", "x=[2,4,3] weight=[4] bias=[4] batch=2 channels=4 spatialSize=3 groups=2"},
    {"Clamp", "low=0 high=1"},
    {"InplaceIndexFillTensor", "index=[0,2]"},
    {"LayerNorm", "normalizedShape=[4] weight=[4] bias=[4]"},
    {"Mv", "vector=[4]"},
    {"Permute", "dims=[1,0]"},
    {"ReflectionPad2d ReplicationPad2d", "x=[1,4,4] padding=[1,1,1,1]"},
    {"Repeat", "repeats=[2,1]"},
    {"RepeatInterleaveIntWithDim", "repeats=2 outputSize=8"},
    {"Roll", "shifts=[1]"},
    {"WeightQuantBatchMatmulV2",
     "weight=q[4,4] weightScale=[4] weightOffset=[4] bias=[4] groupSize=0"},
};

void Apply(std::string_view settings, std::vector<Slot>& slots) {
  for (const std::string_view setting : absl::StrSplit(settings, ' ')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(setting, '=');
    const auto& [name, value] = parts;
    const auto slot =
        std::ranges::find(slots, name, [](const Slot& each) { return each.parameter.name; });
    if (slot == slots.end()) continue;
    slot->is_null = value == "null";
    slot->text = value;
    if (const size_t open = value.find('['); open != std::string::npos) {
      const std::map<char, aclDataType> dtypes = {
          {'[', ACL_FLOAT}, {'i', ACL_INT64}, {'b', ACL_BOOL}, {'q', ACL_INT8}};
      slot->dtype = dtypes.at(value[0]);
      slot->dims.clear();
      for (const std::string_view length :
           absl::StrSplit(std::string_view(value).substr(open + 1), ',')) {
        slot->dims.push_back(std::stoll(std::string(length)));
      }
    } else if (std::isdigit(value[0]) != 0) {
      slot->number = std::stoll(value);
    }
  }
}

std::vector<Slot> SlotsFor(const op::OperatorInfo& info) {
  std::vector<Slot> slots;
  for (const op::Parameter& parameter : info.parameters) {
    const bool is_result = parameter.is_written() && !parameter.is_read();
    slots.push_back({.parameter = parameter,
                     .is_null = parameter.is_optional() && !is_result,
                     .dims = {4, 4},
                     .is_inferred = is_result});
  }
  Apply(kUsual, slots);
  for (const auto& [names, settings] : kOwn) {
    for (const std::string_view name : absl::StrSplit(names, ' ')) {
      if ("aclnn" + std::string(name) == info.name) Apply(settings, slots);
    }
  }
  return slots;
}

}  // namespace

std::vector<Sample> Samples() {
  const std::vector<const op::OperatorInfo*> table = op::Operators();
  std::vector<Sample> samples;
  for (const Operator& op : {
#include "tests/arguments/operator_list.h"
       }) {
    samples.push_back({op, SlotsFor(**std::ranges::find(table, op.name, &op::OperatorInfo::name))});
  }
  return samples;
}

}  // namespace harness
