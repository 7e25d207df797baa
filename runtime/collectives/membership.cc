#include "runtime/collectives/membership.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "runtime/collectives/root.h"

namespace opzero::collectives {
namespace {

using std::chrono::seconds;

// What a rank sent before it went may still be on its way.
constexpr seconds kGrace(2);
constexpr seconds kSilence(3);

std::string AddressText(const sockaddr_in& address) {
  std::array<char, INET_ADDRSTRLEN> text = {};
  inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
  return absl::StrCat(text.data(), ":", ntohs(address.sin_port));
}

}  // namespace

Membership::Membership(const Invitation& invitation, int rank, int count, const Settings& settings)
    : settings_(settings),
      rank_(rank),
      count_(count),
      link_(Socket::ConnectingTo(invitation.address)),
      peers_(count) {
  link_.Send(Subject::kHello,
             BytesOf(Hello{invitation.secret, rank, count, invitation.process == ProcessToken()}));
  listener_ = std::jthread([this](const std::stop_token& stop) { Listen(stop); });

  const std::string machine = MachineName();
  int32_t launched_as = rank;
  if (const char* text = std::getenv("RANK"); text && !absl::SimpleAtoi(text, &launched_as))
    launched_as = rank;
  std::vector<std::string> introductions;
  try {
    introductions = Membership::Gather(
        absl::StrCat(settings.checks_calls, settings.is_loopback, machine, " ", launched_as));
  } catch (const op::Error& error) {
    const Lock lock(mutex_);
    if (peers_[rank].state.status != RankState::kAbsent) throw;
    op::FailWith(error.status(), "cannot join the root at ", AddressText(invitation.address), ": ",
                 error.what(), ". Between machines, set HCCL_IF_IP or HCCL_SOCKET_IFNAME on each");
  }
  const Lock lock(mutex_);
  for (int each = 0; each < count; ++each) {
    const std::string& text = introductions[each];
    checks_calls_ |= text.at(0) == '1';
    local_count_ += text.substr(2).starts_with(machine + " ") ? 1 : 0;
    const std::string launched = text.substr(text.rfind(' ') + 1);
    if (launched != absl::StrCat(each)) peers_[each].alias = " (rank " + launched + " of the job)";
  }
  // Ranks that all reached a root on loopback share that interface, whatever else they share.
  const auto is_on_loopback = [&](int each) { return introductions[each].at(1) == '1'; };
  const std::string inside = Named(-1, is_on_loopback);
  op::Require(
      local_count_ == count || inside.empty() || Named(-1, std::not_fn(is_on_loopback)).empty(),
      "the ranks are on several machines, but ", inside,
      " would listen only on loopback; set HCCL_IF_IP or HCCL_SOCKET_IFNAME there");
}

void Membership::Listen(const std::stop_token& stop) {
  Lock lock(mutex_);
  // Ends the poll at once.
  const std::stop_callback wake(stop,
                                [socket = link_.Interest().fd] { shutdown(socket, SHUT_RDWR); });
  try {
    for (Clock::time_point beat; !link_.is_broken() && !stop.stop_requested();) {
      if (Clock::now() - beat >= kHeartbeat) {
        link_.Send(Subject::kBeat, BytesOf(collectives_.load()));
        beat = Clock::now();
      }
      pollfd interest = link_.Interest();
      lock.unlock();
      poll(&interest, 1, kHeartbeat.count());
      lock.lock();
      link_.Transfer();
      while (const std::optional<Message> message = link_.Take()) Read(*message);
      changed_.notify_all();
    }
  } catch (const std::exception& error) {
    hindrance_ = error.what();
  }
  LoseRoot();
  changed_.notify_all();
}

void Membership::Read(const Message& message) {
  root_heard_ = Clock::now();
  std::string_view body = message.body;
  if (message.subject == Subject::kStates) {
    for (Peer& peer : peers_) SetState(peer, Consume<RankState>(body));
  } else if (message.subject == Subject::kOffered) {
    offered_.push_back(message.body);
  } else if (message.subject == Subject::kLetter) {
    const auto from = Consume<int32_t>(body);
    letters_[from].emplace_back(body);
  } else {
    hindrance_ = message.body;
  }
}

void Membership::SetState(Peer& peer, const RankState& state) {
  if (state.status != peer.state.status || state.is_leaving != peer.state.is_leaving)
    peer.gone = Clock::now();
  peer.state = state;
}

// If its own rank had left, calls among the others can go on, though unwatched.
void Membership::LoseRoot() {
  has_root_ = false;
  if (!is_connected_ && hindrance_.empty() && peers_[rank_].state.status == RankState::kAbsent) {
    hindrance_ = "it refused the connection or the secret, or has ended";
  }
  for (Peer& peer : peers_) {
    if (peer.state.hosts_root && peer.state.status == RankState::kPresent) {
      SetState(peer, {RankState::kDied});
    }
  }
}

std::string Membership::Named(int only, const RankTest& test) const {
  constexpr int kMostNamed = 8;
  std::string names;
  int found = 0;
  for (int rank = std::max(only, 0); rank < (only < 0 ? count_ : only + 1); ++rank) {
    if (!test(rank) || ++found > kMostNamed) continue;
    absl::StrAppend(&names, names.empty() ? "rank " : " and rank ", rank, peers_[rank].alias);
  }
  return found > kMostNamed ? absl::StrCat(names, " and ", found - kMostNamed, " more") : names;
}

void Membership::Check(int only, const RankTest& is_behind, Clock::time_point start) const {
  if (!hindrance_.empty()) op::FailWith(ACL_ERROR_FAILURE, hindrance_);
  const Clock::time_point now = Clock::now();
  const auto fail_if_any = [&](const RankTest& test, const auto&... problem) {
    const std::string names = Named(only, [&](int rank) { return rank != rank_ && test(rank); });
    if (!names.empty()) op::FailWith(ACL_ERROR_FAILURE, names, problem...);
  };
  const auto has_gone = [&](int rank, RankState::Status how) {
    return peers_[rank].state.status == how && now - std::max(start, peers_[rank].gone) > kGrace;
  };
  if (!Named(only, [&](int rank) { return has_gone(rank, RankState::kDied); }).empty()) {
    // Later ones may only have ended on this error.
    const auto first = std::ranges::min_element(peers_, {}, [](const Peer& peer) {
      return peer.state.status == RankState::kDied ? peer.gone : Clock::time_point::max();
    });
    const auto is_first = [&](int rank) { return rank == first - peers_.begin(); };
    op::FailWith(ACL_ERROR_FAILURE, Named(-1, is_first), " died, or failed and ended");
  }
  fail_if_any(
      [&](int rank) {
        return has_gone(rank, peers_[rank].state.status) && peers_[rank].state.is_leaving &&
               is_behind(rank);
      },
      " left without making this call");

  const Clock::duration limit = is_connected_ ? settings_.exec_timeout : settings_.connect_timeout;
  if (now - start <= limit) return;
  const std::string late =
      absl::StrCat(" within ", is_connected_ ? "HCCL_EXEC_TIMEOUT, " : "HCCL_CONNECT_TIMEOUT, ",
                   std::chrono::floor<seconds>(limit).count(), " s");
  if (has_root_ && now - root_heard_ > kSilence) {
    const std::string host = Named(-1, [&](int rank) { return peers_[rank].state.hosts_root; });
    op::FailWith(ACL_ERROR_FAILURE, "rank ", rank_, " is cut off from ",
                 host.empty() ? "the root" : host, ", or that has stopped; nothing came", late);
  }
  if (has_root_) {
    fail_if_any([&](int rank) { return peers_[rank].state.status == RankState::kAbsent; },
                " did not arrive", late);
    fail_if_any(
        [&](int rank) {
          const RankState& state = peers_[rank].state;
          return state.status == RankState::kPresent && seconds(state.silent_seconds) >= kSilence;
        },
        ": cut off or stopped. Nothing came", late);
    fail_if_any(is_behind, " did not make the matching call", late);
  }
  op::FailWith(ACL_ERROR_FAILURE, "the call did not end", late,
               ". OPZERO_CHECK_COLLECTIVES=1 finds ranks that disagree");
}

void Membership::CheckOn(const Call& call, Clock::time_point start) const {
  const Lock lock(mutex_);
  const bool has_peer = call.is_point_to_point();
  Check(
      has_peer ? call.peer : -1,
      [&](int rank) {
        const RankState& state = peers_[rank].state;
        // One that is leaving still sends what it has.
        if (call.kind == Kind::kReceive)
          return !state.is_leaving || state.status != RankState::kPresent;
        return has_peer || state.collectives < call.number;
      },
      start);
}

void Membership::WaitUntil(Lock& lock, const std::function<bool()>& is_over, int only,
                           const RankTest& is_behind) {
  const Clock::time_point start = Clock::now();
  while (!is_over()) {
    Check(only, is_behind, start);
    if (!has_root_ && Clock::now() - start > 2 * kGrace) {
      op::FailWith(ACL_ERROR_FAILURE, "the root's process has ended");
    }
    changed_.wait_for(lock, kHeartbeat);
  }
}

std::vector<std::string> Membership::Gather(const std::string& text) {
  Lock lock(mutex_);
  link_.Send(Subject::kOffer, text);
  ++offers_;
  WaitUntil(
      lock, [&] { return std::ssize(offered_) >= count_; }, -1,
      [&](int rank) { return peers_[rank].state.offers < offers_; });
  std::vector<std::string> texts(offered_.begin(), offered_.begin() + count_);
  offered_.erase(offered_.begin(), offered_.begin() + count_);
  return texts;
}

void Membership::Post(int to, const std::string& text) {
  const Lock lock(mutex_);
  link_.Send(Subject::kLetter, absl::StrCat(BytesOf(to), text));
}

std::optional<std::string> Membership::Await(int from) {
  Lock lock(mutex_);
  std::deque<std::string>& letters = letters_[from];
  const auto is_over = [&] { return !letters.empty() || !has_root_; };
  WaitUntil(lock, is_over, from, [](int /*rank*/) { return true; });
  if (letters.empty()) return std::nullopt;
  std::string text = std::move(letters.front());
  letters.pop_front();
  return text;
}

void Membership::Interrupt() {
  const Lock lock(mutex_);
  hindrance_ = "the communicator is being destroyed";
  changed_.notify_all();
}

void Membership::AnnounceLeaving() {
  const Lock lock(mutex_);
  link_.Send(Subject::kLeaving, BytesOf(collectives_.load()));
}

void Membership::Leave() {
  Lock lock(mutex_);
  link_.Send(Subject::kBye, BytesOf(collectives_.load()));
  changed_.wait_for(lock, kSilence, [&] { return !has_root_; });
}

}  // namespace opzero::collectives
