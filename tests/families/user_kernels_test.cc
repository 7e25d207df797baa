// A user's kernel for a built-in family finds the family's arguments among its attributes.
#include <bit>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "level0/add.h"
#include "level0/attention.h"
#include "level0/convolution.h"
#include "level0/cumsum.h"
#include "level0/matmul.h"
#include "level0/pool.h"
#include "level0/quantized_matmul.h"
#include "level0/random.h"
#include "level0/sort.h"
#include "level0/triangular_solve.h"
#include "opdev/kernel.h"
#include "tests/harness/harness.h"
#include "tests/harness/level0.h"

namespace harness {
namespace {

using UserKernelsTest = DeviceTest;
using Attributes = std::vector<int64_t>;

TEST_F(UserKernelsTest, AttributesAreTheFieldsInOrder) {
  static std::map<std::string, Attributes> seen;
  const std::map<std::string, Attributes> expected = {
      {"attention", {1, 2, 1, std::bit_cast<int64_t>(0.25), 0, 0, 4, 4, 0, 1, 0, 0, 4, 4, 0}},
      {"convolution", {0, 3, 0, 1, 2, 1, 2, 2, 3, 4, 2, 1, 1}},
      {"matmul", {0, 2}},
      {"nearest", {}},
      {"pool", {2, 1, 1, 0, 1, 3, 2, 1, 1, 0, 2, 7}},
      {"quantized_matmul", {2, 0, 0, 0, 0, 0}},
      {"random", {1}},
      {"scan", {2, 0}},
      {"sort", {3, 2, 1}},
      {"triangular_solve", {1, 0, 1}},
      {"unfold", {2, 1, 1, 0, 1, 3, 2, 1, 1, 0, 4, 2}}};
  for (const auto& [family, attributes] : expected) {
    op::RegisterKernel(family, "host",
                       {.supports =
                            [family](const op::KernelCall& call) {
                              seen[family] = call.attributes;
                              return "it only looks";
                            },
                        .run = [](const auto&, const auto&) {}});
  }
  const Array image = Random(ACL_FLOAT, {1, 1, 4, 4});
  Inspect({image, Random(ACL_FLOAT, {1, 4, 2, 4}), Random(ACL_FLOAT, {1, 4, 1, 4}),
           Random(ACL_INT8, {4, 3}), Random(ACL_FLOAT, {2, 3})},
          [](Operands t, aclOpExecutor* e) {
            constexpr op::DataType kFloat = op::DataType::kFloat32;
            const l0op::Window window = {
                {{{.kernel = 2, .after = 1}, {.kernel = 3, .stride = 2, .before = 1}}}};
            l0op::Attention(t[1], t[2], t[2], nullptr, nullptr,
                            {l0op::AttentionLayout::kBSND, 2, 1, 0.25}, e);
            l0op::Convolution(t[0], t[0], nullptr,
                              {.stride = {1, 2}, .padding = {3, 4}, .math_mode = 3}, kFloat, e);
            l0op::MatMul(t[0], t[0], kFloat, 2, e);
            l0op::UpsampleNearest2d(t[0], {5, 5}, e);
            l0op::AvgPool2d(t[0], window, /*countIncludePad=*/true, 7, e);
            l0op::QuantizedMatMul(t[0], t[3], t[4], nullptr, nullptr, 2, e);
            l0op::RandomNormal(t[0], 0, 1, 0, 0, e);
            l0op::Cumsum(t[0], 2, e);
            l0op::TopK(t[0], 2, -1, /*descending=*/true, op::DataType::kInt32, e);
            l0op::TriangularSolve(t[0], t[0], true, false, true, e);
            l0op::Im2col(t[0], window, e);
          });
  EXPECT_EQ(seen, expected);
}

TEST_F(UserKernelsTest, AKernelForALibrarysFamilyGetsNoEpilogue) {
  op::RegisterKernel(
      "matmul", "host",
      {.supports =
           [](const op::KernelCall& call) {
             return call.outputs[0].shape == op::Shape{1, 1} ? "" : "it has one result";
           },
       .run =
           [](const op::KernelCall& call, const op::KernelLaunch& launch) {
             *static_cast<float*>(launch.addresses.back()) = 100.0F * call.inputs.size();
           }});
  const Array x(ACL_FLOAT, {1, 1}, {3});
  ExpectResult(L0(l0op::Add(l0op::MatMul(t[0], t[0], op::DataType::kFloat32, 0, e), t[0], e)), {x},
               Array(ACL_FLOAT, {1, 1}, {203}), {.launches = 2});
}

}  // namespace
}  // namespace harness
