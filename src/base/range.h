#pragma once

#include <algorithm>
#include <vector>

#include "base/portable.h"
#include "base/shape.h"

namespace rectifier {

/// The whole numbers from `begin` up to, but without, `end`.
struct Range {
  int begin = 0;
  int end = 0;

  RECTIFIER_PORTABLE int size() const { return end - begin; }
  RECTIFIER_PORTABLE bool empty() const { return end == begin; }
  RECTIFIER_PORTABLE bool contains(int number) const { return number >= begin && number < end; }
  bool operator==(const Range&) const = default;
};

inline Range overlap(Range first, Range second) {
  const int begin = std::max(first.begin, second.begin);
  return {begin, std::max(begin, std::min(first.end, second.end))};
}

/// Cuts [0, count) at multiples of `unit` into parts as even as can be, the longer ones first.
inline std::vector<Range> cut_evenly(int count, int parts, int unit = 1) {
  const int units = divide_up(count, unit);
  const auto edge = [&](int part) {
    return std::min(count, (units / parts * part + std::min(part, units % parts)) * unit);
  };
  std::vector<Range> ranges;
  for (int part = 0; part < parts; ++part) ranges.push_back({edge(part), edge(part + 1)});
  return ranges;
}

}  // namespace rectifier
