#include "python/engine/engine.h"

#include <cstring>
#include <tuple>

#include "aclnnop/operators.h"

namespace opzero::python {
namespace {

template <typename T>
T Unpacked(Word word) {
  T value;
  std::memcpy(static_cast<void*>(&value), &word, sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  return value;
}

struct Thunk {
  // Operators of one signature share its code.
  template <typename... Types>
  Thunk(std::string_view name, aclnnStatus (*phase1)(Types...))
      : name(name), phase1(reinterpret_cast<void (*)()>(phase1)), call(Call<Types...>) {}

  template <typename... Types>
  static aclnnStatus Call(void (*phase1)(), const Word* arguments, uint64_t* workspace_size,
                          aclOpExecutor** executor) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return reinterpret_cast<aclnnStatus (*)(Types...)>(phase1)(
          Unpacked<std::tuple_element_t<kIndex, std::tuple<Types...>>>(arguments[kIndex])...,
          workspace_size, executor);
    }(std::make_index_sequence<sizeof...(Types) - 2>());
  }

  std::string_view name;
  void (*phase1)();
  aclnnStatus (*call)(void (*)(), const Word*, uint64_t*, aclOpExecutor**);
};

// The first of a name counts.
const Thunk kThunks[] = {
    {"aclnnInplaceNormal", NormalOfDoubles},
#define OPZ_EACH_OPERATOR(name) {#name, name##GetWorkspaceSize},
#include "python/table/operators.inc"
#undef OPZ_EACH_OPERATOR
};

Phase1 Find(std::string_view name) {
  const Thunk* thunk = std::ranges::find(kThunks, name, &Thunk::name);
  op::Require(thunk != std::end(kThunks), "there is no operator ", name);
  return [thunk](std::span<Word> arguments, uint64_t* workspace_size, aclOpExecutor** executor) {
    return thunk->call(thunk->phase1, arguments.data(), workspace_size, executor);
  };
}

}  // namespace

const Engine* opzPythonEngine() {
  static constexpr Engine kEngine = {.find = Find, .define = Define};
  return &kEngine;
}

}  // namespace opzero::python
