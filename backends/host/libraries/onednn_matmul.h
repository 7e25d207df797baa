// Products on oneDNN, which reads their factors as they lie.
#pragma once

#include <memory>

#include "backends/host/libraries/matmul_tiles.h"
#include "level0/library_families.h"

namespace opzero::host {

// Whether it is likely to beat the loops of matrices/product_loops.h.
bool SuitsOneDnn(const MatMulTiles& tiles);

// Null if oneDNN has only its reference loops for these dtypes and strides.
std::unique_ptr<BoundKernel> BindOneDnn(MatMulTiles tiles, MathMode math_mode);

}  // namespace opzero::host
