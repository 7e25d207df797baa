// What nearly every file includes. More would cost time, since clang-tidy walks all of it each
// time.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#ifdef OPZERO_LINT_TESTS
#include "gmock/gmock.h"
#endif
