// The ways of cutting work into tiles, and each loop on each instruction set. Elements are small
// integers, so that every order of summing gives the same bits.
#include <gtest/gtest.h>
#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <string_view>
#include <vector>

#include "backends/host/libraries/convolution_products.h"
#include "backends/host/libraries/depthwise.h"
#include "backends/host/libraries/onednn_convolution.h"
#include "backends/host/libraries/onednn_matmul.h"
#include "backends/host/libraries/panel_convolution.h"
#include "backends/host/testing/new_code.h"
#include "backends/host/testing/test_kernel.h"
#include "level0/library_families.h"
#include "opdev/backend/registry.h"
#include "opdev/graph/element.h"
#include "opdev/graph/layout.h"

namespace opzero::host {
namespace {

using op::DataType;
using Pass = ConvolutionCall::Pass;

// What a case does to its sums. Each is exact on small integers.
enum class Ending : uint8_t { kAdd, kMul, kRelu, kHalve, kLeak };
using enum Ending;

std::mt19937_64 generator(1);  // NOLINT: the cases are to repeat.

int64_t Between(int64_t least, int64_t most) {
  return std::uniform_int_distribution<int64_t>(least, most)(generator);
}

// The position under `strides` of each element in row-major order.
std::vector<int64_t> Positions(const op::Shape& shape, const op::Strides& strides) {
  std::vector<int64_t> positions = {0};
  for (int axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> longer;
    for (const int64_t position : positions) {
      for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(position + i * strides[axis]);
    }
    positions = std::move(longer);
  }
  return positions;
}

std::vector<int64_t> BroadcastPositions(const op::Shape& from, const op::Shape& to) {
  op::Strides strides = op::DenseStrides(from);
  for (int axis = 0; axis < from.size(); ++axis) strides[axis] *= from[axis] == 1 ? 0 : 1;
  return Positions(to, strides);
}

enum class Order : uint8_t { kRowMajor, kLastTwoSwapped, kAny, kChannelsLast };

// Its gaps hold NaN.
struct Operand : op::KernelTensor {
  Operand(const op::Shape& lengths, DataType type, Order order)
      : op::KernelTensor{type, lengths, lengths}, values(op::NumElements(lengths)) {
    std::vector<int> axes(shape.size());
    std::iota(axes.rbegin(), axes.rend(), 0);
    if (order == Order::kLastTwoSwapped) std::swap(axes[0], axes[1]);
    if (order == Order::kChannelsLast) std::rotate(axes.begin(), axes.end() - 2, axes.end() - 1);
    if (order == Order::kAny) std::ranges::shuffle(axes, generator);
    int64_t size = order == Order::kAny && Between(0, 3) == 0 ? 2 : 1;
    for (const int axis : axes) {
      const bool flips = order == Order::kAny && Between(0, 5) == 0;
      strides[axis] = flips ? -size : size;
      if (flips) offset += size * (shape[axis] - 1);
      size = size * shape[axis] + (Between(0, 3) == 0 ? 1 : 0);
    }
    bytes.assign(size * op::SizeOf(dtype), std::byte{0xFF});
    for (float& value : values) value = static_cast<float>(static_cast<int>(generator() % 5) - 2);
  }

  // Of float32 more often than not.
  Operand(const op::Shape& lengths, Order order)
      : Operand(lengths, Between(0, 2) == 0 ? DataType::kBFloat16 : DataType::kFloat32, order) {}

  explicit Operand(const op::Shape& lengths)
      : Operand(
            lengths,
            std::array{DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16}[Between(0, 2)],
            static_cast<Order>(Between(0, 2))) {}

  template <typename T>
  void Encode(Bytes& into) const {
    T* first = reinterpret_cast<T*>(into.data()) + offset;
    auto value = values.begin();
    for (const int64_t at : Positions(shape, strides)) first[at] = element::Cast<T>(*value++);
  }

