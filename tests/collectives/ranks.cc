#include "tests/collectives/ranks.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <new>

namespace harness {
namespace {

struct Shared {
  std::atomic<bool> has_info;
  std::atomic<int> met;
  std::atomic<pid_t> victim;
  HcclRootInfo info;
};

Shared* shared = nullptr;

[[noreturn]] void BeRank(uint32_t own, uint32_t count, const std::function<void(Rank&)>& body) {
  alarm(240);
  Rank rank = {own, count};
  uint32_t devices = 0;
  EXPECT_OK(aclrtGetDeviceCount(&devices));
  EXPECT_OK(aclrtSetDevice(static_cast<int32_t>(own % devices)));
  EXPECT_OK(aclrtCreateStream(&rank.stream));
  if (own == 0) {
    EXPECT_OK(HcclGetRootInfo(&shared->info));
    shared->has_info = true;
  }
  while (!shared->has_info) usleep(1000);
  rank.info = shared->info;
  body(rank);
  if (rank.comm != nullptr) {
    EXPECT_OK(HcclCommDestroy(rank.comm));
  }
  std::fflush(nullptr);
  std::_Exit(testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace

void Rank::Die() const {
  if (!testing::Test::HasFailure()) shared->victim = getpid();
  std::printf("rank %u dies\n", own);
  std::fflush(nullptr);
  raise(SIGKILL);
}

std::string Rank::FailureOf(HcclResult status) const {
  if (status != HCCL_SUCCESS) return aclGetRecentErrMsg();
  if (aclrtSynchronizeStream(stream) == ACL_SUCCESS) return "";
  HcclResult error = HCCL_SUCCESS;
  while (error == HCCL_SUCCESS) EXPECT_OK(HcclGetCommAsyncError(comm, &error));
  return aclGetRecentErrMsg();
}

void OnRanksApart(uint32_t count, const std::function<void(Rank&)>& body) {
  void* page =
      mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  shared = new (page) Shared();
  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (uint32_t own = 0; own < count; ++own) {
    children.push_back(fork());
    if (children.back() == 0) BeRank(own, count, body);
  }
  for (const pid_t child : children) {
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(status == 0 || child == shared->victim) << status;
  }
  munmap(page, sizeof(Shared));
}

void OnRanks(uint32_t count, const std::function<void(Rank&)>& body) {
  OnRanksApart(count, [&](Rank& rank) {
    rank.Join();
    if (rank.comm != nullptr) body(rank);
  });
}

void Meet(int count) {
  for (++shared->met; shared->met < count;) usleep(1000);
}

DeviceArray::DeviceArray(const Array& values) : like_(values) {
  const size_t bytes = values.bytes().size();
  EXPECT_OK(aclrtMalloc(&data_, bytes + 1, ACL_MEM_MALLOC_HUGE_FIRST));
  if (bytes > 0) {
    EXPECT_OK(aclrtMemcpy(data_, bytes, values.bytes().data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
  }
}

void* DeviceArray::At(int64_t position) const {
  return static_cast<char*>(data_) + position * aclDataTypeSize(like_.dtype());
}

Array DeviceArray::Read(const Rank& rank) const {
  EXPECT_OK(aclrtSynchronizeStream(rank.stream));
  Array values = like_;
  const size_t bytes = values.bytes().size();
  if (bytes > 0) {
    EXPECT_OK(aclrtMemcpy(values.element(0), bytes, data_, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
  }
  return values;
}

}  // namespace harness
