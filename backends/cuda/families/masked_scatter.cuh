// The running count of a mask says which element of the source each selected place takes.
#pragma once

#include "opzero/scan.cuh"

template <typename T>
struct MaskLine {
  __forceinline__ MaskLine(const MaskedScatterArguments& p, int64_t /*number*/) : p(p) {}

  __forceinline__ int64_t Read(int64_t element) const {
    return p.mask[Locate(p.elements, element).of[0]] != 0;
  }

  __forceinline__ void Write(int64_t element, int64_t selected, int64_t count) const {
    if (selected == 0) return;
    if (count <= p.source_length) {
      static_cast<T*>(p.out)[Locate(p.elements, element).of[1]] = At<T>(p.source, 0, count - 1);
    } else if (count == p.source_length + 1) {
      *p.fault = p.fault_code;
    }
  }

  const MaskedScatterArguments& p;
};

template <typename T>
__forceinline__ void MaskedScatter(const MaskedScatterArguments& p) {
  ScanLines<int64_t, MaskLine<T>>(p);
}