  Bytes Encoded() const {
    Bytes encoded = bytes;
    if (dtype == DataType::kFloat32) Encode<float>(encoded);
    if (dtype == DataType::kFloat16) Encode<element::Half>(encoded);
    if (dtype == DataType::kBFloat16) Encode<element::BFloat16>(encoded);
    return encoded;
  }

  std::vector<float> values;
  Bytes bytes;
  int64_t offset = 0;
};

// A weight as opzPackWeight lays it out. `order` starts with the axis that is cut into panels.
Operand InPanels(const Operand& weight, const op::Dims& order) {
  const Layout from = PermuteLayout(Layout::Dense(weight.shape), order);
  op::Shape shape = from.shape;
  shape[0] = DivideUp(shape[0], kPanelWidth);
  shape.push_back(kPanelWidth);
  Operand panels(shape, DataType::kFloat32, Order::kRowMajor);
  panels.strides = op::DenseStrides(shape);
  std::ranges::fill(panels.values, 0);
  const int64_t depth = std::ssize(weight.values) / from.shape[0];
  int64_t number = 0;
  for (const int64_t at : Positions(from.shape, from.strides)) {
    const int64_t column = number / depth;
    panels.values[(column / kPanelWidth * depth + number++ % depth) * kPanelWidth +
                  column % kPanelWidth] = weight.values[at];
  }
  return panels;
}

using Binder = std::function<std::unique_ptr<BoundKernel>(const LibraryCall&)>;

Binder BinderOf(std::string_view family) {
  int32_t number = 0;
  while (KernelByNumber(number).op != family) ++number;
  const auto& library = dynamic_cast<const LibraryFamily&>(*KernelByNumber(number).family);
  return [&library](const LibraryCall& call) { return library.Bind(call); };
}

// A call whose last operand, the output, holds the values expected.
class Case {
 public:
  Case(std::string_view family, std::vector<Operand> operands, std::vector<int64_t> attributes)
      : binder_(BinderOf(family)),
        operands_(std::move(operands)),
        call_{{.inputs = {operands_[0], operands_[1]},
               .outputs = {operands_.back()},
               .attributes = std::move(attributes)}} {}

  Case& Then(const std::vector<Ending>& steps) {
    for (const Ending step : steps) {
      EpilogueBuilder epilogue(call_);
      epilogue.Store(step == kAdd || step == kMul ? WithOperand(step, epilogue)
                                                  : WithScalars(step, epilogue));
    }
    return *this;
  }

  Case& Bind(int threads) {
    const int before = omp_get_max_threads();
    omp_set_num_threads(threads);
    kernel_ = binder_(call_);
    omp_set_num_threads(before);
    return *this;
  }

  // The family would pass oneDNN over on some processors.
  Case& OnOneDnn() {
    binder_ = [](const LibraryCall& call) {
      auto kernel = BindOneDnn(MatMulTiles(call), MathMode::kExact);
      op::Require(kernel != nullptr, "oneDNN has no kernel");
      return kernel;
    };
    return *this;
  }

  Case& ByProducts() {
    binder_ = BindConvolutionByProducts;
    return *this;
  }

  // Whether that kernel takes the call. If so, it is bound from now on.
  bool Takes(const Binder& binder) {
    const bool takes = binder(call_) != nullptr;
    if (takes) binder_ = binder;
    return takes;
  }

  // For a matmul of two matrices, or a forward convolution of one group.
  Case& Packed() {
    const int rank = operands_[1].shape.size();
    op::Dims order = {rank == 2 ? 1 : 0};
    for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
    order.push_back(1 - order[0]);
    call_.inputs[1] = operands_[1] = InPanels(operands_[1], order);
    binder_ = BinderOf(rank == 2 ? PanelMatMulCall::kName : PanelConvolutionCall::kName);
    if (rank == 2) return *this;
    const auto plain = ArgumentsOf<ConvolutionCall>(call_);
    call_.attributes = AttributesOf(PanelConvolutionCall{
        .stride = plain.stride, .padding = plain.padding, .dilation = plain.dilation});
    return *this;
  }

