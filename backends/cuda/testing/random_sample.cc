#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <numeric>
#include <random>
#include <set>

#include "absl/strings/str_cat.h"
#include "backends/cuda/testing/samples.h"

namespace opzero::cuda {
namespace {

using op::DataType;
using op::Primitive;
using enum op::DataType;

class Generator {
 public:
  explicit Generator(uint64_t seed)
      : random_(seed),
        extents_(Extents()),
        reduced_(OneIn(2) ? 0 : 1 + Below((1 << extents_.size()) - 1)),
        b_(absl::StrCat("random_", seed), extents_, reduced_) {}

  Sample Make() {
    for (int leaves = 1 + Below(3); leaves > 0; --leaves) {
      Keep(Leaf(values_.empty() ? Level::kElement : AnyLevel()));
    }
    const int overwritten = OneIn(3) ? Keep(WritableLoad()) : kNoValue;
    for (int steps = 1 + Below(5); steps > 0; --steps) {
      Keep(reduced_ != 0 && OneIn(3) ? Reduction() : Application());
    }
    if (reduced_ != 0 && b_.sample().program.reduce_passes == 0) Keep(Reduction());
    if (overwritten != kNoValue) {
      const int update = ValueUpTo(b_[overwritten].level);
      b_.Overwrite(overwritten, b_.Cast(b_[overwritten].dtype, update));
    }
    for (const int value : unused_) {
      const bool per_row = reduced_ != 0 && b_[value].level != Level::kElement && !OneIn(4);
      const Level level = per_row ? Level::kRow : Level::kElement;
      b_.Store(value, View(level, /*writable=*/true), level);
    }
    return b_.sample();
  }

 private:
  // The standard distributions differ between libraries, and the seeds should not.
  int Below(int64_t bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(int chances) { return Below(chances) == 0; }

  template <typename T>
  T AnyOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(std::ssize(choices))];
  }

  DataType AnyType() {
    const std::vector<DataType> types = AllDataTypes();
    return OneIn(3) ? kFloat32 : types[Below(std::ssize(types))];
  }

  Level AnyLevel() {
    return AnyOf({Level::kUniform, reduced_ == 0 ? Level::kElement : Level::kRow, Level::kElement});
  }

  op::Shape Extents() {
    constexpr int64_t kMaxPoints = 20000;
    const int rank = AnyOf({1, 2, 2, 2, 3, 3, 4, 6});
    op::Shape extents = op::Shape::Filled(rank, 2);
    for (int axis = rank - 1; axis >= 0; --axis) {
      extents[axis] = AnyOf({2, 3, 5, 8, 16, 17, 48, 67, 128, 320, 1031, 4800});
      while (op::NumElements(extents) > kMaxPoints) extents[axis] = (extents[axis] + 1) / 2;
    }
    return extents;
  }

  bool Varies(Level level, int axis) const {
    return level == Level::kElement || (level == Level::kRow && !op::HasAxis(reduced_, axis));
  }

