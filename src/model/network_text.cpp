// Writes a graph as the TOML that description.cpp reads.
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/overloaded.h"
#include "model/network.h"
#include "model/toml_table.h"

namespace rectifier::model {
namespace {

template <class Windowed>
std::string window_keys(const Windowed& layer) {
  return fmt::format(", channels = {}, kernel = {}, stride = {}, pad = {}", layer.channels,
                     layer.kernel, layer.stride, layer.pad);
}

std::string layer_keys(const Layer& any) {
  return std::visit(
      Overloaded{
          [](const Input&) { return std::string(); },
          [](const Convolution& layer) {
            return fmt::format("{}, groups = {}, biased = {}", window_keys(layer), layer.groups,
                               layer.biased);
          },
          [](const LocallyConnected& layer) { return window_keys(layer); },
          [](const FullyConnected& layer) { return fmt::format(", units = {}", layer.units); },
          [](const Activation& layer) {
            return layer.has_slope() ? fmt::format(", slope = {}", layer.slope) : "";
          },
          [](const Lrn& layer) {
            return fmt::format(", size = {}, k = {}, alpha = {}, beta = {}, groups = {}",
                               layer.size, layer.k, layer.alpha, layer.beta, layer.groups);
          },
          [](const Pool& layer) {
            return fmt::format(", size = {}, stride = {}, round_up = {}, pad = {}{}", layer.size,
                               layer.stride, layer.round_up, layer.pad,
                               layer.kind == PoolKind::average
                                   ? fmt::format(", counts_pad = {}", layer.counts_pad)
                                   : "");
          },
          [](const GlobalPool&) { return std::string(); },
          [](const Add&) { return std::string(); },
          [](const BatchNorm& layer) {
            return fmt::format(", epsilon = {}, momentum = {}", layer.epsilon, layer.momentum);
          },
          [](const Spp& layer) { return fmt::format(", levels = {}", layer.levels); },
          [](const Dropout& layer) {
            return fmt::format(", rate = {}, rescale = {}", layer.rate, layer.rescale);
          },
      },
      any);
}

/// Nothing for a node that reads only the one before it.
std::string input_keys(const Graph& graph, const Node& node) {
  if (node.inputs.size() == 1 && &graph.nodes[node.inputs.front()] + 1 == &node) return "";
  std::vector<std::string> names;
  for (const int input : node.inputs) names.push_back(toml_string(graph.nodes[input].name));
  return fmt::format(", inputs = [{}]", fmt::join(names, ", "));
}

std::string init_value(const Distribution& start) {
  if (start.kind == Distribution::Kind::uniform) return fmt::format("\"uniform:{}\"", start.scale);
  if (start.kind == Distribution::Kind::identity)
    return fmt::format("\"identity:{}\"", start.scale);
  if (start.kind == Distribution::Kind::whitening) return "\"whitening\"";
  return fmt::format("{}", start.scale);
}

std::string learning_keys(const Parameter& parameter) {
  if (parameter.role == Role::statistics) return "";
  std::string keys;
  std::string prefix;
  if (parameter.role == Role::weights) {
    keys = ", init = " + init_value(parameter.start);
  } else if (parameter.role != Role::slopes) {
    const std::string key = parameter.role == Role::bias ? "bias" : "scale";
    keys = fmt::format(", {} = {}", key, parameter.start.scale);
    prefix = key + "_";
  }
  keys += fmt::format(", {}rate_factor = {}", prefix, parameter.rate_factor);
  if (parameter.decay && parameter.role != Role::slopes) {
    keys += fmt::format(", {}decay = {}", prefix, *parameter.decay);
  }
  return keys;
}

}  // namespace

std::string to_toml(const Graph& graph) {
  std::string text =
      fmt::format("name = {}\nsize = \"{}x{}\"\nclasses = {}\nactivation = \"none\"\nlayers = [\n",
                  toml_string(graph.name), graph.input_shape().height, graph.input_shape().width,
                  graph.classes());
  for (const Node& node : std::span(graph.nodes).subspan(1)) {
    const bool last = &node == &graph.nodes.back();
    text +=
        fmt::format("  {{ type = \"{}\", name = {}{}", last ? "classifier" : type_name(node.layer),
                    toml_string(node.name), last ? "" : layer_keys(node.layer));
    text += input_keys(graph, node);
    for (const int index : node.parameters) text += learning_keys(graph.parameters[index]);
    if (std::holds_alternative<BatchNorm>(node.layer)) {
      text += fmt::format(", frozen_statistics = {}",
                          graph.parameters[node.parameters.back()].rate_factor == 0);
    }
    text += " },\n";
  }
  return text + "]\n";
}

}  // namespace rectifier::model