  uint64_t workspace_size() const { return kernel_->workspace_size(); }

  testing::AssertionResult Matches() const {
    const Operand& out = operands_.back();
    std::vector<Bytes> buffers;
    std::vector<void*> addresses;
    for (const Operand& operand : operands_) {
      Bytes& buffer = buffers.emplace_back(&operand == &out ? out.bytes : operand.Encoded());
      addresses.push_back(buffer.data() + operand.offset * op::SizeOf(operand.dtype));
    }
    constexpr size_t kAlignment = 256;
    constexpr std::byte kDirt{0xFF};
    Bytes workspace(workspace_size() + 2 * kAlignment, kDirt);
    std::byte* start =
        workspace.data() + -reinterpret_cast<uintptr_t>(workspace.data()) % kAlignment;
    kernel_->Run({{addresses, start, nullptr, nullptr}, scalars_});
    if (std::count(start + workspace_size(), start + workspace_size() + kAlignment, kDirt) !=
        kAlignment) {
      return testing::AssertionFailure() << "it wrote past its workspace";
    }
    testing::AssertionResult result = SameElements(buffers.back(), out.Encoded(), out.dtype);
    for (const Operand& operand : operands_) {
      result << "\n" << operand.dtype << operand.shape << " by " << operand.strides;
    }
    return result << "\nwith " << op::ListOf{call_.attributes} << "\n" << ToString(call_.epilogue);
  }

 private:
  static int32_t Apply(EpilogueBuilder& epilogue, op::Primitive primitive, int32_t other) {
    const DataType dtype = op::InfoOf(primitive).gives_bool ? DataType::kBool : DataType::kFloat32;
    return epilogue.Apply(primitive, dtype, {epilogue.stored(), other, kNoValue});
  }

  // It repeats along some axes, and one of its elements is NaN.
  int32_t WithOperand(Ending step, EpilogueBuilder& epilogue) {
    Operand& out = operands_.back();
    op::Shape shape = out.shape;
    for (int64_t& length : shape) length = Between(0, 1) == 0 ? 1 : length;
    Operand operand(shape);
    if (operand.values.size() > 8) operand.values[1] = NAN;
    auto value = out.values.begin();
    for (const int64_t at : BroadcastPositions(shape, out.shape)) {
      *value = step == kAdd ? *value + operand.values[at] : *value * operand.values[at];
      ++value;
    }
    const int32_t loaded = epilogue.Load(operand);
    operands_.insert(operands_.end() - 1, std::move(operand));
    return Apply(epilogue, step == kAdd ? op::Primitive::kAdd : op::Primitive::kMul, loaded);
  }

  int32_t WithScalars(Ending step, EpilogueBuilder& epilogue) {
    const auto scalar = [&](float value) {
      scalars_.push_back(op::Scalar(value).To(DataType::kFloat32).bits());
      return epilogue.Scalar(DataType::kFloat32);
    };
    for (float& value : operands_.back().values) {
      if (step == kHalve || value <= 0) value = step == kRelu ? 0 : value / 2;
    }
    if (step == kRelu) return Apply(epilogue, op::Primitive::kMax, scalar(0));
    const int32_t half = Apply(epilogue, op::Primitive::kMul, scalar(0.5F));
    if (step == kHalve) return half;
    const int32_t negative = Apply(epilogue, op::Primitive::kLess, scalar(0));
    return epilogue.Apply(op::Primitive::kSelect, DataType::kFloat32,
                          {negative, half, epilogue.stored()});
  }

