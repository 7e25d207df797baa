// A cache of blocks of slots, which is read and written where it lies, whatever its strides.
#pragma once

#include <numeric>
#include <span>
#include <utility>

#include "aclnn_kernels/as_strided.h"
#include "level0/assign_slices.h"
#include "level0/checked.h"
#include "operators/common.h"

namespace op {

class PagedCache {
 public:
  // `cache` has rank 4 and its blocks first. A block's slots lie along `slot_axis`, which is 1 or
  // 2, and the other two axes hold a token's elements.
  PagedCache(const Tensor& cache, int slot_axis)
      : cache_(cache), shape_(cache.shape()), strides_(cache->strides()) {
    std::swap(shape_[1], shape_[slot_axis]);
    std::swap(strides_[1], strides_[slot_axis]);
    for (int axis = 0; axis < shape_.size(); ++axis) {
      if (shape_[axis] == 1) strides_[axis] = 0;
      Require(strides_[axis] >= 0, cache.name, " has strides ", cache->strides(),
              ", but none may be negative");
    }
  }

  const Tensor& tensor() const { return cache_; }
  int64_t block_count() const { return shape_[0]; }
  int64_t block_size() const { return shape_[1]; }
  int64_t slot_count() const { return shape_[0] * shape_[1]; }
  int64_t token_size() const { return shape_[2] * shape_[3]; }
  Shape TokensShape(int64_t count) const { return {count, shape_[2], shape_[3]}; }

  // As int64. One past the last is a fault, and becomes negative.
  Tensor CheckedSlots(const Tensor& slots) const {
    const Tensor is_bad = Cast(slots, DataType::kInt64) >= slot_count();
    const Tensor checked =
        Lower(l0op::Checked, slots, is_bad, "a slot is past the end of the cache");
    return Where(is_bad, -1, Cast(checked, DataType::kInt64));
  }

  // `slots` is a list of int64 below slot_count(). A token whose slot is negative is left out.
  void Store(const Tensor& slots, const Tensor& tokens) const {
    if (tokens.num_elements() == 0) return;
    ExpectSlots();
    // The rows that are written may not overlap, so where a token's elements lie between
    // another's, it takes several.
    int indexed = 2;
    while (Step(indexed) < Reach(indexed)) ++indexed;
    const Tensor rows = Rows(indexed);
    Tensor index = FirstRows(slots, Step(indexed));
    for (int axis = 2; axis < indexed; ++axis) {
      const auto further = [](const Expr& row, const Expr& at, const Param& step) {
        return Select(row < 0, row, row + at * step);
      };
      index = Map("CacheRow", further, Unsqueeze(index, -1), Iota(cache_, shape_[axis]),
                  strides_[axis] / Step(indexed));
    }
    Shape shape = rows.shape();
    shape[0] = index.num_elements();
    Lower(l0op::AssignSlices, rows, Reshape(index, {shape[0]}), Reshape(tokens, shape));
  }

  // The tokens in such slots, with zeros for a negative one.
  Tensor Load(const Tensor& slots) const {
    const Shape shape = TokensShape(slots.length(0));
    if (NumElements(shape) == 0) return Full(cache_, shape, 0, cache_.dtype());
    ExpectSlots();
    const Tensor index = FirstRows(slots, Step(2));
    return Where(Reshape(index, {shape[0], 1, 1}) < 0, Full(cache_, {}, 0, cache_.dtype()),
                 Take(Rows(2), 0, Maximum(index, 0), false));
  }

 private:
  void ExpectSlots() const {
    Require(slot_count() > 0, cache_.name, " has shape ", cache_.shape(), ", with no slot");
  }

  // How many elements the axes from `first` on span.
  int64_t Reach(int first) const {
    int64_t reach = 1;
    for (int axis = first; axis < shape_.size(); ++axis) {
      reach += (shape_[axis] - 1) * strides_[axis];
    }
    return reach;
  }

  // The greatest distance of which a step along any of the first `indexed` axes is a multiple.
  int64_t Step(int indexed) const {
    int64_t step = 0;
    for (int axis = 0; axis < indexed; ++axis) step = std::gcd(step, strides_[axis]);
    return step > 0 ? step : Reach(indexed);
  }

  // The cache with those axes as one, which also runs through any gaps between them.
  Tensor Rows(int indexed) const {
    auto shape = Shape(std::span(shape_).subspan(indexed));
    auto strides = Strides(std::span(strides_).subspan(indexed));
    shape.insert(0, (Reach(0) - Reach(indexed)) / Step(indexed) + 1);
    strides.insert(0, Step(indexed));
    return Lower(l0op::AsStrided, cache_, shape, strides);
  }

  Tensor FirstRows(const Tensor& slots, int64_t step) const {
    const int64_t across = strides_[0] / step;
    const int64_t within = strides_[1] / step;
    if (within == 1 && (across == block_size() || block_count() == 1)) return slots;
    const auto row = [](const Expr& slot, const Param& size, const Param& block_step,
                        const Param& slot_step) {
      return Select(slot < 0, slot, slot / size * block_step + slot % size * slot_step);
    };
    return Map("SlotRow", row, slots, block_size(), across, within);
  }

  Tensor cache_;
  Shape shape_;  // With the slots second.
  Strides strides_;
};

}  // namespace op
