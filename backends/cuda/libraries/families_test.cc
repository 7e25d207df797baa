// The two families on the simulator, given any call that their contract allows.
#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <thread>

#include "backends/cuda/libraries/offer.h"
#include "backends/cuda/libraries/product.h"
#include "backends/cuda/libraries/samples.h"
#include "backends/cuda/testing/device_buffer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "opdev/backend/registry.h"
#include "opdev/graph/element.h"
#include "tests/cuda_sim/control.h"
#include "tests/cuda_sim/libraries/control.h"

namespace opzero::cuda::libraries {
namespace {

using cuda_sim::Engines;
using cuda_sim::VendorLibrary;
using enum op::DataType;
using enum ConvolutionCall::Pass;

constexpr op::DataType kTypes[] = {kFloat32, kFloat16, kBFloat16};

bool IsMatMul(const LibraryCall& call) {
  return call.attributes.size() == AttributesOf(MatMulCall{}).size();
}

const LibraryFamily& FamilyOf(const LibraryCall& call) {
  int32_t number = 0;
  while (KernelByNumber(number).op != (IsMatMul(call) ? "matmul" : "convolution")) ++number;
  return dynamic_cast<const LibraryFamily&>(*KernelByNumber(number).family);
}

uint64_t LibraryRuns() {
  uint64_t total = 0;
  for (const VendorLibrary library : {VendorLibrary::kCublasLt, VendorLibrary::kCudnn}) {
    total += cuda_sim::LibraryRunCount(library).plain + cuda_sim::LibraryRunCount(library).fused;
  }
  return total;
}

uint64_t RefusedLaunches() { return cuda_sim::LibraryRunCount(VendorLibrary::kCublasLt).refused; }

void ForEachIndex(const op::Shape& shape, const std::function<void(const op::Dims&)>& visit) {
  op::Dims index = op::Dims::Filled(shape.size(), 0);
  for (int64_t left = op::NumElements(shape); left > 0; --left) {
    visit(index);
    for (int axis = shape.size() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
      index[axis] = 0;
    }
  }
}

// A tensor's span, gaps included. It holds small integers, so every sum is exact in any order.
struct Values {
  Values(const op::KernelTensor& tensor, std::mt19937_64& random)
      : dtype(tensor.dtype), strides(SteppedStrides(tensor)) {
    int64_t size = 1;
    for (int axis = 0; axis < strides.size(); ++axis) {
      const int64_t reach = (tensor.shape[axis] - 1) * strides[axis];
      size += std::abs(reach);
      origin -= std::min<int64_t>(reach, 0);
    }
    while (std::ssize(cells) < size) cells.push_back(static_cast<float>(random() % 7) - 3);
  }

  float& operator[](const op::Dims& index) {
    return cells.at(std::inner_product(index.begin(), index.end(), strides.begin(), origin));
  }

  // Every zero becomes positive.
  Bytes Encoded() const {
    Bytes bytes(cells.size() * op::SizeOf(dtype));
    for (size_t i = 0; i < cells.size(); ++i) {
      const float value = cells[i] + 0.0F;
      const uint32_t bits = dtype == kFloat32   ? std::bit_cast<uint32_t>(value)
                            : dtype == kFloat16 ? element::ToHalf(value).bits
                                                : element::ToBFloat16(value).bits;
      std::memcpy(&bytes[i * op::SizeOf(dtype)], &bits, op::SizeOf(dtype));
    }
    return bytes;
  }

