#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "api/job.h"
#include "api/networks.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "model/network.h"
#include "rectifier/network.h"
#include "train/settle.h"

namespace rectifier {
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
  const auto details = Overloaded{
      [](const Convolution& conv) { return window(conv) + unless_usual("groups", conv.groups, 1); },
      [](const LocallyConnected& local) { return window(local); },
      [](const Pool& pool) { return fmt::format(" {0}x{0}, stride {1}", pool.size, pool.stride); },
      [](const Lrn& lrn) { return fmt::format(" over {} channels", lrn.size); },
      [](const Spp& spp) { return fmt::format(" {}", fmt::join(spp.levels, ", ")); },
      [](const Dropout& dropout) { return fmt::format(" {}", dropout.rate); },
      [](const auto& /*other*/) { return std::string(); }};
  return type_name(layer) + std::visit(details, layer);
}

std::string describe(const model::Model& model) {
  const model::Preprocessing& preprocessing = model.preprocessing;
  const Shape input = model.graph.input_shape();
  const std::array fits{"scaled to cover", "scaled to lie within", "stretched to"};
  const bool mean_image = preprocessing.normalisation.mean.size() > 3;
  return fmt::format("{} {}x{}, the centre {}x{}, less the mean {}",
                     fits.at(static_cast<size_t>(preprocessing.fit)), preprocessing.frame_height,
                     preprocessing.frame_width, input.height, input.width,
                     mean_image ? "image" : "colour");
}

Slopes summarise(const model::Values& slopes) {
  const auto [least, most] = std::ranges::minmax(slopes.numbers);
  const double sum = std::accumulate(slopes.numbers.begin(), slopes.numbers.end(), 0.0);
  return {least, sum / static_cast<double>(slopes.numbers.size()), most};
}

LayerInfo layer_info(const model::Model& model, const model::Node& node) {
  LayerInfo info{node.name,
                 describe(node.layer),
                 node.shape.height,
                 node.shape.width,
                 node.shape.channels,
                 0,
                 model.graph.multiply_adds(node)};
  for (const int index : node.parameters) {
    const model::Parameter& parameter = model.graph.parameters[index];
    info.parameters += parameter.elements();
    if (parameter.role == model::Role::slopes && model.weights) {
      info.slopes = summarise(model.weights(index));
    }
  }
  return info;
}

/// A network comes as a model without weights.
model::Model open(const InspectOptions& options) {
  if (api::names_model(options.network)) {
    const auto settings = api::network_settings({}, options.changes);
    if (!settings.empty() || options.classes) {
      refuse("{} cannot change a trained model; leave it out, or name a network.",
             options.classes ? "--classes" : settings.front().origin);
    }
    return model::load_model(api::model_file(options.network));
  }
  api::count_option(options.classes, "--classes", model::limits::channels, 0);
  const train::Recipe recipe = api::default_recipe(options.network, options.changes);
  model::Model model{train::build_network(recipe, options.classes).graph};
  for (int i = 0; i < model.graph.classes(); ++i) model.classes.push_back(std::to_string(i));
  return model;
}

Plan plan_step(const model::Model& model, const InspectOptions& options, Observer& observer) {
  const plan::Options step = api::step_options(train::load_recipe({}), options.mode, options.batch);
  const api::Session session(options.compute, observer);
  const plan::Engine engine(*session.backend, model.graph, model.preprocessing.normalisation, step);
  return api::public_plan(engine.summary(), step, session);
}

}  // namespace

Inspection inspect(const InspectOptions& options, Observer& observer) {
  const model::Model model = open(options);
  const model::Graph& graph = model.graph;
  Inspection inspection{graph.name, graph.parameter_count(), graph.multiply_adds(), model.classes};
  for (const model::Node& node : graph.nodes) inspection.layers.push_back(layer_info(model, node));
  if (model.weights) inspection.preprocessing = describe(model);
  if (options.plan) inspection.plan = plan_step(model, options, observer);
  return inspection;
}

}  // namespace rectifier
