// What the harness loads to call operators from C++, through the public interface alone. A failure
// returns a status, and aclGetRecentErrMsg has the cause.
#pragma once

#include <cstddef>
#include <cstdint>

#include "acl/acl.h"

extern "C" {

// Each argument is a word, a number, the bits of a double or the address of a descriptor, in the
// order of the operator's parameters.
struct BenchCall {
  int64_t op;  // From BenchFind.
  const int64_t* words;
};

enum class BenchMode : int32_t {
  kEach,        // Both phases of each call in turn.
  kMerged,      // Phase 1 of every call, the merge, and its phase 2.
  kLaunchOnly,  // Merges once, and repeats only phase 2.
};

// The operator with a name such as "aclnnAdd" and this many arguments, or -1.
int64_t BenchFind(const char* name, size_t arity);

// Runs the calls `repeats` times and waits for the stream. Gives the last workspace's size.
aclError BenchRun(const BenchCall* calls, size_t count, BenchMode mode, int64_t repeats,
                  aclrtStream stream, uint64_t* workspace_size);
}
