#pragma once

#include <cstdint>

namespace opzero::runtime {

// A word that kernels store a fault's code into, and that the host reads without a copy.
class FaultWord {
 public:
  explicit FaultWord(int device);
  ~FaultWord();

  FaultWord(const FaultWord&) = delete;
  FaultWord& operator=(const FaultWord&) = delete;

  uint32_t* address() const { return word_; }
  bool IsSet() const;
  // The code, or 0. Clears it.
  uint32_t Take();

 private:
  uint32_t* word_;
};

// Fails with the fault's text, unless the code is 0.
void ReportFault(uint32_t code);

}  // namespace opzero::runtime