  op::DataType dtype;
  op::Strides strides;
  int64_t origin = 0;
  std::vector<float> cells;
};

void AddProducts(const LibraryCall& call, std::vector<Values>& operands) {
  const int last = call.outputs[0].shape.size() - 1;
  ForEachIndex(call.outputs[0].shape, [&](const op::Dims& index) {
    op::Dims a = index;
    op::Dims b = index;
    for (int64_t k = 0; k < call.inputs[0].shape.back(); ++k) {
      a[last] = b[last - 1] = k;
      operands.back()[index] += operands[0][a] * operands[1][b];
    }
  });
}

void AddConvolution(const LibraryCall& call, std::vector<Values>& operands) {
  const auto c = ArgumentsOf<ConvolutionCall>(call);
  const op::Shape& x_shape = OperandAt(call, c.x_slot(call)).shape;
  const op::Shape& w_shape = OperandAt(call, c.w_slot(call)).shape;
  op::Shape filter = w_shape;
  filter[0] = 1;
  ForEachIndex(OperandAt(call, c.y_slot(call)).shape, [&](const op::Dims& y) {
    ForEachIndex(filter, [&](op::Dims w) {
      w[0] = y[1];
      op::Dims x = {y[0], y[1] / (w_shape[0] / c.groups) * w_shape[1] + w[1]};
      for (int i = 0; i < c.stride.size(); ++i) {
        x.push_back(y[2 + i] * c.stride[i] + w[2 + i] * c.dilation[i] - c.padding[i]);
        if (x.back() < 0 || x.back() >= x_shape[2 + i]) return;
      }
      float* at[kMaxProductOperands] = {};
      at[c.x_slot(call)] = &operands[c.x_slot(call)][x];
      at[c.w_slot(call)] = &operands[c.w_slot(call)][w];
      at[c.y_slot(call)] = &operands[c.y_slot(call)][y];
      *at[call.inputs.size()] += *at[0] * *at[1];
    });
  });
}

Bytes Expected(const LibraryCall& call, std::vector<Values> operands) {
  Values& out = operands.back();
  ForEachIndex(call.outputs[0].shape, [&](const op::Dims& index) { out[index] = 0; });
  (IsMatMul(call) ? AddProducts : AddConvolution)(call, operands);
  for (const Instruction& step : call.epilogue.instructions) {
    if (step.opcode != Opcode::kApply) continue;
    const int32_t slot = call.epilogue.instructions[step.args[1]].slot;
    ForEachIndex(call.outputs[0].shape, [&](const op::Dims& index) {
      if (step.primitive == op::Primitive::kMax && out[index] < 0) out[index] = 0;
      if (step.primitive == op::Primitive::kAdd) out[index] += operands[slot][index];
      if (step.primitive == op::Primitive::kMul) out[index] *= operands[slot][index];
    });
  }
  return out.Encoded();
}

Bytes WithPositiveZeros(Bytes bytes, size_t size) {
  for (auto first = bytes.begin(); first != bytes.end(); first += size) {
    if (first[size - 1] == std::byte{0x80} &&
        std::count(first, first + size, std::byte{}) + 1 == static_cast<ptrdiff_t>(size)) {
      first[size - 1] = {};
    }
  }
  return bytes;
}

struct Outcome {
  int launches;
  uint64_t library_runs;
  uint64_t workspace;
};

struct Options {
  bool misaligned = false;
  bool with_nan = false;
  uint64_t refused_launches = 0;
  // Is given the launch, as a function of the stream.
  std::function<void(const std::function<void(cudaStream_t)>&)> launch = [](const auto& run) {
    run(nullptr);
  };
};

// Binds the call as it is. The output's span must end up as plain loops leave it.
Outcome ExpectMatches(const LibraryCall& call, const Options& options = {}) {
  SCOPED_TRACE(Describe(call));
  std::mt19937_64 random(1);
  std::vector<Values> operands;
  std::vector<DeviceBuffer> buffers;
  std::vector<void*> addresses;
  for (size_t slot = 0; slot < OperandCount(call); ++slot) {
    Values& values = operands.emplace_back(OperandAt(call, slot), random);
    if (options.with_nan && slot == 0) values.cells[values.origin] = NAN;
    const size_t size = op::SizeOf(values.dtype);
    const size_t origin = values.origin * size;
    const size_t skew = -origin % kFullAlignment + (options.misaligned ? size : 0);
    addresses.push_back(buffers.emplace_back(values.Encoded(), skew).data() + origin);
  }
  const std::unique_ptr<BoundKernel> kernel = FamilyOf(call).Bind(call);
  const DeviceBuffer workspace{Bytes(kernel->workspace_size(), std::byte{0xFF})};
  const uint64_t launches = cuda_sim::LaunchCount();
  const uint64_t compilations = cuda_sim::CompilationCount();
  const uint64_t runs = LibraryRuns();
  const uint64_t refused = RefusedLaunches();
  options.launch(
      [&](cudaStream_t stream) { kernel->Run({{addresses, workspace.data(), stream}}); });
  EXPECT_EQ(cuda_sim::LaunchCount() - launches, kernel->launch_count());
  EXPECT_EQ(cuda_sim::CompilationCount(), compilations);
  EXPECT_EQ(RefusedLaunches() - refused, options.refused_launches);
  const op::DataType dtype = call.outputs[0].dtype;
  EXPECT_TRUE(SameElements(WithPositiveZeros(buffers.back().Read(), op::SizeOf(dtype)),
                           Expected(call, operands), dtype));
  return {kernel->launch_count(), LibraryRuns() - runs, kernel->workspace_size()};
}

// A call that must need no copy, and be taken with its whole epilogue.
Outcome ExpectTakenAsItLies(const LibraryCall& call, const Options& options = {}) {
  LibraryCall fitted = call;
  EXPECT_EQ(FamilyOf(call).Fit(fitted), "") << Describe(call);
  EXPECT_EQ(KeyOf(fitted), KeyOf(call)) << Describe(call) << " became " << Describe(fitted);
  return ExpectMatches(fitted, options);
}

op::KernelTensor ColumnMajor(op::DataType dtype, const op::Shape& shape) {
  op::Dims order = shape;
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order[order.size() - 2]);
  return {dtype, shape, DenseStridesIn(shape, order)};
}

LibraryCall MatMulOf(const op::KernelTensor& a, const op::KernelTensor& b,
                     MathMode mode = MathMode::kExact) {
  op::Shape shape = a.shape;
  for (int axis = 0; axis + 2 < shape.size(); ++axis) {
    shape[axis] = std::max(shape[axis], b.shape[axis]);
  }
  shape.back() = b.shape.back();
  return {{{a, b}, {Dense(a.dtype, shape)}, AttributesOf(MatMulCall{.math_mode = mode})}};
}

// On a thread of its own, which remembers no offers.
void WithEngines(Engines engines, const std::function<void()>& body) {
  const auto offer = [](Engines which) {
    cuda_sim::OfferEngines(VendorLibrary::kCublasLt, which);
    cuda_sim::OfferEngines(VendorLibrary::kCudnn, which);
  };
  offer(engines);
  std::thread([&] { EXPECT_NO_THROW(body()); }).join();
  offer(Engines::kAll);
}

class RandomCalls {
 public:
  LibraryCall MatMul() {
    constexpr int64_t kSides[] = {1, 1, 2, 5, 8, 9, 33, 70};
    op::Shape a;
    op::Shape b;
    for (int64_t axes = Below(2) * Below(5); axes > 0; --axes) {
      const int64_t length = 2 + Below(2) * (axes == 1);
      a.push_back(Below(3) == 0 ? 1 : length);
      b.push_back(Below(3) == 0 ? 1 : length);
    }
    const auto side = [&, most = a.size() > 1 ? 6 : 8] { return kSides[Below(most)]; };
    for (int i = 0; i < 2; ++i) a.push_back(side());
    for (const int64_t length : {a.back(), side()}) b.push_back(length);
    return Varied(MatMulOf(Dense(kTypes[Below(3)], a), Dense(kFloat32, b)));
  }

