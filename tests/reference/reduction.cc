#include "tests/reference/reduction.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/reference/elementwise.h"

namespace ref {
namespace {

Real RelativeSumError(int64_t terms, aclDataType dtype) {
  return (8 + std::log2(static_cast<double>(terms + 1))) * Epsilon(ComputeType(dtype));
}

// A running sum, with what is needed to bound the error of any sensible way to compute it.
class Total {
 public:
  explicit Total(aclDataType dtype) : dtype_(dtype), integer_(Convert(0, dtype)) {}

  void Add(const Value& term) {
    if (KindOf(dtype_) < Kind::kFloat) {
      integer_ = Plus(integer_, term);
      return;
    }
    ++terms_;
    real_ += term.real;
    imag_ += term.imag;
    magnitude_ += std::abs(term.real) + std::abs(term.imag);
    whole_ = whole_ && term.real == std::rint(term.real) && term.imag == std::rint(term.imag);
  }

  void StoreSum(Array& result, int64_t position) const {
    if (KindOf(dtype_) < Kind::kFloat) {
      result.Set(position, integer_);
    } else {
      result.SetApproximately(position, real_, imag_, Error());
    }
  }

  void StoreMean(Array& result, int64_t position) const {
    const auto count = static_cast<Real>(terms_);
    const Real division = (std::abs(real_) + std::abs(imag_)) * Epsilon(ComputeType(dtype_));
    result.SetApproximately(position, real_ / count, imag_ / count, (Error() + division) / count);
  }

 private:
  Real Error() const {
    const bool exact = whole_ && magnitude_ * Epsilon(ComputeType(dtype_)) <= 2;
    return exact ? 0 : magnitude_ * RelativeSumError(terms_, dtype_);
  }

  aclDataType dtype_;
  Value integer_;
  int64_t terms_ = 0;
  Real real_ = 0;
  Real imag_ = 0;
  Real magnitude_ = 0;
  bool whole_ = true;
};

bool IsReduced(size_t axis, const Dims& dims, size_t rank) {
  return dims.empty() ||
         std::ranges::any_of(dims, [&](int64_t dim) { return Axis(dim, rank) == axis; });
}

Dims ReducedShape(const Array& x, const Dims& dims, bool keep_dims) {
  Dims shape;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!IsReduced(axis, dims, x.rank())) {
      shape.push_back(x.shape()[axis]);
    } else if (keep_dims) {
      shape.push_back(1);
    }
  }
  return shape;
}

// Visits each element of `x` with the position of the result that it goes into.
void ForEachTerm(const Array& x, const Dims& dims,
                 const std::function<void(const Value& term, int64_t target)>& visit) {
  const Dims kept = ReducedShape(x, dims, true);
  Dims target(x.rank());
  ForEachIndex(x.shape(), [&](const Dims& index, int64_t position) {
    for (size_t axis = 0; axis < x.rank(); ++axis) target[axis] = index[axis] % kept[axis];
    visit(x.Get(position), Flatten(target, kept));
  });
}

Array Summarize(const Array& x, const Dims& dims, bool keep_dims,
                void (Total::*store)(Array&, int64_t) const) {
  Array result(x.dtype(), ReducedShape(x, dims, keep_dims));
  std::vector<Total> totals(result.size(), Total(x.dtype()));
  ForEachTerm(x, dims, [&](const Value& term, int64_t target) { totals[target].Add(term); });
  for (int64_t i = 0; i < result.size(); ++i) (totals[i].*store)(result, i);
  return result;
}

Array Extreme(const Array& x, const Dims& dims, bool keep_dims,
              Value (*pick)(const Value&, const Value&)) {
  Array result(x.dtype(), ReducedShape(x, dims, keep_dims));
  std::vector<bool> started(result.size());
  ForEachTerm(x, dims, [&](const Value& term, int64_t target) {
    result.Set(target, started[target] ? pick(result.Get(target), term) : term);
    started[target] = true;
  });
  return result;
}

Array Normalize(const Array& x, int64_t dim, bool logarithm) {
  Array result(x.dtype(), x.shape());
  const Real epsilon = Epsilon(ComputeType(x.dtype()));
  // An exponential may flush a subnormal result to zero.
  const Real underflow = x.dtype() == ACL_DOUBLE ? std::numeric_limits<double>::min()
                                                 : std::numeric_limits<float>::min();
  ForEachLine(x.shape(), dim, [&](const Dims& line) {
    Value largest(x.dtype(), -kInf);
    for (const int64_t i : line) largest = Larger(largest, x.Get(i));
    Real sum = 0;
    for (const int64_t i : line) sum += std::exp(x.Get(i).real - largest.real);
    for (const int64_t i : line) {
      const Real shifted = x.Get(i).real - largest.real;
      const Real log_result = shifted - std::log(sum);
      const Real distance = std::isfinite(log_result) ? std::abs(log_result) : 0;
      const Real error = RelativeSumError(std::ssize(line), x.dtype()) + 2 * distance * epsilon;
      if (logarithm) {
        result.SetApproximately(i, log_result, 0, error);
      } else {
        const Real share = std::exp(shifted) / sum;
        result.SetApproximately(i, share, 0, share == 0 ? 0 : share * error + underflow);
      }
    }
  });
  return result;
}

}  // namespace

Array Sum(const Array& x, const Dims& dims, bool keep_dims) {
  return Summarize(x, dims, keep_dims, &Total::StoreSum);
}

Array Mean(const Array& x, const Dims& dims, bool keep_dims) {
  return Summarize(x, dims, keep_dims, &Total::StoreMean);
}

Array Cumsum(const Array& x, int64_t dim) {
  Array result(x.dtype(), x.shape());
  ForEachLine(x.shape(), dim, [&](const Dims& line) {
    Total total(x.dtype());
    for (const int64_t i : line) {
      total.Add(x.Get(i));
      total.StoreSum(result, i);
    }
  });
  return result;
}

Array Dot(const Array& x, const Array& y) {
  const aclDataType compute = ComputeType(x.dtype());
  const Array products = Mul(Cast(x, compute), Cast(y, compute));
  Total total(x.dtype());
  for (int64_t i = 0; i < products.size(); ++i) total.Add(products.Get(i));
  Array result(x.dtype(), {});
  total.StoreSum(result, 0);
  return result;
}

Array Amax(const Array& x, const Dims& dims, bool keep_dims) {
  return Extreme(x, dims, keep_dims, Larger);
}

Array Amin(const Array& x, const Dims& dims, bool keep_dims) {
  return Extreme(x, dims, keep_dims, Smaller);
}

Array ArgMax(const Array& x, int64_t dim, bool keep_dims) {
  Array result(ACL_INT64, ReducedShape(x, {dim}, keep_dims));
  int64_t position = 0;
  ForEachLine(x.shape(), dim, [&](const Dims& line) {
    int64_t best = 0;
    for (int64_t i = 1; i < std::ssize(line) && !std::isnan(x.Get(line[best]).real); ++i) {
      const Real candidate = x.Get(line[i]).real;
      if (std::isnan(candidate) || candidate > x.Get(line[best]).real) best = i;
    }
    result.Set(position++, best);
  });
  return result;
}

Array Softmax(const Array& x, int64_t dim) { return Normalize(x, dim, false); }

Array LogSoftmax(const Array& x, int64_t dim) { return Normalize(x, dim, true); }

}  // namespace ref
