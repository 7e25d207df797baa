// The plain reference: what each operator means, written from the specification alone. A result is
// exact unless its function says otherwise, and then it carries its own error bounds.
#pragma once

#include "tests/reference/array.h"
#include "tests/reference/dtype.h"
#include "tests/reference/elementwise.h"
#include "tests/reference/formats.h"
#include "tests/reference/indexing.h"
#include "tests/reference/movement.h"
#include "tests/reference/reduction.h"
#include "tests/reference/samples.h"
#include "tests/reference/sorting.h"
#include "tests/reference/value.h"
