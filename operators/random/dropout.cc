// A mask has a bit for each element, which is set if it is kept, and is padded to 128 bits.
#include "level0/bitmask.h"
#include "operators/random/sequence.h"

namespace op {
namespace {

int64_t MaskBytes(int64_t elements) {
  return (elements / 128 + (elements % 128 != 0 ? 1 : 0)) * 16;
}

Tensor DrawKept(const Sequence& sequence, const Shape& shape, Named<double> p) {
  ExpectProbability(p);
  return sequence.Uniform(shape, DataType::kFloat32) >= p;
}

Tensor Packed(const Tensor& kept) {
  return Lower(l0op::PackPositive, kept, kept.num_elements(), MaskBytes(kept.num_elements()));
}

Tensor DrawMask(const Sequence& sequence, IntList shape, Named<double> p,
                Named<aclDataType> dtype) {
  TypeArgument(dtype, kFloatTypes);
  const std::vector<int64_t>& lengths = shape->values;
  Require(
      lengths.size() <= kMaxRank && std::ranges::all_of(lengths, [](int64_t n) { return n >= 0; }),
      "shape is ", ListOf{lengths}, ", which is not one");
  return Packed(DrawKept(sequence, {NumElements(Shape(lengths))}, p));
}

// A product, so that a NaN that is dropped stays NaN, as in PyTorch.
Tensor Dropped(const Tensor& x, const Tensor& kept, double p) {
  const auto drop = [](const Expr& v, const Expr& keep, const Param& scale) {
    return v * (keep * scale);
  };
  return Map("Dropout", drop, x, Cast(kept, x.dtype()), p == 1 ? 0 : 1 / (1 - p));
}

}  // namespace

OPZ_STATELESS_OPERATOR((aclnnDropoutV3, Python("dropout")), "aclnn_dropout_v3.h",
                       "torch.nn.functional.dropout, and maskOut as aclnnDropoutGenMaskV2 gives "
                       "it; noiseShape must be null",
                       (Input, x, kFloatTypes), (OptionalInput, noiseShape, kKeywordOnly),
                       (Double, p, Default("0.5")), (UInt, seed), (UInt, offset, Default("0")),
                       (Output, out, kFloatTypes), (OptionalOutput, maskOut, kSameType)) {
  RefuseUnlessNull({noiseShape});
  const Tensor kept = DrawKept(Sequence(x, seed, offset), x.shape(), p);
  const Tensor result = Dropped(x, kept, p);
  Set(maskOut, Packed(kept));
  Set(out, result);
}

OPZ_STATELESS_OPERATOR(
    (aclnnDropoutGenMaskV2, Python("dropout_gen_mask")), "aclnn_dropout_gen_mask.h",
    "a bit for each element of this shape, set with probability 1 - p: eight to a uint8, "
    "the first lowest, and padded to 128 bits. dtype changes nothing",
    (IntArray, shape, Sample("[4,4]")), (Double, p, Default("0.5")), (Int, seed),
    (Int, offset, Default("0")), (Type, dtype, Default("'float32'")), (Output, out, kSameType)) {
  Set(out, DrawMask(Sequence(out, seed, offset), shape, p, dtype));
}

OPZ_STATELESS_OPERATOR((aclnnDropoutGenMaskV2Tensor, Python("keyed_dropout_gen_mask")),
                       "aclnn_dropout_gen_mask.h",
                       "aclnnDropoutGenMaskV2, for a seed and an offset that are read at each "
                       "launch. more adds to the offset",
                       (IntArray, shape, Sample("[4,4]")), (Double, p),
                       (Input, seed, kKeyTypes, Sample("[1]")),
                       (Input, offset, kKeyTypes, Sample("[1]")), (UInt, more, kAtStart),
                       (Type, dtype, Default("'float32'")), (Output, out, kSameType)) {
  Set(out, DrawMask(Sequence(seed, offset, more), shape, p, dtype));
}

OPZ_STATELESS_OPERATOR(
    aclnnDropoutDoMask, "aclnn_dropout_do_mask.h",
    "x * kept / (1 - p), where mask is that of aclnnDropoutGenMaskV2, or bool and shaped like x",
    (Input, x, kFloatTypes), (Input, mask, kMaskTypes), (Double, p, Default("0.5")),
    (Output, out, kFloatTypes)) {
  ExpectProbability(p);
  if (mask.dtype() == DataType::kBool) {
    ExpectShape(mask, x.shape());
    return Set(out, Dropped(x, mask, p));
  }
  const int64_t bytes = x.num_elements() / 8 + (x.num_elements() % 8 != 0 ? 1 : 0);
  Require(mask.rank() == 1 && mask.length(0) >= bytes, "mask has shape ", mask.shape(),
          ", but must be a list of at least ", bytes, " bytes");
  const Tensor bits = Reshape(Slice(mask, 0, 0, bytes), {bytes, 1});
  Set(out, Dropped(x, Lower(l0op::UnpackBits, bits, x.shape()), p));
}

}  // namespace op
