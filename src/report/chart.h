#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rectifier::report {

/// A value for each epoch, from the first.
struct Series {
  std::string name;
  std::vector<double> values;
};

struct Chart {
  std::string title;
  std::string unit;            ///< follows each number on the y axis
  std::vector<Series> series;  ///< at most three; an empty one is left out
  std::optional<int> marked_epoch;
};

/// The least of 1, 2 or 5 times a power of ten that covers `range` in at most `most_steps`.
double tick_step(double range, int most_steps);

/// A <figure> with a line chart in SVG. The y axis starts at 0.
std::string draw(const Chart& chart);

}  // namespace rectifier::report