  LibraryCall Convolution(const Layer& layer, ConvolutionCall::Pass pass) {
    return Varied(ConvolutionOf(layer, pass, kTypes[Below(3)], Below(2) == 0));
  }

  int64_t Below(size_t count) { return static_cast<int64_t>(random_() % count); }

 private:
  LibraryCall Varied(LibraryCall call) {
    const auto with_any_mode = [&](auto arguments) {
      arguments.math_mode = static_cast<MathMode>(Below(4));
      return AttributesOf(arguments);
    };
    call.attributes = IsMatMul(call) ? with_any_mode(ArgumentsOf<MatMulCall>(call))
                                     : with_any_mode(ArgumentsOf<ConvolutionCall>(call));
    const op::KernelTensor out = call.outputs[0];
    for (int64_t steps = Below(2) * (1 + Below(2) * Below(kMostActions)); steps > 0; --steps) {
      op::Shape shape = out.shape;
      for (int64_t& length : shape) length = Below(2) == 0 ? 1 : length;
      AppendStep(call, static_cast<Action>(Below(3)), Dense(out.dtype, shape));
    }
    for (size_t slot = 0; slot < OperandCount(call); ++slot) {
      op::KernelTensor& tensor = OperandAt(call, slot);
      tensor.dtype = Below(4) == 0 ? kTypes[Below(3)] : out.dtype;
      if (Below(3) == 0) Scramble(tensor, /*may_repeat=*/slot < call.inputs.size());
    }
    return call;
  }

