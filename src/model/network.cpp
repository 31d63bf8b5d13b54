#include "model/network.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/names.h"
#include "base/overloaded.h"
#include "model/chain.h"
#include "model/description.h"
#include "model/embedded.h"

namespace rectifier::model {
namespace {

constexpr double largest_width = 64;

bool whitens(const DescribedLayer& described) {
  return described.learning.init.scheme == Initialisation::Scheme::whitening &&
         std::holds_alternative<Convolution>(described.layer);
}

/// For each node, the first of those that must have the same channels as it has.
std::vector<int> channel_leaders(const std::vector<DescribedLayer>& layers) {
  std::vector<int> leaders{0};
  for (const DescribedLayer& described : layers) {
    const Layer& layer = described.layer;
    const bool own = std::holds_alternative<Convolution>(layer) ||
                     std::holds_alternative<LocallyConnected>(layer) ||
                     std::holds_alternative<FullyConnected>(layer);
    const int one = leaders[described.inputs.front()];
    const int other = leaders[described.inputs.back()];
    leaders.push_back(own ? static_cast<int>(leaders.size()) : one);
    const auto [first, second] = std::minmax(one, other);
    if (first != second) std::ranges::replace(leaders, second, first);
  }
  return leaders;
}

/// Scales every hidden layer, to the nearest width that its own groups and those of the layers
/// that read it can share out. What is added to the input, or whitens it, keeps its width.
void widen(std::vector<DescribedLayer>& layers, double width) {
  if (std::isnan(width) || width <= 0 || width > largest_width) {
    refuse("The width factor is {}; give one above 0 and up to {}.", width, largest_width);
  }
  if (width == 1) return;
  const std::vector<int> leaders = channel_leaders(layers);
  std::vector<int64_t> multiples(leaders.size(), 1);
  std::vector<bool> fixed(leaders.size());
  fixed[0] = true;
  for (size_t node = 1; node < leaders.size(); ++node) {
    const DescribedLayer& described = layers[node - 1];
    const int groups = std::visit(
        Overloaded{[](const Convolution& layer) { return layer.groups; },
                   [](const Lrn& layer) { return layer.groups; }, [](const auto&) { return 1; }},
        described.layer);
    for (const int leader : {leaders[node], leaders[described.inputs.front()]}) {
      multiples[leader] = std::min<int64_t>(std::lcm(multiples[leader], groups), limits::channels);
    }
    if (whitens(described)) fixed[leaders[node]] = true;
  }
  for (size_t node = 1; node < layers.size(); ++node) {
    if (fixed[leaders[node]]) continue;
    const auto scale = [&, multiple = multiples[leaders[node]]](int& channels) {
      const int64_t shares = std::llround(channels * width / static_cast<double>(multiple));
      channels = static_cast<int>(std::max<int64_t>(shares, 1) * multiple);
    };
    std::visit(Overloaded{[&](Convolution& layer) { scale(layer.channels); },
                          [&](LocallyConnected& layer) { scale(layer.channels); },
                          [&](FullyConnected& layer) { scale(layer.units); }, [](auto&) {}},
               layers[node - 1].layer);
  }
}

/// Removes activations that do nothing. Their readers read what they read.
void drop_identities(std::vector<DescribedLayer>& layers) {
  std::vector<DescribedLayer> kept;
  std::vector<int> numbers{0};
  for (DescribedLayer& described : layers) {
    for (int& input : described.inputs) input = numbers[input];
    const auto* activation = std::get_if<Activation>(&described.layer);
    if (activation != nullptr && activation->kind == ActivationKind::identity &&
        described.inputs.size() == 1) {
      numbers.push_back(described.inputs.front());
    } else {
      kept.push_back(std::move(described));
      numbers.push_back(static_cast<int>(kept.size()));
    }
  }
  layers = std::move(kept);
}

void resize(Description& description, Size size) {
  const auto scale = [](int frame, int from, int to) {
    return static_cast<int>(std::llround(static_cast<double>(frame) * to / from));
  };
  description.frame = {scale(description.frame.height, description.size.height, size.height),
                       scale(description.frame.width, description.size.width, size.width)};
  description.size = size;
}

void apply(const Overrides& overrides, Description& description) {
  std::vector<DescribedLayer>& layers = description.layers;
  drop_identities(layers);  // an override leaves a linear layer linear
  for (DescribedLayer& described : layers) {
    Layer& layer = described.layer;
    if (overrides.activation && std::holds_alternative<Activation>(layer)) {
      layer = *overrides.activation;
    }
    if (auto* dropout = std::get_if<Dropout>(&layer)) {
      dropout->rescale = overrides.rescale_dropout.value_or(dropout->rescale);
    }
    if (overrides.init && !whitens(described)) {
      described.learning.init = *overrides.init;
      described.learning.bias = 0;
    }
  }
  drop_identities(layers);
  widen(layers, overrides.width);
  if (overrides.classes) layers.back().layer = FullyConnected{*overrides.classes};
  if (overrides.size) resize(description, *overrides.size);
}

Graph lay_out(const Description& description, Size size) {
  Graph graph = graph_of_layers(description.name, description.layers, size.height, size.width);
  graph.check_connected();
  return graph;
}

/// The shortest side at which every window fits; past the limit if there is none.
int smallest_side(const Description& description) {
  const auto too_small = [&](int side) {
    try {
      lay_out(description, {side, side});
      return false;
    } catch (const MapTooSmall&) {
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  int least = 1;
  int most = limits::side + 1;
  while (least < most) {
    const int middle = std::midpoint(least, most);
    if (too_small(middle)) {
      least = middle + 1;
    } else {
      most = middle;
    }
  }
  return least;
}

Graph lay_out_or_explain(const Description& description) {
  try {
    return lay_out(description, description.size);
  } catch (const MapTooSmall& error) {
    std::string_view cause = error.what();
    cause.remove_suffix(1);
    const int side = smallest_side(description);
    if (side > limits::side) refuse("{}; remove a pool or a stride before it.", cause);
    refuse("{} when the input is {} x {}; the smallest size that works is {}.", cause,
           description.size.height, description.size.width, side);
  }
}

void set_learning(Graph& graph, int node, const Learning& learning) {
  for (const int index : graph.nodes[node].parameters) {
    Parameter& parameter = graph.parameters[index];
    parameter.rate_factor = learning.rate_factor;
    if (parameter.role == Role::weights) {
      parameter.start = weight_distribution(graph, node, learning.init);
      parameter.decay = learning.decay;
    } else if (parameter.role == Role::bias) {
      parameter.start.scale = learning.bias;
      parameter.rate_factor = learning.bias_rate_factor.value_or(learning.rate_factor);
      parameter.decay = learning.bias_decay ? learning.bias_decay : learning.decay;
    } else if (parameter.role == Role::scale) {
      parameter.start.scale = learning.scale;
      parameter.rate_factor = learning.scale_rate_factor.value_or(learning.rate_factor);
      parameter.decay = learning.scale_decay ? learning.scale_decay : learning.decay;
    } else if (parameter.role == Role::statistics) {
      parameter.rate_factor =
          learning.frozen_statistics.value_or(learning.rate_factor == 0) ? 0 : 1;
    }
  }
}

Network build(Description description, const Overrides& overrides) {
  apply(overrides, description);
  Graph graph = lay_out_or_explain(description);
  for (int node = 1; node < std::ssize(graph.nodes); ++node) {
    set_learning(graph, node, description.layers[node - 1].learning);
  }
  return {std::move(graph), std::move(description.summary), description.frame};
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : preset_files()) names.emplace_back(file.name);
  return names;
}

Network load_network(const std::string& name_or_path, const Overrides& overrides) {
  const std::vector<std::string> names = preset_names();
  const std::filesystem::path path = name_or_path;
  std::error_code ignored;
  const bool is_file = path.has_extension() || path.has_parent_path() ||
                       std::filesystem::is_regular_file(path, ignored);
  if (is_file && std::ranges::find(names, name_or_path) == names.end()) {
    return build(read_description(TomlTable::load(path), path.stem().string()), overrides);
  }
  const EmbeddedFile& preset = preset_files()[index_of_name(name_or_path, names, "network")];
  return parse_network(preset.text, name_or_path, overrides);
}

Network parse_network(std::string_view toml, const std::string& origin,
                      const Overrides& overrides) {
  const std::string stem = std::filesystem::path(origin).stem().string();
  return build(read_description(TomlTable::parse(toml, origin), stem), overrides);
}

Graph resized(const Graph& graph, Size size) {
  return parse_network(to_toml(graph), graph.name, {.size = size}).graph;
}

}  // namespace rectifier::model
