// What stands behind an HcclComm.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "acl/acl_base.h"
#include "opdev/backend/collectives.h"
#include "opdev/error.h"
#include "runtime/collectives/membership.h"
#include "runtime/handle_table.h"

namespace opzero::collectives {

// Its first failure lasts: every later call fails with that.
class Communicator : public std::enable_shared_from_this<Communicator> {
 public:
  // On the thread's device. It waits for every rank, unless the flavor moves no data.
  Communicator(const Invitation& invitation, int rank, int count);

  int rank() const { return rank_; }
  int count() const { return count_; }
  // The same on every rank.
  const std::string& name() const { return name_; }
  // Not in a forked child.
  bool is_of_this_process() const;

  // Queues the calls as one group, or records them if the stream is being captured.
  void Submit(std::vector<Call> group, aclrtStream stream);
  void Run(std::span<const Call> group, void* native_stream, uint32_t* fault);
  std::optional<op::Error> failure() const;

  // Waits for the sends that are under way. A call that another thread is waiting in fails.
  void Close();

 private:
  // Under the engine's lock.
  void UnlessFailed(const auto& action);
  void CompareWithOthers(std::span<const Call> group);
  void Watch(const std::stop_token& stop);

  const int rank_, count_, device_;
  const uint32_t fork_depth_;
  const uint32_t fault_code_;
  std::string name_;
  std::optional<Membership> membership_;

  std::mutex engine_mutex_;
  std::unique_ptr<Engine> engine_;
  uint64_t collectives_ = 0;

  mutable std::mutex failure_mutex_;
  std::optional<op::Error> failure_;
  std::jthread watchdog_;
};

inline constinit runtime::HandleTable<Communicator> communicators("communicator");

}  // namespace opzero::collectives
