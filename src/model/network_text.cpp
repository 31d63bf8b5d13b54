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
            return fmt::format("{}, groups = {}", window_keys(layer), layer.groups);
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
            return fmt::format(", size = {}, stride = {}, round_up = {}", layer.size, layer.stride,
                               layer.round_up);
          },
          [](const Spp& layer) { return fmt::format(", levels = {}", layer.levels); },
          [](const Dropout& layer) {
            return fmt::format(", rate = {}, rescale = {}", layer.rate, layer.rescale);
          },
      },
      any);
}

std::string learning_keys(const Parameter& parameter) {
  const std::string_view prefix = parameter.role == Role::bias ? "bias_" : "";
  std::string keys;
  if (parameter.role == Role::weights) {
    const bool uniform = parameter.start.kind == Distribution::Kind::uniform;
    keys = uniform ? fmt::format(", init = \"uniform:{}\"", parameter.start.scale)
                   : fmt::format(", init = {}", parameter.start.scale);
  } else if (parameter.role == Role::bias) {
    keys = fmt::format(", bias = {}", parameter.start.scale);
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
    for (const int index : node.parameters) text += learning_keys(graph.parameters[index]);
    text += " },\n";
  }
  return text + "]\n";
}

}  // namespace rectifier::model
