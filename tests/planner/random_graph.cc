#include "tests/planner/random_graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "aclnn_kernels/assign.h"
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

constexpr int64_t kMaxElements = 200;
constexpr int64_t kStorageSize = 1000;

Array Scrambled(int64_t count) {
  Array values(ACL_INT32, {count});
  for (int64_t i = 0; i < count; ++i) values.Set(i, i * 7919 % 1009 - 500);
  return values;
}

}  // namespace

Array RandomGraph::Model::Read() const {
  Array values(ACL_INT32, shape());
  for (int64_t i = 0; i < values.size(); ++i) values.Copy(i, *storage, positions.GetInteger(i));
  return values;
}

void RandomGraph::Model::Write(const Array& values) const {
  for (int64_t i = 0; i < values.size(); ++i) storage->Copy(positions.GetInteger(i), values, i);
}

RandomGraph::RandomGraph(uint64_t seed, int calls)
    : random_(seed),
      storage_(std::make_shared<Array>(Scrambled(kStorageSize))),
      whole_(In(*storage_)) {
  Dims shape(Between(1, 3));
  for (int64_t& length : shape) length = Between(1, 4);
  AddView(shape);
  for (int call = 0; call < calls; ++call) AddCall();
  for (int64_t outputs = Between(1, 3); outputs > 0; --outputs) {
    const size_t x = Pick();
    AddAssignment(x, AddView(Dims(models_[x].shape())));
  }
  arguments_.emplace_back(whole_.Becomes(*storage_));
  for (const Tensor& view : tensors_) arguments_.emplace_back(view);
}

