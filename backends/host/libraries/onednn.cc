#include "backends/host/libraries/onednn.h"

#include <omp.h>
#include <pthread.h>

#include <array>
#include <new>

#include "absl/strings/match.h"
#include "backends/host/loops/loop.h"
#include "opdev/process/per_thread.h"

namespace opzero::host::onednn {
namespace {

// Visits share it. A fork that waits goes ahead of new ones, or busy threads would starve it.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
constinit pthread_rwlock_t fork_gate = kOpenGate;

[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { pthread_rwlock_wrlock(&fork_gate); },
                   [] { pthread_rwlock_unlock(&fork_gate); }, [] { fork_gate = kOpenGate; });

struct Stream {
  dnnl::stream stream{Engine()};
};

dnnl::fpmath_mode ModeOf(MathMode math_mode) {
  if (math_mode == MathMode::kExact) return dnnl::fpmath_mode::strict;
  return math_mode == MathMode::kAllowFloat16 ? dnnl::fpmath_mode::f16 : dnnl::fpmath_mode::tf32;
}

dnnl::primitive Create(const dnnl::primitive_desc_base& description) {
  try {
    return {description.get()};
  } catch (const std::bad_alloc&) {
    // oneDNN has left a broken promise in its cache, on which every later attempt would fail.
    const int capacity = dnnl::get_primitive_cache_capacity();
    dnnl::set_primitive_cache_capacity(0);
    dnnl::set_primitive_cache_capacity(capacity);
    throw;
  }
}

}  // namespace

// OpenMP is called outside the gate, since a fork may hold OpenMP's locks while it waits there.
Visit::Visit() : before_(omp_get_max_threads()) {
  omp_set_num_threads(1);
  pthread_rwlock_rdlock(&fork_gate);
}

Visit::~Visit() {
  pthread_rwlock_unlock(&fork_gate);
  omp_set_num_threads(before_);
}

bool HasOnlyAvx2() {
  using enum dnnl::cpu_isa;
  const Visit visit;
  const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa();
  return isa == avx2 || isa == avx2_vnni || isa == avx2_vnni_2;
}

const dnnl::engine& Engine() {
  // Never destroyed, so that it outlasts every cached kernel.
  static const auto* const engine = [] {
    try {
      return new dnnl::engine(dnnl::engine::kind::cpu, 0);
    } catch (const dnnl::error&) {
      // oneDNN blames the index when it has no memory for the engine.
      throw std::bad_alloc();
    }
  }();
  return *engine;
}

dnnl::memory::data_type TypeOf(op::DataType dtype) {
  if (dtype == op::DataType::kFloat16) return dnnl::memory::data_type::f16;
  if (dtype == op::DataType::kBFloat16) return dnnl::memory::data_type::bf16;
  return dnnl::memory::data_type::f32;
}

dnnl::primitive_attr Attributes(MathMode math_mode) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(ModeOf(math_mode));
  return attributes;
}

bool IsOptimized(const dnnl::primitive_desc_base& description) {
  return description && !absl::StrContains(description.impl_info_str(), "ref");
}

bool MixesRows(const dnnl::primitive_desc_base& description, int64_t depth) {
  constexpr int64_t kTileDepth = 32;
  return depth > kTileDepth && depth % kTileDepth != 0 &&
         absl::StrContains(description.impl_info_str(), "amx");
}

Primitive::Primitive(const dnnl::primitive_desc_base& description,
                     std::initializer_list<int> arguments)
    : primitive_(Create(description)) {
  for (const int number : arguments) {
    arguments_.push_back({number, description.query_md(dnnl::query::exec_arg_md, number)});
  }
  arguments_.push_back({DNNL_ARG_SCRATCHPAD, description.scratchpad_desc()});
}

Primitive Primitive::Reorder(const dnnl::memory::desc& from, const dnnl::memory::desc& to) {
  return {dnnl::reorder::primitive_desc(Engine(), from, Engine(), to, Attributes(MathMode::kExact)),
          {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

int64_t Primitive::scratchpad_size() const {
  return static_cast<int64_t>(arguments_.back().layout.get_size());
}

// oneDNN's memory objects hold addresses, so threads cannot share them. Keeping a set for each
// thread would not free a launch of the heap: dnnl_primitive_execute builds a map of its arguments.
void Primitive::Run(std::initializer_list<std::byte*> addresses) const {
  const Visit visit;
  constexpr size_t kMostArguments = 4;
  std::array<dnnl::memory, kMostArguments> memories;
  std::array<dnnl_exec_arg_t, kMostArguments> bound;
  int count = 0;
  for (std::byte* address : addresses) {
    const Argument& argument = arguments_[count];
    if (argument.layout.is_zero()) break;
    memories[count] = dnnl::memory(argument.layout, Engine(), address);
    bound[count] = {argument.number, memories[count].get()};
    ++count;
  }
  dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), PerThread<Stream>().stream.get(),
                                                 count, bound.data()),
                          "oneDNN could not run a primitive");
}

int64_t Slab::Reserve(int64_t bytes) {
  const int64_t offset = size_;
  size_ += RoundUp(bytes, kCacheLine);
  return offset;
}

}  // namespace opzero::host::onednn
