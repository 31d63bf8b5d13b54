#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rectifier/metrics.h"

// Charts in SVG. Places are percentages of the plot and text keeps its size, so a chart reads the
// same in a window of any width.
namespace rectifier::report {

/// An axis from `low` to `high` with a tick at every `step`. On a logarithmic one, these are powers
/// of ten.
struct Scale {
  double low = 0;
  double high = 1;
  double step = 1;
  bool logarithmic = false;

  /// One with round ticks that covers 0 and both values.
  static Scale covering(double least, double most, int most_steps);
  /// From 0 at the low end to 100 at the high one.
  double place(double value) const;
  std::vector<double> ticks() const;
};

/// The least of 1, 2 or 5 times a power of ten that covers `range` in at most `most_steps`.
double tick_step(double range, int most_steps);

/// Values at x = 1, 2, and so on. One that the axis cannot show, such as a NaN, is left out.
struct Series {
  std::string name;   ///< plain text
  std::string style;  ///< "blue", "orange", "green" or "purple", and perhaps " dashed"
  std::vector<double> values;
  std::vector<Interval> band;  ///< shaded around each value; may be empty
};

struct Chart {
  std::string title;
  std::string unit;            ///< follows each number on the y axis
  std::string x_title;         ///< plain text
  std::vector<Series> series;  ///< an empty one is left out
  int best_x = 0;              ///< is marked, unless it is 0
  bool logarithmic = false;
  std::vector<std::string> x_names;  ///< replace the numbers, if there is room
};

/// A card with a line chart. A linear y axis includes 0.
std::string draw(const Chart& chart);

/// For a table with a bar in each row: the heading of their column, and a bar from 0 to `value`.
std::string bar_axis(const Scale& scale, std::string_view unit);
std::string bar(const Scale& scale, double value, std::string_view colour,
                std::optional<Interval> range = {});

}  // namespace rectifier::report
