#include "backends/cuda/testing/samples.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "opdev/graph/element.h"

namespace opzero::cuda {
namespace {

using op::DataType;
using enum op::DataType;
using enum op::Primitive;

std::string Named(std::string_view kernel, DataType dtype) {
  return absl::StrCat(kernel, "_", op::NameOf(dtype));
}

}  // namespace

std::vector<DataType> AllDataTypes() {
#define OPZ_ENTRY(enumerator, type) enumerator,
  return {OPZ_ELEMENT_TYPES(OPZ_ENTRY)};
#undef OPZ_ENTRY
}

Sample AddSample(DataType dtype, int64_t length) {
  SampleBuilder b(Named("add", dtype), {length});
  const DataType wide = op::ComputeType(dtype);
  const int x = b.Cast(wide, b.Load(dtype));
  const int y = b.Cast(wide, b.Load(dtype));
  const int alpha = b.Scalar(op::Scalar(2).To(wide));
  b.Store(b.Cast(dtype, b.Apply(kAdd, x, b.Apply(kMul, y, alpha))));
  return b.sample();
}

Sample CastSample(DataType from, DataType to, int64_t length) {
  SampleBuilder b(Named(Named("cast", from), to), {length});
  b.Store(b.Cast(to, b.Load(from)));
  return b.sample();
}

Sample BroadcastSample(int64_t rows, int64_t columns) {
  SampleBuilder b("broadcast", {rows, columns});
  const int x = b.Load(kFloat32);
  const int scale = b.Load(kFloat32, {.strides = {0, 1}});
  const int shift = b.Load(kFloat32, {.strides = {1, 0}});
  b.Store(b.Apply(kFma, x, scale, shift));
  return b.sample();
}

Sample SwigluSample(int64_t length) {
  SampleBuilder b("swiglu", {length});
  const int gate = b.Cast(kFloat32, b.Load(kBFloat16));
  const int up = b.Cast(kFloat32, b.Load(kBFloat16));
  const int decay = b.Apply(kExp, b.Apply(kNeg, gate));
  const int silu = b.Cast(kBFloat16, b.Apply(kDiv, gate, b.Apply(kAdd, decay, b.Scalar(1.0F))));
  b.Store(b.Cast(kBFloat16, b.Apply(kMul, b.Cast(kFloat32, silu), up)));
  return b.sample();
}

Sample TransposeSample(DataType dtype, int64_t batches, int64_t rows, int64_t columns) {
  SampleBuilder b(Named("transpose", dtype), {batches, rows, columns});
  b.Store(b.Load(dtype, {.strides = {rows * columns, 1, rows}}));
  return b.sample();
}

Sample MixedTransposeSample(int64_t rows, int64_t columns) {
  SampleBuilder b("add_transposed", {rows, columns});
  const int x = b.Cast(kFloat32, b.Load(kFloat16, {.strides = {1, rows}}));
  const int y = b.Load(kFloat32);
  b.Store(b.Apply(kAdd, x, b.Apply(kMul, y, b.Scalar(2.0F))));
  return b.sample();
}

Sample PadSample(PadMode mode, int64_t rows, int64_t columns) {
  SampleBuilder b(absl::StrCat("pad_", mode), {rows + 3, columns + 4});
  Access access = {.strides = {columns, 1}};
  access.pads[0] = {.mode = mode, .start = -1, .length = rows};
  access.pads[1] = {.mode = mode, .start = -2, .length = columns};
  const int fill = mode == PadMode::kConstant ? b.Scalar(0.5F) : kNoValue;
  b.Store(b.Load(kFloat32, access, Level::kElement, fill));
  return b.sample();
}

Sample EmbeddingSample(int64_t rows, int64_t columns, int64_t index_bound, int64_t table_rows) {
  SampleBuilder b("embedding", {rows, columns});
  const int index = b.LoadIndices(kInt64, {.strides = {1, 0}}, Level::kElement, index_bound);
  const Access table = {.strides = {0, 1},
                        .gather = {.stride = columns, .length = table_rows, .fault = 7}};
  b.Store(b.Gather(kFloat32, table, Level::kElement, index));
  return b.sample();
}

Sample SumSample(DataType dtype, const op::Shape& extents, op::AxisSet axes) {
  SampleBuilder b(absl::StrCat(Named("sum", dtype), "_axes_", axes), extents, axes);
  const int sum = b.Reduce(kAdd, b.Cast(op::ComputeType(dtype), b.Load(dtype)));
  b.Store(b.Cast(dtype, sum), Level::kRow);
  return b.sample();
}

Sample SoftmaxSample(const op::Shape& extents, op::AxisSet axes) {
  SampleBuilder b(absl::StrCat("softmax_axes_", axes), extents, axes);
  const int x = b.Load(kFloat32);
  const int power = b.Apply(kExp, b.Apply(kSub, x, b.Reduce(kMax, x)));
  b.Store(b.Apply(kDiv, power, b.Reduce(kAdd, power)));
  return b.sample();
}

Sample RmsNormSample(int64_t rows, int64_t columns) {
  SampleBuilder b("rmsnorm", {rows, columns}, 0b10);
  const int x = b.Cast(kFloat32, b.Load(kBFloat16));
  const int weight = b.Cast(kFloat32, b.Load(kBFloat16, {.strides = {0, 1}}));
  const int squares = b.Reduce(kAdd, b.Apply(kMul, x, x));
  const int root = b.Apply(kSqrt, b.Apply(kDiv, squares, b.Scalar(static_cast<float>(columns))));
  const int scale = b.Apply(kDiv, b.Scalar(1.0F), root);
  b.Store(b.Cast(kBFloat16, b.Apply(kMul, b.Apply(kMul, x, scale), weight)));
  return b.sample();
}

Sample RunningTotalSample(const op::Shape& extents, op::AxisSet axes) {
  SampleBuilder b(absl::StrCat("running_total_axes_", axes), extents, axes);
  const int x = b.Load(kFloat32);
  const int total = b.Load(kFloat32, b.Dense(Level::kRow), Level::kRow);
  const int updated = b.Apply(kAdd, total, b.Reduce(kMax, x));
  const int shifted = b.Apply(kSub, x, updated);
  b.Overwrite(total, updated);
  b.Overwrite(x, shifted);
  return b.sample();
}

std::vector<Sample> PrimitiveSamples(DataType dtype) {
  constexpr int64_t kLength = 611;
  constexpr size_t kStoresPerKernel = 26;
  std::vector<int> results;
  std::vector<Sample> samples;
  SampleBuilder loads(Named("primitives", dtype), {kLength});
  const int x = loads.Load(dtype);
  const int y = loads.Load(dtype);
  const int condition = loads.Load(kBool);
  SampleBuilder b = loads;
  const auto finish = [&] {
    results.push_back(b.Apply(kSelect, condition, x, y));
    for (const int result : results) b.Store(result);
    samples.push_back(b.sample());
    results.clear();
    b = loads;
  };
  for (const DataType target : AllDataTypes()) results.push_back(b.Cast(target, x));
  for (size_t i = 0; i < std::size(op::kPrimitives) && !op::kHalfTypes.Contains(dtype); ++i) {
    const auto primitive = static_cast<op::Primitive>(i);
    const op::PrimitiveInfo& info = op::InfoOf(primitive);
    if (op::IsConversion(primitive) || primitive == kSelect || !info.types.Contains(dtype))
      continue;
    if (results.size() == kStoresPerKernel) finish();
    results.push_back(
        b.Apply(primitive, x, info.arity > 1 ? y : kNoValue, info.arity > 2 ? x : kNoValue));
  }
  finish();
  return samples;
}

}  // namespace opzero::cuda
