// The last thing that happens to a tile of a library's sums, while it is in cache: the interpreter
// runs the call's epilogue over it. oneDNN's post-ops would serve only its own kernels, and its
// ReLU turns NaN into 0.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backends/host/matrices/matrix.h"
#include "opdev/backend/library.h"

namespace opzero::host {

class Epilogue {
 public:
  explicit Epilogue(const LibraryCall& call);

  // Write overwrites this much of the thread's Scratch, in whole pages.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  // Per element, as in SharesFor.
  int cost() const;

  // `matrices` are the float32 sums, the epilogue's inputs, and the output, which may be the sums.
  void Write(std::span<const Matrix> matrices, Extent extent,
             std::span<const op::ScalarBits> scalars) const;

 private:
  struct Scheduled;

  std::shared_ptr<const Scheduled> scheduled_;  // Null if the call has no epilogue.
  int64_t scratch_bytes_;
};

}  // namespace opzero::host
