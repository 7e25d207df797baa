#include "tests/reference/indexing.h"

#include "tests/reference/elementwise.h"
#include "tests/reference/movement.h"

namespace ref {
namespace {

// Sets `position` to the place that `index` names on an axis of length `n`, if there is one.
bool Resolve(int64_t index, int64_t n, Negatives negatives, int64_t& position) {
  position = index < 0 && negatives == Negatives::kWrap ? index + n : index;
  return position >= 0 && position < n;
}

// A list of indices for whole slices along `dim`, as one index for each element of `src`.
Array PerElement(const Array& index, int64_t dim, const Array& src) {
  Dims shape(src.rank(), 1);
  shape[Axis(dim, src.rank())] = index.size();
  return Expand(index.Reshaped(shape), src.shape());
}

}  // namespace

Array Gather(const Array& x, int64_t dim, const Array& index) {
  const size_t axis = Axis(dim, x.rank());
  return Rearrange(x, index.shape(), [&](Dims& at) {
    const int64_t chosen = index.GetInteger(Flatten(at, index.shape()));
    return Resolve(chosen, x.shape()[axis], Negatives::kWrap, at[axis]);
  });
}

Array Take(const Array& x, int64_t dim, const Array& index, Negatives negatives,
           int64_t batch_dims) {
  const auto axis = static_cast<int64_t>(Axis(dim, x.rank()));
  const Dims& lengths = x.shape();
  const Dims batch(lengths.begin(), lengths.begin() + batch_dims);
  const Dims before(lengths.begin() + batch_dims, lengths.begin() + axis);
  const Dims picks(index.shape().begin() + batch_dims, index.shape().end());
  const Dims after(lengths.begin() + axis + 1, lengths.end());
  Dims shape;
  for (const Dims* part : {&batch, &before, &picks, &after}) {
    shape.insert(shape.end(), part->begin(), part->end());
  }
  // With each of the four groups of axes as one.
  const Array table = x.Reshaped({Count(batch), Count(before), lengths[axis], Count(after)});
  const int64_t per_batch = Count(picks);
  const auto to_source = [&](Dims& at) {
    return Resolve(index.GetInteger(at[0] * per_batch + at[2]), lengths[axis], negatives, at[2]);
  };
  return Rearrange(table, {Count(batch), Count(before), per_batch, Count(after)}, to_source)
      .Reshaped(shape);
}

Array Scatter(const Array& x, int64_t dim, const Array& index, const Array& src, Combine combine,
              Negatives negatives) {
  const size_t axis = Axis(dim, x.rank());
  Array result = combine == Combine::kOverwrite ? x : Cast(x, ComputeType(x.dtype()));
  Dims at;
  ForEachIndex(index.shape(), [&](const Dims& place, int64_t position) {
    at = place;
    if (!Resolve(index.GetInteger(position), x.shape()[axis], negatives, at[axis])) return;
    const int64_t target = Flatten(at, x.shape());
    const int64_t source = Flatten(place, src.shape());
    if (combine == Combine::kOverwrite) {
      result.Copy(target, src, source);
    } else {
      const auto apply = combine == Combine::kAdd ? Plus : Times;
      result.Set(target, apply(result.Get(target), Convert(src.Get(source), result.dtype())));
    }
  });
  return Cast(result, x.dtype());
}

Array IndexAdd(const Array& x, int64_t dim, const Array& index, const Array& src,
               const Value& alpha) {
  const aclDataType compute = ComputeType(x.dtype());
  const Array terms = Muls(Cast(src, compute), Convert(alpha, compute));
  return Scatter(x, dim, PerElement(index, dim, src), terms, Combine::kAdd, Negatives::kFault);
}

Array IndexCopy(const Array& x, int64_t dim, const Array& index, const Array& src) {
  return Scatter(x, dim, PerElement(index, dim, src), src, Combine::kOverwrite, Negatives::kFault);
}

Array IndexFill(const Array& x, int64_t dim, const Dims& index, const Value& value) {
  Array list(ACL_INT64, {std::ssize(index)});
  for (int64_t i = 0; i < list.size(); ++i) list.Set(i, index[i]);
  Dims shape = x.shape();
  shape[Axis(dim, x.rank())] = list.size();
  const Array src(x.dtype(), shape, {value});
  return Scatter(x, dim, PerElement(list, dim, src), src, Combine::kOverwrite);
}

Array MaskedScatter(const Array& x, const Array& mask, const Array& src) {
  const Array selected = Expand(mask, x.shape());
  Array result = x;
  int64_t taken = 0;
  for (int64_t i = 0; i < x.size() && taken < src.size(); ++i) {
    if (selected.GetInteger(i) != 0) result.Copy(i, src, taken++);
  }
  return result;
}

}  // namespace ref
