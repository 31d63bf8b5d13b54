#include "report/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "report/html.h"

namespace rectifier::report {
namespace {

constexpr int most_y_steps = 6;
constexpr int most_x_steps = 6;
constexpr size_t most_dots = 40;
constexpr size_t most_points = 1000;
// In letters, in the narrowest window.
constexpr size_t room_for_x_names = 40;
constexpr size_t longest_x_name = 10;

bool can_show(double value, bool logarithmic) {
  return std::isfinite(value) && (!logarithmic || value > 0);
}

Scale y_scale(const Chart& chart) {
  double least = std::numeric_limits<double>::infinity();
  double most = -least;
  const auto include = [&](double value) {
    if (!can_show(value, chart.logarithmic)) return;
    least = std::min(least, value);
    most = std::max(most, value);
  };
  for (const Series& series : chart.series) {
    std::ranges::for_each(series.values, include);
    for (const Interval& range : series.band) {
      include(range.low);
      include(range.high);
    }
  }
  if (least > most) return {};
  if (!chart.logarithmic) return Scale::covering(least, most, most_y_steps);
  const double low = std::floor(std::log10(least));
  const double powers = std::max(1.0, std::ceil(std::log10(most)) - low);
  const double step = std::ceil(powers / most_y_steps);
  return {low, low + step * std::ceil(powers / step), step, true};
}

struct Plot {
  size_t length = 1;
  Scale scale;

