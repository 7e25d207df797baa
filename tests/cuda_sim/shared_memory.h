// A block's shared arrays: their bounds, their limit, and races between the threads that use them.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/cuda_sim/module.h"

namespace opzero::cuda_sim {

enum class Access : uint8_t { kRead, kWrite };

const char* NameOf(Access access);

class SharedMemory {
 public:
  void BeginKernel(const Module& module);
  void BeginBlock() const;

  Span span() const { return span_; }
  // For the running thread and an address in span().
  void Check(uintptr_t address, size_t bytes, Access access);

 private:
  struct Array {
    Span span;
    bool used = false;
    // No access so far has split a piece of this size, so one history stands for all of it.
    size_t grain = 16;
  };

  struct Visit {
    uint64_t time : 48;
    uint64_t thread : 16;
  };

  // Of the threads that made one kind of access to a byte with no barrier between them, the first
  // and one more. Whichever thread comes next, it is not both.
  struct Visits {
    Visit first, other;
  };
  // By Access.
  using History = std::array<Visits, 2>;

  static bool IsConcurrent(Visit visit);
  [[noreturn]] static void ReportRace(Span array, uintptr_t address, Access access,
                                      Access earlier_access, Visit earlier);
  void Use(Array& array);
  void Refine(Array& array, size_t grain);

  Span span_;
  std::vector<Array> arrays_;
  size_t used_bytes_ = 0;
  // One for each byte of the span. Time only advances, so old entries need no clearing.
  std::vector<History> history_;
};

}  // namespace opzero::cuda_sim
