// Each group of rows times its own expert's matrix. Groups whose lengths the host knows are
// ordinary matmuls, and the others one call of the grouped kernel.
#include <algorithm>
#include <numbers>
#include <optional>
#include <vector>

#include "level0/checked.h"
#include "operators/experts/groups.h"
#include "operators/experts/int8.h"
#include "operators/members.h"
#include "operators/products/product.h"

namespace op {
namespace {

using Tensors = List<Tensor>;

enum GroupAxis : int8_t { kUngrouped = -1, kGroupsOfRows = 0, kGroupsOfDepth = 2 };
enum GroupActivation : int8_t { kNoActivation, kReluAfter, kGeluAfter, kSiluAfter = 5 };

struct GroupedCall {
  bool has_one_output() const { return split_item >= 2; }
  // Whether each list about the experts has one member, with an axis for them.
  bool is_stacked() const { return weight.size() == 1 && weight[0].rank() == 3; }
  int64_t experts() const {
    return is_stacked() ? weight[0].length(0) : std::ssize(weight->values);
  }
  bool is_exact() const { return x[0].dtype() == DataType::kInt8; }
  bool is_plain() const {
    return !is_exact() && bias.size() + weight_scale.size() == 0 && activation == kNoActivation;
  }
  Tensor Absent(const char* name) const { return {nullptr, x[0].executor(), name}; }
  Tensor RowScale(size_t member) const {
    if (!row_scale || row_scale->size() == 0) return Absent("rowScale");
    return Unsqueeze((*row_scale)[member], 1).Called(row_scale->name);
  }
  DataType ResultType(const Output& output) const {
    if (is_exact()) return DequantizedType(output, scale.size() > 0 ? scale[0] : Absent("scale"));
    const DataType dtype = output.StoredType(x[0].dtype());
    if (dtype != x[0].dtype()) ExpectType(output, kProductTypes);
    return dtype;
  }
  DataType SumType(const Output& output) const {
    if (is_exact()) return DataType::kInt32;
    return is_plain() ? ResultType(output) : DataType::kFloat32;
  }

