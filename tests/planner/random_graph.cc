#include "tests/planner/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "aclnn_kernels/assign.h"
#include "aclnn_kernels/cast.h"
#include "aclnn_kernels/rearrange.h"
#include "aclnn_kernels/reshape.h"
#include "aclnn_kernels/transpose.h"
#include "aclnn_kernels/view.h"
#include "level0/add.h"
#include "level0/broadcast_to.h"
#include "level0/cumsum.h"
#include "level0/gather_v2.h"
#include "level0/inplace_index_add.h"
#include "level0/mul.h"
#include "level0/padv3.h"
#include "level0/reduce_extremes.h"
#include "level0/reduce_sum_op.h"
#include "level0/sort.h"
#include "tests/reference/reference.h"

namespace harness {
namespace {

using absl::StrCat;
using ref::Array;
using ref::Dims;
using ref::ToString;

constexpr int64_t kStorageCount = 2;
constexpr int kMaxCalls = 12;

// Costly enough for the host to make a table of it, and yet exactly rounded.
const op::Elementwise kRoots("Roots", [](const op::Expr& x) {
  return op::Sqrt(op::Sqrt(op::Sqrt(op::Sqrt(op::Abs(x)))));
});

Array Roots(Array values) {
  for (int64_t i = 0; i < values.size(); ++i) {
    float root = std::abs(static_cast<float>(values.Get(i).real));
    for (int step = 0; step < 4; ++step) root = std::sqrt(root);
    values.Set(i, root);
  }
  return values;
}

Array Scrambled(aclDataType dtype, int64_t size) {
  Array values(dtype, {size});
  for (int64_t i = 0; i < size; ++i) {
    const int64_t number = i * 7919 % 1009 - 500;
    if (ref::KindOf(dtype) == ref::Kind::kFloat) {
      values.Set(i, static_cast<double>(number) / 4);
    } else {
      values.Set(i, dtype == ACL_BOOL ? number & 1 : number);
    }
  }
  return values;
}

// Whether float32 holds every partial sum. A sum of negative zeros may have either sign.
bool SumsExactly(const Array& values) {
  ref::Real sixteenths = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const ref::Real term = values.Get(i).real * 16;
    if (term != std::rint(term) || (term == 0 && std::signbit(term))) return false;
    sixteenths += std::abs(term);
  }
  return sixteenths <= 1 << 24;
}

}  // namespace

Array RandomGraph::Model::Read() const {
  Array values(dtype(), shape());
  for (int64_t i = 0; i < values.size(); ++i) values.Copy(i, *storage, positions.GetInteger(i));
  return values;
}

void RandomGraph::Model::Write(const Array& values) const {
  for (int64_t i = 0; i < values.size(); ++i) storage->Copy(positions.GetInteger(i), values, i);
}

RandomGraph::RandomGraph(Seed seed, std::set<size_t> dropped)
    : random_(seed.number), dropped_(std::move(dropped)) {
  const Dims shape = PickShape(seed.elements);
  max_elements_ = std::max<int64_t>(200, ref::Count(shape) * 5 / 4);
  storage_size_ = 2 * max_elements_ + 601;
  // Half the time both storages have one dtype, so that there are chains without casts too.
  const aclDataType first = PickType();
  for (const aclDataType dtype : {first, Between(0, 1) == 0 ? first : PickType()}) {
    const auto contents = std::make_shared<Array>(Scrambled(dtype, storage_size_));
    inputs_.push_back({In(*contents, Between(0, 1) == 0 ? kDense : kShifted), contents});
  }
  AddView(shape);
  for (uint64_t call = 0; call <= seed.number % kMaxCalls; ++call) AddCall();
  for (int64_t outputs = Between(1, 3); outputs > 0; --outputs) {
    const size_t x = Pick();
    AddAssignment(x, AddView(Dims(models_[x].shape())));
  }
}

RandomGraph RandomGraph::Shortest(Seed seed, const std::function<bool(const RandomGraph&)>& fails) {
  RandomGraph best(seed);
  for (bool shrank = true; shrank;) {
    shrank = false;
    for (size_t number = best.nodes_.size(); number-- > 0;) {
      if (number >= best.nodes_.size() || best.nodes_[number].operands.empty()) continue;
      std::set<size_t> dropped = best.dropped_;
      dropped.insert(number);
      RandomGraph shorter(seed, std::move(dropped));
      if (!fails(shorter)) continue;
      best = std::move(shorter);
      shrank = true;
    }
  }
  return best;
}

Arguments RandomGraph::arguments() const {
  Arguments arguments;
  for (const auto& [tensor, contents] : inputs_) {
    arguments.emplace_back(contents ? tensor.Becomes(*contents) : tensor);
  }
  return arguments;
}

