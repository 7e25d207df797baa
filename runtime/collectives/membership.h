// One rank's link to its root, and what it knows of the others through that.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "opdev/backend/collectives.h"
#include "runtime/collectives/link.h"
#include "runtime/collectives/settings.h"

namespace opzero::collectives {

class Membership final : public Ranks {
 public:
  // Waits for every rank.
  Membership(const Invitation& invitation, int rank, int count, const Settings& settings);

  int own() const override { return rank_; }
  int count() const override { return count_; }
  int local_count() const override { return local_count_; }
  const std::string& interface() const override { return settings_.interface; }
  std::vector<std::string> Gather(const std::string& text) override;
  void CheckOn(const Call& call, Clock::time_point start) const override;

  // Whether any rank asked for that.
  bool checks_calls() const { return checks_calls_; }
  // From now on, a wait has the limit of a call.
  void NoteConnected() { is_connected_ = true; }
  void NoteIssued(uint64_t collectives) { collectives_ = collectives; }

  void Post(int to, const std::string& text);
  // Nothing, if the root has ended.
  std::optional<std::string> Await(int from);

  // Fails every wait, now and later.
  void Interrupt();
  void AnnounceLeaving();
  // Without this, the others take its end for a death.
  void Leave();

 private:
  using Lock = std::unique_lock<std::mutex>;
  using RankTest = std::function<bool(int rank)>;

  struct Peer {
    RankState state;
    Clock::time_point gone;
    std::string alias;  // If its launcher has another number for it.
  };

  void Listen(const std::stop_token& stop);
  void Read(const Message& message);
  void SetState(Peer& peer, const RankState& state);
  void LoseRoot();

  // Fails if a wait since `start` is in vain. It needs the rank `only`, or all if that is negative.
  void Check(int only, const RankTest& is_behind, Clock::time_point start) const;
  void WaitUntil(Lock& lock, const std::function<bool()>& is_over, int only,
                 const RankTest& is_behind);
  // Such as "rank 1 and rank 3".
  std::string Named(int only, const RankTest& test) const;

  const Settings settings_;
  const int rank_, count_;
  int local_count_ = 0;
  bool checks_calls_ = false;
  std::atomic<bool> is_connected_ = false;
  std::atomic<uint64_t> collectives_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Link link_;
  std::vector<Peer> peers_;
  Clock::time_point root_heard_ = Clock::now();
  bool has_root_ = true;
  std::string hindrance_;  // If not empty, why nothing can be waited for.
  uint32_t offers_ = 0;
  std::deque<std::string> offered_;
  std::map<int, std::deque<std::string>> letters_;
  std::jthread listener_;
};

}  // namespace opzero::collectives
