#include "backends/host/libraries/window_classes.h"

#include <algorithm>
#include <numeric>

#include "backends/host/libraries/convolution_call.h"

namespace opzero::host {
namespace {

// That of one pixel alone.
AxisClass ClassOf(const WindowAxis& axis, int64_t pixel) {
  AxisClass found = {.member_count = 1,
                     .members = {pixel, 1},
                     .sources = {0, axis.stride},
                     .source_step = axis.dilation};
  if (axis.transposed) {
    const int64_t common = std::gcd(axis.stride, axis.dilation);
    found.members.step = axis.stride;
    found.sources.step = 1;
    found.taps.step = axis.stride / common;
    found.source_step = -axis.dilation / common;
  }
  for (int64_t tap = 0; tap < axis.window; ++tap) {
    int64_t source = pixel * axis.stride - axis.padding + tap * axis.dilation;
    if (axis.transposed) {
      const int64_t spread = pixel + axis.padding - tap * axis.dilation;
      source = spread % axis.stride == 0 ? spread / axis.stride : -1;
    }
    if (source < 0 || source >= axis.source || found.tap_count++ > 0) continue;
    found.taps.first = tap;
    found.sources.first = source;
  }
  return found;
}

// How many more members have windows that lie wholly in the source, if the first one's does.
int64_t InnerMembersAfter(const WindowAxis& axis, const AxisClass& first) {
  const Range under = axis.Under({first.members.first, 1});
  const int64_t room = axis.source - under.first - under.count;
  if (under.first < 0 || room < 0) return 0;
  return std::min(room / first.sources.step,
                  (axis.result - 1 - first.members.first) / first.members.step);
}

}  // namespace

Range WindowAxis::Under(Range pixels) const {
  if (!transposed)
    return {pixels.first * stride - padding, (pixels.count - 1) * stride + reach() + 1};
  const int64_t first = DivideDown(pixels.first + padding - reach(), stride);
  return {first, (pixels.first + pixels.count - 1 + padding) / stride + 1 - first};
}

Range AxisClass::MembersIn(Range pixels) const {
  const auto before = [&](int64_t pixel) {
    return std::clamp<int64_t>(-DivideDown(members.first - pixel, members.step), 0, member_count);
  };
  const int64_t first = before(pixels.first);
  return {first, before(pixels.first + pixels.count) - first};
}

std::vector<AxisClass> ClassesAlong(const WindowAxis& axis) {
  std::vector<AxisClass> classes;
  const int64_t phases = axis.transposed ? std::min(axis.stride, axis.result) : 1;
  for (int64_t phase = 0; phase < phases; ++phase) {
    for (int64_t pixel = phase; pixel < axis.result;) {
      AxisClass next = ClassOf(axis, pixel);
      next.member_count += InnerMembersAfter(axis, next);
      if (pixel != phase && classes.back().tap_count == next.tap_count &&
          classes.back().taps.first == next.taps.first) {
        classes.back().member_count += next.member_count;
      } else {
        classes.push_back(next);
      }
      pixel = next.members[next.member_count];
    }
  }
  return classes;
}

AxisClass WholeClass(const WindowAxis& axis) {
  return {.member_count = axis.result,
          .sources = {-axis.padding, axis.stride},
          .tap_count = axis.window,
          .source_step = axis.dilation};
}

}  // namespace opzero::host
