#include "runtime/collectives/root.h"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <list>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "opdev/process/last_error.h"
#include "opdev/process/log.h"
#include "runtime/collectives/link.h"

namespace opzero::collectives {
namespace {

template <typename T>
T Unguessable() {
  T value;
  if (getentropy(&value, sizeof value) != 0) op::FailWith(ACL_ERROR_FAILURE, "getentropy failed");
  return value;
}

// Its time tells nothing of where they differ.
bool IsSameSecret(const Secret& a, const Secret& b) {
  volatile uint8_t difference = 0;
  for (size_t i = 0; i < a.size(); ++i) difference = difference | (a[i] ^ b[i]);
  return difference == 0;
}

class Root {
 public:
  Root(Socket listener, const Secret& secret, Clock::duration patience)
      : listener_(std::move(listener)), secret_(secret), deadline_(Clock::now() + patience) {}

  void Run() {
    const auto is_linked = [](const Member& member) { return member.link.has_value(); };
    while (members_.empty() ? Clock::now() < deadline_ : std::ranges::any_of(members_, is_linked)) {
      Wait();
      Admit();
      for (Member& member : members_) {
        if (member.link) Hear(member);
      }
      Gather();
      if (std::exchange(has_news_, false) || Clock::now() - last_report_ > 2 * kHeartbeat) Report();
    }
  }

 private:
  // Until it has said hello.
  struct Stranger {
    Link link;
    Clock::time_point arrival = Clock::now();
  };

  struct Member {
    std::optional<Link> link;
    RankState state;
    Clock::time_point heard;
    std::deque<std::string> offers;
  };

  void Wait() {
    std::vector<pollfd> interests;
    if (listener_) interests.push_back({listener_->descriptor(), POLLIN});
    for (const Stranger& stranger : strangers_) interests.push_back(stranger.link.Interest());
    for (const Member& member : members_) {
      if (member.link) interests.push_back(member.link->Interest());
    }
    poll(interests.data(), interests.size(), kHeartbeat.count());
  }

  void Admit() {
    // Strangers cannot use up the process's descriptors, nor keep a rank out: its hello is prompt.
    constexpr size_t kMostStrangers = 64;
    constexpr auto kTimeForHello = std::chrono::seconds(30);
    if (!listener_) return;
    if (std::optional<Socket> socket = listener_->Accept()) {
      strangers_.push_back({Link(*std::move(socket))});
    }
    std::erase_if(strangers_, [&](Stranger& stranger) {
      return HasSpoken(stranger.link) || Clock::now() - stranger.arrival > kTimeForHello;
    });
    if (strangers_.size() > kMostStrangers) strangers_.pop_front();
    const auto is_absent = [](const Member& each) {
      return each.state.status == RankState::kAbsent;
    };
    if (members_.empty() || std::ranges::any_of(members_, is_absent)) return;
    listener_.reset();
    strangers_.clear();
  }

  // If so, it has become a member or is to be dropped.
  bool HasSpoken(Link& link) try {
    link.Transfer();
    const std::optional<Message> message = link.Take(sizeof(Hello));
    if (!message) return link.is_broken();
    std::string_view body = message->body;
    const auto hello = Consume<Hello>(body);
    if (message->subject != Subject::kHello || !IsSameSecret(hello.secret, secret_) ||
        hello.rank < 0 || hello.rank >= hello.count || hello.count > kMostRanks) {
      return true;
    }
    if (members_.empty()) members_.resize(hello.count);
    if (hello.count != std::ssize(members_)) {
      link.Send(Subject::kRefusal, absl::StrCat("this rank counts ", hello.count,
                                                " ranks, but another counts ", members_.size()));
    } else if (members_[hello.rank].state.status != RankState::kAbsent) {
      link.Send(Subject::kRefusal, absl::StrCat("another process is already rank ", hello.rank));
    } else {
      members_[hello.rank] = {
          std::move(link), {RankState::kPresent, hello.hosts_root != 0}, Clock::now()};
      has_news_ = true;
    }
    return true;
  } catch (const op::Error&) {
    return true;
  }

  void Hear(Member& member) {
    bool is_lost = true;
    try {
      member.link->Transfer();
      while (std::optional<Message> message = member.link->Take()) Act(member, *message);
      is_lost = member.link->is_broken();
    } catch (const op::Error& error) {
      Log().warn("a rank is dropped: {}", error.what());
    }
    if (!is_lost || member.state.status != RankState::kPresent) return;
    member.state.status = RankState::kDied;
    has_news_ = true;
  }

  void Act(Member& member, const Message& message) {
    member.heard = Clock::now();
    std::string_view body = message.body;
    if (message.subject == Subject::kOffer) {
      member.offers.push_back(message.body);
      ++member.state.offers;
    } else if (message.subject == Subject::kLetter) {
      const auto to = Consume<uint32_t>(body);
      const auto from = static_cast<uint32_t>(&member - members_.data());
      if (to >= members_.size() || !members_[to].link) return;
      members_[to].link->Send(Subject::kLetter, absl::StrCat(BytesOf(from), body));
    } else {
      member.state.collectives = Consume<uint64_t>(body);
      if (message.subject == Subject::kBeat) return;
      member.state.is_leaving = true;
      if (message.subject == Subject::kBye) member.state.status = RankState::kLeft;
      has_news_ = true;
    }
  }

  void Tell(Subject subject, std::string_view body) {
    for (Member& member : members_) {
      if (member.link) member.link->Send(subject, body);
    }
  }

  void Gather() {
    const auto has_offered = [](const Member& member) { return !member.offers.empty(); };
    while (!members_.empty() && std::ranges::all_of(members_, has_offered)) {
      for (Member& member : members_) {
        Tell(Subject::kOffered, member.offers.front());
        member.offers.pop_front();
      }
    }
  }

  void Report() {
    last_report_ = Clock::now();
    std::string states;
    for (Member& member : members_) {
      const auto silence = std::chrono::floor<std::chrono::seconds>(last_report_ - member.heard);
      member.state.silent_seconds = std::min<int64_t>(silence.count(), UINT16_MAX);
      states += BytesOf(member.state);
    }
    for (Member& member : members_) {
      // One that does not read, such as a stopped process, gets no backlog.
      const bool is_reading = member.link && (member.link->Interest().events & POLLOUT) == 0;
      if (is_reading) member.link->Send(Subject::kStates, states);
    }
    // Last, since a rank that leaves waits for this before it may end the root's process.
    for (Member& member : members_) {
      if (member.state.status > RankState::kPresent) member.link.reset();
    }
  }

  std::optional<Socket> listener_;  // Until every rank has come.
  Secret secret_;
  Clock::time_point deadline_, last_report_;
  std::list<Stranger> strangers_;
  std::vector<Member> members_;
  bool has_news_ = false;
};

}  // namespace

uint64_t ProcessToken() {
  static const auto kOfProgram = Unguessable<uint64_t>();
  return kOfProgram + getpid();
}

Invitation StartRoot(const Settings& settings) {
  Invitation invitation = {.address = {.sin_family = AF_INET, .sin_addr = settings.address},
                           .secret = Unguessable<Secret>(),
                           .process = ProcessToken()};
  Root root(Socket::Listening(invitation.address), invitation.secret, settings.connect_timeout);
  std::thread([root = std::move(root)]() mutable {
    try {
      root.Run();
    } catch (...) {
      Log().error("{}", CurrentError("a communicator's root has ended").what());
    }
  }).detach();
  return invitation;
}

}  // namespace opzero::collectives
