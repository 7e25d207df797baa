#include "backends/cuda/testing/forked_ranks.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "opdev/error.h"

namespace opzero::cuda {

struct ForkedRank::Board {
  struct Notice {
    size_t size;
    std::array<char, 1024> text;
  };

  std::atomic<int> arrivals;
  // By turns, since one rank may be a meeting ahead of another.
  std::array<std::array<Notice, 4>, 2> notices;
};

void ForkedRank::RunAll(int count, const std::function<void(ForkedRank&)>& body) {
  constexpr unsigned kSecondsToHang = 50;
  void* page =
      mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Board& board = *new (page) Board();
  std::fflush(nullptr);
  std::vector<pid_t> children;
  for (int own = 0; own < count; ++own) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    alarm(kSecondsToHang);
    try {
      ForkedRank rank(own, count, board);
      thread_device = own % Devices().count();
      const DeviceScope scope;
      Check(cudaStreamCreateWithFlags(&rank.stream, cudaStreamNonBlocking), "cudaStreamCreate");
      body(rank);
    } catch (const std::exception& error) {
      ADD_FAILURE() << "rank " << own << ": " << error.what();
    }
    std::fflush(nullptr);
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  munmap(page, sizeof(Board));
}

std::vector<std::string> ForkedRank::Gather(const std::string& text) {
  auto& notices = board_.notices.at(meetings_++ % 2);
  Board::Notice& notice = notices.at(own_);
  notice.size = text.copy(notice.text.data(), notice.text.size());
  for (++board_.arrivals; board_.arrivals < meetings_ * count_;) usleep(1000);
  std::vector<std::string> texts;
  texts.reserve(count_);
  for (int rank = 0; rank < count_; ++rank) {
    texts.emplace_back(notices.at(rank).text.data(), notices.at(rank).size);
  }
  return texts;
}

void ForkedRank::CheckOn(const collectives::Call& /*call*/,
                         collectives::Clock::time_point /*start*/) const {
  if (gives_up) op::FailWith(ACL_ERROR_FAILURE, "given up");
}

}  // namespace opzero::cuda
