// opzSetSeed and opzRandomUniform.
#include <initializer_list>

#include "opzero/runtime.h"
#include "tests/harness/harness.h"
#include "tests/random/reference.h"

namespace harness {
namespace {

using GeneratorTest = DeviceTest;

Bytes Poison(int64_t count) { return Bytes(count * sizeof(float), kPoison); }

Bytes Sequence(int64_t count, int64_t seed) {
  return Computes() ? ref::Uniform(ACL_FLOAT, {count}, 0, 1, seed, 0).bytes() : Poison(count);
}

float* Floats(const DeviceBuffer& buffer) { return static_cast<float*>(buffer.data()); }

// Draws each part into a buffer of its own, and joins them.
Bytes DrawParts(std::initializer_list<int64_t> counts, const Stream& stream) {
  Bytes all;
  for (const int64_t count : counts) {
    const DeviceBuffer buffer(Poison(count));
    Succeed(opzRandomUniform(Floats(buffer), count, stream.get()));
    Succeed(aclrtSynchronizeStream(stream.get()));
    EXPECT_TRUE(buffer.GuardsAreIntact());
    const Bytes part = buffer.Read();
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

TEST_F(GeneratorTest, CallsContinueOneSequenceUntilItIsSeededAgain) {
  const Stream stream;
  Succeed(opzSetSeed(-5));
  EXPECT_EQ(DrawParts({1, 0, 1, 1, 1024, 2, 20000, 6, 5}, stream), Sequence(21040, -5));
  Succeed(opzSetSeed(9));
  EXPECT_EQ(DrawParts({10}, stream), Sequence(10, 9));
}

TEST_F(GeneratorTest, StreamsShareTheSequence) {
  const Stream stream;
  const DeviceBuffer buffer(Poison(20));
  Succeed(opzSetSeed(1));
  Succeed(opzRandomUniform(Floats(buffer), 7, stream.get()));
  Succeed(opzRandomUniform(Floats(buffer) + 7, 13, nullptr));
  Succeed(aclrtSynchronizeDevice());
  EXPECT_EQ(buffer.Read(), Sequence(20, 1));
}

TEST_F(GeneratorTest, EachDeviceHasItsOwn) {
  uint32_t devices = 0;
  Succeed(aclrtGetDeviceCount(&devices));
  if (devices < 2) GTEST_SKIP() << "there is one device";
  Succeed(aclrtSetDevice(1));
  Succeed(opzSetSeed(11));
  const Stream second;
  const DeviceBuffer buffer(Poison(6));
  Succeed(aclrtSetDevice(0));
  Succeed(opzSetSeed(10));
  Succeed(opzRandomUniform(Floats(buffer), 6, second.get()));
  Succeed(aclrtSynchronizeStream(second.get()));
  EXPECT_EQ(buffer.Read(), Sequence(6, 11));
  EXPECT_EQ(DrawParts({6}, Stream()), Sequence(6, 10));
}

TEST_F(GeneratorTest, AReplayRepeatsItsValues) {
  const Stream stream;
  const DeviceBuffer buffer(Poison(9));
  aclmdlRI graph = nullptr;
  Succeed(opzSetSeed(3));
  Succeed(aclmdlRICaptureBegin(stream.get(), ACL_MODEL_RI_CAPTURE_MODE_GLOBAL));
  Succeed(opzRandomUniform(Floats(buffer), 9, stream.get()));
  Succeed(aclmdlRICaptureEnd(stream.get(), &graph));
  EXPECT_EQ(buffer.Read(), Poison(9));
  for (int replay = 0; replay < 2; ++replay) {
    buffer.Write(Poison(9));
    Succeed(aclmdlRIExecuteAsync(graph, stream.get()));
    Succeed(aclrtSynchronizeStream(stream.get()));
    EXPECT_EQ(buffer.Read(), Sequence(9, 3));
  }
  Succeed(aclmdlRIDestroy(graph));
}

TEST_F(GeneratorTest, ARefusedCallDrawsNothing) {
  const Stream stream;
  const DeviceBuffer buffer(Poison(4));
  auto* misaligned = reinterpret_cast<float*>(static_cast<char*>(buffer.data()) + 1);
  aclrtStream destroyed = Stream().get();
  Succeed(opzSetSeed(2));
  EXPECT_EQ(opzRandomUniform(nullptr, 3, stream.get()), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(LastErrorMentions({"opzRandomUniform", "device", "null"}));
  EXPECT_EQ(opzRandomUniform(misaligned, 3, stream.get()), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(LastErrorMentions({"device", "aligned"}));
  EXPECT_EQ(opzRandomUniform(Floats(buffer), SIZE_MAX, stream.get()), ACL_ERROR_INVALID_PARAM);
  EXPECT_TRUE(LastErrorMentions({"count"}));
  EXPECT_EQ(opzRandomUniform(Floats(buffer), 3, destroyed), ACL_ERROR_RT_INVALID_HANDLE);
  EXPECT_EQ(DrawParts({4}, stream), Sequence(4, 2));
  EXPECT_EQ(buffer.Read(), Poison(4));
}

}  // namespace
}  // namespace harness
