// Loads an object file of the host compiler, as a driver loads a cubin. Going without the linker
// and dlopen saves time on each compilation, lets kernels call functions that the process does
// not export, and leaves the placing of shared arrays to us.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "tests/cuda_sim/address_space.h"
#include "tests/cuda_sim/device/calls.h"

namespace opzero::cuda_sim {

class Module {
 public:
  // `resolve` gives the address of a symbol that the object lacks, or null.
  Module(std::string_view object, absl::FunctionRef<const void*(const char*)> resolve);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const absl::flat_hash_map<std::string, KernelEntry>& kernels() const { return kernels_; }
  // Code and constants.
  Span constants() const { return constants_; }
  // The shared arrays and the gaps around each.
  Span shared() const { return {constants_.end(), pages_.end() - constants_.end()}; }
  const std::vector<Span>& shared_arrays() const { return shared_arrays_; }

 private:
  Span pages_;
  Span constants_;
  std::vector<Span> shared_arrays_;
  absl::flat_hash_map<std::string, KernelEntry> kernels_;
};

}  // namespace opzero::cuda_sim