  void Scramble(op::KernelTensor& tensor, bool may_repeat) {
    op::Dims order = tensor.shape;
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    int64_t stride = 1;
    for (const int64_t axis : order) {
      stride += Below(4) == 0;
      tensor.strides[axis] = Below(8) == 0 ? -stride : stride;
      if (may_repeat && Below(10) == 0) tensor.strides[axis] = 0;
      if (tensor.shape[axis] == 1) tensor.strides[axis] = -12345;
      stride *= tensor.shape[axis];
    }
  }

  std::mt19937_64 random_{7};
};

class EnginesTest : public testing::TestWithParam<Engines> {
 protected:
  // What is refused is bound all the same, since a layout may change between the two steps.
  void Check(const LibraryCall& given) {
    LibraryCall call = given;
    const std::string refusal = FamilyOf(call).Fit(call);
    EXPECT_TRUE(refusal.empty() || call.has_epilogue()) << Describe(given);
    if (given.inputs[0].dtype == kFloat32 && given.inputs[1].dtype != kFloat32 &&
        (IsMatMul(call) || ArgumentsOf<ConvolutionCall>(call).pass != kWeightGradient)) {
      EXPECT_EQ(call.inputs[1].dtype, given.inputs[1].dtype) << Describe(given);
      EXPECT_EQ(SteppedStrides(call.inputs[1]), SteppedStrides(given.inputs[1])) << Describe(given);
    }
    library_runs_ += ExpectMatches(call, {.misaligned = calls_.Below(3) == 0}).library_runs;
  }

  void TearDown() override { EXPECT_EQ(library_runs_ == 0, GetParam() == Engines::kNone); }

