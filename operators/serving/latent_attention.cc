// The steps around multi-head latent attention: filling its caches, and its products by head.
#include <algorithm>
#include <array>

#include "level0/matmul.h"
#include "operators/serving/choices.h"
#include "operators/serving/levels.h"
#include "operators/serving/paged_cache.h"
#include "operators/serving/rotation.h"

namespace op {
namespace {

constexpr DataTypeSet kLatentCacheTypes = kProductTypes | DataTypeSet{DataType::kInt8};
constexpr Sample kLatentSample = {"[4,1,4,4]"};

// Where the tokens of a call, [batches, 1, tokens, size], go in its caches.
class LatentPlaces {
 public:
  LatentPlaces(const Tensor& kv, const Tensor& index, const Tensor& cache, Word mode)
      : mode_(static_cast<Mode>(
            Chosen(mode, {"Norm", "PA", "PA_BNSD", "PA_NZ", "PA_BLK_BNSD", "PA_BLK_NZ"}))),
        shape_(cache.shape()),
        slots_(SlotsFor(kv, index, cache)) {}

  // With `scale` the cache holds int8, and otherwise `dtype`.
  void Store(const Tensor& cache, const Tensor& tokens, const Tensor& scale, DataType dtype) const {
    const int64_t size = tokens.length(-1);
    Shape shape = shape_;
    shape[mode_ == kByBatch ? 1 : 2] = 1;
    shape.back() = size;
    ExpectInput(cache, shape, scale != nullptr ? DataType::kInt8 : dtype);
    ExpectShape(scale, {size});
    const Tensor stored = scale != nullptr
                              ? kInt8Levels.Nearest(Cast(tokens, DataType::kFloat32) * scale)
                              : Cast(tokens, dtype);
    if (mode_ != kChunked && mode_ != kChunkedByBlock) {
      return PagedCache(cache, mode_ == kByBatch ? 2 : 1).Store(slots_, stored);
    }
    const int64_t chunk = scale != nullptr ? 32 : 16;
    Require(size % chunk == 0, cache.name, " has shape ", shape,
            ", whose last length must be a multiple of ", chunk, " in this cacheMode");
    PagedCache(View(cache, {shape[0], size / chunk, shape[1], chunk}), 2).Store(slots_, stored);
  }

 private:
  enum Mode : uint8_t { kByBatch, kPaged, kAlsoPaged, kChunked, kByBlock, kChunkedByBlock };

  Tensor SlotsFor(const Tensor& kv, const Tensor& index, const Tensor& cache) const {
    const int64_t batches = kv.length(0);
    const int64_t tokens = kv.length(2);
    ExpectShape(kv, {batches, 1, tokens, kv.length(3)});
    const PagedCache paged(cache, mode_ == kByBatch ? 2 : 1);
    const int64_t size = paged.block_size();
    if (mode_ == kByBatch) {
      ExpectShape(index, {batches, tokens});
      Require(cache.length(0) == batches, cache.name, " has shape ", cache.shape(), ", but ",
              kv.name, " has ", batches, " batches");
      const auto in_batch = [](const Expr& at, const Param& length, const Param& past_end) {
        return Select(at < 0, at, Select(at < length, Expr::Index(0) * length + at, past_end));
      };
      const Tensor slots =
          Map("SlotInBatch", in_batch, Cast(index, DataType::kInt64), size, paged.slot_count());
      return paged.CheckedSlots(Reshape(slots, {batches * tokens}));
    }
    if (mode_ < kByBlock) {
      ExpectShape(index, {batches * tokens});
      return paged.CheckedSlots(index);
    }
    Require(size > 0, cache.name, " has shape ", cache.shape(), ", with no slot");
    const int64_t blocks = (tokens + size - 1) / size;
    ExpectShape(index, {batches * blocks});
    const auto in_block = [](const Expr& start, const Param& length) {
      return Select(start < 0, start, start / length * length + Expr::Index(2));
    };
    const Tensor starts = Reshape(Cast(index, DataType::kInt64), {batches, blocks, 1});
    const int64_t used = std::min(size, tokens);
    const Tensor slots =
        Map("SlotInBlock", in_block, Expand(starts, {batches, blocks, used}), size);
    return paged.CheckedSlots(
        Reshape(Slice(Reshape(slots, {batches, blocks * used}), 1, 0, tokens), {batches * tokens}));
  }

