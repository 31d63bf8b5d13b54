#include "exchange/draft.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "model/network.h"

namespace rectifier::exchange {
namespace {

constexpr size_t longest_name = 180;  // leaves room for the suffixes

/// Names layers as a network's TOML does: conv1, conv1_norm, conv1_act, pool1.
class Namer {
 public:
  std::string name(const std::string& wanted, const model::Layer& layer, const model::Node& input) {
    if (!wanted.empty() && wanted.size() <= longest_name && claim(wanted)) return wanted;
    const std::string suffix = std::holds_alternative<model::Activation>(layer)  ? "_act"
                               : std::holds_alternative<model::BatchNorm>(layer) ? "_norm"
                                                                                 : "";
    const std::string owner =
        input.name.ends_with("_norm") ? input.name.substr(0, input.name.size() - 5) : input.name;
    if (!suffix.empty() && owner.size() <= longest_name && claim(owner + suffix))
      return owner + suffix;
    std::string stem = model::type_name(layer);
    if (stem.ends_with("-pool")) stem = "pool";
    std::string numbered;
    while (!claim(numbered = stem + std::to_string(++counts_[stem]))) continue;
    return numbered;
  }

 private:
  bool claim(const std::string& name) { return taken_.insert(name).second; }

  std::set<std::string> taken_{"input"};
  std::map<std::string, int> counts_;
};

/// From weights [out, channels, k, k] to [out, 3, k, k].
model::Values mixed(const model::Node& node, std::span<const float> weights,
                    const std::vector<float>& mixing) {
  const auto* layer = std::get_if<model::Convolution>(&node.layer);
  if (layer == nullptr || layer->groups != 1) {
    refuse("a grey or BGR input must go straight into a convolution without groups");
  }
  const size_t channels = mixing.size() / 3;
  const size_t taps = layer->kernel * layer->kernel;
  std::vector<float> result(layer->channels * taps * 3);
  for (size_t index = 0; index < weights.size(); ++index) {
    const size_t filter = index / taps / channels;
    for (size_t colour = 0; colour < 3; ++colour) {
      result[(filter * 3 + colour) * taps + index % taps] +=
          weights[index] * mixing[index / taps % channels * 3 + colour];
    }
  }
  return model::Values::own(std::move(result));
}

}  // namespace

Draft::Draft(std::string name, int height, int width, int channels)
    : graph_(model::start_graph(std::move(name), height, width, channels)) {}

int Draft::add(const model::Layer& layer, std::vector<int> inputs, Parameters parameters,
               std::string name) {
  const auto number = static_cast<int>(graph_.nodes.size());
  const model::Node& added = graph_.append(fmt::format("{} ({})", number, model::type_name(layer)),
                                           layer, std::move(inputs));
  const auto fills = [&](int index, const model::Values& values) {
    return graph_.parameters[index].elements() == std::ssize(values.numbers);
  };
  if (!std::ranges::equal(added.parameters, parameters, fills))
    refuse("its weights do not fit its input");
  parameters_.push_back(std::move(parameters));
  names_.push_back(std::move(name));
  frozen_.push_back(false);
  return number;
}

int Draft::revise(int node, const model::Layer& layer, Parameters parameters) {
  const int copy = add(layer, graph_.nodes[node].inputs, std::move(parameters), names_[node]);
  frozen_[copy] = frozen_[node];
  return copy;
}

void Draft::freeze(int node) { frozen_[node] = true; }

model::Model Draft::finish(int output, const std::vector<float>& mixing) const {
  std::vector<bool> needed(output + 1);
  needed[output] = true;
  for (int index = output; index > 0; --index) {
    if (!needed[index]) continue;
    for (const int input : node(index).inputs) needed[input] = true;
  }
  model::Graph graph =
      model::start_graph(graph_.name, graph_.input_shape().height, graph_.input_shape().width);
  Parameters values;
  Namer namer;
  std::vector<int> numbers(output + 1);
  for (int index = 1; index <= output; ++index) {
    if (!needed[index]) continue;
    std::vector<int> inputs = node(index).inputs;
    for (int& input : inputs) input = numbers[input];
    Parameters own = parameters_[index];
    if (!mixing.empty() && std::ranges::count(inputs, 0) > 0) {
      const model::Values weights =
          mixed(node(index), own.empty() ? std::span<const float>() : own[0].numbers, mixing);
      own[0] = weights;
    }
    values.insert(values.end(), own.begin(), own.end());
    const std::string wanted =
        index == output && names_[index].empty() ? "classifier" : names_[index];
    numbers[index] = static_cast<int>(graph.nodes.size());
    const model::Layer& layer = node(index).layer;
    for (const int parameter :
         graph.append(namer.name(wanted, layer, graph.nodes[inputs[0]]), layer, inputs)
             .parameters) {
      if (frozen_[index]) graph.parameters[parameter].rate_factor = 0;
    }
  }
  // A layer that fine-tuning starts afresh needs a distribution.
  for (int index = 1; index < std::ssize(graph.nodes); ++index) {
    for (const int number : graph.nodes[index].parameters) {
      model::Parameter& parameter = graph.parameters[number];
      if (parameter.role == model::Role::weights)
        parameter.start = model::weight_distribution(graph, index, {});
    }
  }
  return {.graph = std::move(graph),
          .weights = [values = std::move(values)](int index) { return values.at(index); }};
}

}  // namespace rectifier::exchange
