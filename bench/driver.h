// What the harness loads to call operators from C++, through the public interface alone. A failure
// returns a status, and aclGetRecentErrMsg has the cause.
#pragma once

#include <cstddef>
#include <cstdint>

#include "acl/acl.h"

extern "C" {

// The arguments of one or more calls of an operator. Each is a word, either a number or the address
// of a descriptor, in the order of the operator's parameters.
struct BenchCalls {
  const char* name;  // Such as "aclnnAdd".
  const int64_t* words;
  size_t words_per_call;
  size_t count;
};

// Whether the driver has this operator, with this many arguments.
bool BenchKnows(const char* name, size_t words_per_call);

// Both run `repeats` times, wait for the stream, and give the seconds that all of it took.

// Runs both phases of each call.
aclError BenchBothPhases(const BenchCalls* calls, int64_t repeats, aclrtStream stream,
                         double* seconds);
// Runs only phase 2 of the first call, from a repeatable executor.
aclError BenchLaunches(const BenchCalls* calls, int64_t repeats, aclrtStream stream,
                       double* seconds);
}
