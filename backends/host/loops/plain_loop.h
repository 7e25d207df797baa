// Makes a loop of a function on elements.
#pragma once

#include <utility>

#include "backends/host/loops/loop.h"

namespace opzero::host {

template <auto kFunction, typename Out, typename... In, size_t... kIndex>
void RunPlain(const Operands& operands, int64_t granules, Out (* /*type*/)(In...),
              std::index_sequence<kIndex...> /*inputs*/) {
  auto* out = reinterpret_cast<Out*>(operands.out);
  std::array<Source, sizeof...(In)> in = {operands.in[kIndex]...};
  for (; granules > 0; --granules, out += kGranule) {
    // With a fixed count and no overlap to fear, the compiler vectorises what it can.
#ifndef __clang__
#pragma GCC ivdep
#endif
    for (int64_t i = 0; i < kGranule; ++i) {
      out[i] = kFunction(reinterpret_cast<const In*>(in[kIndex].data)[i]...);
    }
    ((in[kIndex].data += in[kIndex].advance), ...);
  }
}

template <int kArity, auto kFunction>
void PlainLoop(const Operands& operands, int64_t granules) {
  RunPlain<kFunction>(operands, granules, kFunction, std::make_index_sequence<kArity>());
}

}  // namespace opzero::host