  Mode mode_;
  Shape shape_;
  Tensor slots_;
};

Tensor RmsNormed(const Tensor& x, const Tensor& gamma, double eps) {
  ExpectShape(gamma, {x.length(-1)});
  const Tensor wide = Cast(x, DataType::kFloat32);
  return wide / Sqrt(Mean(wide * wide, -1) + eps) * Cast(gamma, DataType::kFloat32);
}

// `x` with its start turned, in `dtype`.
Tensor WithStartTurned(const Tensor& x, const Tensor& cos, const Tensor& sin, DataType dtype) {
  const int64_t width = cos.length(-1);
  const int64_t rest = x.length(-1) - width;
  Require(rest >= 0 && width % 2 == 0, cos.name, " has shape ", cos.shape(),
          ", whose last length must be even, and at most ", x.length(-1));
  const Tensor result(x.executor()->AllocTensor(x.shape(), dtype), x.executor());
  Rotate(Narrow(result, -1, 0, width), Slice(x, -1, 0, width), cos, sin, kNeighboursToHalves,
         DataType::kFloat32);
  Write(Narrow(result, -1, width, rest), Slice(x, -1, width, rest));
  return result;
}

Dims OrderOfThree(IntList order, const Dims& otherwise) {
  if (order == nullptr) return otherwise;
  Require(std::ranges::is_permutation(order->values, otherwise), order.name, " is ",
          ListOf{order->values}, ", which is no order of three axes");
  return Dims(order->values);
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    (aclnnKvRmsNormRopeCache, Python("kv_rms_norm_rope_cache_")), "aclnn_kv_rms_norm_rope_cache.h",
    "puts the RmsNorm of the start of each token in latentCache, and aclnnInterleaveRope of the "
    "rest in keyCache, at index unless that is negative. A cache with a scale takes the products "
    "as int8. The offsets must be null, and the outputs are written if writesOutputs",
    (Input, kv, kProductTypes, Rank(4), Sample("[4,1,4,8]")),
    (Input, gamma, kProductTypes, Rank(1)), (Input, cos, kProductTypes, Rank(4), kLatentSample),
    (Input, sin, kProductTypes, Rank(4), kLatentSample), (Input, index, kIndexTypes),
    (InOut, keyCache, kLatentCacheTypes, Rank(4), kLatentSample),
    (InOut, latentCache, kLatentCacheTypes, Rank(4), kLatentSample),
    (OptionalInput, keyScale, kProductTypes), (OptionalInput, latentScale, kProductTypes),
    (OptionalInput, keyOffset, kKeywordOnly), (OptionalInput, latentOffset, kKeywordOnly),
    (Double, eps, Default("1e-05")), (Text, cacheMode, Default("'Norm'"), Sample("Norm")),
    (Bool, writesOutputs, Default("True")), (OptionalOutput, key), (OptionalOutput, latent)) {
  RefuseUnlessNull({keyOffset, latentOffset});
  const int64_t size = gamma.length(0);
  Require(size == kv.length(-1) - cos.length(-1), "kv has shape ", kv.shape(),
          ", whose last length must be that of gamma and cos together");
  const LatentPlaces places(kv, index, keyCache, cacheMode);
  const Tensor normed = RmsNormed(Slice(kv, -1, 0, size), gamma, eps);
  const Tensor turned = WithStartTurned(Slice(kv, -1, size, cos.length(-1)), cos, sin,
                                        keyScale != nullptr ? DataType::kFloat32 : kv.dtype());
  places.Store(keyCache, turned, keyScale, kv.dtype());
  places.Store(latentCache, normed, latentScale, kv.dtype());
  if (!writesOutputs) return;
  Set(key, turned, kv.dtype());
  Set(latent, normed, kv.dtype());
}

OPZ_STATELESS_OPERATOR(
    (aclnnKvRmsNormRopeCacheV2, Python("kv_rms_norm_rope_cache_v2_")),
    "aclnn_kv_rms_norm_rope_cache_v2.h",
    "aclnnKvRmsNormRopeCache, where keyCache takes the RmsNorm of all of kv with its start turned, "
    "and latentCache takes v",
    (Input, kv, kProductTypes, Rank(4), kLatentSample), (Input, gamma, kProductTypes, Rank(1)),
    (Input, cos, kProductTypes, Rank(4), kLatentSample),
    (Input, sin, kProductTypes, Rank(4), kLatentSample), (Input, index, kIndexTypes),
    (InOut, keyCache, kLatentCacheTypes, Rank(4), kLatentSample),
    (InOut, latentCache, kLatentCacheTypes, Rank(4), kLatentSample),
    (OptionalInput, keyScale, kProductTypes), (OptionalInput, latentScale, kProductTypes),
    (OptionalInput, keyOffset, kKeywordOnly), (OptionalInput, latentOffset, kKeywordOnly),
    (Input, v, kProductTypes, Rank(4), kLatentSample), (Double, eps, Default("1e-05")),
    (Text, cacheMode, Default("'Norm'"), Sample("Norm")), (Bool, writesOutputs, Default("True")),
    (OptionalOutput, key), (OptionalOutput, latent)) {
  RefuseUnlessNull({keyOffset, latentOffset});
  const LatentPlaces places(kv, index, keyCache, cacheMode);
  ExpectInput(v, {kv.length(0), 1, kv.length(2), v.length(3)}, kv.dtype());
  const Tensor turned = WithStartTurned(RmsNormed(kv, gamma, eps), cos, sin,
                                        keyScale != nullptr ? DataType::kFloat32 : kv.dtype());
  places.Store(keyCache, turned, keyScale, kv.dtype());
  places.Store(latentCache, v, latentScale, kv.dtype());
  if (!writesOutputs) return;
  Set(key, turned, kv.dtype());
  Set(latent, v);
}

OPZ_STATELESS_OPERATOR(
    aclnnTransposeBatchMatMul, "aclnn_transpose_batch_mat_mul.h",
    "a.permute(orderA) @ b.permute(orderB), with its rows before its batches. With splits above 1, "
    "each row is cut into that many, which come first. bias and scale must be null",
    (Input, a, kProductTypes, Rank(3)), (Input, b, kProductTypes, Rank(3)),
    (OptionalInput, bias, kKeywordOnly), (OptionalInput, scale, kKeywordOnly),
    (OptionalIntArray, orderA, Sample("[1,0,2]")), (OptionalIntArray, orderB, Sample("[0,1,2]")),
    (OptionalIntArray, orderOut, Sample("[1,0,2]")), (Int8, mathMode, Default("0"), kKeywordOnly),
    (Int, splits, Default("1")), (Output, out, kProductTypes)) {
  RefuseUnlessNull({bias, scale});
  ExpectMathMode(mathMode);
  const Dims rows_first = {1, 0, 2};
  Require(OrderOfThree(orderOut, rows_first) == rows_first, "orderOut must be ", rows_first);
  const Tensor left = Permute(a, OrderOfThree(orderA, {0, 1, 2})).Called(a.name);
  const Tensor right = Permute(b, OrderOfThree(orderB, {0, 1, 2})).Called(b.name);
  Require(left.length(0) == right.length(0), "a has ", left.length(0), " batches, but b has ",
          right.length(0));
  const Shape shape = MatMulShape(left, right);
  const int64_t width = NumElements({shape[0], shape[2]});
  Require(splits >= 1 && width % splits == 0, "splits is ", splits.value,
          ", which does not divide the rows of ", width);
  const DataType dtype = out.StoredType(ResultType({a, b}));
  const Tensor rows = Permute(Lower(l0op::MatMul, left, right, dtype, mathMode), rows_first);
  Set(out,
      splits == 1 ? rows : Permute(Reshape(rows, {shape[1], splits, width / splits}), rows_first));
}

}  // namespace op