  Tensors x, weight, bias, scale, weight_scale, weight_offset;
  std::optional<Tensors> row_scale;
  Named<int64_t> split_item;
  Named<int64_t> activation = {kNoActivation, "activation"};
  List<Output> out;
};

template <typename... Lists>
void RefuseMembers(const char* reason, const Lists&... lists) {
  (Require(lists.size() == 0, lists.name, reason), ...);
}

void ExpectMembers(const auto& list, size_t count) {
  Require(list.size() == count, list.name, " has ", list.size(), " members, but must have ", count);
}

// A number for each column of each expert.
void ExpectColumnTerms(const GroupedCall& call, const Tensors& terms) {
  if (terms.size() == 0) return;
  ExpectMembers(terms, call.weight.size());
  const auto expect = [&](size_t i) {
    const int64_t columns = call.weight[i].length(-1);
    ExpectInput(terms[i], call.is_stacked() ? Shape{call.experts(), columns} : Shape{columns},
                terms[0].dtype());
  };
  ForEachMember(expect, terms);
}

void ExpectGroupedCall(const GroupedCall& call) {
  Require(call.x.size() > 0, "x is an empty list");
  Require(call.weight.size() > 0, "weight is an empty list");
  ExpectWithin(call.split_item, 0, 3);
  if (call.has_one_output()) ExpectMembers(call.out, 1);
  for (size_t i = 0; i < call.x.size(); ++i) {
    ExpectType(call.x[i], {call.x[0].dtype()});
    if (call.has_one_output()) ExpectRank(call.x[i], 2, 2);
  }
  for (size_t i = 0; i < call.weight.size(); ++i) {
    ExpectType(call.weight[i], call.is_exact() ? kInt8Type : DataTypeSet{call.weight[0].dtype()});
    if (!call.is_stacked()) ExpectRank(call.weight[i], 2, 2);
  }
  for (const Tensors* terms : {&call.bias, &call.scale, &call.weight_scale, &call.weight_offset}) {
    ExpectColumnTerms(call, *terms);
  }
  if (!call.is_exact()) {
    RefuseMembers(" is only for an x of int8", call.scale, call.row_scale.value_or(call.scale));
    if (call.bias.size() > 0) ExpectType(call.bias[0], kProductTypes);
  } else if (call.row_scale && call.row_scale->size() > 0) {
    const auto expect = [&](size_t i) {
      ExpectRank(call.x[i], 2, 2);
      ExpectShape((*call.row_scale)[i], {call.x[i].length(0)});
    };
    ForEachMember(expect, call.x, *call.row_scale);
  }
  if (!call.is_exact() && call.weight[0].dtype() == DataType::kInt8) {
    ExpectMembers(call.weight_scale, call.weight.size());
  } else {
    RefuseMembers(" is only for an x of floats and a weight of int8", call.weight_scale,
                  call.weight_offset);
  }
}

Tensor Activated(const Tensor& x, Named<int64_t> activation) {
  if (activation == kNoActivation) return x;
  Require(x.dtype() == DataType::kFloat32, activation.name, " needs a result of floats");
  if (activation == kReluAfter) return Relu(x);
  if (activation == kSiluAfter) return x / (Exp(-x) + 1);
  Require(activation == kGeluAfter, activation.name, " is ", activation.value,
          ", but only 0, 1, 2 and 5 are supported");
  const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / (Exp((x + x * x * x * 0.044715) * (-2 * slope)) + 1);
}

// What follows the sums. `term` gives a list's numbers for them.
Tensor Finished(const GroupedCall& call, const Tensor& sums, const Tensor& row_scale,
                const auto& term, const Output& out) {
  const Tensor bias = term(call.bias);
  if (!call.is_exact()) return Activated(bias == nullptr ? sums : sums + bias, call.activation);
  const Dequantization terms = {term(call.scale), row_scale, bias, call.Absent("offset")};
  return Activated(Dequantized(sums, terms, call.ResultType(out)), call.activation);
}

// The sums of x and an int8 weight, as if that had been offset and scaled first.
Tensor WithWeightScaled(const GroupedCall& call, const Tensor& sums, const Tensor& x,
                        const auto& term) {
  if (call.weight_scale.size() == 0) return sums;
  const Tensor offset = term(call.weight_offset);
  return (offset == nullptr ? sums : sums + Sum(Single(x), -1) * offset) * term(call.weight_scale);
}

// With an axis for the experts.
Tensor Stacked(const GroupedCall& call, const Tensors& list) {
  if (list.size() == 0) return call.Absent(list.name);
  if (call.is_stacked()) return list[0];
  Shape shape = list[0].shape();
  shape.insert(0, call.experts());
  const Tensor stack = Scratch(list[0], shape);
  const auto copy = [&](size_t i) {
    ExpectShape(list[i], list[0].shape());
    Write(Narrow(stack, 0, static_cast<int64_t>(i), 1), list[i]);
  };
  ForEachMember(copy, list);
  return stack.Called(list.name);
}

Tensor OfExpert(const GroupedCall& call, const Tensors& list, int64_t expert) {
  if (list.size() == 0) return call.Absent(list.name);
  if (!call.is_stacked()) return list[static_cast<size_t>(expert)];
  const Shape shape(std::span(list[0].shape()).subspan(1));
  return Reshape(Slice(list[0], 0, expert, 1), shape).Called(list.name);
}

void SetDeviceGroups(const GroupedCall& call, const Groups& groups) {
  const Tensor x = call.x[0];
  const Output out = call.out[0];
  const auto term = [&](const Tensors& list) {
    return groups.ForRows(Stacked(call, list), x.length(0));
  };
  const Tensor sums = groups.Products(x, Stacked(call, call.weight), call.SumType(out));
  const Tensor result =
      Finished(call, WithWeightScaled(call, sums, x, term), call.RowScale(0), term, out);
  Set(out, result.value == sums.value ? sums : groups.Cleared(result), call.ResultType(out));
}

void SetGroupsOfDepth(const GroupedCall& call, const Groups& groups) {
  Require(call.x.size() == 1 && call.weight.size() == 1 && call.has_one_output() &&
              call.is_plain() && !groups.names_experts(),
          "groupAxis 2 takes one x, one weight and one out, all of floats, with no bias or "
          "activation, and groupListForm 0 or 1");
  Set(call.out[0], Lower(l0op::GroupedMatMulAlongDepth, call.x[0], call.weight[0], groups.ends(),
                         call.SumType(call.out[0])));
}

Tensor ProductOfExpert(const GroupedCall& call, const Tensor& x, const Tensor& row_scale,
                       int64_t expert, const Output& out) {
  const auto term = [&](const Tensors& list) { return OfExpert(call, list, expert); };
  const Tensor weight = term(call.weight);
  const Shape shape = MatMulShape(x, weight);
  if (weight.dtype() != DataType::kInt8) {
    return Finished(call, MatrixProduct(x, weight, call.SumType(out)), row_scale, term, out);
  }
  const Shape leading = LeadingLengths(shape, 1);
  const Tensor sums = Lower(l0op::GroupedMatMul, Reshape(x, {NumElements(leading), x.length(-1)}),
                            Unsqueeze(weight, 0), nullptr, nullptr, call.SumType(out));
  return Finished(call, WithWeightScaled(call, Reshape(sums, shape), x, term), row_scale, term,
                  out);
}

// Where each of these matrices would end, if their rows were joined.
std::vector<int64_t> EndsOfRows(const auto& list) {
  std::vector<int64_t> ends(list.size());
  int64_t end = 0;
  for (size_t i = 0; i < ends.size(); ++i) {
    ExpectRank(list[i], 2, 2);
    Require(!__builtin_add_overflow(end, list[i].length(0), &end), list.name,
            " has more rows than int64 holds");
    ends[i] = end;
  }
  return ends;
}

// With one x, `ends` divide it. `device_ends` must agree with them, unless it is null.
void SetHostGroups(const GroupedCall& call, std::span<const int64_t> ends,
                   const Tensor& device_ends) {
  const auto experts = static_cast<size_t>(call.experts());
  const bool divides = call.x.size() == 1 && !ends.empty();
  if (!divides) ExpectMembers(call.x, experts);
  if (!call.has_one_output()) ExpectMembers(call.out, experts);
  if (divides) {
    ExpectRank(call.x[0], 2, 2);
    Require(ends.size() == experts && ends.front() >= 0 && std::ranges::is_sorted(ends) &&
                ends.back() == call.x[0].length(0),
            "groupList has ends ", ListOf{ends}, ", but must divide the ", call.x[0].length(0),
            " rows of x among ", experts, " matrices of weight");
  }
  Tensor is_bad = device_ends;
  if (device_ends != nullptr) {
    ExpectShape(device_ends, {std::ssize(ends)});
    const Tensor known(device_ends.executor()->MakeConstant(ends), device_ends.executor());
    is_bad = Amax(Ne(device_ends, known), 0, false);
  }

  // An output may lie where a later group is read.
  std::vector<Tensor> results;
  for (size_t i = 0; i < experts; ++i) {
    const auto part = [&](const Tensor& rows) {
      if (!divides || rows == nullptr) return rows;
      const int64_t start = i == 0 ? 0 : ends[i - 1];
      return Slice(rows, 0, start, ends[i] - start).Called(rows.name);
    };
    const size_t member = divides ? 0 : i;
    results.push_back(ProductOfExpert(call, part(call.x[member]), part(call.RowScale(member)),
                                      static_cast<int64_t>(i),
                                      call.out[call.has_one_output() ? 0 : i]));
    if (is_bad == nullptr) continue;
    results.back() = Lower(l0op::Checked, results.back(), is_bad,
                           "groupList disagrees with the rows of x or out");
  }
  if (!call.has_one_output()) {
    const auto set = [&](size_t i) { Set(call.out[i], results[i], call.ResultType(call.out[i])); };
    return ForEachMember(set, call.out);
  }
  const int64_t columns = call.weight[0].length(-1);
  const Tensor whole =
      Shaped(call.out[0], {EndsOfRows(call.x).back(), columns}, call.ResultType(call.out[0]));
  for (int64_t start = 0; const Tensor& result : results) {
    Require(result.length(1) == columns, "weight has matrices of ", columns, " and ",
            result.length(1), " columns, but there is one out");
    Write(Narrow(whole, 0, start, result.length(0)), result);
    start += result.length(0);
  }
}

void SetGroupedProducts(const GroupedCall& call, const Tensor& list, Named<int64_t> axis,
                        Named<int64_t> form) {
  ExpectGroupedCall(call);
  Require(axis == kUngrouped || axis == kGroupsOfRows || axis == kGroupsOfDepth, axis.name, " is ",
          axis.value, ", not -1, 0 or 2");
  if (list == nullptr) {
    Require(axis != kGroupsOfDepth, list.name, " is null, but ", axis.name, " is 2");
    return SetHostGroups(call, {}, list);
  }
  Require(axis != kUngrouped, list.name, " must be null, since ", axis.name, " is -1");
  const Groups groups(list, form);
  if (axis == kGroupsOfDepth) return SetGroupsOfDepth(call, groups);
  if (call.x.size() == 1 && call.has_one_output()) return SetDeviceGroups(call, groups);
  Require(!groups.names_experts(), form.name, " is 2, which takes one x and one out");
  SetHostGroups(call, call.x.size() > 1 ? EndsOfRows(call.x) : EndsOfRows(call.out), groups.ends());
}

}  // namespace

// A list that may be left out.
#define OPZ_TERMS(name, dtypes) (InputList, name, dtypes, kNone, Sample("null"))
#define OPZ_GROUPED_FACTORS                                                                     \
  (InputList, x, kTokenTypes, Rank(2, kMaxRank)),                                               \
      (InputList, weight, kTokenTypes, Rank(2, 3), Sample("[4,4,4]")),                          \
      OPZ_TERMS(bias, kBiasTypes), OPZ_TERMS(scale, kScaleTypes), OPZ_TERMS(offset, kAllTypes), \
      OPZ_TERMS(weightScale, kProductTypes), OPZ_TERMS(weightOffset, kProductTypes)
#define OPZ_GROUPED_OPTIONS                                                                 \
  OPZ_TERMS(rowScale, kSingleType),                                                         \
      (OptionalInput, groupList, kGroupListTypes, Sample("ones[4]")),                       \
      OPZ_TERMS(activationInput, kAllTypes), OPZ_TERMS(activationScale, kAllTypes),         \
      OPZ_TERMS(activationOffset, kAllTypes), (Int, splitItem, Default("2"), kKeywordOnly), \
      (Int, groupAxis, Default("0"), kKeywordOnly),                                         \
      (Int, groupListForm, Default("0"), kKeywordOnly),                                     \
      (Int, activation, Default("0"), kKeywordOnly)
#define OPZ_GROUPED_RESULTS                                                                 \
  (OutputList, out, kDequantizedTypes), (OutputList, activationOut, kNone, Sample("null")), \
      (OutputList, scaleOut, kNone, Sample("null"))

OPZ_STATELESS_OPERATOR(aclnnGroupedMatmul, "aclnn_grouped_matmul.h",
                       "aclnnGroupedMatmulV4 for groups of rows whose ends the host has",
                       OPZ_GROUPED_FACTORS, (OptionalIntArray, groupList, Sample("[1,1,3,4]")),
                       (Int, splitItem, Default("2"), kKeywordOnly),
                       (OutputList, out, kDequantizedTypes)) {
  RefuseMembers(" is not supported, and must be null", offset);
  const GroupedCall call = {x,
                            weight,
                            bias,
                            scale,
                            weightScale,
                            weightOffset,
                            std::nullopt,
                            splitItem,
                            {kNoActivation, "activation"},
                            out};
  ExpectGroupedCall(call);
  std::span<const int64_t> ends;
  if (groupList != nullptr) ends = groupList->values;
  Require(ends.empty() || x.size() == 1 || std::ranges::equal(ends, EndsOfRows(x)), "groupList is ",
          ListOf{ends}, ", which disagrees with the rows of x");
  SetHostGroups(call, ends, call.Absent("groupList"));
}

OPZ_STATELESS_OPERATOR(
    aclnnGroupedMatmulV4, "aclnn_grouped_matmul_v4.h",
    "x[i] @ weight[i] + bias[i] for each group, into one out if splitItem is 2 or 3. groupList "
    "divides the rows of a single x, or with groupAxis 2 the summed axis; groupListForm is 0 for "
    "ends, 1 for lengths and 2 for pairs of an expert and a length. Later rows get zeros. An int8 "
    "x is as in aclnnQuantMatmulV5, and otherwise an int8 weight stands for (weight + "
    "weightOffset) * weightScale. activation is 1 for relu, 2 for tanh gelu and 5 for silu. "
    "offset, scaleOut and the activation's tensors are refused",
    OPZ_GROUPED_FACTORS, OPZ_GROUPED_OPTIONS, OPZ_GROUPED_RESULTS) {
  RefuseMembers(" is not supported, and must be null", offset, activationInput, activationScale,
                activationOffset, activationOut, scaleOut);
  SetGroupedProducts(
      {x, weight, bias, scale, weightScale, weightOffset, rowScale, splitItem, activation, out},
      groupList, groupAxis, groupListForm);
}

OPZ_STATELESS_OPERATOR(aclnnGroupedMatmulV5, "aclnn_grouped_matmul_v5.h",
                       "aclnnGroupedMatmulV4, with a tuning hint that changes nothing",
                       OPZ_GROUPED_FACTORS, OPZ_GROUPED_OPTIONS,
                       (OptionalIntArray, tuning, kKeywordOnly), OPZ_GROUPED_RESULTS) {
  RefuseMembers(" is not supported, and must be null", offset, activationInput, activationScale,
                activationOffset, activationOut, scaleOut);
  SetGroupedProducts(
      {x, weight, bias, scale, weightScale, weightOffset, rowScale, splitItem, activation, out},
      groupList, groupAxis, groupListForm);
}

#undef OPZ_GROUPED_RESULTS
#undef OPZ_GROUPED_OPTIONS
#undef OPZ_GROUPED_FACTORS
#undef OPZ_TERMS

}  // namespace op
