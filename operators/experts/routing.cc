// Sending tokens to experts and back. A choice is one of a token's k experts, and choices are
// numbered token after token.
#include "level0/checked.h"
#include "level0/search.h"
#include "level0/sort.h"
#include "operators/experts/int8.h"
#include "operators/indexing/pieces.h"

namespace op {
namespace {

constexpr int64_t kMostExperts = 1 << 20;

// The choices in order of their experts, stably.
struct SortedChoices {
  Tensor experts;
  Tensor choices;
};

SortedChoices SortChoices(const Tensor& experts) {
  ExpectIndexType({DataType::kInt32, experts.name}, experts.num_elements());
  const auto [sorted, order] = Lower(l0op::Sort, AsList(experts), 0, false, true, DataType::kInt64);
  return {sorted, order};
}

// Where each choice has gone.
Tensor PlacesOf(const SortedChoices& sorted) {
  const Tensor& choices = sorted.choices;
  return Lower(l0op::ScatterSlices, Full(choices, choices.shape(), 0, DataType::kInt64), 0, choices,
               Iota(choices, choices.length(0)), ScatterCombine::kAssign, false);
}

Tensor Quotient(const Tensor& dividend, int64_t divisor) {
  const auto divide = [](const Expr& a, const Param& b) { return a / b; };
  return Map("Quotient", divide, dividend, divisor);
}

// Slices of `x`, but zeros wherever `is_taken` is false.
Tensor TakeWhere(const Tensor& is_taken, const Tensor& x, const Tensor& index) {
  const Shape shape = TakenShape(x.shape(), 0, index);
  const Tensor mask = x.rank() > 1 ? Unsqueeze(is_taken, is_taken.rank()) : is_taken;
  if (x.length(0) == 0) {
    return Lower(l0op::Checked, Full(x, shape, 0, x.dtype()), mask, "an index is out of range");
  }
  return Where(mask, Take(x, 0, Where(is_taken, index, 0), false), 0);
}

void ExpectTokensOf(const Tensor& experts, const Tensor& x) {
  Require(experts.length(0) == x.length(0), experts.name, " has ", experts.length(0), " rows, but ",
          x.name, " has ", x.length(0));
}

void RefusePaddedMode(Named<bool> padded) { Require(!padded, padded.name, " is not supported"); }

// A place past the permuted rows is that of a choice that was dropped, if there is such a choice.
Tensor IsDropped(const Tensor& places, int64_t rows) {
  return Both(places >= rows, places < places.num_elements());
}

// [tokens, k, columns], in float32.
Tensor Unpermuted(const Tensor& permuted, const Tensor& places, const Shape& tokens_by_k) {
  const Tensor index = Reshape(places, tokens_by_k);
  const int64_t rows = permuted.length(0);
  if (rows >= places.num_elements()) return Single(Take(permuted, 0, index, false));
  return Single(TakeWhere(Eq(IsDropped(index, rows), 0), permuted, index));
}

Shape TokensByK(const Tensor& places, const Tensor& probs) {
  if (probs == nullptr) return {places.length(0), 1};
  Require(probs.num_elements() == places.length(0), probs.name, " has shape ", probs.shape(),
          ", but ", places.name, " has ", places.length(0), " elements");
  return probs.shape();
}

// The choices among `count` experts from `first` on. Any other comes last, as expert `count`.
class Routes {
 public:
  // The rows that the experts get.
  struct Rows {
    Tensor is_filled;
    Tensor tokens;
    Tensor experts;
  };

  Routes(const Tensor& experts, int64_t first, int64_t count)
      : first_(first),
        count_(count),
        k_(experts.length(1)),
        experts_(Renumbered(Cast(AsList(experts), DataType::kInt64)).Called(experts.name)),
        sorted_(SortChoices(experts_)) {}

  Tensor Starts() const { return Bounds(false); }
  Tensor Ends() const { return Bounds(true); }
  Tensor Counts() const { return Ends() - Starts(); }

