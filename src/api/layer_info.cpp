#include "api/layer_info.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/overloaded.h"
#include "model/network.h"

namespace rectifier::api {
namespace {

/// ", stride 2", or nothing where the value is the usual one.
std::string unless_usual(const char* name, int value, int usual) {
  return value == usual ? "" : fmt::format(", {} {}", name, value);
}

template <class Windowed>
std::string window(const Windowed& layer) {
  return fmt::format(" {0}x{0}{1}{2}", layer.kernel, unless_usual("stride", layer.stride, 1),
                     unless_usual("pad", layer.pad, 0));
}

std::string describe(const model::Layer& layer) {
  using namespace model;
  const auto details =
      Overloaded{[](const Convolution& conv) {
                   return window(conv) + unless_usual("groups", conv.groups, 1) +
                          (conv.biased ? "" : ", no bias");
                 },
                 [](const LocallyConnected& local) { return window(local); },
                 [](const Pool& pool) {
                   return fmt::format(" {0}x{0}, stride {1}{2}", pool.size, pool.stride,
                                      unless_usual("pad", pool.pad, 0));
                 },
                 [](const Lrn& lrn) { return fmt::format(" over {} channels", lrn.size); },
                 [](const Spp& spp) { return fmt::format(" {}", fmt::join(spp.levels, ", ")); },
                 [](const Dropout& dropout) { return fmt::format(" {}", dropout.rate); },
                 [](const auto& /*other*/) { return std::string(); }};
  return type_name(layer) + std::visit(details, layer);
}

Slopes summarise(const model::Values& slopes) {
  const auto [least, most] = std::ranges::minmax(slopes.numbers);
  const double sum = std::accumulate(slopes.numbers.begin(), slopes.numbers.end(), 0.0);
  return {least, sum / static_cast<double>(slopes.numbers.size()), most};
}

LayerInfo layer_info(const model::Model& model, const model::Node& node) {
  LayerInfo info{.name = node.name,
                 .description = describe(node.layer),
                 .height = node.shape.height,
                 .width = node.shape.width,
                 .channels = node.shape.channels,
                 .multiply_adds = model.graph.multiply_adds(node)};
  for (const int input : node.inputs) info.inputs.push_back(model.graph.nodes[input].name);
  for (const int index : node.parameters) {
    const model::Parameter& parameter = model.graph.parameters[index];
    if (parameter.role != model::Role::statistics) info.parameters += parameter.elements();
    if (parameter.role == model::Role::slopes && model.weights) {
      info.slopes = summarise(model.weights(index));
    }
  }
  return info;
}

}  // namespace

std::vector<LayerInfo> layer_infos(const model::Model& model) {
  std::vector<LayerInfo> layers;
  for (const model::Node& node : model.graph.nodes) layers.push_back(layer_info(model, node));
  return layers;
}

}  // namespace rectifier::api
