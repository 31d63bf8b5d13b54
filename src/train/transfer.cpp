#include "train/transfer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/error.h"
#include "data/file_names.h"
#include "model/network.h"

namespace rectifier::train {
namespace {

using model::Graph;
using model::Node;

constexpr size_t most_named = 6;

/// The nodes that have parameters, without the classifier.
std::vector<int> hidden_layers(const Graph& graph) {
  std::vector<int> layers;
  for (int node = 0; node + 1 < std::ssize(graph.nodes); ++node) {
    if (!graph.nodes[node].parameters.empty()) layers.push_back(node);
  }
  return layers;
}

/// Two layers can pair if these are equal. `sized` is the graph at the input's size that counts.
std::vector<int64_t> signature(const Graph& graph, const Graph& sized, int node) {
  const Shape shape = sized.nodes[node].shape;
  std::vector<int64_t> numbers{static_cast<int64_t>(graph.nodes[node].layer.index()), shape.height,
                               shape.width};
  for (const int index : graph.nodes[node].parameters) {
    const std::vector<int64_t>& dimensions = graph.parameters[index].dimensions;
    numbers.insert(numbers.end(), dimensions.begin(), dimensions.end());
  }
  return numbers;
}

/// The longest common subsequence, and of those the earliest, as node -> the source's node.
std::map<int, int> pair_layers(const Graph& source, const Graph& graph) {
  const Graph sized =
      model::resized(source, {graph.input_shape().height, graph.input_shape().width});
  const std::vector<int> ours = hidden_layers(graph);
  const std::vector<int> theirs = hidden_layers(source);
  std::vector<std::vector<int64_t>> offered;
  for (const int node : theirs) offered.push_back(signature(source, sized, node));

  // longest[i][j] is the most pairs from our layer i and their layer j on.
  std::vector longest(ours.size() + 1, std::vector<uint16_t>(theirs.size() + 1));
  for (size_t i = ours.size(); i-- > 0;) {
    const std::vector<int64_t> wanted = signature(graph, graph, ours[i]);
    for (size_t j = theirs.size(); j-- > 0;) {
      longest[i][j] = wanted == offered[j] ? longest[i + 1][j + 1] + 1
                                           : std::max(longest[i + 1][j], longest[i][j + 1]);
    }
  }
  std::map<int, int> pairs;
  for (size_t i = 0, j = 0; i < ours.size() && j < theirs.size();) {
    if (signature(graph, graph, ours[i]) == offered[j]) {
      pairs.emplace(ours[i++], theirs[j++]);
    } else {
      ++(longest[i + 1][j] >= longest[i][j + 1] ? i : j);
    }
  }
  return pairs;
}

std::string listed(const std::vector<std::string>& names) {
  if (names.size() <= most_named) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(names).first(most_named - 1), ", "),
                     names.size() - most_named + 1);
}

bool is_among(const std::string& name, const std::vector<std::string>& names) {
  return std::ranges::find(names, name) != names.end();
}

/// "conv1" covers conv1_act, and "stage2" covers stage2_1.conv1.
bool covers(const std::string& name, const Node& node) {
  return node.name == name || node.name.starts_with(name + "_") ||
         node.name.starts_with(name + ".");
}

}  // namespace

bool has_classes(const model::Model& model, const std::vector<std::string>& classes) {
  const auto sorted = [](std::vector<std::string> names) {
    std::ranges::sort(names);
    return names;
  };
  return sorted(model.classes) == sorted(classes);
}

double typical_weight(const model::Model& model) {
  constexpr size_t stride = 61;  // a prime, so that it meets every place in a filter
  double squares = 0;
  double count = 0;
  for (const int node : hidden_layers(model.graph)) {
    const int first = model.graph.nodes[node].parameters.front();
    const model::Parameter& parameter = model.graph.parameters[first];
    if (parameter.role != model::Role::weights) continue;
    if (parameter.start.kind == model::Distribution::Kind::whitening) continue;
    const model::Values values = model.weights(first);
    for (size_t i = 0; i < values.numbers.size(); i += stride, ++count) {
      squares += std::pow(values.numbers[i], 2);
    }
  }
  return std::sqrt(squares / std::max(count, 1.0));
}

