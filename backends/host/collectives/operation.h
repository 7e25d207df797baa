// One call as UCC is asked for it, with the copies that it needs.
#pragma once

#include <ucc/api/ucc.h>

#include <cstddef>
#include <memory>

#include "backends/host/collectives/carrier.h"
#include "opdev/backend/collectives.h"

namespace opzero::host {

class Operation {
 public:
  // It has read a send's buffer by the time it returns.
  Operation(const collectives::Call& call, int rank, int ranks);
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;

  const collectives::Call& call() const { return call_; }
  // Then UCC is not asked, on any rank.
  bool is_empty() const { return is_empty_; }
  const ucc_coll_args_t& arguments() const { return arguments_; }
  // Once UCC is done.
  void Finish();

 private:
  using Buffer = std::unique_ptr<std::byte[]>;

  void DescribeReduction();
  void DescribeMovement();
  void DescribeTransfer();
  // The buffer to send, or a copy of it if the other overlaps it.
  void* SourceApart(size_t sent_bytes, size_t received_bytes);

  collectives::Call call_;
  int rank_, ranks_;
  Carrier carrier_;
  bool is_empty_;
  Buffer source_, result_;
  ucc_coll_args_t arguments_;
};

}  // namespace opzero::host