Body RandomGraph::body() const {
  return [this](Operands operands, aclOpExecutor* e) {
    Tensors t;
    for (const Node& node : nodes_) t.push_back(node.emit(operands, t, e));
    return t.back();
  };
}

std::string RandomGraph::Listing() const {
  std::set<size_t> shown;
  for (size_t number = 0; number < nodes_.size(); ++number) {
    const std::vector<size_t>& operands = nodes_[number].operands;
    if (!operands.empty()) shown.insert(number);
    shown.insert(operands.begin(), operands.end());
  }
  std::string listing;
  for (const size_t number : shown) {
    const Node& node = nodes_[number];
    absl::StrAppend(&listing, "t", number, " = ", node.text, node.operands.empty() ? "" : " of t",
                    absl::StrJoin(node.operands, ", t"), ": ");
    absl::StrAppend(&listing, ref::NameOf(models_[number].dtype()),
                    ToString(models_[number].shape()), "\n");
  }
  return listing;
}

int64_t RandomGraph::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}

Dims RandomGraph::Shuffled(size_t count) {
  Dims order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random_);
  return order;
}

size_t RandomGraph::Pick() {
  const int64_t last = std::ssize(models_) - 1;
  return Between(Between(0, 2) == 0 ? 0 : std::max<int64_t>(last - 1, 0), last);
}

size_t RandomGraph::PickShaped(const Dims& shape) {
  for (const int64_t candidate : Shuffled(models_.size())) {
    if (models_[candidate].shape() == shape && Between(0, 2) != 0) return candidate;
  }
  return AddView(shape);
}

aclDataType RandomGraph::PickType() {
  // The floats have the most paths of their own.
  return Between(0, 1) == 0 ? ref::kFloatTypes[Between(0, std::ssize(ref::kFloatTypes) - 1)]
                            : ref::kRealTypes[Between(0, std::ssize(ref::kRealTypes) - 1)];
}

Dims RandomGraph::PickShape(int64_t elements) {
  Dims shape(elements == 0 ? Between(0, 3) : Between(1, 3));
  for (int64_t& length : shape) length = Between(1, 4);
  while (!shape.empty() && ref::Count(shape) < elements) {
    int64_t& length = shape[Between(0, std::ssize(shape) - 1)];
    length += Between(1, length / 4 + 1);
  }
  return shape;
}

size_t RandomGraph::AddInput(const std::string& text, Model model, Input input) {
  const size_t argument = inputs_.size();
  inputs_.push_back(std::move(input));
  models_.push_back(std::move(model));
  nodes_.push_back({text, {}, [=](Operands operands, auto&, auto) { return operands[argument]; }});
  return nodes_.size() - 1;
}

size_t RandomGraph::AddView(const Dims& shape) {
  for (const auto& [number, view] : views_) {
    if (models_[number].shape() != shape || Between(0, 1) == 0) continue;
    return AddInput(std::string(nodes_[number].text), models_[number], {view});
  }
  const int64_t storage = Between(0, kStorageCount - 1);
  Dims strides(shape.size());
  int64_t span = Between(0, 3) == 0 ? 2 : 1;
  int64_t offset =
      Between(0, 1) == 0 ? Between(0, 8) : Between(0, storage_size_ - 2 * max_elements_);
  Dims order = Shuffled(shape.size());
  if (Between(0, 1) == 0) std::ranges::sort(order, std::greater());
  for (const int64_t axis : order) {
    const bool reversed = Between(0, 5) == 0;
    strides[axis] = reversed ? -span : span;
    if (reversed) offset += (shape[axis] - 1) * span;
    span *= shape[axis];
  }
  Array positions(ACL_INT64, shape);
  ref::ForEachIndex(shape, [&](const Dims& index, int64_t i) {
    positions.Set(i, std::inner_product(index.begin(), index.end(), strides.begin(), offset));
  });
  const Tensor view = inputs_[storage].tensor.View(shape, strides, offset);
  views_.emplace_back(nodes_.size(), view);
  return AddInput(StrCat("storage ", storage, " at ", offset, " by ", ToString(strides)),
                  {inputs_[storage].contents, positions}, {view});
}

size_t RandomGraph::Add(const std::string& text, std::vector<size_t> operands, Model model,
                        Emit emit, const Array* written) {
  if (dropped_.contains(nodes_.size())) {
    const auto contents = std::make_shared<Array>(written != nullptr ? *written : model.Read());
    return AddInput("an input", {contents, ref::Iota(ACL_INT64, model.shape())},
                    {In(*contents), contents});
  }
  if (written != nullptr) model.Write(*written);
  models_.push_back(std::move(model));
  nodes_.push_back({text, std::move(operands),
                    [emit = std::move(emit)](Operands, auto& t, auto e) { return emit(t, e); }});
  return nodes_.size() - 1;
}

