// An axis cut into equal pieces, of which the last may hang over its end.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/host/loops/loop.h"
#include "backends/host/threads.h"

namespace opzero::host {

class Split {
 public:
  Split() = default;
  // One piece. Smaller ones will be multiples of `unit`.
  Split(int64_t length, int64_t unit) : length_(length), unit_(unit), piece_(length) {}
  // As few pieces as keep each within `most`, which is a multiple of `unit`.
  Split(int64_t length, int64_t unit, int64_t most) : Split(length, unit) {
    piece_ = PieceFor(DivideUp(length, most));
  }

  int64_t piece() const { return piece_; }
  int64_t count() const { return DivideUp(length_, piece_); }
  Range operator[](int64_t i) const { return {i * piece_, std::min(piece_, length_ - i * piece_)}; }

  // Moves to the next smaller piece that leaves little overhang, unless that is under `least`.
  bool Refine(int64_t least = 1) {
    for (int64_t parts = count() + 1; piece_ > unit_; parts += 1 + parts / 16) {
      const int64_t piece = PieceFor(parts);
      if (piece < least) break;
      const int64_t overhang = RoundUp(length_, piece) - length_;
      if (piece == unit_ || (piece < piece_ && overhang <= length_ / 32)) {
        piece_ = piece;
        return true;
      }
    }
    return false;
  }

 private:
  int64_t PieceFor(int64_t parts) const {
    return std::min(length_, RoundUp(DivideUp(length_, parts), unit_));
  }

  int64_t length_ = 1;
  int64_t unit_ = 1;
  int64_t piece_ = 1;
};

// Whether no share would wait long for the others.
constexpr bool SharesEvenly(int64_t tiles, int shares) {
  return tiles % shares == 0 || tiles >= int64_t{16} * shares;
}

}  // namespace opzero::host
