// Runs ONNX's cases for each op that has a translation, with all the checks of ExpectRuns.
#include <cmath>
#include <iostream>
#include <map>
#include <string>

#include "tests/harness/harness.h"
#include "tests/onnx/translations.h"

namespace onnx_cases {
namespace {

// Those of ONNX's own runner.
constexpr double kRelativeTolerance = 1e-3;
constexpr double kAbsoluteTolerance = 1e-7;

std::string WhySkipped(const Case& data) {
  constexpr const char* kNoExtreme = "as in PyTorch, an empty row has no extreme and is refused";
  constexpr const char* kNoCombine = "a scatter only assigns, adds or multiplies";
  const std::map<std::string, const char*> by_name = {
      {"reduce_max_empty_set", kNoExtreme},
      {"reduce_min_empty_set", kNoExtreme},
      {"scatter_elements_with_reduction_max", kNoCombine},
      {"scatter_elements_with_reduction_min", kNoCombine},
  };
  if (!data.foreign_type.empty()) return "no op takes " + data.foreign_type;
  if (data.name.starts_with("div") && ref::KindOf(data.outputs[0].dtype()) < ref::Kind::kFloat) {
    return "aclnnDiv is true division";
  }
  return by_name.contains(data.name) ? by_name.at(data.name) : "";
}

ref::Array Expected(ref::Array values, bool exact) {
  for (int64_t i = 0; i < values.size(); ++i) {
    const ref::Value value = values.Get(i);
    if (exact) {
      // Stored again, a NaN stands for any NaN.
      values.Set(i, value);
    } else {
      values.SetApproximately(i, value.real, 0,
                              kAbsoluteTolerance + kRelativeTolerance * std::fabs(value.real));
    }
  }
  return values;
}

void RunCase(const Translation& translation, const Case& data) {
  SCOPED_TRACE(data.name);
  harness::Arguments tensors(data.inputs.begin(), data.inputs.end());
  for (const ref::Array& output : data.outputs) {
    tensors.emplace_back(harness::Out(Expected(output, translation.exact)));
  }
  harness::ExpectWrites(
      [&](harness::Operands operands, aclOpExecutor* executor) -> const aclTensor* {
        translation.record({data, operands, executor});
        return operands.back();
      },
      tensors);
}

void RunCases(const Translation& translation, bool sampled) {
  int runs = 0;
  int skips = 0;
  const std::vector<Case> cases = CasesOf(translation.op);
  for (const Case& data : cases) {
    if (const std::string reason = WhySkipped(data); !reason.empty()) {
      std::cout << "skipped " << data.name << ": " << reason << '\n';
      ++skips;
    } else {
      if (!sampled || harness::IsSampled(runs, cases.size())) RunCase(translation, data);
      ++runs;
    }
  }
  EXPECT_EQ(runs, translation.runs);
  EXPECT_EQ(skips, translation.skips);
}

class NodeTest : public harness::DeviceTest, public testing::WithParamInterface<Translation> {};
class SampledNodeTest : public NodeTest {};

TEST_P(NodeTest, GivesOnnxsResults) { RunCases(GetParam(), /*sampled=*/false); }
TEST_P(SampledNodeTest, GivesOnnxsResults) { RunCases(GetParam(), /*sampled=*/true); }

std::string OpName(const testing::TestParamInfo<Translation>& test) { return test.param.op; }

INSTANTIATE_TEST_SUITE_P(Onnx, NodeTest,
                         testing::ValuesIn(Translations().begin(), Translations().end()), OpName);
INSTANTIATE_TEST_SUITE_P(Onnx, SampledNodeTest,
                         testing::ValuesIn(SampledTranslations().begin(),
                                           SampledTranslations().end()),
                         OpName);

}  // namespace
}  // namespace onnx_cases
