#include "backends/cuda/collectives/nccl_communicator.h"

#include <cstdlib>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "backends/cuda/runtime/beside_capture.h"
#include "backends/cuda/runtime/owned.h"
#include "opdev/error.h"

namespace opzero::cuda {

void ConfineNcclTo(const std::string& interface) {
  constexpr const char* kVariable = "NCCL_SOCKET_IFNAME";
  // Empty if the user chose.
  static const absl::NoDestructor<std::string> kChosen([&] {
    // NOLINTBEGIN(concurrency-mt-unsafe): NCCL takes this setting in no other way.
    // NCCL takes a shorter value for none.
    const char* given = std::getenv(kVariable);
    if (given != nullptr && std::string_view(given).size() > 1) return std::string();
    // Without the sign it would be a prefix of names.
    setenv(kVariable, ("=" + interface).c_str(), /*overwrite=*/1);
    // NOLINTEND(concurrency-mt-unsafe)
    return interface;
  }());
  if (!kChosen->empty() && *kChosen != interface) {
    op::FailWith(ACL_ERROR_FEATURE_UNSUPPORTED, "NCCL already listens on ", *kChosen,
                 ", and a process cannot move it to ", interface);
  }
}

nccl::UniqueId NewNcclId() {
  nccl::UniqueId id{};
  CheckNccl(Nccl().GetUniqueId(&id), "ncclGetUniqueId");
  return id;
}

void NcclCommunicator::Open(const nccl::UniqueId& id, int rank, int count) {
  int native = 0;
  Check(cudaGetDevice(&native), "cudaGetDevice");
  device_ = Devices().DeviceOf(native);
  nccl::Config config = {.blocking = 0};
  CheckNccl(Nccl().CommInitRankConfig(&handle_, count, id, rank, &config),
            "ncclCommInitRankConfig");
}

bool NcclCommunicator::IsReady() const {
  nccl::Result state = nccl::Result::kSuccess;
  CheckNccl(Nccl().CommGetAsyncError(handle_, &state), "ncclCommGetAsyncError");
  CheckNccl(state, "NCCL failed");
  return state == nccl::Result::kSuccess;
}

void NcclCommunicator::Group(absl::FunctionRef<void(nccl::Comm*)> calls) const {
  CheckNccl(Nccl().GroupStart(), "ncclGroupStart");
  absl::Cleanup leave = [] { Nccl().GroupEnd(); };
  calls(handle_);
  std::move(leave).Cancel();
  CheckNccl(Nccl().GroupEnd(), "ncclGroupEnd");
}

std::future<void> NcclCommunicator::Close(bool abort, std::shared_ptr<const void> used) {
  std::packaged_task<void()> close([handle = std::exchange(handle_, nullptr), device = device_,
                                    abort, used = std::move(used)]() mutable {
    if (handle == nullptr) return;
    ReleaseOn(device, [&] {
      const BesideCapture scope(device);
      nccl::Result state = nccl::Result::kInProgress;
      if (!abort) Nccl().CommGetAsyncError(handle, &state);
      CheckNccl((state == nccl::Result::kSuccess ? Nccl().CommDestroy : Nccl().CommAbort)(handle),
                "closing NCCL");
      used.reset();
    });
  });
  std::future<void> closed = close.get_future();
  std::thread(std::move(close)).detach();
  return closed;
}

}  // namespace opzero::cuda
