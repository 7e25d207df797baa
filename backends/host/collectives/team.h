// UCC, for the ranks of one communicator.
#pragma once

#include <ucc/api/ucc.h>

#include <exception>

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
  // It waits for no other rank.
  ~Team();

  ucc_coll_req_h Post(ucc_coll_args_t arguments);
  void Progress();
  // If so, the request is gone. It fails if the request has.
  bool IsDone(ucc_coll_req_h request);

 private:
  void Connect();
  ucc_oob_coll_t OutOfBand();
  void CheckUcc(ucc_status_t status, const char* call);

  collectives::Ranks& ranks_;
  ucc_context_h context_ = nullptr;
  ucc_team_h team_ = nullptr;
  int64_t under_way_ = 0;
  bool is_ending_ = false;
  bool is_spoiled_ = false;
  std::exception_ptr gather_failure_;  // It cannot pass through UCC.
};

}  // namespace opzero::host