size_t RandomGraph::AddValue(const std::string& text, std::vector<size_t> operands,
                             const Array& values, Emit emit) {
  return Add(text, std::move(operands),
             {std::make_shared<Array>(values), ref::Iota(ACL_INT64, values.shape())},
             std::move(emit));
}

size_t RandomGraph::Cast(size_t x, aclDataType dtype) {
  if (models_[x].dtype() == dtype) return x;
  return AddValue("cast", {x}, ref::Cast(models_[x].Read(), dtype),
                  [=](auto& t, auto e) { return l0op::Cast(t[x], op::ToDataType(dtype), e); });
}

size_t RandomGraph::Summable(size_t x) {
  const bool rounds = ref::KindOf(models_[x].dtype()) == ref::Kind::kFloat;
  return rounds && !SumsExactly(models_[x].Read()) ? Cast(x, ACL_INT32) : x;
}

void RandomGraph::AddCall() {
  const size_t x = Pick();
  const Dims shape = models_[x].shape();
  const int64_t kind = Between(-1, 12);
  if (kind < 0) {
    Cast(x, PickType());
    return;
  }
  if (kind < 2) return AddAssignment(x, PickShaped(shape));
  if (kind == 12) return AddFunction(x);
  if (kind < 5 || shape.empty()) return AddArithmetic(x);
  const int64_t axis = Between(0, std::ssize(shape) - 1);
  if (kind < 8) return AddRearrangement(x, axis);
  if (kind < 9) return AddPad(x);
  if (kind < 11) return AddReduction(x, axis);
  AddIndexing(x, axis);
}

void RandomGraph::AddArithmetic(size_t x) {
  // The partner is some tensor that broadcasts with x, such as x's own source before a reduction.
  size_t y = models_.size();
  for (const int64_t candidate : Shuffled(models_.size())) {
    const Dims& a = models_[x].shape();
    const Dims& b = models_[candidate].shape();
    const auto fit = [](int64_t m, int64_t n) { return m == n || m == 1 || n == 1; };
    const auto common = static_cast<ptrdiff_t>(std::min(a.size(), b.size()));
    if (std::equal(a.rbegin(), a.rbegin() + common, b.rbegin(), fit) &&
        ref::Count(ref::BroadcastShapes(a, b)) <= max_elements_) {
      y = candidate;
    }
  }
  if (Between(0, 4) == 0) y = AddView(Dims(models_[x].shape()));
  y = Cast(y, models_[x].dtype());
  const Array a = models_[x].Read();
  const Array b = models_[y].Read();
  if (Between(0, 2) == 0) {
    AddValue("product", {x, y}, ref::Mul(a, b),
             [=](auto& t, auto e) { return l0op::Mul(t[x], t[y], e); });
  } else {
    AddValue("sum", {x, y}, ref::Add(a, b),
             [=](auto& t, auto e) { return l0op::Add(t[x], t[y], e); });
  }
}

void RandomGraph::AddFunction(size_t x) {
  x = Cast(x, Between(0, 1) == 0 ? ACL_FLOAT16 : ACL_BF16);
  AddValue("roots", {x}, Roots(models_[x].Read()),
           [=](auto& t, auto e) { return kRoots(e, {t[x]}); });
}

void RandomGraph::AddRearrangement(size_t x, int64_t axis) {
  const Model model = models_[x];
  const Array values = model.Read();
  Dims shape = model.shape();
  const int64_t start = Between(0, shape[axis] - 1);
  const int64_t step = Between(1, 2);
  switch (Between(0, 5)) {
    case 0: {
      const Dims order = Shuffled(shape.size());
      AddValue(StrCat("permute ", ToString(order)), {x}, ref::Permute(values, order),
               [=](auto& t, auto e) { return l0op::Transpose(t[x], e->AllocIntArray(order), e); });
      return;
    }
    case 1: {
      const Array part = ref::Slice(values, axis, start, shape[axis], step);
      AddValue(StrCat("slice axis ", axis, " from ", start, " by ", step), {x}, part,
               [=, length = part.shape()[axis]](auto& t, auto e) {
                 return l0op::StridedSlice(t[x], axis, start, length, step, e);
               });
      return;
    }
    case 2:
      AddValue(StrCat("flip axis ", axis), {x}, ref::Flip(values, {axis}),
               [=](auto& t, auto e) { return l0op::Flip(t[x], e->AllocIntArray({axis}), e); });
      return;
    case 3: {
      const int64_t length = Between(1, shape[axis] - start);
      Add(StrCat("narrow axis ", axis, " from ", start), {x},
          {model.storage, ref::Slice(model.positions, axis, start, start + length)},
          [=](auto& t, auto e) { return l0op::Narrow(t[x], axis, start, length, e); });
      return;
    }
    case 4:
      if (shape.size() < 4 && values.size() * 3 <= max_elements_) {
        shape.insert(shape.begin(), 3);
        AddValue("broadcast", {x}, ref::Expand(values, shape), [=](auto& t, auto e) {
          return l0op::BroadcastTo(t[x], e->AllocIntArray(shape), e);
        });
        return;
      }
      [[fallthrough]];
    default:
      std::ranges::shuffle(shape, random_);
      if (shape.size() > 1 && step == 1) {
        shape.front() *= shape.back();
        shape.pop_back();
      } else if (shape.size() < 4 && shape.back() % 2 == 0) {
        shape.back() /= 2;
        shape.push_back(2);
      }
      AddValue("reshape", {x}, values.Reshaped(shape), [=](auto& t, auto e) {
        return l0op::Reshape(l0op::Snapshot(t[x], e), e->AllocIntArray(shape), e);
      });
  }
}

