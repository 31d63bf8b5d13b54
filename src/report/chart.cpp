#include "report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/html.h"

namespace rectifier::report {
namespace {

// The picture, and the plot's edges within it.
constexpr double width = 460;
constexpr double height = 250;
constexpr double left = 52;
constexpr double right = width - 14;
constexpr double top = 14;
constexpr double bottom = height - 38;
constexpr size_t most_dots = 40;

struct Axes {
  int epochs = 1;
  double y_step = 1;
  int y_steps = 1;

  double x(int epoch) const {
    return epochs == 1 ? (left + right) / 2 : left + (right - left) * (epoch - 1) / (epochs - 1);
  }
  double y(double value) const { return bottom - (bottom - top) * value / (y_step * y_steps); }
};

Axes axes_for(const Chart& chart) {
  Axes axes;
  double highest = 0;
  for (const Series& series : chart.series) {
    axes.epochs = std::max(axes.epochs, static_cast<int>(series.values.size()));
    for (const double value : series.values) highest = std::max(highest, value);
  }
  if (highest > 0) {
    axes.y_step = tick_step(highest, 6);
    axes.y_steps = static_cast<int>(std::ceil(highest / axes.y_step - 1e-9));
  }
  return axes;
}

std::string label(double x, double y, const char* anchor, const std::string& text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     escape(text));
}

std::string draw_axes(const Axes& axes, const std::string& unit) {
  std::string svg;
  for (int i = 0; i <= axes.y_steps; ++i) {
    const double y = axes.y(i * axes.y_step);
    svg += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)", left, right, y);
    svg += label(left - 8, y + 4, "end", fmt::format("{:g}{}", i * axes.y_step, unit));
  }
  const int x_step = std::max(1, static_cast<int>(std::lround(tick_step(axes.epochs, 10))));
  for (int epoch = x_step; epoch <= axes.epochs; epoch += x_step) {
    svg += label(axes.x(epoch), bottom + 17, "middle", std::to_string(epoch));
  }
  return svg + label((left + right) / 2, height - 4, "middle", "epoch");
}

std::string draw_series(const Axes& axes, const std::vector<double>& values, size_t colour) {
  std::string points;
  std::string dots;
  for (size_t i = 0; i < values.size(); ++i) {
    const double x = axes.x(static_cast<int>(i) + 1);
    const double y = axes.y(values[i]);
    points += fmt::format("{}{:.1f},{:.1f}", i > 0 ? " " : "", x, y);
    if (values.size() <= most_dots) {
      dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"/>)", x, y);
    }
  }
  return fmt::format(R"(<g class="s{}"><polyline points="{}"/>{}</g>)", colour, points, dots);
}

}  // namespace

double tick_step(double range, int most_steps) {
  const double least = range / most_steps;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least * (1 - 1e-12)) return factor * power;
  }
  return 10 * power;
}

std::string draw(const Chart& chart) {
  const Axes axes = axes_for(chart);
  std::string svg = draw_axes(axes, chart.unit);
  if (chart.marked_epoch) {
    svg += fmt::format(R"(<line class="mark" x1="{0:.1f}" x2="{0:.1f}" y1="{1}" y2="{2}"/>)",
                       axes.x(*chart.marked_epoch), top, bottom);
  }
  std::string legend;
  for (size_t i = 0; i < chart.series.size(); ++i) {
    const Series& series = chart.series[i];
    if (series.values.empty()) continue;
    svg += draw_series(axes, series.values, i);
    if (!series.name.empty()) {
      legend += fmt::format(R"(<span class="s{}">● {}</span>)", i, escape(series.name));
    }
  }
  return fmt::format(
      "<figure><figcaption><b>{0}</b>{1}</figcaption>\n"
      "<svg viewBox=\"0 0 {2} {3}\" role=\"img\" aria-label=\"{0}\">{4}</svg></figure>\n",
      escape(chart.title), legend, width, height, svg);
}

}  // namespace rectifier::report
