#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <fstream>
#include <string>
#include <vector>

#include "aclnn_kernels/assign.h"
#include "level0/mul.h"
#include "opdev/op_executor.h"
#include "opzero/runtime.h"
#include "tests/harness/harness.h"

namespace {

constexpr const char* kAwkwardName = "say \"hi\"\\\n";

const op::Op kAwkward(kAwkwardName, op::kAllTypes, {.needs_kernel = true});
[[maybe_unused]] const bool kRegistered =
    op::RegisterKernel(kAwkwardName, "host", {.run = [](const auto&, const auto&) {}});

}  // namespace

// No other test has this graph, so its first call is a miss.
OPZ_OPERATOR(aclnnCube, "cube.h", "x * x * x", (Input, x), (Output, out)) {
  l0op::Assign(l0op::Mul(l0op::Mul(x, x, executor), x, executor), out, executor);
}

OPZ_OPERATOR(aclnnAwkward, "awkward.h", "writes nothing", (Output, out)) {
  const auto allocate = [&] { return executor->AllocTensor(out->shape(), out->dtype()); };
  l0op::Assign(kAwkward.Record(executor, {}, allocate), out, executor);
}

namespace harness {
namespace {

class ProfilerTest : public DeviceTest {
 protected:
  static void Run(const Operator& op, const Arguments& arguments) {
    Call call(op, arguments);
    const Stream stream;
    Succeed(call.Plan());
    Succeed(call.Launch(stream));
  }

  static void Cube(int64_t length) {
    Run(OP(aclnnCube), {Random(ACL_FLOAT, {length}), Blank(ACL_FLOAT, {length})});
  }

  // Each event of a category, as its name and its details.
  std::vector<std::string> Events(std::string_view category) const {
    std::ifstream file(path_);
    const boost::json::value trace = boost::json::parse(file);
    std::vector<std::string> events;
    for (const boost::json::value& event : trace.at("traceEvents").as_array()) {
      EXPECT_EQ(event.at("ph"), "X");
      EXPECT_GE(event.at("ts").to_number<double>(), 0);
      EXPECT_GE(event.at("dur").to_number<double>(), 0);
      EXPECT_EQ(event.at("pid"), getpid());
      if (event.at("cat").as_string() != category) continue;
      std::string& text = events.emplace_back(event.at("name").as_string());
      for (const auto& [key, value] : event.at("args").as_object()) {
        text +=
            ", " + std::string(key) + " " +
            (value.is_string() ? std::string(value.as_string()) : std::to_string(value.as_int64()));
      }
    }
    return events;
  }

  std::string path_ = testing::TempDir() + "trace" + std::to_string(getpid()) + ".json";
};

using Texts = std::vector<std::string>;

TEST_F(ProfilerTest, ShowsPhasesTheCacheCompilationAndKernels) {
  ASSERT_EQ(opzProfilerStart(path_.c_str()), ACL_SUCCESS);
  Cube(1000);
  Cube(1000);
  Cube(2000);
  ASSERT_EQ(opzProfilerStop(), ACL_SUCCESS);
  Cube(1000);

  EXPECT_EQ(Events("phase 2"), Texts(3, "aclnnCube"));
  if (!Computes()) {
    EXPECT_EQ(Events("phase 1").size(), 3);
    EXPECT_EQ(Events("kernel"), Texts{});
    return;
  }
  EXPECT_EQ(Events("phase 1"),
            (Texts{"aclnnCube, cache miss", "aclnnCube, cache hit", "aclnnCube, cache new shape"}));
  EXPECT_EQ(Events("kernel"), (Texts{"map, bytes 8000", "map, bytes 8000", "map, bytes 16000"}));
  EXPECT_EQ(Events("compile").at(0), "plan");
  EXPECT_EQ(Events("compile").size() > 1, !IsFlavor("host"));
}

TEST_F(ProfilerTest, ANameStaysText) {
  if (!IsFlavor("host")) GTEST_SKIP() << "the op has a kernel only on the host";
  ASSERT_EQ(opzProfilerStart(path_.c_str()), ACL_SUCCESS);
  Run(OP(aclnnAwkward), {Blank(ACL_FLOAT, {2})});
  ASSERT_EQ(opzProfilerStop(), ACL_SUCCESS);
  EXPECT_EQ(Events("kernel"), Texts{std::string(kAwkwardName) + ", bytes 8"});
}

TEST_F(ProfilerTest, RefusesMisuseAndReportsAFailureToWrite) {
  EXPECT_EQ(opzProfilerStop(), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(opzProfilerStart(nullptr), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(opzProfilerStart((path_ + "/no/folder").c_str()), ACL_ERROR_INVALID_FILE);
  ASSERT_EQ(opzProfilerStart("/dev/full"), ACL_SUCCESS);
  EXPECT_EQ(opzProfilerStart(path_.c_str()), ACL_ERROR_INVALID_PARAM);
  EXPECT_EQ(opzProfilerStop(), ACL_ERROR_INVALID_FILE);
  EXPECT_TRUE(LastErrorMentions({"No space left on device"}));

  ASSERT_EQ(opzProfilerStart(path_.c_str()), ACL_SUCCESS);
  ASSERT_EQ(opzProfilerStop(), ACL_SUCCESS);
  EXPECT_EQ(Events("phase 1"), Texts{});
}

}  // namespace
}  // namespace harness