  RandomCalls calls_;
  uint64_t library_runs_ = 0;
};

TEST_P(EnginesTest, RandomMatMuls) {
  WithEngines(GetParam(), [&] {
    for (int i = 0; i < 300; ++i) Check(calls_.MatMul());
  });
}

TEST_P(EnginesTest, RandomConvolutions) {
  WithEngines(GetParam(), [&] {
    for (int round = 0; round < 3; ++round) {
      for (const Layer& layer : SmallLayers()) {
        for (const auto pass : kPasses) Check(calls_.Convolution(layer, pass));
      }
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, EnginesTest, testing::Values(Engines::kAll, Engines::kNone),
                         [](const auto& info) { return info.index == 0 ? "All" : "None"; });

TEST(MatMulTest, TransposedOperandsAndTheWholeEpilogueAreOneLibraryCall) {
  for (int mix = 0; mix < 8; ++mix) {
    const auto tensor = [&](int bit) { return (mix >> bit & 1) != 0 ? ColumnMajor : Dense; };
    const op::DataType dtype = kTypes[mix % 3];
    LibraryCall call = MatMulOf(tensor(0)(dtype, {3, 5, 40}), tensor(1)(dtype, {3, 40, 7}));
    call.outputs[0] = tensor(2)(dtype, call.outputs[0].shape);
    call = WithEpilogue(call, "bz", mix < 4 ? 2 : 1);
    EXPECT_EQ(ExpectTakenAsItLies(call).library_runs, 1);
  }
}

TEST(MatMulTest, BatchAxesFoldWhereTheirStridesAllow) {
  const struct {
    op::Shape a, b;
    int launches;
    uint64_t library_runs;
  } cases[] = {{{2, 3, 4, 8}, {2, 3, 8, 8}, 1, 1},
               {{2, 3, 4, 2, 1, 8}, {2, 3, 1, 1, 8, 8}, 1, 1},
               {{2, 5, 4, 8}, {1, 5, 8, 8}, 2, 2},
               {{2, 3, 4, 2, 4, 8}, {2, 1, 4, 1, 8, 8}, 6, 6},
               {{4, 3, 4, 2, 4, 8}, {4, 1, 4, 1, 8, 8}, 1, 0}};
  for (const auto& [a, b, launches, library_runs] : cases) {
    const Outcome outcome = ExpectTakenAsItLies(MatMulOf(Dense(kFloat16, a), Dense(kFloat16, b)));
    EXPECT_EQ(outcome.launches, launches) << a;
    EXPECT_EQ(outcome.library_runs, library_runs) << a;
  }
}

TEST(MatMulTest, ALongBatchAxisTakesSeveralCalls) {
  constexpr int64_t kBatches = Product::kMostBatchesPerCall + 3;
  const LibraryCall call =
      MatMulOf(Dense(kFloat16, {2, kBatches, 2, 1}), Dense(kFloat16, {1, kBatches, 1, 1}));
  EXPECT_EQ(ExpectTakenAsItLies(WithEpilogue(call, "z", 3)).library_runs, 4);
}

TEST(MatMulTest, ALaunchThatTheLibraryRefusesGoesToOurOwnKernel) {
  WithEngines(Engines::kUnrunnable, [] {
    const LibraryCall call = MatMulOf(Dense(kFloat16, {2, 5, 4, 8}), Dense(kFloat16, {1, 5, 8, 8}));
    EXPECT_EQ(
        ExpectTakenAsItLies(WithEpilogue(call, "bz", 3), {.refused_launches = 2}).library_runs, 0);
  });
}

TEST(MatMulTest, Float32IsRoundedOnlyWhereTheModeAllows) {
  using enum MathMode;
  for (const op::DataType weights : {kFloat16, kBFloat16}) {
    for (const MathMode mode : {kExact, kAllowLess, kAllowFloat16, kAllowTf32}) {
      LibraryCall call = MatMulOf(Dense(kFloat32, {9, 40}), ColumnMajor(weights, {40, 8}), mode);
      EXPECT_EQ(FamilyOf(call).Fit(call), "");
      const bool rounds = mode == kAllowLess || (mode == kAllowFloat16 && weights == kFloat16);
      EXPECT_EQ(call.inputs[0].dtype, rounds ? weights : kFloat32);
      EXPECT_EQ(ExpectMatches(call).library_runs, rounds ? 1 : 0);
    }
  }
}

TEST(MatMulTest, TheLibraryTakesThreeRowsThatMayBeRounded) {
  LibraryCall call =
      MatMulOf(Dense(kFloat32, {3, 40}), ColumnMajor(kFloat16, {40, 8}), MathMode::kAllowFloat16);
  EXPECT_EQ(FamilyOf(call).Fit(call), "");
  EXPECT_EQ(ExpectMatches(call).library_runs, 1);
}

TEST(MatMulTest, TheLibraryTakesTheTermsOfRowsThatMayNotBeRounded) {
  const LibraryCall call = MatMulOf(Dense(kFloat32, {5, 128}), ColumnMajor(kBFloat16, {128, 32}),
                                    MathMode::kAllowFloat16);
  EXPECT_EQ(ExpectTakenAsItLies(WithEpilogue(call, "sbzr", 1)).library_runs, 1);
}

TEST(MatMulTest, FewRowsReadSixteenBitWeightsInPlace) {
  for (const op::DataType weights : {kFloat16, kBFloat16}) {
    for (const auto& [rows, depth] : {std::pair(1, 512), {2, 9}, {3, 7}, {8, 531}}) {
      const LibraryCall calls[] = {
          MatMulOf(Dense(kFloat32, {2, rows, depth}), ColumnMajor(weights, {2, depth, 11}),
                   rows < 3 ? MathMode::kAllowLess : MathMode::kExact),
          MatMulOf(Dense(weights, {1, 11, depth}), ColumnMajor(kFloat32, {1, depth, rows}))};
      for (const LibraryCall& call : calls) {
        const Outcome outcome =
            ExpectTakenAsItLies(WithEpilogue(call, "sbr", 2), {.misaligned = rows == 3});
        EXPECT_EQ(outcome.library_runs, 0);
        EXPECT_EQ(outcome.workspace, 0);
      }
    }
  }
}

TEST(MatMulTest, RefusalsSayWhy) {
  const LibraryCall plain = MatMulOf(Dense(kFloat32, {4, 5}), Dense(kFloat32, {5, 6}));
  for (const auto& [letters, reason] :
       {std::pair("s", "multiplication"), {"br", "keeps NaN"}, {"zz", "one matrix"}}) {
    LibraryCall call = WithEpilogue(plain, letters, 1);
    EXPECT_THAT(FamilyOf(call).Fit(call), testing::HasSubstr(reason));
  }
}

TEST(FamiliesTest, AnyOtherEpilogueIsRefused) {
  using enum op::Primitive;
  const auto with_scalar = [](op::Primitive primitive) {
    return [=](EpilogueBuilder& epilogue) {
      return epilogue.Apply(primitive, kFloat32,
                            {epilogue.stored(), epilogue.Scalar(kFloat32), kNoValue});
    };
  };
  const std::function<int32_t(EpilogueBuilder&)> endings[] = {
      with_scalar(kMul), with_scalar(kMax),
      [](EpilogueBuilder& epilogue) {
        return epilogue.Apply(kExp, kFloat32, {epilogue.stored(), kNoValue, kNoValue});
      },
      [](EpilogueBuilder& epilogue) {
        return epilogue.Apply(kMul, kFloat32, {epilogue.stored(), epilogue.stored(), kNoValue});
      }};
  for (const LibraryCall& plain : {MatMulOf(Dense(kFloat32, {4, 5}), Dense(kFloat32, {5, 6})),
                                   ConvolutionOf(SmallLayers()[2], kForward, kFloat16, true)}) {
    for (const auto& ending : endings) {
      LibraryCall call = WithEpilogue(plain, "b", 1);
      EpilogueBuilder epilogue(call);
      epilogue.Store(ending(epilogue));
      EXPECT_EQ(FamilyOf(call).Fit(call), kOnlyActions) << Describe(call);
    }
    LibraryCall too_long = WithEpilogue(plain, std::string(kMostActions + 1, 'r'), 1);
    EXPECT_EQ(FamilyOf(too_long).Fit(too_long), kOnlyActions);
  }
}

TEST(ConvolutionTest, EveryPassInEitherLayoutIsOneLibraryCall) {
  for (int turn = 0; const Layer& layer : SmallLayers()) {
    for (const auto pass : kPasses) {
      ++turn;
      const LibraryCall call = ConvolutionOf(layer, pass, kTypes[turn / 4 % 3], turn % 2 == 0);
      EXPECT_EQ(ExpectTakenAsItLies(call).library_runs, 1);
    }
  }
}

// same_offers_test shows that the stand-in takes whichever of these the real cuDNN does.
TEST(ConvolutionTest, EverySampleThatCudnnTakesHasTheRightValues) {
  int fused_with_channels_first = 0;
  for (const LibraryCall& sample : ConvolutionSamples()) {
    LibraryCall call = sample;
    if (!FamilyOf(call).Fit(call).empty()) continue;
    EXPECT_EQ(KeyOf(call), KeyOf(sample)) << Describe(sample);
    // The plain loops and the stand-in both leave the padding out, so they agree about a NaN.
    EXPECT_EQ(ExpectMatches(call, {.with_nan = true}).library_runs, 1) << Describe(call);
    if (call.has_epilogue() && call.inputs[0].strides[1] > 1) ++fused_with_channels_first;
  }
  EXPECT_GT(fused_with_channels_first, 0);
}

TEST(ConvolutionTest, WindowsThatReachFarGoToOurOwnKernel) {
  constexpr int64_t kMost = INT32_MAX;
  const Layer layers[] = {{{1, 2, 1, 4}, {2, 2, 1, 3}, {1, kMost}, {0, kMost}, {1, 1}},
                          {{1, 2, 1, 4}, {2, 2, 1, 3}, {1, 1}, {0, kMost}, {1, kMost}},
                          {{1, 2, 4, 4}, {2, 2, 3, 3}, {1, 1}, {50'000, 50'000}, {50'000, 50'000}}};
  for (const Layer& layer : layers) {
    for (const auto pass : kPasses) {
      EXPECT_EQ(ExpectTakenAsItLies(ConvolutionOf(layer, pass, kFloat32, false)).library_runs, 0);
    }
  }
}

LibraryCall FusedConvolution() {
  return WithEpilogue(ConvolutionOf(SmallLayers()[2], kForward, kFloat16, true), "sbzr", 1);
}

LibraryCall FusedMatMul() {
  return WithEpilogue(MatMulOf(Dense(kFloat32, {9, 40}), Dense(kFloat32, {40, 8})), "b", 1);
}

TEST(FamiliesTest, AMisalignedLaunchWithABiasGoesToOurOwnKernel) {
  for (const LibraryCall& call : {FusedMatMul(), FusedConvolution()}) {
    EXPECT_EQ(ExpectTakenAsItLies(call).library_runs, 1);
    EXPECT_EQ(ExpectTakenAsItLies(call, {.misaligned = true}).library_runs, 0);
  }
}

TEST(ConvolutionTest, RefusalsSayWhy) {
  LibraryCall by_row =
      WithEpilogue(ConvolutionOf(SmallLayers()[0], kForward, kFloat16, true), "b", 2);
  EXPECT_THAT(FamilyOf(by_row).Fit(by_row), testing::HasSubstr("for each channel"));
  LibraryCall depthwise =
      WithEpilogue(ConvolutionOf(SmallLayers()[4], kForward, kFloat16, true), "b", 1);
  EXPECT_THAT(FamilyOf(depthwise).Fit(depthwise), testing::HasSubstr("depthwise"));
  WithEngines(Engines::kPlainOnly, [] {
    LibraryCall call = FusedConvolution();
    EXPECT_THAT(FamilyOf(call).Fit(call), testing::HasSubstr("cuDNN has no engine"));
  });
}

// The second thread takes over the first one's handles, so creating them cannot give it a context.
TEST(ConvolutionTest, AThreadThatHasNeverCalledCudaGetsAFusedEngine) {
  for (int turn = 0; turn < 2; ++turn) {
    WithEngines(Engines::kAll, [&] {
      // No plan of this is kept.
      LibraryCall call = WithEpilogue(FusedConvolution(), std::string(turn + 1, 's'), 1);
      EXPECT_EQ(FamilyOf(call).Fit(call), "");
    });
  }
}

TEST(FamiliesTest, ReluKeepsNan) {
  for (const Engines engines : {Engines::kAll, Engines::kNone}) {
    WithEngines(engines, [] {
      ExpectMatches(WithEpilogue(FusedMatMul(), "r", 1), {.with_nan = true});
      ExpectMatches(FusedConvolution(), {.with_nan = true});
    });
  }
}

TEST(FamiliesTest, AnotherThreadLaunchesUnderTheStrictestCapture) {
  const auto capture = [](const std::function<void(cudaStream_t)>& run) {
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    std::thread([&] {
      const DeviceScope scope;
      EXPECT_NO_THROW(run(stream));
    }).join();
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);
    ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
    ASSERT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
  };
  for (const bool misaligned : {false, true}) {
    ExpectMatches(FusedMatMul(), {.misaligned = misaligned, .launch = capture});
    ExpectMatches(FusedConvolution(), {.misaligned = misaligned, .launch = capture});
  }
}

TEST(ConvolutionTest, ACapturedPlanOutlivesItsKernelAndItsThread) {
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  std::vector<DeviceBuffer> buffers;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  WithEngines(Engines::kAll, [&] {
    const LibraryCall call = FusedConvolution();
    const std::unique_ptr<BoundKernel> kernel = FamilyOf(call).Bind(call);
    std::mt19937_64 random(1);
    std::vector<void*> addresses(OperandCount(call));
    for (size_t slot = 0; slot < addresses.size(); ++slot) {
      const Values values(OperandAt(call, slot), random);
      addresses[slot] = buffers.emplace_back(values.Encoded()).data();
    }
    void* workspace = buffers.emplace_back(Bytes(kernel->workspace_size())).data();
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    kernel->Run({{addresses, workspace, stream}});
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
  });

  const uint64_t runs = LibraryRuns();
  cudaGraphExec_t executable = nullptr;
  ASSERT_EQ(cudaGraphInstantiate(&executable, graph), cudaSuccess);
  ASSERT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess) << cuda_sim::TakeFault();
  EXPECT_EQ(LibraryRuns() - runs, 1);
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST(ConvolutionTest, ThreadsThatComeAndGoShareACompiledPlan) {
  const auto plan_on_a_new_thread = [] {
    WithEngines(Engines::kAll, [] { FamilyOf(FusedConvolution()).Bind(FusedConvolution()); });
    return cuda_sim::LiveHandleCount();
  };
  // A new thread may get any handles that are idle, and each has plans of its own.
  size_t settled = 0;
  for (int turn = 0; turn < 4; ++turn) settled = plan_on_a_new_thread();
  EXPECT_EQ(plan_on_a_new_thread(), settled);
}

TEST(OfferCacheTest, KeepsRefusalsAndOnlyWhatWasUsedLately) {
  struct Plan {
    uint64_t workspace_size;
  };
  using Cache = OfferCache<Plan>;
  int questions = 0;
  const auto find = [&](int64_t length) {
    return Cache::Find(MatMulOf(Dense(kFloat32, {length, 1}), Dense(kFloat32, {1, 1})), [&] {
      return Offer<Plan>(0, [&](Alignment, uint64_t) -> Plan {
        ++questions;
        op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED, "no");
      });
    });
  };
  constexpr int kCount = 2 * Cache::kGeneration + 2;
  for (int length = 1; length <= kCount; ++length) {
    find(length);
    EXPECT_EQ(find(1)->refusal, "no");
  }
  EXPECT_EQ(questions, kCount);
  find(2);
  EXPECT_EQ(questions, kCount + 1);
}

}  // namespace
}  // namespace opzero::cuda::libraries