  // The number and count of each expert that has any rows, and then zeros.
  Tensor CountedExperts(int64_t length) const {
    const Tensor counts = Counts();
    const Tensor order = SortChoices(Cast(Eq(counts, 0), DataType::kInt64)).choices;
    const Tensor listed = Unsqueeze(Take(counts, 0, order, false), 1);
    const Tensor pairs = Where(Eq(Iota(counts, 2, 1, 2), 0), Unsqueeze(order, 1) + first_, listed);
    return Lengthened(Where(listed > 0, pairs, 0), 0, length);
  }

  // `most` limits them, if it is positive.
  Rows DenseRows(int64_t most) const {
    const int64_t rows = most > 0 ? std::min(most, experts_.length(0)) : experts_.length(0);
    const Tensor experts = Slice(sorted_.experts, 0, 0, rows);
    return {experts < count_, Quotient(Slice(sorted_.choices, 0, 0, rows), k_), experts};
  }
  Tensor DensePlaces() const { return Where(experts_ < count_, PlacesOf(sorted_), -1); }
  Tensor DenseChoices() const { return Where(sorted_.experts < count_, sorted_.choices, -1); }

  Rows PaddedRows(int64_t capacity) const {
    const Tensor places = Unsqueeze(Starts(), 1) + Iota(experts_, capacity, 1, 2);
    const Tensor is_filled = AsList(places < Unsqueeze(Ends(), 1));
    return {is_filled, Quotient(TakeWhere(is_filled, sorted_.choices, AsList(places)), k_),
            Quotient(Iota(experts_, count_ * capacity), capacity)};
  }
  Tensor PaddedPlaces(int64_t capacity) const {
    const Tensor is_routed = experts_ < count_;
    const Tensor turn = PlacesOf(sorted_) - TakeWhere(is_routed, Starts(), experts_);
    return Where(Both(is_routed, turn < capacity), experts_ * capacity + turn, -1);
  }

 private:
  Tensor Renumbered(const Tensor& experts) const {
    return Where(Both(experts >= first_, experts < first_ + count_), experts - first_, count_);
  }
  Tensor Bounds(bool right) const {
    return Lower(l0op::SearchSorted, sorted_.experts, Iota(experts_, count_), right);
  }

