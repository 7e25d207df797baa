// Seeded random programs over random layouts, each checked bit for bit against the evaluator.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <vector>

#include "backends/host/testing/test_kernel.h"

namespace opzero::host {
namespace {

using op::DataType;
using op::Primitive;

// The second makes long routines, often on domains large enough for values to be hoisted.
enum class Mix : uint8_t { kEverything, kFloatArithmetic };

class Generator {
 public:
  Generator(uint64_t seed, Mix mix)
      : floats_only_(mix == Mix::kFloatArithmetic), random_(seed), kernel_(RandomDomain()) {}

  TestKernel Generate() && {
    Remember(Leaf(RandomType(), Level::kElement));
    for (int64_t steps = Below(floats_only_ ? 24 : 9); steps > 0; --steps) Remember(RandomValue());
    if (reduces() && kernel_.program().reduce_passes == 0) Remember(Reduction());
    std::vector<int32_t> results(unused_.begin(), unused_.end());
    if (OneIn(4)) results.push_back(Pick(values_));
    for (const int32_t value : results) Store(value);
    return std::move(kernel_);
  }

 private:
  struct Tensor {
    int buffer;
    Access access;
    DataType dtype;
    Level level;
  };

  int64_t Below(int64_t bound) { return static_cast<int64_t>(random_() % bound); }
  bool OneIn(int n) { return Below(n) == 0; }
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[Below(std::ssize(choices))];
  }

  const op::Shape& extents() const { return kernel_.geometry().extents; }
  bool reduces() const { return kernel_.geometry().reduced_axes != 0; }

  TestKernel RandomDomain() {
    const int64_t most = OneIn(floats_only_ ? 3 : 10) ? 100000 : 6000;
    op::Shape extents;
    do {
      extents = {};
      for (int64_t rank = 1 + Below(4); rank > 0; --rank) {
        extents.push_back(Pick<int64_t>(
            {2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 70, 255, 300, 513, 1025, 2100, 4500, 40001}));
      }
    } while (std::accumulate(extents.begin(), extents.end(), 1.0, std::multiplies()) >
             static_cast<double>(most));
    if (OneIn(60)) return TestKernel({1});
    return TestKernel(extents, OneIn(2) ? 0 : Below(int64_t{1} << extents.size()));
  }

  DataType RandomType() {
    using enum DataType;
    if (floats_only_ || !OneIn(3))
      return Pick<DataType>({kFloat32, kFloat32, kFloat32, kFloat16, kBFloat16});
    return Pick<DataType>({kBool, kInt8, kInt16, kInt32, kInt64, kUInt8, kUInt16, kUInt32, kUInt64,
                           kFloat64, kComplex64, kComplex128});
  }

  Level RandomLevel() {
    if (OneIn(6)) return Level::kUniform;
    return reduces() && OneIn(4) ? Level::kRow : Level::kElement;
  }

  AxisPad RandomPad(int64_t extent, bool allow_constant) {
    using enum PadMode;
    AxisPad pad{.mode = Pick<PadMode>(
                    {allow_constant ? kConstant : kEdge, kEdge, kReflect, kSymmetric, kCircular}),
                .step = Pick<int64_t>({1, 1, 1, 2, -1, 0})};
    const int64_t reach = std::abs(pad.step) * (extent - 1);
    const int64_t before = Below(reach / 3 + 1);
    pad.length = reach + 1 - before - Below(reach / 3 + 1);
    pad.start = (pad.step < 0 ? reach : 0) - before;
    return pad;
  }

  enum class Layout : uint8_t { kWritable, kBroadcast, kPadded, kPaddedOrFilled };

