#include "reproduce/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "report/chart.h"
#include "report/html.h"
#include "reproduce/statistics.h"

namespace rectifier::reproduce {
namespace {

using namespace report;
using Curve = std::function<std::vector<double>(const Outcome&)>;

constexpr std::array styles{"blue",        "orange",        "green",        "purple",
                            "blue dashed", "orange dashed", "green dashed", "purple dashed"};

/// The seeds' mean and range, as far as all of them go.
Series over_seeds(const std::vector<Outcome>& outcomes, const Curve& curve) {
  std::vector<std::vector<double>> curves;
  for (const Outcome& outcome : outcomes) {
    if (!outcome.diverged) curves.push_back(curve(outcome));
  }
  Series series;
  if (curves.empty()) return series;
  const size_t length = std::ranges::min(curves, {}, &std::vector<double>::size).size();
  for (size_t x = 0; x < length; ++x) {
    std::vector<double> values;
    for (const std::vector<double>& own : curves) values.push_back(own[x]);
    series.values.push_back(mean(values));
    series.band.push_back({std::ranges::min(values), std::ranges::max(values)});
  }
  return series;
}

struct Group {
  std::string name;
  std::vector<size_t> variants;

  std::string title(std::string_view what) const {
    return name.empty() ? std::string(what) : fmt::format("{}: {}", what, escape(name));
  }
};

/// In order of first use. A group with more variants than there are styles is split.
std::vector<Group> groups_of(const Experiment& experiment, Variant::Kind kind) {
  std::vector<Group> groups;
  for (size_t index = 0; index < experiment.variants.size(); ++index) {
    const Variant& variant = experiment.variants[index];
    if (variant.kind != kind) continue;
    auto group = std::ranges::find_if(groups, [&](const Group& known) {
      return known.name == variant.group && known.variants.size() < styles.size();
    });
    if (group == groups.end()) group = groups.insert(group, {variant.group});
    group->variants.push_back(index);
  }
  return groups;
}

/// A line for each variant; empty if none has the curve.
std::string group_chart(const Findings& findings, const Group& group, Chart chart,
                        const Curve& curve) {
  for (size_t place = 0; place < group.variants.size(); ++place) {
    const size_t index = group.variants[place];
    Series series = over_seeds(findings.variants[index].by_seed, curve);
    series.name = findings.experiment.variants[index].name;
    series.style = styles[place];
    if (!series.values.empty()) chart.series.push_back(std::move(series));
  }
  chart.title = group.title(chart.title);
  return chart.series.empty() ? "" : draw(chart);
}

Curve in_percent(std::vector<double> Outcome::* curve) {
  return [curve](const Outcome& outcome) {
    std::vector<double> values = outcome.*curve;
    for (double& value : values) value *= 100;
    return values;
  };
}

std::vector<double> slopes_of(const Outcome& outcome) {
  std::vector<double> means;
  for (const LayerSlope& slope : outcome.slopes) means.push_back(slope.mean);
  return means;
}

/// The first seed's measurement, and the theory in its band.
std::string variance_chart(const Findings& findings, const Group& group, const char* title,
                           Variance LayerVariances::* direction) {
  Chart chart{.title = group.title(title), .x_title = "convolution", .logarithmic = true};
  for (size_t place = 0; place < group.variants.size(); ++place) {
    const size_t index = group.variants[place];
    if (findings.variants[index].by_seed.empty()) continue;
    const std::string colour = styles[place % 4];
    Series measured{findings.experiment.variants[index].name, colour};
    Series theory{"", colour + " dashed"};
    for (const LayerVariances& layer : findings.variants[index].by_seed.front().variances) {
      const Variance& variance = layer.*direction;
      measured.values.push_back(variance.measured);
      theory.values.push_back(variance.theory);
      theory.band.push_back(variance.allowed);
    }
    const auto drawable = [](Interval range) { return range.low > 0 && std::isfinite(range.high); };
    if (!std::ranges::all_of(theory.band, drawable)) theory.band.clear();
    chart.series.insert(chart.series.end(), {theory, measured});
  }
  return chart.series.empty() ? "" : draw(chart);
}

std::string variance_table(const std::string& variant, const Outcome& outcome) {
  std::string rows;
  for (const LayerVariances& layer : outcome.variances) {
    std::vector cells{name(layer.layer)};
    for (const Variance& own : {layer.forward, layer.backward}) {
      cells.push_back(fmt::format("{:.2e}", own.measured));
      cells.push_back(fmt::format("{:.2e}", own.theory));
      cells.push_back(fmt::format("{:.1e} to {:.1e}", own.allowed.low, own.allowed.high));
    }
    rows += row(cells);
  }
  return folded(variant, table({"Layer", "Forward", "Theory", "With pools and padding", "Backward",
                                "Theory", "With pools and padding"},
                               rows));
}

std::string columns_if_any(const std::string& cards) { return cards.empty() ? "" : columns(cards); }

}  // namespace

Section learning_charts(const Findings& findings) {
  std::string cards;
  for (const Group& group : groups_of(findings.experiment, Variant::Kind::trained)) {
    cards += group_chart(findings, group, {"Training error", "%", "epoch"},
                         in_percent(&Outcome::train_error));
    cards += group_chart(findings, group, {"Validation error", "%", "epoch"},
                         in_percent(&Outcome::validation_error));
  }
  return {"Curves", "Learning curves",
          "A line is the mean over the seeds, and its band is their range. Training error is that "
          "of the augmented images, with dropout on; validation takes the centre view.",
          columns_if_any(cards)};
}

Section slope_charts(const Findings& findings) {
  std::string cards;
  for (const Group& group : groups_of(findings.experiment, Variant::Kind::trained)) {
    cards +=
        group_chart(findings, group, {"Mean slope", "", "layer, from the input on"}, slopes_of);
  }
  return {
      "Slopes", "PReLU's learned slopes",
      "A slope is how much of a negative input a layer lets through, from none at 0 to all at 1.",
      columns_if_any(cards)};
}

Section variance_charts(const Findings& findings) {
  std::string cards;
  std::string tables;
  for (const Group& group : groups_of(findings.experiment, Variant::Kind::signal)) {
    cards += variance_chart(findings, group, "Outputs", &LayerVariances::forward);
    cards += variance_chart(findings, group, "Gradients", &LayerVariances::backward);
    for (const size_t index : group.variants) {
      const std::vector<Outcome>& outcomes = findings.variants[index].by_seed;
      if (outcomes.empty()) continue;
      tables += variance_table(findings.experiment.variants[index].name, outcomes.front());
    }
  }
  return {"Signal", "Each convolution's variance, beside the theory",
          "Solid lines are measured, with the first seed. Dashed ones are He et al.'s derivation, "
          "from the first layer's outputs and the last one's gradient. It leaves out pools and "
          "padding, and the band is the theory with what those can add.",
          columns_if_any(cards) + tables};
}

}  // namespace rectifier::reproduce