  int64_t first_;
  int64_t count_;
  int64_t k_;
  Tensor experts_;
  SortedChoices sorted_;
};

enum RoutingQuantization : int8_t { kRoutedAsIs = -1, kRoutedStatic, kRoutedDynamic };

// The routed rows, and their scales if they have any.
QuantizedRows RoutedValues(const Tensor& x, const Routes::Rows& rows, const Tensor& scale,
                           const Tensor& offset, Named<int64_t> mode, int64_t experts) {
  ExpectWithin(mode, kRoutedAsIs, kRoutedDynamic);
  const Tensor values = TakeWhere(rows.is_filled, x, rows.tokens);
  const Tensor none(nullptr, x.executor());
  if (mode != kRoutedAsIs) ExpectType(x, kProductTypes);
  if (mode == kRoutedStatic) {
    for (const Tensor& term : {scale, offset}) {
      Require(term != nullptr, term.name, " is null, but ", mode.name, " is 0");
      ExpectShape(term, {1});
    }
    const Tensor codes = kInt8Levels.Nearest(Single(values) * scale + offset);
    return {Where(Unsqueeze(rows.is_filled, 1), codes, 0), none};
  }
  Require(offset == nullptr, offset.name, " must be null unless ", mode.name, " is 0");
  if (mode == kRoutedAsIs) {
    ExpectShape(scale, {x.length(0)});
    return {values, scale == nullptr ? none : TakeWhere(rows.is_filled, scale, rows.tokens)};
  }
  if (scale == nullptr) return QuantizeRows(Single(values));
  if (scale.shape() == Shape{1, x.length(1)}) return QuantizeRows(Single(values) * scale);
  ExpectShape(scale, {experts, x.length(1)});
  return QuantizeRows(Single(values) * TakeWhere(rows.is_filled, scale, rows.experts));
}

}  // namespace

OPZ_STATELESS_OPERATOR(
    (aclnnMoeGatingTopKSoftmax, Python("moe_gating_topk_softmax")),
    "aclnn_moe_gating_top_k_softmax.h",
    "The k largest of softmax(x, -1), stably, and their experts. A row that has finished gets "
    "the number of experts instead. rowsOut numbers the results column after column",
    (Input, x, kProductTypes, Rank(2, 3)), (OptionalInput, finished, kBoolType, Sample("[4]")),
    (Int, k, Default("1")), (Output, out, kSameType), (Output, expertsOut, kIndexTypes),
    (Output, rowsOut, kIndexTypes)) {
  const Shape leading = LeadingLengths(x.shape(), 1);
  ExpectShape(finished, leading);
  ExpectWithin(k, 0, x.length(-1));
  ExpectIndexType({DataType::kInt32, x.name}, std::max(x.length(-1), NumElements(leading) * k));
  const Tensor powers = Exp(Single(x) - Amax(Single(x), -1));
  const Tensor weights = Cast(powers / Sum(powers, -1), x.dtype());
  auto [best, experts] = Lower(l0op::TopK, weights, k, -1, true, DataType::kInt32);
  if (finished != nullptr)
    experts = Where(Unsqueeze(finished, x.rank() - 1), x.length(-1), experts);
  const int64_t rows = NumElements(leading);
  const Tensor numbers = Iota(x, k, 1, 2) * rows + Iota(x, rows, 0, 2);
  Set(out, best);
  Set(expertsOut, experts);
  Set(rowsOut, Reshape(numbers, best.shape()), DataType::kInt32);
}

OPZ_STATELESS_OPERATOR(
    aclnnMoeInitRoutingV2, "aclnn_moe_init_routing_v2.h",
    "aclnnMoeInitRoutingV3 for all experts, with nothing padded or quantised. countMode is 1 for "
    "running counts and 2 for counts. padMode and beforeCapacity are refused, and "
    "only they would use capacity and uncappedOut",
    (Input, x, kTokenTypes, Rank(2)), (Input, experts, kIndexTypes, Rank(2)),
    (Int, mostRows, Default("0"), kKeywordOnly), (Int, capacity, Default("0"), kKeywordOnly),
    (Int, expertCount, Sample("4")), (Int, padMode, Default("0"), kKeywordOnly),
    (Int, countMode, Default("1"), kKeywordOnly), (Bool, beforeCapacity, Sample("0")),
    (Output, out, kSameType), (Output, placesOut, kIndexTypes), (Output, countsOut, kIndexTypes),
    (OptionalOutput, uncappedOut, Sample("null"))) {
  ExpectTokensOf(experts, x);
  ExpectWithin(mostRows, -1, INT64_MAX);
  ExpectWithin(expertCount, 1, kMostExperts);
  ExpectWithin(countMode, 1, 2);
  Require(padMode == 0, "padMode is ", padMode.value, ", which is not supported");
  Require(!beforeCapacity, "beforeCapacity is not supported");
  const Routes routes(experts, 0, expertCount);
  const Routes::Rows rows = routes.DenseRows(mostRows);
  Set(out, TakeWhere(rows.is_filled, x, rows.tokens));
  Set(placesOut, routes.DensePlaces(), DataType::kInt32);
  Set(countsOut, countMode == 1 ? routes.Ends() : routes.Counts());
}

OPZ_STATELESS_OPERATOR(
    aclnnMoeInitRoutingV3, "aclnn_moe_init_routing_v3.h",
    "A row of x for each of its experts that is in expertRange, in order of experts, and then "
    "zeros; padMode 1 gives each expert capacity rows. placesOut has each choice's row, or with "
    "placeMode 1 each row's choice, or -1. countMode is 0 for running counts, 1 for counts and 2 "
    "for pairs of an expert and its count. quantMode is -1 for none, 0 for int8 of x * scale + "
    "offset, and 1 for int8 of x * scale with a scale for each row",
    (Input, x, kTokenTypes, Rank(2)), (Input, experts, kIndexTypes, Rank(2)),
    (OptionalInput, scale, kSingleType, Sample("[4]"), kKeywordOnly),
    (OptionalInput, offset, kSingleType, kKeywordOnly), (Int, mostRows, Default("0"), kKeywordOnly),
    (Int, capacity, Default("0"), kKeywordOnly), (Int, expertCount, Sample("4")),
    (Int, padMode, Default("0"), kKeywordOnly), (Int, countMode, Default("0"), kKeywordOnly),
    (Bool, wantCounts), (Int, quantMode, Default("-1"), kKeywordOnly),
    (OptionalIntArray, expertRange, kKeywordOnly), (Int, placeMode, Default("0"), kKeywordOnly),
    (Output, out, kSameType), (Output, placesOut, kIndexTypes),
    (OptionalOutput, countsOut, kIndexTypes), (OptionalOutput, scalesOut, kSameType)) {
  ExpectTokensOf(experts, x);
  ExpectWithin(mostRows, -1, INT64_MAX);
  const bool has_range = expertRange != nullptr && !expertRange->values.empty();
  // torch_npu's default of -1 will do where only the range matters.
  const bool is_open = expertCount == -1 && has_range && padMode == 0 && countMode != 2;
  if (!is_open) ExpectWithin(expertCount, 1, kMostExperts);
  ExpectWithin(padMode, 0, 1);
  ExpectWithin(countMode, 0, 2);
  ExpectWithin(placeMode, 0, 1);
  Require(!wantCounts || countsOut != nullptr, "countsOut is null, but wanted");
  int64_t first = 0;
  int64_t end = is_open ? kMostExperts : expertCount.value;
  if (has_range) {
    const auto& range = expertRange->values;
    Require(range.size() == 2 && range[0] >= 0 && range[0] < range[1] && range[1] <= end,
            "expertRange is ", ListOf{range}, ", but must be a start and a later end within ", end,
            " experts");
    first = range[0];
    end = range[1];
  }
  const bool pads = padMode == 1;
  if (pads) {
    ExpectWithin(capacity, 1, INT32_MAX / expertCount);
    Require(end - first == expertCount && placeMode == 0 && (!wantCounts || countMode == 1),
            "padMode 1 needs every expert in expertRange, placeMode 0 and countMode 1");
  }

  const Routes routes(experts, first, end - first);
  const Routes::Rows rows = pads ? routes.PaddedRows(capacity) : routes.DenseRows(mostRows);
  const auto [values, scales] = RoutedValues(x, rows, scale, offset, quantMode, end - first);
  Set(out, pads ? Reshape(values, {expertCount, capacity, x.length(1)}) : values);
  if (pads) {
    Set(placesOut, routes.PaddedPlaces(capacity), DataType::kInt32);
  } else {
    Set(placesOut, placeMode == 0 ? routes.DensePlaces() : routes.DenseChoices(), DataType::kInt32);
  }
  if (wantCounts && countMode == 2) {
    Set(countsOut, routes.CountedExperts(expertCount));
  } else if (wantCounts) {
    Set(countsOut, countMode == 0 ? routes.Ends() : routes.Counts());
  }
  if (scales != nullptr) Set(scalesOut, AsList(scales));
}

OPZ_STATELESS_OPERATOR(aclnnMoeTokenPermute, "aclnn_moe_token_permute.h",
                       "A row of x for each of its experts, in order of experts and cut to `rows`; "
                       "and where each choice went. padded is refused",
                       (Input, x, kTokenTypes, Rank(2)), (Input, experts, kIndexTypes, Rank(1, 2)),
                       (Int, rows, Sample("16")), (Bool, padded, Sample("0")),
                       (Output, out, kSameType), (Output, placesOut, kIndexTypes)) {
  RefusePaddedMode(padded);
  ExpectTokensOf(experts, x);
  ExpectWithin(rows, 0, experts.num_elements());
  const SortedChoices sorted = SortChoices(experts);
  const int64_t k = experts.rank() == 1 ? 1 : experts.length(1);
  Set(out, Take(x, 0, Quotient(Slice(sorted.choices, 0, 0, rows), k), false));
  Set(placesOut, PlacesOf(sorted), DataType::kInt32);
}

OPZ_STATELESS_OPERATOR(aclnnMoeTokenPermuteGrad, "aclnn_moe_token_permute_grad.h",
                       "The sum of each token's k rows of grad, which is aclnnMoeTokenPermute's "
                       "gradient. padded is refused",
                       (Input, grad, kProductTypes, Rank(2)),
                       (Input, places, kIndexTypes, Rank(1, 2)), (Int, k),
                       (Bool, padded, Sample("0")), (Output, out, kProductTypes)) {
  RefusePaddedMode(padded);
  const int64_t choices = places.num_elements();
  Require(k > 0 && choices % k == 0, "k is ", k.value, ", but places has ", choices, " elements");
  Set(out, Sum(Unpermuted(grad, places, {choices / k, k}), 1, false), grad.dtype());
}

OPZ_STATELESS_OPERATOR(
    aclnnMoeTokenUnpermute, "aclnn_moe_token_unpermute.h",
    "permuted[places], or with probs each token's sum of k such rows times its probs. A choice "
    "that aclnnMoeTokenPermute cut gives zeros. padded is refused, and only it would read shape",
    (Input, permuted, kProductTypes, Rank(2)), (Input, places, kIndexTypes, Rank(1)),
    (OptionalInput, probs, kProductTypes, Rank(2), Sample("[2,2]")), (Bool, padded, Sample("0")),
    (OptionalIntArray, shape), (Output, out, kSameType)) {
  RefusePaddedMode(padded);
  const Tensor rows = Unpermuted(permuted, places, TokensByK(places, probs));
  Set(out, Sum(probs == nullptr ? rows : rows * Unsqueeze(probs, 2), 1, false), permuted.dtype());
}

OPZ_STATELESS_OPERATOR(
    aclnnMoeTokenUnpermuteGrad, "aclnn_moe_token_unpermute_grad.h",
    "aclnnMoeTokenUnpermute's gradients, for permuted and for probs. Without probs, permuted may "
    "be null and gradProbsOut is left alone",
    (OptionalInput, permuted, kProductTypes, Rank(2), Sample("[4,4]")),
    (Input, grad, kProductTypes, Rank(2), Sample("[2,4]")), (Input, places, kIndexTypes, Rank(1)),
    (OptionalInput, probs, kProductTypes, Rank(2), Sample("[2,2]")), (Bool, padded, Sample("0")),
    (OptionalIntArray, shape), (Output, out, kProductTypes),
    (OptionalOutput, gradProbsOut, kProductTypes)) {
  RefusePaddedMode(padded);
  const Shape tokens_by_k = TokensByK(places, probs);
  const int64_t choices = places.length(0);
  const int64_t columns = grad.length(1);
  ExpectShape(grad, {tokens_by_k[0], columns});
  Require(permuted != nullptr || probs == nullptr, "permuted is null, but probs is not");
  // Where choices were cut and permuted is null, only out can say how many rows there were.
  const Tensor& sized = permuted != nullptr ? permuted : static_cast<const Tensor&>(out);
  const int64_t rows = sized.rank() == 2 ? sized.length(0) : choices;
  ExpectShape(permuted, {rows, columns});

  const Tensor each = Unsqueeze(Single(grad), 1);
  const Tensor terms =
      Cast(probs == nullptr ? each : each * Unsqueeze(probs, 2), out.StoredType(grad.dtype()));
  // Choices that were cut go to a spare row.
  const bool has_spare = rows < choices;
  const Tensor index = has_spare ? Where(IsDropped(places, rows), rows, places) : places;
  const Tensor sums =
      SummedInto(rows + (has_spare ? 1 : 0), 0, index, Reshape(terms, {choices, columns}));
  if (probs != nullptr) {
    Set(gradProbsOut, Sum(each * Unpermuted(permuted, places, tokens_by_k), 2, false),
        probs.dtype());
  }
  Set(out, Slice(sums, 0, 0, rows));
}

}  // namespace op