  // Dense, or any mix of permuted, sliced, reversed and broadcast.
  Access View(Level level, bool writable = false) {
    Access access = b_.Dense(level);
    if (OneIn(2)) return access;
    std::vector<int> order(extents_.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (OneIn(2)) std::swap(order[0], order[Below(std::ssize(order))]);
    int64_t stride = OneIn(6) ? 2 : 1;
    for (const int axis : order) {
      access.strides[axis] = 0;
      if (!Varies(level, axis) || (!writable && OneIn(5))) continue;
      access.strides[axis] = OneIn(8) ? -stride : stride;
      stride *= extents_[axis] + AnyOf({0, 0, 1, 16});
    }
    access.offset = AnyOf({0, 0, 1, 16});
    return access;
  }

  Access PaddedView(Level level) {
    Access access = View(level);
    for (int axis = 0; axis < extents_.size(); ++axis) {
      if (!Varies(level, axis) || OneIn(2)) continue;
      const int64_t step = AnyOf({1, 1, 1, -1, 2});
      const int64_t span = std::abs(step) * (extents_[axis] - 1);
      const int64_t before = Below(span / 4 + 2);
      access.pads[axis] = {.mode = AnyOf({PadMode::kConstant, PadMode::kEdge, PadMode::kReflect,
                                          PadMode::kSymmetric, PadMode::kCircular}),
                           .start = (step < 0 ? span : 0) - before,
                           .step = step,
                           .length = span / 2 + 2};
    }
    return access;
  }

  int Constant(DataType dtype) { return b_.Scalar(op::Scalar(Below(9) - 2.5).To(dtype)); }

  int Leaf(Level level) {
    switch (Below(10)) {
      case 0:
        return level == Level::kUniform ? Constant(AnyType()) : b_.Index(PaddedView(level), level);
      case 1:
        return b_.Inside(PaddedView(level), level);
      case 2:
      case 3: {
        const DataType dtype = AnyType();
        Access access = PaddedView(level);
        access.outside = OneIn(8);
        return b_.Load(dtype, access, level, Constant(dtype));
      }
      case 4:
        return Gather(level);
      default: {
        const DataType dtype = AnyType();
        return b_.Load(dtype, View(level), level);
      }
    }
  }

  int Gather(Level level) {
    Access access = View(level);
    access.gather = {.stride = AnyOf({1, 3, 16, -16}), .length = 5, .wraps = OneIn(2), .fault = 3};
    Access indices = View(level);
    if (OneIn(2)) indices.strides.back() = 0;
    int index = b_.LoadIndices(AnyOf({kInt32, kInt64}), indices, level, 5 + Below(2));
    if (OneIn(2)) index = b_.Apply(Primitive::kNeg, index);
    return b_.Gather(AnyType(), access, level, index);
  }

  int WritableLoad() {
    const Level level = reduced_ != 0 && OneIn(2) ? Level::kRow : Level::kElement;
    const DataType dtype = AnyType();
    return b_.Load(dtype, View(level, /*writable=*/true), level);
  }

  int Keep(int value) {
    values_.push_back(value);
    unused_.insert(value);
    return value;
  }

  int ValueUpTo(Level level) {
    int value = kNoValue;
    while (value == kNoValue || b_[value].level > level) {
      value = OneIn(2) ? values_.back() : values_[Below(std::ssize(values_))];
    }
    unused_.erase(value);
    return value;
  }

  int Operand(DataType dtype) { return b_.Cast(dtype, ValueUpTo(Level::kElement)); }

  int Application() {
    const DataType dtype = op::ComputeType(AnyType());
    Primitive primitive = Primitive::kCast;
    while (op::IsConversion(primitive) || !op::InfoOf(primitive).types.Contains(dtype)) {
      primitive = static_cast<Primitive>(Below(std::ssize(op::kPrimitives)));
    }
    const int arity = op::InfoOf(primitive).arity;
    const int a = Operand(primitive == Primitive::kSelect ? kBool : dtype);
    const int b = arity > 1 ? Operand(dtype) : kNoValue;
    return b_.Apply(primitive, a, b, arity > 2 ? Operand(dtype) : kNoValue);
  }

  int Reduction() {
    using enum Primitive;
    const DataType dtype = op::ComputeType(AnyType());
    if (dtype == kBool) return b_.Reduce(AnyOf({kAnd, kOr}), Operand(dtype));
    const Primitive primitive =
        op::kComplexTypes.Contains(dtype) ? kAdd : AnyOf({kAdd, kAdd, kMul, kMin, kMax});
    if (op::kIntegerTypes.Contains(dtype) || primitive == kMin || primitive == kMax) {
      return b_.Reduce(primitive, Operand(dtype));
    }
    // Sums of small integers and products of signs are exact in any order.
    if (primitive == kAdd) return b_.Reduce(kAdd, b_.Cast(dtype, Operand(kInt8)));
    const int negative = Operand(kBool);
    const int one = b_.Scalar(op::Scalar(1).To(dtype));
    return b_.Reduce(kMul, b_.Apply(kSelect, negative, b_.Apply(kNeg, one), one));
  }

  std::mt19937_64 random_;
  op::Shape extents_;
  op::AxisSet reduced_;
  SampleBuilder b_;
  std::vector<int> values_;
  std::set<int> unused_;
};

}  // namespace

Sample RandomSample(uint64_t seed) { return Generator(seed).Make(); }

}  // namespace opzero::cuda
