// Triangular systems. Each step takes one solved row out of all the later ones, which subtracts in
// the same order as the host's substitution.
#pragma once

// clang-format off
#include "opzero/lines.cuh"
#include "opzero/solve_arguments.inc"
// clang-format on

template <typename T>
__forceinline__ T& At(const Matrices& m, int64_t start, int64_t row, int64_t column) {
  return static_cast<T*>(m.address)[m.offset + start + row * m.row_step + column * m.column_step];
}

template <typename T>
__forceinline__ void Solve(const SolveArguments& p) {
  const Division block = Divide(blockIdx.x, p.panels);
  const Starts starts = Locate(p.batches, block.quotient);
  const int thread = static_cast<int>(threadIdx.x);
  const int64_t column = (block.remainder << p.panel_bits) + (thread & ((1 << p.panel_bits) - 1));
  const int64_t end = column < p.k ? p.n : 0;
  const auto a = [&](int64_t i, int64_t j) { return At<T>(p.a, starts.of[0], i, j); };
  const auto x = [&](int64_t i) -> T& { return At<T>(p.x, starts.of[2], i, column); };
  // Step `solved` finishes that row. The first only copies the others.
  for (int64_t solved = 0; solved < p.n; ++solved) {
    for (int64_t i = solved + (thread >> p.panel_bits); i < end;
         i += kBlockThreads >> p.panel_bits) {
      const T rest = solved == 0 ? At<T>(p.b, starts.of[1], i, column)
                                 : x(i) - a(i, solved - 1) * x(solved - 1);
      x(i) = i == solved && !p.unit_diagonal ? rest / a(i, i) : rest;
    }
    BlockBarrier();
  }
}