  Binder binder_;
  std::vector<Operand> operands_;
  LibraryCall call_;
  std::vector<op::ScalarBits> scalars_;
  std::unique_ptr<BoundKernel> kernel_;
};

std::vector<Ending> AnyEpilogue() {
  std::vector<Ending> steps(Between(0, 1) * Between(1, kMaxEpilogueInputs));
  for (Ending& step : steps) step = static_cast<Ending>(Between(0, static_cast<int>(kLeak)));
  return steps;
}

Case MatMul(Operand a, Operand b) {
  const int rank = a.shape.size();
  const int64_t m = a.shape[rank - 2];
  const int64_t k = a.shape.back();
  const int64_t n = b.shape.back();
  const auto batch_of = [&](const Operand& operand) {
    return op::Shape(std::span(operand.shape).first(rank - 2));
  };
  op::Shape shape;
  op::BroadcastShapes(batch_of(a), batch_of(b), shape);
  const std::vector<int64_t> of_a = BroadcastPositions(batch_of(a), shape);
  const std::vector<int64_t> of_b = BroadcastPositions(batch_of(b), shape);
  shape.push_back(m);
  shape.push_back(n);
  Operand out(shape);
  std::ranges::fill(out.values, 0);
  for (int64_t row = 0; row < std::ssize(of_a) * m; ++row) {
    float* sums = &out.values[row * n];
    for (int64_t i = 0; i < k; ++i) {
      const float factor = a.values[(of_a[row / m] * m + row % m) * k + i];
      const float* terms = &b.values[(of_b[row / m] * k + i) * n];
      for (int64_t col = 0; col < n; ++col) sums[col] += factor * terms[col];
    }
  }
  return {
      MatMulCall::kName, {std::move(a), std::move(b), std::move(out)}, AttributesOf(MatMulCall{})};
}

// The lengths are those of x and w.
struct Problem {
  op::Shape x;
  op::Shape w;
  op::Dims stride;
  op::Dims padding;
  op::Dims dilation;
};

// For each tap of the window, the pairs of a pixel of x and one of y that it joins.
std::vector<std::vector<std::pair<int64_t, int64_t>>> Taps(const Problem& g, const op::Shape& y) {
  std::vector<std::vector<std::pair<int64_t, int64_t>>> taps = {{{0, 0}}};
  for (int i = 0; i < g.stride.size(); ++i) {
    decltype(taps) more;
    for (const auto& pairs : taps) {
      for (int64_t tap = 0; tap < g.w[2 + i]; ++tap) {
        more.emplace_back();
        for (const auto& [from, to] : pairs) {
          for (int64_t at = 0; at < y[2 + i]; ++at) {
            const int64_t source = at * g.stride[i] - g.padding[i] + tap * g.dilation[i];
            if (source < 0 || source >= g.x[2 + i]) continue;
            more.back().emplace_back(from * g.x[2 + i] + source, to * y[2 + i] + at);
          }
        }
      }
    }
    taps = std::move(more);
  }
  return taps;
}

Case Convolution(const Problem& g, Pass pass, std::optional<Order> of_images = std::nullopt) {
  const int64_t groups = g.x[1] / g.w[1];
  op::Shape y_shape = {g.x[0], g.w[0]};
  for (int i = 0; i < g.stride.size(); ++i) {
    y_shape.push_back(
        (g.x[2 + i] + 2 * g.padding[i] - g.dilation[i] * (g.w[2 + i] - 1) - 1) / g.stride[i] + 1);
  }
  Operand x = of_images ? Operand(g.x, *of_images) : Operand(g.x);
  Operand w(g.w);
  Operand y = of_images ? Operand(y_shape, *of_images) : Operand(y_shape);
  std::vector<Operand*> order = {&x, &w, &y};
  if (pass == Pass::kDataGradient) order = {&y, &w, &x};
  if (pass == Pass::kWeightGradient) order = {&y, &x, &w};
  std::ranges::fill(order.back()->values, 0);

  const auto taps = Taps(g, y_shape);
  const int64_t x_pixels = op::DenseStrides(g.x)[1];
  const int64_t y_pixels = op::DenseStrides(y_shape)[1];
  for (int64_t plane = 0; plane < g.x[0] * g.w[0]; ++plane) {
    const int64_t filter = plane % g.w[0];
    const int64_t first_channel = plane / g.w[0] * g.x[1] + filter / (g.w[0] / groups) * g.w[1];
    float* ys = &y.values[plane * y_pixels];
    float* weight = &w.values[filter * g.w[1] * taps.size()];
    for (int64_t channel = 0; channel < g.w[1]; ++channel) {
      float* xs = &x.values[(first_channel + channel) * x_pixels];
      for (const auto& pairs : taps) {
        for (const auto& [from, to] : pairs) {
          if (pass == Pass::kForward) ys[to] += xs[from] * *weight;
          if (pass == Pass::kDataGradient) xs[from] += ys[to] * *weight;
          if (pass == Pass::kWeightGradient) *weight += xs[from] * ys[to];
        }
        ++weight;
      }
    }
  }
  const ConvolutionCall call = {.pass = pass,
                                .groups = groups,
                                .stride = g.stride,
                                .padding = g.padding,
                                .dilation = g.dilation};
  return {ConvolutionCall::kName, {*order[0], *order[1], *order[2]}, AttributesOf(call)};
}

constexpr std::array kPasses = {Pass::kForward, Pass::kDataGradient, Pass::kWeightGradient};

int RandomCases() {
  const char* count = std::getenv("OPZERO_TEST_CALLS");
  return count != nullptr ? std::stoi(count) : 60;
}

TEST(MatMul, RandomCalls) {
  for (int i = 0; i < 8 * RandomCases(); ++i) {
    const auto length = [] { return Between(1, Between(0, 1) == 0 ? 9 : 70); };
    op::Shape a = {length(), length()};
    op::Shape b = {a[1], length()};
    for (int64_t axes = Between(0, 3); axes > 0; --axes) {
      const int64_t entries = Between(1, 3);
      a.insert(0, Between(0, 2) == 0 ? 1 : entries);
      b.insert(0, Between(0, 1) == 0 ? 1 : entries);
    }
    Case product = MatMul(Operand(a), Operand(b));
    product.Then(AnyEpilogue());
    ForEachTarget([&] { ASSERT_TRUE(product.Bind(3).Matches()); });
  }
}

TEST(MatMul, NarrowWeightsTakeNoWorkspace) {
  // Each is longer than a tile of its loop along some axis.
  for (const auto [m, k, n] :
       {std::array<int64_t, 3>{1, 4200, 70}, {5, 70, 4200}, {2100, 530, 2}, {270, 270, 590}}) {
    for (const Order order : {Order::kRowMajor, Order::kLastTwoSwapped}) {
      Case product =
          MatMul({{m, k}, DataType::kFloat32, order}, {{k, n}, DataType::kFloat16, order});
      EXPECT_EQ(product.Then({kAdd, kRelu}).Bind(3).workspace_size(), 0);
      EXPECT_TRUE(product.Matches());
    }
  }
}

TEST(MatMul, PanelsOfEveryEdge) {
  const auto check = [](int64_t m, int64_t k, int64_t n) {
    Case product = MatMul(Operand({m, k}), Operand({k, n}));
    product.Then(AnyEpilogue());
    ForEachTarget([&] { ASSERT_TRUE(product.Bind(3).Matches()); });
    product.Packed();
    ForEachTarget([&] { ASSERT_TRUE(product.Bind(3).Matches()); });
  };
  for (int i = 0; i < RandomCases(); ++i) {
    check(1 + i % 25, Between(1, 40), Between(0, 1) == 0 ? 16 * Between(1, 9) : Between(16, 150));
  }
  // Several blocks along the depth and the columns, and several tiles along the rows.
  for (int i = 0; i < 6; ++i) {
    check(20, 1600, 620 + 4 * i);
    check(560, 300, 32);
  }
}

Case LargeProduct(DataType dtype, Order order) {
  return MatMul({{531, 233}, dtype, order}, {{233, 547}, dtype, order});
}

TEST(MatMul, LargeProductsOfOneDtype) {
  for (const Order order : {Order::kRowMajor, Order::kLastTwoSwapped}) {
    EXPECT_TRUE(LargeProduct(DataType::kFloat32, order)
                    .Then({kMul, kAdd, kRelu})
                    .OnOneDnn()
                    .Bind(3)
                    .Matches());
  }
  EXPECT_TRUE(LargeProduct(DataType::kBFloat16, Order::kRowMajor).Bind(2).Matches());
}

// On AMX, oneDNN's kernels for such depths read into the next row.
TEST(MatMul, ANaNStaysInItsRow) {
  Operand a({512, 300}, DataType::kBFloat16, Order::kRowMajor);
  a.strides = op::DenseStrides(a.shape);
  a.values[300] = NAN;
  EXPECT_TRUE(MatMul(a, {{300, 512}, DataType::kBFloat16, Order::kRowMajor}).Bind(2).Matches());
}

TEST(Convolution, RandomCalls) {
  for (int i = 0; i < RandomCases(); ++i) {
    const int64_t groups = Between(0, 1) == 0 ? 1 : Between(2, 20);
    const auto channels = [&] { return Between(1, Between(0, 1) == 0 ? 2 : 40 / groups); };
    Problem g = {.w = {groups * channels(), channels()}};
    g.x = {Between(1, 3), groups * g.w[1]};
    for (int64_t axes = Between(2, 3), left = axes; left > 0; --left) {
      g.stride.push_back(Between(1, 3));
      g.padding.push_back(Between(0, 3));
      g.dilation.push_back(Between(1, 2));
      g.w.push_back(Between(1, 3));
      const int64_t least = g.dilation.back() * (g.w.back() - 1) + 1 - 2 * g.padding.back();
      g.x.push_back(std::max(least, Between(1, axes == 2 ? 60 : 14)));
    }
    Case convolution = Convolution(g, kPasses[i % 3]);
    ASSERT_TRUE(convolution.Then(AnyEpilogue()).Bind(64).Matches());
    if (convolution.Takes(BindConvolutionOnOneDnn)) {
      ASSERT_TRUE(convolution.Bind(64).Matches());
    }
    ASSERT_TRUE(convolution.ByProducts().Bind(64).Matches());
  }
}

// Adds a spatial axis of up to `most` pixels.
void AddAxis(Problem& g, int64_t least, int64_t most, int64_t most_stride) {
  g.stride.push_back(Between(1, most_stride));
  g.padding.push_back(Between(0, 4));
  g.dilation.push_back(Between(1, 2));
  g.w.push_back(Between(1, 4));
  const int64_t reach = g.dilation.back() * (g.w.back() - 1);
  g.x.push_back(std::max<int64_t>(Between(1, most), (least - 1) * g.stride.back() + reach + 1 -
                                                        (least > 1 ? 0 : 2 * g.padding.back())));
}

// Most cases must be the kernel's.
void ExpectMatchesOn(const Binder& binder, const std::function<Case(int)>& make) {
  int taken = 0;
  for (int i = 0; i < RandomCases(); ++i) {
    Case convolution = make(i);
    if (!convolution.Then(AnyEpilogue()).Takes(binder)) continue;
    ++taken;
    ForEachTarget([&] { ASSERT_TRUE(convolution.Bind(3).Matches()); });
  }
  EXPECT_GT(taken, RandomCases() * 2 / 3);
}

TEST(Convolution, PanelsLeaveOutPaddingAndGaps) {
  ExpectMatchesOn(BindConvolutionOnPanels, [](int i) {
    const bool forward = i % 2 == 0;
    const int64_t made = 16 * Between(1, 3) - Between(0, 1) * Between(0, 4);
    const int64_t summed = i % 10 < 2 ? 110 : Between(1, 9);
    Problem g = {.x = {Between(1, 3), forward ? summed : made},
                 .w = {forward ? made : summed, forward ? summed : made}};
    const int axes = i % 7 == 0 ? 3 : 2;
    for (int axis = 0; axis < axes; ++axis) AddAxis(g, 1, axes == 2 ? 30 : 5, 3);
    return Convolution(g, kPasses[i % 2], i % 3 == 0 ? Order::kAny : Order::kChannelsLast);
  });
}

TEST(Convolution, WeightGradientsOnPanels) {
  ExpectMatchesOn(BindWeightGradientOnPanels, [](int i) {
    const int64_t channels = i % 10 == 0 ? 80 : Between(1, 6);
    Problem g = {.x = {Between(1, 5), channels},
                 .w = {i % 10 == 1 ? 205 : 16 * Between(1, 3) - Between(0, 4), channels}};
    AddAxis(g, 1, i % 3 == 2 ? 40 : 9, 3);
    AddAxis(g, 1, i % 10 == 2 ? 500 : 20, 3);
    return Convolution(g, Pass::kWeightGradient, Order::kRowMajor);
  });
}

TEST(Convolution, DepthwiseWithChannelsLast) {
  ExpectMatchesOn(BindDepthwiseWithChannelsLast, [](int i) {
    const int64_t channels = Between(16, 70);
    Problem g = {.x = {Between(1, 3), channels}, .w = {channels, 1}};
    const int axes = i % 7 == 0 ? 3 : 2;
    for (int axis = 0; axis < axes; ++axis) AddAxis(g, 1, axes == 2 ? 30 : 5, 3);
    return Convolution(g, kPasses[i % 3], Order::kChannelsLast);
  });
}

TEST(Convolution, DepthwiseOfPlanes) {
  ExpectMatchesOn(BindDepthwiseOfPlanes, [](int i) {
    const int64_t channels = Between(1, 4);
    const Pass pass = kPasses[i % 3];
    const int64_t most_stride = pass == Pass::kDataGradient ? 1 : 3;
    Problem g = {.x = {Between(1, 3), channels}, .w = {channels, 1}};
    AddAxis(g, 1, i % 4 == 0 ? 12 : 100, most_stride);
    AddAxis(g, 16, i % 4 == 0 ? 2500 : 90, most_stride);
    return Convolution(g, pass, Order::kRowMajor);
  });
}

TEST(Convolution, RandomCallsWithLargeSettings) {
  const auto up_to = [](int bits) { return Between(1, int64_t{1} << Between(0, bits)); };
  for (int i = 0; i < 2 * RandomCases(); ++i) {
    const int64_t groups = up_to(2);
    Problem g = {.w = {groups * up_to(5), up_to(5)}};
    g.x = {up_to(2), groups * g.w[1]};
    for (const int bits : {2, 9}) {
      g.stride.push_back(up_to(bits));
      g.dilation.push_back(up_to(bits));
      g.w.push_back(up_to(bits));
      g.x.push_back(up_to(bits + 1));
      const int64_t reach = g.dilation.back() * (g.w.back() - 1);
      g.padding.push_back(std::max<int64_t>(0, (reach - g.x.back()) / 2) + up_to(bits));
    }
    ASSERT_TRUE(Convolution(g, kPasses[i % 3]).Then(AnyEpilogue()).Bind(5).Matches());
  }
}

TEST(Convolution, PackedWeights) {
  std::vector<Problem> problems = {
      {{2, 90, 9, 8}, {150, 90, 3, 3}, {1, 1}, {1, 1}, {1, 1}},          // Depth and filters.
      {{1, 5, 61, 47}, {17, 5, 5, 3}, {2, 1}, {3, 1}, {2, 1}},           // Rows.
      {{1, 3, 1, 2003}, {16, 3, 1, 4}, {1, 3}, {0, 1}, {1, 1}},          // Columns.
      {{1, 2, 3, 3}, {16, 2, 2, 1}, {900, 700}, {2000, 1400}, {1, 1}}};  // Mostly padding.
  for (int i = 0; i < RandomCases(); ++i) {
    Problem& g = problems.emplace_back(Problem{.w = {Between(16, 70), Between(2, 12)}});
    g.x = {Between(1, 2), g.w[1]};
    for (int64_t axes = Between(2, 3); axes > 0; --axes) {
      g.stride.push_back(Between(1, 3));
      g.padding.push_back(i % 2 * Between(0, 3));
      g.dilation.push_back(Between(1, 2));
      g.w.push_back(Between(1, 3));
      const int64_t least = g.dilation.back() * (g.w.back() - 1) + 1 - 2 * g.padding.back();
      g.x.push_back(std::max(least, Between(1, 9)));
    }
  }
  for (const Problem& g : problems) {
    Case convolution = Convolution(g, Pass::kForward);
    convolution.Then(AnyEpilogue()).Packed();
    ForEachTarget([&] { ASSERT_TRUE(convolution.Bind(3).Matches()); });
  }
}

TEST(Convolution, EveryAxisIsCut) {
  const std::vector<Problem> problems = {
      {{1, 5, 131, 90}, {7, 5, 5, 3}, {2, 1}, {3, 1}, {2, 1}},                 // Rows.
      {{1, 9, 1, 5003}, {8, 9, 1, 4}, {1, 3}, {0, 1}, {1, 1}},                 // Columns.
      {{1, 3, 61, 20, 21}, {4, 3, 1, 2, 3}, {3, 1, 1}, {4, 0, 1}, {1, 1, 2}},  // Planes.
      {{47, 17, 13, 12}, {6, 17, 3, 3}, {1, 1}, {1, 1}, {1, 1}},               // Images.
      {{1, 161, 5, 5}, {145, 161, 3, 3}, {1, 1}, {1, 1}, {1, 1}},              // Channels.
      {{1, 273, 9, 9}, {273, 1, 7, 7}, {1, 1}, {3, 3}, {1, 1}},                // Groups.
      {{1, 3, 5, 5}, {2, 3, 1, 2}, {int64_t{1} << 40, 1}, {0, 0}, {int64_t{1} << 40, 1}},
  };
  for (const Problem& g : problems) {
    for (const Pass pass : kPasses) {
      Case convolution = Convolution(g, pass);
      EXPECT_TRUE(convolution.Then({kMul, kAdd, kRelu}).Bind(5).Matches());
      if (convolution.Takes(BindConvolutionOnOneDnn)) {
        EXPECT_TRUE(convolution.Bind(5).Matches());
      }
      EXPECT_TRUE(convolution.ByProducts().Bind(5).Matches());
    }
  }
}

TEST(Convolution, TakesWhatOneDnnWouldTruncate) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  const Problem g = {{1, 1, 2, 2}, {1, 1, 1, 1}, {kHuge, 1}, {kHuge, 0}, {1, 1}};
  for (const Pass pass : kPasses) EXPECT_TRUE(Convolution(g, pass).Bind(1).Matches());
}

TEST(OneDnn, IsPassedOverWhereNewCodeIsForbidden) {
  const NoNewCode forbidden;
  EXPECT_TRUE(
      LargeProduct(DataType::kFloat32, Order::kRowMajor).Then({kAdd, kLeak}).Bind(2).Matches());
  for (const int64_t groups : {1, 2}) {
    for (const Pass pass : kPasses) {
      const Problem g = {{2, 32, 9, 9}, {32, 32 / groups, 3, 3}, {1, 1}, {1, 1}, {1, 1}};
      EXPECT_TRUE(Convolution(g, pass).Then({kMul, kRelu}).Bind(2).Matches());
    }
  }
}

TEST(OneDnn, RunsWhereNoThreadsAreToBeHad) {
  std::vector<Case> cases;
  cases.push_back(std::move(LargeProduct(DataType::kFloat32, Order::kRowMajor).OnOneDnn()));
  for (const Pass pass : kPasses) {
    cases.push_back(Convolution({{4, 32, 14, 14}, {32, 32, 3, 3}, {1, 1}, {1, 1}, {1, 1}}, pass));
    ASSERT_TRUE(cases.back().Takes(BindConvolutionOnOneDnn));
  }
  for (Case& each : cases) {
    ASSERT_TRUE(each.Bind(2).Matches());
#pragma omp parallel num_threads(2)
    EXPECT_TRUE(each.Matches());

    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      _exit(each.Matches() && each.Bind(3).Matches() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace opzero::host