  // `span` becomes the number of elements that a buffer needs, with some to spare on both sides.
  Access RandomAccess(Level level, Layout layout, int64_t& span) {
    Access access = kernel_.Dense(level);
    std::vector<int> order(extents().size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (OneIn(3)) std::ranges::shuffle(order, random_);
    const bool plain = OneIn(2);
    access.offset = Below(20);
    int64_t stride = 1;
    for (const int axis : order) {
      if (access.strides[axis] == 0) continue;
      int64_t length = extents()[axis];
      if (layout >= Layout::kPadded && OneIn(2)) {
        access.pads[axis] = RandomPad(length, layout == Layout::kPaddedOrFilled);
        length = access.pads[axis].length;
      }
      if (layout != Layout::kWritable && OneIn(5)) {
        access.strides[axis] = 0;
        continue;
      }
      if (!plain && OneIn(4)) stride += 1 + Below(2);
      access.strides[axis] = !plain && OneIn(5) ? -stride : stride;
      if (access.strides[axis] < 0) access.offset += stride * (length - 1);
      stride *= length;
    }
    access.outside = layout == Layout::kPaddedOrFilled && OneIn(10);
    span = stride + 40;
    return access;
  }

  Tensor RandomTensor(DataType dtype, Level level, Layout layout) {
    int64_t span = 0;
    const Access access = RandomAccess(level, layout, span);
    return {kernel_.AddBuffer(dtype, RandomElements(dtype, span, random_)), access, dtype, level};
  }

  int32_t Scalar(DataType dtype) {
    return kernel_.Scalar(op::Scalar::FromBytes(RandomElements(dtype, 1, random_).data(), dtype));
  }

  int32_t Leaf(DataType dtype, Level level) {
    if (level == Level::kUniform && !OneIn(3)) return Scalar(dtype);
    using enum Layout;
    const auto layout =
        Pick<Layout>({kWritable, kWritable, kBroadcast, kBroadcast, kPadded, kPaddedOrFilled});
    const Tensor tensor = RandomTensor(dtype, level, layout);
    if (layout == kWritable) overwritable_.push_back(tensor);
    return kernel_.Load(tensor.buffer, tensor.access, level,
                        layout == kPaddedOrFilled ? Scalar(dtype) : kNoValue);
  }

  int32_t Gather() {
    const DataType dtype = RandomType();
    const int32_t index = Operand(OneIn(2) ? DataType::kInt32 : DataType::kInt64);
    int64_t span = 0;
    Access access = OneIn(3) ? kernel_.Dense(Level::kUniform)
                             : RandomAccess(Level::kElement,
                                            OneIn(4) ? Layout::kPadded : Layout::kBroadcast, span);
    access.gather = {1 + Below(3), 9, OneIn(2), 7};
    const int buffer = kernel_.AddBuffer(dtype, RandomElements(dtype, span + 27, random_));
    return kernel_.Gather(buffer, access, index);
  }

  void Remember(int32_t value) {
    values_.push_back(value);
    unused_.insert(value);
  }

  int32_t Operand(DataType dtype) {
    int32_t value = OneIn(floats_only_ ? 2 : 3)
                        ? Leaf(OneIn(2) ? dtype : RandomType(), RandomLevel())
                        : (OneIn(2) ? values_.back() : Pick(values_));
    unused_.erase(value);
    return kernel_[value].dtype == dtype ? value : kernel_.Cast(value, dtype);
  }

  int32_t Selection() {
    using enum Primitive;
    if (test_ == kNoValue || !OneIn(4)) {
      const int32_t p = Operand(DataType::kFloat32);
      const int32_t q = OneIn(5) ? p : Leaf(DataType::kFloat32, RandomLevel());
      const auto primitive = Pick<Primitive>({kLess, kLessEqual, kEqual, kNotEqual});
      test_ = OneIn(2) ? kernel_.Apply(primitive, p, q) : kernel_.Apply(primitive, q, p);
      if (OneIn(4))
        test_ = kernel_.Apply(Pick<Primitive>({kAnd, kOr, kXor}), kernel_.Apply(kNot, test_),
                              Operand(DataType::kBool));
      if (OneIn(6)) Remember(test_);
    }
    const DataType dtype = RandomType();
    const int32_t chosen = Operand(dtype);
    return kernel_.Apply(kSelect, test_, chosen, Operand(dtype));
  }

  int32_t Application() {
    using enum Primitive;
    if (OneIn(5)) return Selection();
    const DataType dtype = op::ComputeType(RandomType());
    Primitive primitive{};
    do {
      // All that are exact.
      primitive = OneIn(2) ? Pick<Primitive>({kAdd, kAdd, kMul, kMul, kSub, kDiv})
                           : Pick<Primitive>({kNeg, kAbs, kNot, kSqrt, kFloor, kRem, kMin, kMax,
                                              kXor, kShiftLeft, kEqual, kLess, kFma, kSelect});
      if (floats_only_)
        primitive = Pick<Primitive>({kAdd, kAdd, kMul, kMul, kSub, kDiv, kMax, kNeg, kMin, kAbs,
                                     kSqrt, kTrunc, kFma, kRound, kCeil});
    } while (!op::InfoOf(primitive).types.Contains(dtype));
    std::array<int32_t, 3> args = {kNoValue, kNoValue, kNoValue};
    for (int i = 0; i < op::InfoOf(primitive).arity; ++i) {
      args[i] = Operand(primitive == kSelect && i == 0 ? DataType::kBool : dtype);
    }
    const int32_t value = kernel_.Apply(primitive, args[0], args[1], args[2]);
    return OneIn(3) ? kernel_.Cast(value, RandomType()) : value;
  }

  // Only those whose result does not depend on the order.
  int32_t Reduction() {
    using enum Primitive;
    const DataType dtype = op::ComputeType(RandomType());
    if (dtype == DataType::kBool) {
      return kernel_.Reduce(OneIn(2) ? kAnd : kOr, Operand(dtype));
    }
    if (op::kIntegerTypes.Contains(dtype)) {
      return kernel_.Reduce(Pick<Primitive>({kAdd, kAdd, kMul, kMin, kMax}), Operand(dtype));
    }
    if (op::kFloatTypes.Contains(dtype) && OneIn(3)) {
      return kernel_.Reduce(OneIn(2) ? kMin : kMax, Operand(dtype));
    }
    const int32_t terms = kernel_.Cast(Operand(DataType::kInt8), dtype);
    return kernel_.Reduce(kAdd, OneIn(2) ? terms : kernel_.Apply(kNeg, terms));
  }

  int32_t RandomValue() {
    if (reduces() && kernel_.program().reduce_passes < 3 && OneIn(3)) return Reduction();
    if (floats_only_) return Application();
    if (OneIn(8)) return Gather();
    if (!OneIn(10)) return Application();
    const bool inside = OneIn(2);
    const Level level = RandomLevel();
    int64_t span = 0;
    const Access access =
        RandomAccess(level, inside ? Layout::kPaddedOrFilled : Layout::kPadded, span);
    return kernel_.Position(inside ? Opcode::kInside : Opcode::kIndex, access, level);
  }

  void Store(int32_t value) {
    const DataType dtype = kernel_[value].dtype;
    const bool by_row = reduces() && kernel_[value].level != Level::kElement && !OneIn(4);
    const Level level = by_row ? Level::kRow : Level::kElement;
    const auto loaded = std::ranges::find_if(overwritable_, [&](const Tensor& tensor) {
      return tensor.dtype == dtype && tensor.level == level;
    });
    const bool in_place = loaded != overwritable_.end() && !OneIn(3);
    const Tensor tensor = in_place ? *loaded : RandomTensor(dtype, level, Layout::kWritable);
    if (in_place) overwritable_.erase(loaded);
    kernel_.Store(tensor.buffer, tensor.access, value, level);
  }

  bool floats_only_;
  std::mt19937_64 random_;
  TestKernel kernel_;
  std::vector<int32_t> values_;
  std::set<int32_t> unused_;
  int32_t test_ = kNoValue;  // The latest of Selection.
  std::vector<Tensor> overwritable_;
};

// --gtest_random_seed=N tries other kernels.
void ExpectMatches(uint64_t kernels, Mix mix) {
  const uint64_t first = kernels * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first; seed < first + kernels; ++seed) {
    ASSERT_TRUE(Generator(seed, mix).Generate().MatchesEvaluator()) << "seed " << seed;
  }
}

TEST(RandomKernels, MatchTheEvaluator) { ExpectMatches(1000, Mix::kEverything); }
TEST(RandomKernels, OfFloatArithmeticMatchTheEvaluator) {
  ExpectMatches(200, Mix::kFloatArithmetic);
}

}  // namespace
}  // namespace opzero::host
