// Where each value of a listing is held.
//
// A round of the loop takes several vectors, and does each line for all of them in turn, which
// hides its latency. So a value of pace kEachVector needs that many registers or slots in a row.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/host/compiler/listing.h"

namespace opzero::host::compiler {

// The other two are the assembler's.
inline constexpr int kValueRegisters = 14;
// The addresses of the first streams are kept in registers.
inline constexpr int kAddressRegisters = 8;

struct Home {
  enum class Kind : uint8_t {
    kRegister,
    kSlot,      // Of the stack.
    kPassing,   // Each vector is made in a register of the assembler's, just before its only use.
    kStream,    // Each user reads it.
    kConstant,  // In the code.
  };

  Kind kind = Kind::kSlot;
  int number = 0;
};

struct Homes {
  int vectors = 1;  // In a round.
  // A write has a slot in which its last vector waits. A sum has a register for its latest terms.
  std::vector<Home> of_lines;
  int slots = 0;  // The first are for the sums' earlier terms, and have their registers' numbers.
};

Homes FindHomes(const Listing& listing);

}  // namespace opzero::host::compiler
