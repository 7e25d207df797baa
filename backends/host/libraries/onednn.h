// oneDNN's primitives, each made for and run on one thread. A kernel cuts its work into tiles and
// shares those out itself, because a primitive that was made for several threads waits for them
// all, even on a busy machine, in a forked child or inside a caller's parallel region.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "level0/library_families.h"
#include "oneapi/dnnl/dnnl.hpp"

namespace opzero::host::onednn {

// While it lives, oneDNN sees one thread, and a fork waits, so that no child inherits one of
// oneDNN's locks held. oneDNN is to be asked, and primitives made, only under one. They do not
// nest.
class Visit {
 public:
  Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

 private:
  int before_;
};

// As of oneDNN 3.13, its kernels are then a tenth or two slower than the panels. It makes a visit.
bool HasOnlyAvx2();

const dnnl::engine& Engine();
dnnl::memory::data_type TypeOf(op::DataType dtype);
dnnl::primitive_attr Attributes(MathMode math_mode);

// Whether oneDNN has more than its reference loops for what may be an empty description.
bool IsOptimized(const dnnl::primitive_desc_base& description);

// Whether a NaN or infinity may spoil the sums of a neighbouring row, when each runs over `depth`
// contiguous elements. oneDNN 3.13's AMX kernels read on to a multiple of 32 (its issue 5717).
bool MixesRows(const dnnl::primitive_desc_base& description, int64_t depth);

class Primitive {
 public:
  // `arguments` are DNNL_ARG_ numbers, three at most.
  Primitive(const dnnl::primitive_desc_base& description, std::initializer_list<int> arguments);

  static Primitive Reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to);

  int64_t scratchpad_size() const;

  // `addresses` are the arguments' in order, and then the scratchpad's.
  void Run(std::initializer_list<std::byte*> addresses) const;

 private:
  struct Argument {
    int number;
    dnnl::memory::desc layout;
  };

  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
};

// Lays out the part of a workspace that each share has to itself.
class Slab {
 public:
  // Returns their offset.
  int64_t Reserve(int64_t bytes);
  int64_t size() const { return size_; }

  std::byte* Of(int share, const op::KernelLaunch& launch) const {
    return static_cast<std::byte*>(launch.workspace) + share * size_;
  }

 private:
  int64_t size_ = 0;
};

}  // namespace opzero::host::onednn
