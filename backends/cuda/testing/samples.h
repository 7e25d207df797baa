#pragma once

#include <cstdint>
#include <vector>

#include "backends/cuda/testing/sample.h"

namespace opzero::cuda {

// The kernels that models are made of. Most take the sizes of a matrix.
Sample AddSample(op::DataType dtype, int64_t length);
Sample CastSample(op::DataType from, op::DataType to, int64_t length);
Sample BroadcastSample(int64_t rows, int64_t columns);
Sample SwigluSample(int64_t length);
Sample TransposeSample(op::DataType dtype, int64_t batches, int64_t rows, int64_t columns);
Sample MixedTransposeSample(int64_t rows, int64_t columns);
Sample PadSample(PadMode mode, int64_t rows, int64_t columns);
Sample EmbeddingSample(int64_t rows, int64_t columns, int64_t index_bound, int64_t table_rows);
Sample SumSample(op::DataType dtype, const op::Shape& extents, op::AxisSet axes);
Sample SoftmaxSample(const op::Shape& extents, op::AxisSet axes);
Sample RmsNormSample(int64_t rows, int64_t columns);
// Subtracts the row's maximum and a running total from x, and adds the maximum to that total; both
// in place.
Sample RunningTotalSample(const op::Shape& extents, op::AxisSet axes);

// Every primitive that takes `dtype`, and its casts to every dtype.
std::vector<Sample> PrimitiveSamples(op::DataType dtype);

// Any program in any layout. Its results do not depend on the order of a reduction.
Sample RandomSample(uint64_t seed);

std::vector<op::DataType> AllDataTypes();

}  // namespace opzero::cuda
