#pragma once

#include <cstdint>

#include "base/portable.h"

namespace rectifier {

/// One image's map. Memory order is height, width, channels.
struct Shape {
  int height = 1;
  int width = 1;
  int channels = 1;

  RECTIFIER_PORTABLE constexpr int64_t pixels() const { return int64_t{height} * width; }
  RECTIFIER_PORTABLE constexpr int64_t elements() const { return pixels() * channels; }
  bool operator==(const Shape&) const = default;
};

template <class T>
RECTIFIER_PORTABLE constexpr T divide_up(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
RECTIFIER_PORTABLE constexpr T round_up(T value, T multiple) {
  return divide_up(value, multiple) * multiple;
}

}  // namespace rectifier
