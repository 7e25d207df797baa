// The part of NCCL's binary interface that we call. Not every toolkit has its header, with which
// loader_test compares this.
#pragma once

#include <driver_types.h>

#include <array>
#include <climits>
#include <cstddef>

namespace opzero::cuda::nccl {

inline constexpr const char* kSoname = "libnccl.so.2";

// NOLINTBEGIN(performance-enum-size): they are passed as ints.
enum class Result : int {
  kSuccess,
  kCudaError,
  kSystemError,
  kInternalError,
  kInvalidArgument,
  kInvalidUsage,
  kRemoteError,
  kInProgress,
};

enum class Type : int {
  kInt8,
  kUInt8,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
  kFloat16,
  kFloat32,
  kFloat64,
  kBFloat16,
};

enum class Operator : int { kSum, kProduct, kMax, kMin };
// NOLINTEND(performance-enum-size)

struct Comm;

struct UniqueId {
  std::array<char, 128> bytes;
};

// As it was in 2.17. Later versions give their own fields defaults.
struct Config {
  static constexpr int kUnset = INT_MIN;

  size_t size = sizeof(Config);
  unsigned magic = 0xCAFEBEEF;
  unsigned version = 21700;
  int blocking = kUnset;
  int cluster_size = kUnset;
  int min_blocks = kUnset;
  int max_blocks = kUnset;
  const char* network = nullptr;
};

// X(name without "nccl", result, parameters...).
#define OPZ_NCCL_FUNCTIONS(X)                                                               \
  X(GetErrorString, const char*, Result)                                                    \
  X(GetLastError, const char*, Comm*)                                                       \
  X(GetUniqueId, Result, UniqueId*)                                                         \
  X(CommInitRankConfig, Result, Comm**, int, UniqueId, int, Config*)                        \
  X(CommGetAsyncError, Result, Comm*, Result*)                                              \
  X(CommDestroy, Result, Comm*)                                                             \
  X(CommAbort, Result, Comm*)                                                               \
  X(GroupStart, Result, void)                                                               \
  X(GroupEnd, Result, void)                                                                 \
  X(AllReduce, Result, const void*, void*, size_t, Type, Operator, Comm*, cudaStream_t)     \
  X(Reduce, Result, const void*, void*, size_t, Type, Operator, int, Comm*, cudaStream_t)   \
  X(ReduceScatter, Result, const void*, void*, size_t, Type, Operator, Comm*, cudaStream_t) \
  X(AllGather, Result, const void*, void*, size_t, Type, Comm*, cudaStream_t)               \
  X(Broadcast, Result, const void*, void*, size_t, Type, int, Comm*, cudaStream_t)          \
  X(Send, Result, const void*, size_t, Type, int, Comm*, cudaStream_t)                      \
  X(Recv, Result, void*, size_t, Type, int, Comm*, cudaStream_t)

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are types and a field's name.
#define OPZ_NCCL_FIELD(name, Returned, ...) Returned (*name)(__VA_ARGS__);
struct Functions {
  OPZ_NCCL_FUNCTIONS(OPZ_NCCL_FIELD)
};
#undef OPZ_NCCL_FIELD

}  // namespace opzero::cuda::nccl
