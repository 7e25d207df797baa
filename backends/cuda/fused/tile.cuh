// Transposition through shared memory. A block reads a tile with its lanes along kStagedAxis, and
// then computes it with its lanes along the last axis. The includer also defines kTileSize.
#pragma once

#include "opzero/domain.cuh"

// One spare element in each line spreads a column over the memory banks.
constexpr int kStageSize = kTileSize + kTileSize / kMinTileSide;

// One side of a tile, as the lines that cross it are dealt to the threads.
struct TileSide {
  __forceinline__ TileSide(const Lanes& side, const Lanes& crossing, Index chunk) {
    const int length = kLanes << side.thread_bits;
    origin = chunk * length;
    first = static_cast<int>(threadIdx.x >> crossing.thread_bits);
    end = static_cast<int>(Min<Index>(static_cast<Index>(side.extent) - origin, length));
    step = kBlockThreads >> crossing.thread_bits;
  }

  Index origin;
  int first;
  int end;
  int step;
};

__forceinline__ int StagePitch(const Domain& domain) {
  return (kLanes << domain.lanes.thread_bits) + 1;
}

template <typename T>
__forceinline__ void Stage(T* stage, const Domain& domain, int line, const Span& span,
                           const Pack<T>& pack) {
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    stage[span.WithinChunk(lane) * StagePitch(domain) + line] = pack[lane];
  }
}

template <typename T>
__forceinline__ T Staged(const T* stage, const Domain& domain, int line, const Span& span,
                         int lane) {
  return lane < span.count ? stage[line * StagePitch(domain) + span.WithinChunk(lane)] : T{};
}