Body RandomGraph::body() const {
  return [this](Operands operands, aclOpExecutor* e) {
    Tensors t;
    for (const auto& call : calls_) t.push_back(call(operands, t, e));
    return t.back();
  };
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

size_t RandomGraph::AddView(const Dims& shape) {
  const size_t argument = tensors_.size() + 1;
  calls_.emplace_back([=](Operands operands, auto&, auto) { return operands[argument]; });
  for (size_t i = 0; i < views_.size(); ++i) {
    if (models_[views_[i]].shape() != shape || Between(0, 1) == 0) continue;
    absl::StrAppend(&listing_, "t", models_.size(), " = the same view as t", views_[i], "\n");
    tensors_.push_back(tensors_[i]);
    models_.push_back(models_[views_[i]]);
    return views_.emplace_back(models_.size() - 1);
  }
  Dims strides(shape.size());
  int64_t span = Between(0, 3) == 0 ? 2 : 1;
  int64_t offset = Between(0, 1) == 0 ? Between(0, 8) : Between(0, kStorageSize - 2 * kMaxElements);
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
  absl::StrAppend(&listing_, "t", models_.size(), " = view ", ToString(shape), " strides ",
                  ToString(strides), " offset ", offset, "\n");
  tensors_.push_back(whole_.View(shape, strides, offset));
  models_.push_back({storage_, positions});
  return views_.emplace_back(models_.size() - 1);
}

size_t RandomGraph::Add(const std::string& text, Model model, Emit emit) {
  absl::StrAppend(&listing_, "t", models_.size(), " = ", text, " ", ToString(model.shape()), "\n");
  models_.push_back(std::move(model));
  calls_.emplace_back([emit = std::move(emit)](Operands, const Tensors& t, aclOpExecutor* e) {
    return emit(t, e);
  });
  return models_.size() - 1;
}

size_t RandomGraph::AddValue(const std::string& text, const Array& values, Emit emit) {
  return Add(text, {std::make_shared<Array>(values), ref::Iota(ACL_INT64, values.shape())},
             std::move(emit));
}

void RandomGraph::AddCall() {
  const size_t x = Pick();
  const Dims shape = models_[x].shape();
  const int64_t kind = Between(0, 11);
  if (kind < 2) return AddAssignment(x, PickShaped(shape));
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
        ref::Count(ref::BroadcastShapes(a, b)) <= kMaxElements) {
      y = candidate;
    }
  }
  if (Between(0, 4) == 0) y = AddView(Dims(models_[x].shape()));
  const Array a = models_[x].Read();
  const Array b = models_[y].Read();
  if (Between(0, 2) == 0) {
    AddValue(StrCat("t", x, " * t", y), ref::Mul(a, b),
             [=](auto& t, auto e) { return l0op::Mul(t[x], t[y], e); });
  } else {
    AddValue(StrCat("t", x, " + t", y), ref::Add(a, b),
             [=](auto& t, auto e) { return l0op::Add(t[x], t[y], e); });
  }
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
      AddValue(StrCat("permute t", x, ToString(order)), ref::Permute(values, order),
               [=](auto& t, auto e) { return l0op::Transpose(t[x], e->AllocIntArray(order), e); });
      return;
    }
    case 1: {
      const Array part = ref::Slice(values, axis, start, shape[axis], step);
      AddValue(StrCat("slice t", x, " axis ", axis, " from ", start, " by ", step), part,
               [=, length = part.shape()[axis]](auto& t, auto e) {
                 return l0op::StridedSlice(t[x], axis, start, length, step, e);
               });
      return;
    }
    case 2:
      AddValue(StrCat("flip t", x, " axis ", axis), ref::Flip(values, {axis}),
               [=](auto& t, auto e) { return l0op::Flip(t[x], e->AllocIntArray({axis}), e); });
      return;
    case 3: {
      const int64_t length = Between(1, shape[axis] - start);
      Add(StrCat("narrow t", x, " axis ", axis, " from ", start),
          {model.storage, ref::Slice(model.positions, axis, start, start + length)},
          [=](auto& t, auto e) { return l0op::Narrow(t[x], axis, start, length, e); });
      return;
    }
    case 4:
      if (shape.size() < 4 && values.size() * 3 <= kMaxElements) {
        shape.insert(shape.begin(), 3);
        AddValue(StrCat("broadcast t", x), ref::Expand(values, shape), [=](auto& t, auto e) {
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
      AddValue(StrCat("reshape t", x), values.Reshaped(shape), [=](auto& t, auto e) {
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
  if (padded.size() > kMaxElements) return;
  AddValue(StrCat("pad t", x, " ", mode, ToString(pairs)), padded, [=](auto& t, auto e) {
    return l0op::PadV3(t[x], e->MakeConstant(pairs), e->ConvertToTensor(9, op::DataType::kInt32),
                       mode, true, e);
  });
}

void RandomGraph::AddReduction(size_t x, int64_t axis) {
  const Array values = models_[x].Read();
  Dims axes = {axis};
  if (axis > 0 && Between(0, 2) == 0) axes.push_back(Between(0, axis - 1));
  const bool keep = Between(0, 2) != 0;
  if (Between(0, 1) == 0) {
    AddValue(
        StrCat("sum t", x, ToString(axes)), ref::Sum(values, axes, keep),
        [=](auto& t, auto e) { return l0op::ReduceSumOp(t[x], e->AllocIntArray(axes), keep, e); });
  } else {
    AddValue(
        StrCat("max t", x, ToString(axes)), ref::Amax(values, axes, keep),
        [=](auto& t, auto e) { return l0op::ReduceMax(t[x], e->AllocIntArray(axes), keep, e); });
  }
}

void RandomGraph::AddIndexing(size_t x, int64_t axis) {
  const Model model = models_[x];
  const Array values = model.Read();
  Dims list(model.shape()[axis]);
  Array index(ACL_INT64, {std::ssize(list)});
  for (int64_t i = 0; i < index.size(); ++i) index.Set(i, list[i] = Between(0, index.size() - 1));
  switch (Between(0, 3)) {
    case 0:
      AddValue(StrCat("take t", x, " axis ", axis, ToString(list)),
               ref::Take(values, axis, index, ref::Negatives::kFault), [=](auto& t, auto e) {
                 return l0op::GatherV2(t[x], axis, e->MakeConstant(list), e);
               });
      return;
    case 1:
      AddValue(StrCat("sort t", x, " axis ", axis), ref::Sort(values, axis, false).values,
               [=](auto& t, auto e) {
                 return std::get<0>(l0op::Sort(t[x], axis, false, true, op::DataType::kInt64, e));
               });
      return;
    case 2:
      AddValue(StrCat("cumsum t", x, " axis ", axis), ref::Cumsum(values, axis),
               [=](auto& t, auto e) { return l0op::Cumsum(t[x], axis, e); });
      return;
    default: {
      const size_t y = PickShaped(model.shape());
      model.Write(ref::IndexAdd(values, axis, index, models_[y].Read()));
      Add(StrCat("t", x, ".index_add_ t", y, " axis ", axis, ToString(list)), model,
          [=](auto& t, auto e) {
            return l0op::InplaceIndexAddAiCore(t[x], axis, e->MakeConstant(list), t[y], nullptr, e);
          });
    }
  }
}

void RandomGraph::AddAssignment(size_t x, size_t y) {
  models_[y].Write(models_[x].Read());
  Add(StrCat("t", y, ".copy_ t", x), models_[y],
      [=](auto& t, auto e) { return l0op::Assign(t[x], t[y], e); });
}

}  // namespace harness
