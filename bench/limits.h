// The plainest loops that move a workload's bytes or do its arithmetic, on all OpenMP threads.
// Their times are the floors that the harness compares with.
#pragma once

#include <cstdint>

extern "C" {

enum class BenchStores : int32_t { kNone, kCached, kStreamed };

// Sums one or two arrays, which lie one after another in `memory`, into the next one. With no
// output it sums four arrays into one number, which it returns. An array has `length` floats, a
// multiple of 16, and `memory` is aligned to 64 bytes.
float BenchMoveBytes(float* memory, int64_t length, int32_t inputs, BenchStores stores,
                     int64_t repeats);

// Does about this many float32 operations as multiply-adds in registers, and returns their count.
double BenchMultiplyAdd(int64_t operations);

// Keeps these loops and opzero's from any instruction set after AVX2. Call it before either runs.
void BenchKeepToAvx2();
}