  double x(size_t index) const {
    return length == 1 ? 50 : 100 * static_cast<double>(index) / static_cast<double>(length - 1);
  }
  double y(double value) const { return 100 - scale.place(value); }
  std::string point(size_t index, double value) const {
    return fmt::format("{:.2f},{:.2f} ", x(index), y(value));
  }
};

std::string tick_text(double value, std::string_view unit) {
  const double size = std::abs(value);
  if (size >= 1e3 && size < 1e6) return fmt::format("{:g}k{}", value / 1000, unit);
  if (size == 0 || (size >= 0.000999 && size < 1e3)) return fmt::format("{:g}{}", value, unit);
  const double power = std::floor(std::log10(size) + 1e-9);
  return fmt::format("{:g}e{}{}", value / std::pow(10, power), power, unit);
}

std::string upright_line(double x, std::string_view style) {
  return fmt::format(R"(<line class="{0}" x1="{1:.2f}%" x2="{1:.2f}%" y2="100%"/>)", style, x);
}

std::string y_axis(const Plot& plot, std::string_view unit) {
  std::string svg;
  for (const double tick : plot.scale.ticks()) {
    svg += fmt::format(R"(<line class="{0}" x2="100%" y1="{1:.2f}%" y2="{1:.2f}%"/>)"
                       R"(<text x="-7" y="{1:.2f}%" dy="4" text-anchor="end">{2}</text>)",
                       tick == 0 ? "zero" : "", plot.y(tick), tick_text(tick, unit));
  }
  return svg;
}

std::string x_label(double x, int drop, std::string_view text) {
  return fmt::format(R"(<text x="{:.2f}%" y="100%" dy="{}" text-anchor="middle">{}</text>)", x,
                     drop, escape(text));
}

std::string x_axis(const Plot& plot, const Chart& chart) {
  const auto too_long = [&](const std::string& text) {
    return text.size() > longest_x_name || text.size() * (plot.length - 1) > room_for_x_names;
  };
  const bool named = !chart.x_names.empty() && std::ranges::none_of(chart.x_names, too_long);
  const double round_step = tick_step(static_cast<double>(plot.length), most_x_steps);
  const size_t step = named || plot.length <= 10 ? 1 : std::lround(round_step);
  std::string svg = x_label(50, 34, chart.x_title);
  for (size_t x = 1; x <= plot.length; ++x) {
    if (x % step != 0 && (x > 1 || step < 5)) continue;
    const auto number = static_cast<int64_t>(x);
    svg += x_label(plot.x(x - 1), 17, named ? chart.x_names[x - 1] : grouped(number));
  }
  return svg;
}

std::string band(const Plot& plot, const Series& series) {
  std::string upper;
  std::string lower;
  for (size_t i = 0; i < series.band.size(); ++i) {
    upper += plot.point(i, series.band[i].high);
    lower.insert(0, plot.point(i, series.band[i].low));
  }
  return upper.empty() ? "" : fmt::format(R"(<polygon points="{}{}"/>)", upper, lower);
}

std::string curve(const Plot& plot, const Series& series) {
  const size_t count = series.values.size();
  const size_t stride = 1 + (count - 1) / most_points;
  const bool dotted = count == 1 || (plot.length <= most_dots && !series.style.ends_with("dashed"));
  std::string points;
  std::string dots;
  for (size_t i = 0; i < count; ++i) {
    const double value = series.values[i];
    if ((i % stride != 0 && i + 1 < count) || !can_show(value, plot.scale.logarithmic)) continue;
    points += plot.point(i, value);
    if (!dotted) continue;
    dots += fmt::format(R"(<circle cx="{:.2f}%" cy="{:.2f}%" r="3"><title>{:.5g}</title></circle>)",
                        plot.x(i), plot.y(value), value);
  }
  // Only the inner picture is stretched.
  return fmt::format(R"(<g class="{}"><svg viewBox="0 0 100 100" preserveAspectRatio="none">)"
                     R"({}<polyline points="{}"/></svg>{}</g>)",
                     series.style, band(plot, series), points, dots);
}

std::string best_mark(double x) {
  return upright_line(x, "mark") +
         fmt::format(R"(<text x="{:.2f}%" y="-5" text-anchor="middle">best</text>)", x);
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

Scale Scale::covering(double least, double most, int most_steps) {
  least = std::min(least, 0.0);
  most = std::max(most, 0.0);
  if (least == most) return {};
  const double step = tick_step(most - least, most_steps);
  return {step * std::floor(least / step + 1e-9), step * std::ceil(most / step - 1e-9), step};
}

double Scale::place(double value) const {
  return 100 * ((logarithmic ? std::log10(value) : value) - low) / (high - low);
}

std::vector<double> Scale::ticks() const {
  std::vector<double> values;
  for (int i = 0; i <= std::lround((high - low) / step); ++i) {
    // Whole multiples of the step, so that 0 is exactly 0.
    values.push_back(logarithmic ? std::pow(10, low + i * step)
                                 : static_cast<double>(std::lround(low / step) + i) * step);
  }
  return values;
}

std::string draw(const Chart& chart) {
  Plot plot{.scale = y_scale(chart)};
  for (const Series& series : chart.series) {
    plot.length = std::max(plot.length, series.values.size());
  }
  std::string svg = y_axis(plot, chart.unit) + x_axis(plot, chart);
  if (chart.best_x > 0) svg += best_mark(plot.x(chart.best_x - 1));
  std::string legend;
  for (const Series& series : chart.series) {
    if (series.values.empty()) continue;
    svg += curve(plot, series);
    if (series.name.empty()) continue;
    legend +=
        fmt::format(R"(<span class="{}"><i></i>{}</span>)", series.style, inline_name(series.name));
  }
  return card(
      fmt::format("<b>{}</b>{}", chart.title, legend),
      fmt::format(
          R"(<div class="plot"><svg height="180" role="img" aria-label="{}">{}</svg></div>)",
          chart.title, svg));
}

std::string bar_axis(const Scale& scale, std::string_view unit) {
  const std::vector<double> ticks = scale.ticks();
  std::string svg;
  for (const double tick : ticks) {
    const bool major = tick == ticks.front() || tick == ticks.back();
    svg += fmt::format(R"(<text class="{}" x="{:.2f}%" y="13" text-anchor="middle">{}</text>)",
                       major ? "" : "minor", scale.place(tick), tick_text(tick, unit));
  }
  return fmt::format(R"(<div class="axis"><svg height="16">{}</svg></div>)", svg);
}

std::string bar(const Scale& scale, double value, std::string_view colour,
                std::optional<Interval> range) {
  std::string svg;
  for (const double tick : scale.ticks()) {
    svg += upright_line(scale.place(tick), tick == 0 ? "zero" : "");
  }
  const double start = scale.place(std::min(value, 0.0));
  svg += fmt::format(R"(<rect class="{}" x="{:.2f}%" width="{:.2f}%" y="6" height="14"/>)", colour,
                     start, scale.place(std::max(value, 0.0)) - start);
  if (range) {
    svg += fmt::format(R"(<line class="range" x1="{:.2f}%" x2="{:.2f}%" y1="13" y2="13"/>)",
                       scale.place(range->low), scale.place(range->high));
  }
  return fmt::format(R"(<svg height="26" aria-hidden="true">{}</svg>)", svg);
}

}  // namespace rectifier::report