Transfer::Transfer(const model::Model& source, const Graph& graph,
                   const std::vector<std::string>& classes)
    : source_(source), origins_(graph.parameters.size(), -1) {
  std::map<int, int> pairs = pair_layers(source.graph, graph);
  if (has_classes(source, classes) && source.graph.features() == graph.features()) {
    pairs.emplace(graph.nodes.size() - 1, source.graph.nodes.size() - 1);
    std::map<std::string_view, int> rows;
    for (int row = 0; row < std::ssize(source.classes); ++row) rows[source.classes[row]] = row;
    for (const std::string& name : classes) class_rows_.push_back(rows.at(name));
  }
  const std::vector<int> hidden = hidden_layers(graph);
  if (hidden.empty() ? pairs.empty() : !pairs.contains(hidden.front())) {
    refuse(
        "The first layer of {} is not that of the trained {}, so its weights would be of no use; "
        "leave out --from, or give the --model and --width that it was trained with.",
        graph.name, source.graph.name);
  }
  loaded_layers_ = pairs.size();
  std::vector<bool> taken(source.graph.nodes.size());
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    const std::vector<int>& parameters = graph.nodes[node].parameters;
    if (const auto pair = pairs.find(node); pair != pairs.end()) {
      taken[pair->second] = true;
      for (size_t i = 0; i < parameters.size(); ++i) {
        origins_[parameters[i]] = source.graph.nodes[pair->second].parameters[i];
      }
    } else if (!parameters.empty()) {
      new_layers_.push_back(graph.nodes[node].name);
    }
  }
  for (const int node : hidden_layers(source.graph)) {
    if (!taken[node]) left_layers_.push_back(source.graph.nodes[node].name);
  }
}

std::string Transfer::account(const std::string& origin) const {
  std::string text =
      fmt::format("Loaded {} from {}", data::counted(loaded_layers_, "layer"), origin);
  if (!class_rows_.empty()) text += ", with its classifier";
  if (!new_layers_.empty()) text += "; new: " + listed(new_layers_);
  if (!left_layers_.empty()) text += "; not used: " + listed(left_layers_);
  return text + ".";
}

void Transfer::start_new_layers_as_identity(Graph& graph) const {
  for (const int index : hidden_layers(graph)) {
    const Node& node = graph.nodes[index];
    const auto* layer = std::get_if<model::Convolution>(&node.layer);
    if (layer == nullptr || origins_[node.parameters.front()] >= 0) continue;
    const bool normalised = std::holds_alternative<model::BatchNorm>(graph.nodes[index + 1].layer);
    if (!normalised && layer->groups == 1 && node.shape == graph.nodes[node.inputs.front()].shape) {
      graph.parameters[node.parameters.front()].start.kind = model::Distribution::Kind::identity;
    }
  }
}

model::ValueSource Transfer::values(model::ValueSource fresh) const {
  return [*this, fresh = std::move(fresh)](int index) {
    const int origin = origins_[index];
    if (origin < 0) return fresh(index);
    model::Values loaded = source_.weights(origin);
    if (origin < source_.graph.nodes.back().parameters.front()) return loaded;
    const size_t length = loaded.numbers.size() / class_rows_.size();
    std::vector<float> sorted;
    for (const int row : class_rows_) {
      std::ranges::copy(loaded.numbers.subspan(row * length, length), std::back_inserter(sorted));
    }
    return model::Values::own(std::move(sorted));
  };
}

int last_frozen(const Graph& graph, const std::string& freeze) {
  const int classifier = static_cast<int>(graph.nodes.size()) - 1;
  if (freeze == "none") return 0;
  if (freeze == "all") return classifier - 1;
  for (int node = classifier - 1; node > 0; --node) {
    if (covers(freeze, graph.nodes[node])) return node;
  }
  refuse(
      "{} has no hidden layer named '{}' to freeze; give none, all, or a name that 'rectifier "
      "inspect' lists.",
      graph.name, freeze);
}

std::string freeze_within(const Graph& graph, double share) {
  std::string freeze = "none";
  double left = share * static_cast<double>(graph.multiply_adds());
  // Only where all that follows passes through one map, so that no block is cut in two.
  std::vector<int> last_reader(graph.nodes.size());
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const int input : graph.nodes[node].inputs) last_reader[input] = node;
  }
  int reach = last_reader[0];
  for (int node = 1; node + 1 < std::ssize(graph.nodes); ++node) {
    left -= static_cast<double>(graph.multiply_adds(graph.nodes[node]));
    if (left < 0) break;
    const std::string& name = graph.nodes[node].name;
    const bool makes_map = graph.multiply_adds(graph.nodes[node]) > 0 ||
                           std::holds_alternative<model::Add>(graph.nodes[node].layer);
    if (reach <= node && makes_map) freeze = name;
    reach = std::max(reach, last_reader[node]);
  }
  return freeze;
}

Graph learning_graph(Graph graph, const Recipe& recipe,
                     const std::vector<std::string>& new_layers) {
  if (!recipe.from) return graph;
  const int frozen = last_frozen(graph, recipe.freeze.value());
  for (const int node : hidden_layers(graph)) {
    if (is_among(graph.nodes[node].name, new_layers)) continue;
    for (const int index : graph.nodes[node].parameters) {
      model::Parameter& parameter = graph.parameters[index];
      if (node <= frozen) parameter.rate_factor = 0;
      if (parameter.role != model::Role::statistics) {
        parameter.rate_factor *= static_cast<float>(recipe.loaded_rate_factor);
      } else if (recipe.freeze_statistics.value_or(false)) {
        parameter.rate_factor = 0;
      }
    }
  }
  return graph;
}

}  // namespace rectifier::train
