// The sections that look inside the network.
#include <fmt/format.h>

#include "report/chart.h"
#include "report/html.h"
#include "report/sections.h"

namespace rectifier::report {
namespace {

Chart by_layer(const char* title, Series series, const std::vector<std::string>& layers) {
  return {.title = title,
          .x_title = "layer, from the input on",
          .series = {std::move(series)},
          .x_names = layers};
}

/// Numbered as the charts' x axes are.
std::string layer_row(const std::vector<std::string>& layers,
                      std::initializer_list<double> values) {
  std::vector cells{name(fmt::format("{}. {}", layers.size(), layers.back()))};
  for (const double value : values) cells.push_back(fmt::format("{:.3g}", value));
  return row(cells);
}

}  // namespace

Section filters_section(const Report& report) {
  const auto& [count, towers] = report.filters;
  std::string cards;
  int shown = 0;
  for (size_t tower = 0; tower < towers.size(); ++tower) {
    std::string pictures;
    for (const Picture& filter : towers[tower]) pictures += embed(filter) + '\n';
    shown += static_cast<int>(towers[tower].size());
    cards += card(towers.size() > 1 ? fmt::format("<b>Tower {}</b>", tower + 1) : "",
                  fmt::format(R"(<div class="filters">{}</div>)", pictures));
  }
  return {"Filters",
          shown < count ? fmt::format("{} of the first layer's {} filters", shown, grouped(count))
                        : "The first layer's filters",
          fmt::format("Each square is a pattern that the network looks for in the pixels; training "
                      "turns noise into edges and patches of colour{}.",
                      towers.size() > 1 ? ", and the towers often share those two jobs out" : ""),
          cards.empty() ? "" : columns(cards)};
}

Section slopes_section(const Report& report) {
  std::vector<std::string> layers;
  Series slopes{"mean, with the range over channels", "blue"};
  std::string rows;
  for (const LayerInfo& layer : report.layers) {
    if (!layer.slopes) continue;
    const auto [least, mean, most] = *layer.slopes;
    layers.push_back(layer.name);
    slopes.values.push_back(mean);
    slopes.band.push_back({least, most});
    rows += layer_row(layers, {least, mean, most});
  }
  if (layers.empty()) return {};
  return {"Slopes", "PReLU's learned slopes",
          "A slope is how much of a negative input a layer lets through, from none at 0 to all at "
          "1; early layers tend to keep more, and later ones to choose more sharply.",
          draw(by_layer("Slope", slopes, layers)) +
              folded("Each layer's slopes", table({"Layer", "Least", "Mean", "Most"}, rows))};
}

Section signal_section(const Report& report) {
  std::vector<std::string> layers;
  Series forward{"", "blue"};
  Series backward{"", "orange"};
  std::string rows;
  for (const LayerInfo& layer : report.layers) {
    if (!layer.signal) continue;
    layers.push_back(layer.name);
    forward.values.push_back(layer.signal->forward);
    backward.values.push_back(layer.signal->backward);
    rows += layer_row(layers, {layer.signal->forward, layer.signal->backward});
  }
  if (layers.empty()) return {};
  const auto chart = [&](const char* title, const Series& series) {
    Chart variances = by_layer(title, series, layers);
    variances.logarithmic = true;
    return draw(variances);
  };
  return {"Signal", "Each layer's variance",
          fmt::format("This is how strong the outputs and their gradients are, on {}; steps at "
                      "pools are normal, but a steady slide over many powers of ten means that the "
                      "signal fades or explodes on its way through the network.",
                      escape(report.signal_source)),
          columns(chart("Forward: outputs", forward) + chart("Backward: gradients", backward)) +
              folded("Each layer's figures", table({"Layer", "Forward", "Backward"}, rows))};
}

}  // namespace rectifier::report
