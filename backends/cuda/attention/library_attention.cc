#include "backends/cuda/attention/library_attention.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/synchronization/mutex.h"
#include "backends/cuda/attention/escort.h"
#include "backends/cuda/attention/kept_plans.h"
#include "backends/cuda/libraries/handles.h"
#include "backends/cuda/runtime/beside_capture.h"
#include "opdev/error.h"
#include "opdev/process/log.h"

namespace opzero::cuda::attention {
namespace {

using libraries::CudnnHandles;

// They last as long as the handles, and like them serve one thread at a time.
KeptPlans& PlansOf(const CudnnHandles& handles) {
  constexpr size_t kMostSpare = 64;
  static absl::NoDestructor<absl::Mutex> mutex;
  static absl::NoDestructor<std::map<const CudnnHandles*, KeptPlans>> all;
  const absl::MutexLock lock(*mutex);
  if (const auto found = all->find(&handles); found != all->end()) return found->second;
  const int architecture = 10 * DeviceAttribute(cudaDevAttrComputeCapabilityMajor) +
                           DeviceAttribute(cudaDevAttrComputeCapabilityMinor);
  return all
      ->try_emplace(&handles, AttentionPlanner::For({architecture, handles.planning}), kMostSpare)
      .first->second;
}

void* Advanced(void* address, int64_t bytes) { return static_cast<std::byte*>(address) + bytes; }

class LibraryAttention final : public BoundKernel {
 public:
  LibraryAttention(const AttentionProblem& problem, const LibraryForm& form,
                   std::shared_ptr<KeptPlan> kept, CudnnHandles& handles,
                   std::unique_ptr<OwnAttention> own)
      : problem_(problem),
        form_(form),
        escort_(problem_, form_),
        kept_(std::move(kept)),
        handles_(handles),
        own_(std::move(own)) {}

  uint64_t workspace_size() const override {
    const uint64_t own = own_->workspace_size();
    return std::max(form_.staged_bytes + kept_->plan().workspace_size(), kDoubtBytes + own);
  }

  int launch_count() const override {
    return escort_.launch_count() + static_cast<int>(SlicesAlong(0) * SlicesAlong(1)) +
           (form_.may_doubt ? own_->launch_count() : 0);
  }

  void Run(const KernelArguments& launch) const override {
    if (!IsAligned(launch)) return own_->Run(launch);
    const PortAddresses ports = AddressesOf(launch);
    EscortArguments arguments = escort_.ArgumentsFor(launch, ports);
    escort_.LaunchBefore(arguments, launch.stream);
    RunSlices(ports, launch);
    escort_.LaunchAfter(arguments, launch.stream);
    if (!form_.may_doubt) return;
    KernelArguments again = launch;
    again.workspace = Advanced(launch.workspace, kDoubtBytes);
    own_->RunIf(arguments.doubt, again);
  }

 private:
  int64_t SlicesAlong(int axis) const {
    return form_.whole.tensors[kQuery].shape[axis] / form_.slice.tensors[kQuery].shape[axis];
  }

  bool IsAligned(const KernelArguments& launch) const {
    uintptr_t bits = 0;
    for (int port = kQuery; port <= (form_.is_staged(kBias) ? kValueGrad : kBias); ++port) {
      const AttentionOperand& operand = OperandAt(problem_, static_cast<Port>(port));
      if (operand.present()) bits |= reinterpret_cast<uintptr_t>(launch.addresses[operand.slot]);
    }
    return bits % 16 == 0;
  }

  PortAddresses AddressesOf(const KernelArguments& launch) const {
    PortAddresses ports = {};
    for (int number = 0; number < kPorts; ++number) {
      const auto port = static_cast<Port>(number);
      if (!form_.whole.has(port)) continue;
      ports[port] = form_.is_staged(port) ? Advanced(launch.workspace, form_.offsets[port])
                                          : launch.addresses[OperandAt(problem_, port).slot];
    }
    return ports;
  }

  PortAddresses SliceAt(PortAddresses ports, std::array<int64_t, 2> place) const {
    for (int port = 0; port < kPorts; ++port) {
      const auto& [element, shape, strides] = form_.slice.tensors[port];
      for (const int axis : {0, 1}) {
        if (form_.whole.tensors[port].shape[axis] == shape[axis]) continue;
        ports[port] =
            Advanced(ports[port], place[axis] * shape[axis] * strides[axis] * BytesOf(element));
      }
    }
    return ports;
  }

  void RunSlices(const PortAddresses& ports, const KernelArguments& launch) const {
    const absl::MutexLock lock(handles_.launch_mutex);
    auto* stream = static_cast<cudaStream_t>(launch.stream);
    libraries::CheckCudnn(cudnnSetStream(handles_.launching, stream), "cudnnSetStream");
    for (int64_t batch = 0; batch < SlicesAlong(0); ++batch) {
      for (int64_t head = 0; head < SlicesAlong(1); ++head) {
        kept_->plan().Execute(handles_.launching, SliceAt(ports, {batch, head}), problem_.scale,
                              Advanced(launch.workspace, form_.staged_bytes));
        kept_->NoteLaunch(stream);
      }
    }
  }

  AttentionProblem problem_;
  LibraryForm form_;
  Escort escort_;
  std::shared_ptr<KeptPlan> kept_;
  CudnnHandles& handles_;
  std::unique_ptr<OwnAttention> own_;
};

}  // namespace

std::unique_ptr<BoundKernel> PreferLibrary(const op::KernelCall& call,
                                           const AttentionProblem& problem,
                                           std::unique_ptr<OwnAttention> own, int64_t score_bytes) {
  LibraryForm form;
  CudnnHandles* handles = nullptr;
  std::shared_ptr<KeptPlan> plan;
  try {
    form = LibraryForm::Of(call, problem, score_bytes);
    const BesideCapture scope;
    handles = &libraries::ThreadCudnnHandles();
    plan = PlansOf(*handles).For(form.slice);
  } catch (const op::Error& error) {
    if (error.status() != ACL_ERROR_FEATURE_UNSUPPORTED) throw;
    Log().debug("cuDNN does not take an attention: {}", error.what());
    return own;
  }
  if (Log().should_log(spdlog::level::debug)) {
    Log().debug("{}{}", kGraphInLog, form.slice.ToString());
  }
  return std::make_unique<LibraryAttention>(problem, form, std::move(plan), *handles,
                                            std::move(own));
}

}  // namespace opzero::cuda::attention
