#include "aclnn_kernels/transdata.h"

#include <string_view>

#include "aclnn_kernels/blocking.h"
#include "aclnn_kernels/lowering.h"

namespace l0op {
namespace {

using op::Format;
using enum op::Format;

const op::Op kReFormat("ReFormat", op::kAllTypes, {.aliases = true, .takes_blocked = true});
const op::Op kTransData("TransData", op::kAllTypes, {.takes_blocked = true});
const op::Op kTransDataSpecial("TransDataSpecial", op::kAllTypes, {.takes_blocked = true});

bool IsPlain(Format format) {
  return format == kND || format == kNCHW || format == kNHWC || format == kHWCN ||
         format == kNCDHW || format == kNDHWC;
}

// The axes by name; for a blocked format, in the order that Blocking takes them. Empty if the
// format does not name them.
std::string_view AxisNames(Format format) {
  switch (format) {
    case kNCHW:
    case kNC1HWC0:
    case kFractalZ:
      return "NCHW";
    case kNHWC:
      return "NHWC";
    case kHWCN:
      return "HWCN";
    case kNCDHW:
    case kNDC1HWC0:
    case kFractalZ3D:
      return "NCDHW";
    case kNDHWC:
      return "NDHWC";
    default:
      return "";
  }
}

// The permutation from one format's order of axes to another's.
op::Dims Reordering(Format from, Format to, int rank) {
  const bool named = !AxisNames(from).empty() && !AxisNames(to).empty();
  op::Dims order;
  for (int axis = 0; axis < rank; ++axis) {
    order.push_back(named ? static_cast<int64_t>(AxisNames(from).find(AxisNames(to)[axis])) : axis);
  }
  return order;
}

void ExpectConvertible(const aclTensor* x, Format to) {
  const Format from = x->storage_format();
  bool allowed = to == kND || (from == kFractalNZ && (to == from || to == x->format()));
  if (to == kFractalNZ) allowed |= IsPlain(from) && x->rank() >= 2 && x->rank() <= 6;
  if (const auto rank = std::ssize(AxisNames(to)); rank != 0) {
    allowed |= std::ssize(AxisNames(from)) == rank && x->rank() == rank;
  }
  Require(allowed, "dstPrimaryFormat is ", to, ", which x in format ", from, " with shape ",
          x->shape(), " cannot be converted to");
}

// The elements of `x` in its logical shape.
Value Unpacked(Recorder& recorder, const aclTensor* x, int64_t groups) {
  const Value stored = recorder.Read(x);
  if (!x->is_blocked()) return stored;
  const Format format = x->storage_format();
  const op::Shape shape =
      opzero::PermuteLayout(LayoutOf(x), Reordering(x->format(), format, x->rank())).shape;
  const int64_t block_length = x->storage_shape().back();
  Require(block_length > 0, "x has storage shape ", x->storage_shape(), ", with empty blocks");
  const opzero::Blocking blocking(shape, format, block_length, groups);
  Require(blocking.storage_shape() == x->storage_shape(), "x has storage shape ",
          x->storage_shape(), ", but ", format, " of shape ", x->shape(), " with groups ", groups,
          " has ", blocking.storage_shape());
  Graph& graph = recorder.graph();
  return graph.Permute(blocking.Unpack(graph, stored), Reordering(format, x->format(), x->rank()));
}

const aclTensor* Converted(Recorder& recorder, const aclTensor* x, Format to, int64_t groups,
                           int64_t block_length) {
  Require(groups >= 0, "groups is ", groups, ", which is negative");
  if (x->storage_format() == to && (IsPlain(to) || x->storage_shape().back() == block_length)) {
    return x;
  }
  ExpectConvertible(x, to);
  Graph& graph = recorder.graph();
  const Value value =
      graph.Permute(Unpacked(recorder, x, groups), Reordering(x->format(), to, x->rank()));
  if (IsPlain(to)) {
    opzero::Descriptor* result = recorder.Result(value);
    result->SetFormat(to);
    return result;
  }
  const opzero::Blocking blocking(graph.shape(value), to, block_length, groups);
  opzero::Descriptor* result = recorder.Result(blocking.Pack(graph, value));
  result->SetBlocked(*x, to);
  return result;
}

const aclTensor* Convert(const op::Op& op, const aclTensor* x, Format to, int64_t groups,
                         aclOpExecutor* executor) {
  return Record(op, executor,
                {{"x", x}, {"dstPrimaryFormat", static_cast<int>(to)}, {"groups", groups}},
                [&](Recorder& recorder, Graph&) {
                  const int64_t block_length =
                      &op == &kTransData ? BlockLength(x->dtype()) : 32 / op::SizeOf(x->dtype());
                  return Converted(recorder, x, to, groups, block_length);
                });
}

}  // namespace

const aclTensor* ReFormat(const aclTensor* x, const Format& format, aclOpExecutor* executor) {
  return Record(kReFormat, executor, {{"x", x}}, [&](Recorder& recorder, Graph&) {
    const Layout layout = opzero::DescriptorOf(x).stored_layout();
    Require(IsPlain(format), "format is ", format, ", which is not plain");
    Require(format == kND || std::ssize(AxisNames(format)) == layout.shape.size(), "format is ",
            format, ", which does not suit shape ", layout.shape);
    opzero::Descriptor* view = recorder.View(x, layout);
    view->SetFormat(format);
    return view;
  });
}

const aclTensor* TransData(const aclTensor* x, Format dstPrimaryFormat, int64_t groups,
                           aclOpExecutor* executor) {
  return Convert(kTransData, x, dstPrimaryFormat, groups, executor);
}

const aclTensor* TransDataSpecial(const aclTensor* x, Format dstPrimaryFormat, int64_t groups,
                                  aclOpExecutor* executor) {
  return Convert(kTransDataSpecial, x, dstPrimaryFormat, groups, executor);
}

}  // namespace l0op
