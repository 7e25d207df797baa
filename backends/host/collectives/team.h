// UCC, for the ranks of one communicator.
#pragma once

#include <ucc/api/ucc.h>

#include <exception>
#include <memory>

#include "opdev/backend/collectives.h"

namespace opzero::host {

// Up to this many bytes, every rank of an all-reduce adds for itself, in pairs that only differ in
// their order. Past it, each sum is made once.
inline constexpr uint64_t kMostBytesAddedByAll = 16384;

// One thread at a time may use it.
class Team {
 public:
  explicit Team(collectives::Ranks& ranks);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  // It waits a few seconds at most for the other ranks to close their ends.
  ~Team();

  ucc_coll_req_h Post(ucc_coll_args_t arguments);
  void Progress();
  // If so, the request is gone. It fails if the request has.
  bool IsDone(ucc_coll_req_h request);

 private:
  // What UCC gathers through. It may outlast the team.
  struct Gatherer {
    collectives::Ranks* ranks;   // Null once the team is ending.
    std::exception_ptr failure;  // It cannot pass through UCC.
  };

  void Connect();
  ucc_oob_coll_t OutOfBand();
  void CheckUcc(ucc_status_t status, const char* call);

  collectives::Ranks& ranks_;
  ucc_context_h context_ = nullptr;
  ucc_team_h team_ = nullptr;
  int64_t under_way_ = 0;
  bool is_spoiled_ = false;
  std::shared_ptr<Gatherer> gatherer_ = std::make_shared<Gatherer>(&ranks_);
};

}  // namespace opzero::host
