// Creating, reading and destroying descriptors.
#include <array>
#include <complex>

#include "gmock/gmock.h"
#include "opzero/opzero.h"
#include "tests/harness/harness.h"

namespace harness {
namespace {

using DescriptorsTest = DeviceTest;

aclTensor* Create(const Dims& shape, const Dims& strides, aclDataType dtype = ACL_FLOAT) {
  const int64_t storage = 1000;
  return aclCreateTensor(shape.data(), shape.size(), dtype, strides.data(), 0, ACL_FORMAT_ND,
                         &storage, 1, nullptr);
}

Dims Read(aclnnStatus (*get)(const aclTensor*, int64_t**, uint64_t*), const aclTensor* tensor) {
  int64_t* dims = nullptr;
  uint64_t rank = 0;
  Succeed(get(tensor, &dims, &rank));
  Dims copy(dims, dims + rank);
  opzFreeDims(dims);
  return copy;
}

template <typename Descriptor, typename Field>
Field Read(aclnnStatus (*get)(const Descriptor*, Field*), const Descriptor* descriptor) {
  Field field{};
  Succeed(get(descriptor, &field));
  return field;
}

TEST_F(DescriptorsTest, TheLibraryHasAVersionAndNeedsNoStart) {
  EXPECT_THAT(opzGetVersion(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  EXPECT_EQ(aclnnInit("no such file"), ACL_SUCCESS);
  EXPECT_EQ(aclnnFinalize(), ACL_SUCCESS);
  const Array x = Iota(ACL_FLOAT, {5});
  ExpectRuns(OP(aclnnInplaceCopy), {Out(x), x});
}

TEST_F(DescriptorsTest, ATensorKeepsCopiesOfItsFields) {
  Dims shape = {2, 3, 4, 5};
  Dims strides = {1, 2, -6, 24};
  Dims storage = {7, 20};
  aclTensor* tensor = aclCreateTensor(shape.data(), 4, ACL_BF16, strides.data(), 18,
                                      ACL_FORMAT_NHWC, storage.data(), 2, nullptr);
  ASSERT_NE(tensor, nullptr);
  shape[0] = strides[0] = storage[0] = 99;
  EXPECT_EQ(Read(aclGetViewShape, tensor), (Dims{2, 3, 4, 5}));
  EXPECT_EQ(Read(aclGetViewStrides, tensor), (Dims{1, 2, -6, 24}));
  EXPECT_EQ(Read(aclGetStorageShape, tensor), (Dims{7, 20}));
  EXPECT_EQ(Read(aclGetViewOffset, tensor), 18);
  EXPECT_EQ(Read(aclGetFormat, tensor), ACL_FORMAT_NHWC);
  EXPECT_EQ(Read(aclGetDataType, tensor), ACL_BF16);

  ASSERT_EQ(aclInitTensor(tensor, shape.data(), 1, ACL_INT8, strides.data(), 0, ACL_FORMAT_NCL,
                          storage.data(), 1, nullptr),
            ACL_SUCCESS);
  EXPECT_EQ(Read(aclGetViewShape, tensor), Dims{99});
  EXPECT_EQ(Read(aclGetViewOffset, tensor), 0);
  EXPECT_EQ(Read(aclGetFormat, tensor), ACL_FORMAT_NCL);
  EXPECT_EQ(Read(aclGetDataType, tensor), ACL_INT8);
  EXPECT_EQ(aclDestroyTensor(tensor), ACL_SUCCESS);
}

TEST_F(DescriptorsTest, RanksZeroToEight) {
  for (size_t rank = 0; rank <= 8; ++rank) {
    const Dims shape(rank, 2);
    aclTensor* tensor = Create(shape, Dims(rank, 1));
    EXPECT_EQ(Read(aclGetViewShape, tensor), shape);
    aclDestroyTensor(tensor);
  }
  EXPECT_EQ(Create(Dims(9, 1), Dims(9, 1)), nullptr);
  EXPECT_TRUE(LastErrorMentions({"aclCreateTensor", "9"}));
}

TEST_F(DescriptorsTest, FourBitElementsAndABlockedStorage) {
  aclTensor* nibbles = Create({32, 7}, {1, 32}, ACL_INT4);
  EXPECT_EQ(Read(aclGetDataType, nibbles), ACL_INT4);
  EXPECT_EQ(Read(aclGetViewStrides, nibbles), (Dims{1, 32}));
  aclDestroyTensor(nibbles);

  const Dims shape = {17, 18};
  const Dims strides = {18, 1};
  const Dims storage = {2, 2, 16, 16};
  aclTensor* blocked = aclCreateTensor(shape.data(), 2, ACL_FLOAT16, strides.data(), 0,
                                       ACL_FORMAT_FRACTAL_NZ, storage.data(), 4, nullptr);
  EXPECT_EQ(Read(aclGetViewShape, blocked), shape);
  EXPECT_EQ(Read(aclGetStorageShape, blocked), storage);
  EXPECT_EQ(Read(aclGetFormat, blocked), ACL_FORMAT_FRACTAL_NZ);
  aclDestroyTensor(blocked);
}

TEST_F(DescriptorsTest, ACppCallerFreesAShapeWithDelete) {
  aclTensor* tensor = Create({2, 3}, {3, 1});
  int64_t* dims = nullptr;
  uint64_t rank = 0;
  ASSERT_EQ(aclGetViewShape(tensor, &dims, &rank), ACL_SUCCESS);
  EXPECT_EQ(Dims(dims, dims + rank), (Dims{2, 3}));
  delete[] dims;
  aclDestroyTensor(tensor);
}

TEST_F(DescriptorsTest, ArraysAndListsKnowTheirSizes) {
  const std::array<int64_t, 3> ints = {1, 2, 3};
  const std::array<float, 2> floats = {1, 2};
  const std::array<bool, 4> bools = {true, false, true, true};
  const std::array tensors = {Create({1}, {1}), Create({2}, {1})};
  const std::array scalars = {aclCreateScalar(floats.data(), ACL_FLOAT)};
  const aclIntArray* int_array = aclCreateIntArray(ints.data(), ints.size());
  const aclIntArray* no_ints = aclCreateIntArray(nullptr, 0);
  const aclFloatArray* float_array = aclCreateFloatArray(floats.data(), floats.size());
  const aclBoolArray* bool_array = aclCreateBoolArray(bools.data(), bools.size());
  const aclTensorList* tensor_list = aclCreateTensorList(tensors.data(), tensors.size());
  const aclScalarList* scalar_list = aclCreateScalarList(scalars.data(), scalars.size());
  EXPECT_EQ(Read(aclGetIntArraySize, int_array), 3);
  EXPECT_EQ(Read(aclGetIntArraySize, no_ints), 0);
  EXPECT_EQ(Read(aclGetFloatArraySize, float_array), 2);
  EXPECT_EQ(Read(aclGetBoolArraySize, bool_array), 4);
  EXPECT_EQ(Read(aclGetTensorListSize, tensor_list), 2);
  EXPECT_EQ(Read(aclGetScalarListSize, scalar_list), 1);
  for (const aclnnStatus status :
       {aclDestroyIntArray(int_array), aclDestroyIntArray(no_ints),
        aclDestroyFloatArray(float_array), aclDestroyBoolArray(bool_array),
        aclDestroyTensorList(tensor_list), aclDestroyScalarList(scalar_list)}) {
    EXPECT_EQ(status, ACL_SUCCESS);
  }
}

TEST_F(DescriptorsTest, AListDestroysItsMembers) {
  const auto make_and_destroy = [] {
    const std::complex<double> value;
    const aclTensor* tensor = Create({2}, {1});
    const aclScalar* scalar = aclCreateScalar(&value, ACL_COMPLEX128);
    aclDestroyTensorList(aclCreateTensorList(&tensor, 1));
    aclDestroyScalarList(aclCreateScalarList(&scalar, 1));
  };
  constexpr int kRounds = 10000;
  make_and_destroy();
  const int64_t before = LiveHeapBytes();
  for (int round = 0; round < kRounds; ++round) make_and_destroy();
  EXPECT_LT(LiveHeapBytes() - before, kRounds);
}

TEST_F(DescriptorsTest, DestroyingNullSucceeds) {
  for (const aclnnStatus status :
       {aclDestroyTensor(nullptr), aclDestroyScalar(nullptr), aclDestroyIntArray(nullptr),
        aclDestroyFloatArray(nullptr), aclDestroyBoolArray(nullptr), aclDestroyTensorList(nullptr),
        aclDestroyScalarList(nullptr)}) {
    EXPECT_EQ(status, ACL_SUCCESS);
  }
}

TEST_F(DescriptorsTest, BadCreationsGiveNullAndAMessage) {
  const auto expect_null = [](const void* descriptor, Mentions mentions) {
    EXPECT_EQ(descriptor, nullptr);
    EXPECT_TRUE(LastErrorMentions(mentions));
  };
  const int64_t one = 1;
  expect_null(aclCreateTensor(nullptr, 1, ACL_FLOAT, &one, 0, ACL_FORMAT_ND, &one, 1, nullptr),
              {"aclCreateTensor", "shape", "null"});
  expect_null(aclCreateScalar(nullptr, ACL_FLOAT), {"aclCreateScalar", "value", "null"});
  expect_null(aclCreateScalar(&one, ACL_STRING), {"aclCreateScalar", "string"});
  expect_null(aclCreateIntArray(nullptr, 2), {"aclCreateIntArray", "null"});
  expect_null(aclCreateFloatArray(nullptr, 2), {"aclCreateFloatArray", "null"});
  expect_null(aclCreateBoolArray(nullptr, 2), {"aclCreateBoolArray", "null"});
  expect_null(aclCreateTensorList(nullptr, 2), {"aclCreateTensorList", "null"});
  expect_null(aclCreateScalarList(nullptr, 2), {"aclCreateScalarList", "null"});
  expect_null(aclCreateIntArray(&one, UINT64_MAX), {"aclCreateIntArray"});
}

TEST_F(DescriptorsTest, ArraysAndListsHaveLimits) {
  constexpr uint64_t kLongestArray = uint64_t{1} << 21;
  const Dims entries(kLongestArray + 1);
  const aclIntArray* array = aclCreateIntArray(entries.data(), kLongestArray);
  EXPECT_NE(array, nullptr);
  aclDestroyIntArray(array);
  EXPECT_EQ(aclCreateIntArray(entries.data(), entries.size()), nullptr);
  EXPECT_TRUE(LastErrorMentions({"aclCreateIntArray", "2097153", "2097152"}));

  std::array<const aclTensor*, 1025> members{};
  for (const aclTensor*& member : members) member = Create({1}, {1});
  EXPECT_EQ(aclCreateTensorList(members.data(), members.size()), nullptr);
  EXPECT_TRUE(LastErrorMentions({"aclCreateTensorList", "1025", "1024"}));
  const aclTensorList* list = aclCreateTensorList(members.data(), members.size() - 1);
  EXPECT_NE(list, nullptr);
  aclDestroyTensorList(list);
  aclDestroyTensor(members.back());
}

TEST_F(DescriptorsTest, ReadingThroughNullIsRefused) {
  const auto expect_refused = [](aclnnStatus status, std::string_view function) {
    EXPECT_EQ(status, ACLNN_ERR_PARAM_NULLPTR);
    EXPECT_TRUE(LastErrorMentions({function, "null"}));
  };
  aclTensor* tensor = Create({2}, {1});
  int64_t* dims = nullptr;
  uint64_t count = 0;
  aclDataType dtype = ACL_FLOAT;
  expect_refused(aclGetViewShape(nullptr, &dims, &count), "aclGetViewShape");
  expect_refused(aclGetViewStrides(tensor, nullptr, &count), "aclGetViewStrides");
  expect_refused(aclGetStorageShape(tensor, &dims, nullptr), "aclGetStorageShape");
  expect_refused(aclGetViewOffset(tensor, nullptr), "aclGetViewOffset");
  expect_refused(aclGetFormat(tensor, nullptr), "aclGetFormat");
  expect_refused(aclGetDataType(nullptr, &dtype), "aclGetDataType");
  expect_refused(aclGetIntArraySize(nullptr, &count), "aclGetIntArraySize");
  expect_refused(aclGetTensorListSize(nullptr, &count), "aclGetTensorListSize");
  expect_refused(
      aclInitTensor(nullptr, nullptr, 0, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, nullptr, 0, nullptr),
      "aclInitTensor");
  EXPECT_EQ(dims, nullptr);
  aclDestroyTensor(tensor);
}

TEST_F(DescriptorsTest, ANegativeLengthIsRefusedOnUse) {
  const Tensor x = In(Iota(ACL_FLOAT, {3}));
  ExpectRefused(OP(aclnnMuls), {x.View({-3}, {1}), 2, Blank(ACL_FLOAT, {3})}, {"x", "[-3]"});
}

}  // namespace
}  // namespace harness