void RandomGraph::AddPad(size_t x) {
  const std::string mode =
      std::array{"constant", "constant", "edge", "reflect", "symmetric", "circular"}[Between(0, 5)];
  const Array values = models_[x].Read();
  Dims pairs;
  for (const int64_t length : values.shape()) {
    const int64_t most = std::min<int64_t>(mode == "reflect" ? length - 1 : length, Between(0, 2));
    pairs.push_back(Between(mode == "constant" && length > 1 ? -1 : 0, most));
    pairs.push_back(Between(0, most));
  }
  const Array padded = ref::Pad(values, pairs, mode, 9);
  if (padded.size() > max_elements_) return;
  AddValue(StrCat("pad ", mode, ToString(pairs)), {x}, padded, [=](auto& t, auto e) {
    return l0op::PadV3(t[x], e->MakeConstant(pairs), e->ConvertToTensor(9, t[x]->dtype()), mode,
                       true, e);
  });
}

void RandomGraph::AddReduction(size_t x, int64_t axis) {
  Dims axes = {axis};
  if (axis > 0 && Between(0, 2) == 0) axes.push_back(Between(0, axis - 1));
  const bool keep = Between(0, 2) != 0;
  if (Between(0, 1) == 0) {
    x = Summable(x);
    AddValue(
        StrCat("total over ", ToString(axes)), {x}, ref::Sum(models_[x].Read(), axes, keep),
        [=](auto& t, auto e) { return l0op::ReduceSumOp(t[x], e->AllocIntArray(axes), keep, e); });
  } else {
    AddValue(
        StrCat("max over ", ToString(axes)), {x}, ref::Amax(models_[x].Read(), axes, keep),
        [=](auto& t, auto e) { return l0op::ReduceMax(t[x], e->AllocIntArray(axes), keep, e); });
  }
}

void RandomGraph::AddIndexing(size_t x, int64_t axis) {
  const Model model = models_[x];
  const Array values = model.Read();
  Dims list(model.shape()[axis]);
  Array index(ACL_INT64, {std::ssize(list)});
  for (int64_t i = 0; i < index.size(); ++i) index.Set(i, list[i] = Between(0, index.size() - 1));
  // A list of indices is a host constant, whose size has a limit.
  switch (index.size() > 1 << 21 ? Between(1, 2) : Between(0, 3)) {
    case 0:
      AddValue(StrCat("take axis ", axis, ToString(list)), {x},
               ref::Take(values, axis, index, ref::Negatives::kFault), [=](auto& t, auto e) {
                 return l0op::GatherV2(t[x], axis, e->MakeConstant(list), e);
               });
      return;
    case 1:
      AddValue(StrCat("sort axis ", axis), {x}, ref::Sort(values, axis, false).values,
               [=](auto& t, auto e) {
                 return std::get<0>(l0op::Sort(t[x], axis, false, true, op::DataType::kInt64, e));
               });
      return;
    case 2:
      x = Summable(x);
      AddValue(StrCat("cumsum axis ", axis), {x}, ref::Cumsum(models_[x].Read(), axis),
               [=](auto& t, auto e) { return l0op::Cumsum(t[x], axis, e); });
      return;
    default: {
      const size_t y = Cast(PickShaped(model.shape()), model.dtype());
      const Array sums = ref::IndexAdd(values, axis, index, models_[y].Read());
      const auto emit = [=](auto& t, auto e) {
        return l0op::InplaceIndexAddAiCore(t[x], axis, e->MakeConstant(list), t[y], nullptr, e);
      };
      Add(StrCat("index_add_ axis ", axis, ToString(list)), {x, y}, model, emit, &sums);
    }
  }
}

void RandomGraph::AddAssignment(size_t x, size_t y) {
  const Array values = ref::Cast(models_[x].Read(), models_[y].dtype());
  const auto emit = [=](auto& t, auto e) { return l0op::Assign(t[x], t[y], e); };
  Add("copy_", {y, x}, models_[y], emit, &values);
}

}  // namespace harness
