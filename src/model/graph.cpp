#include "model/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace rectifier::model {
namespace {

/// Works out one layer's output and parameters from its input, and refuses what does not fit.
class LayerSizer {
 public:
  LayerSizer(const Graph& graph, const std::string& name, const std::vector<int>& inputs)
      : name_(name),
        title_(fmt::format("Layer {} of {}", name, graph.name)),
        input_(graph.nodes[inputs.front()].shape),
        other_(graph.nodes[inputs.back()].shape) {}

  std::vector<Parameter> take_parameters() { return std::move(parameters_); }

  Shape operator()(const Input& /*layer*/) const {
    refuse("{} is a second input; a network has one.", title_);
  }

  Shape operator()(const Convolution& layer) {
    const Shape output = slide(layer.channels, layer.kernel, layer.stride, layer.pad);
    check_groups(layer.groups, input_.channels, "input");
    check_groups(layer.groups, layer.channels, "output");
    add_weights({layer.channels}, {input_.channels / layer.groups, layer.kernel, layer.kernel},
                layer.biased);
    return output;
  }

  Shape operator()(const LocallyConnected& layer) {
    const Shape output = slide(layer.channels, layer.kernel, layer.stride, layer.pad);
    add_weights({output.height, output.width, layer.channels},
                {input_.channels, layer.kernel, layer.kernel});
    return output;
  }

  Shape operator()(const FullyConnected& layer) {
    check_range("units", layer.units, 1, limits::channels);
    add_weights({layer.units}, {input_.elements()});
    return {1, 1, layer.units};
  }

  Shape operator()(const Activation& layer) {
    if (!std::isfinite(layer.slope)) refuse("{} needs a finite slope.", title_);
    if (layer.kind == ActivationKind::prelu) {
      add("weight", Role::slopes, {layer.shared ? 1 : input_.channels}, layer.slope);
    }
    return input_;
  }

  Shape operator()(const Lrn& layer) const {
    check_range("size", layer.size, 1, limits::kernel);
    if (layer.size % 2 == 0) {
      refuse("{} has size {}, which has no centre; give an odd size.", title_, layer.size);
    }
    const bool finite = std::isfinite(layer.k + layer.alpha + layer.beta);
    if (!finite || layer.k <= 0 || layer.alpha < 0 || layer.beta < 0) {
      refuse("{} has k = {}, alpha = {} and beta = {}; k must be above 0, the others at least 0.",
             title_, layer.k, layer.alpha, layer.beta);
    }
    check_groups(layer.groups, input_.channels, "input");
    return input_;
  }

  Shape operator()(const Pool& layer) const {
    check_range("size", layer.size, 1,
                layer.kind == PoolKind::max ? Pool::max_size : limits::kernel);
    check_range("stride", layer.stride, 1, limits::kernel);
    check_range("pad", layer.pad, 0, layer.size - 1);
    const auto windows = [&](int side) {
      const int slack = side + 2 * layer.pad - layer.size + (layer.round_up ? layer.stride - 1 : 0);
      if (slack < 0) refuse_window(layer.size, layer.pad);
      // A last, partial window must start inside the map.
      return std::min(slack, side + layer.pad - 1) / layer.stride + 1;
    };
    return within_limits({windows(input_.height), windows(input_.width), input_.channels});
  }

  Shape operator()(const GlobalPool& /*layer*/) const { return {1, 1, input_.channels}; }

  Shape operator()(const BatchNorm& layer) {
    const bool valid = layer.epsilon > 0 && std::isfinite(layer.epsilon) && layer.momentum >= 0 &&
                       layer.momentum <= 1;
    if (!valid) {
      refuse("{} has epsilon {} and momentum {}; epsilon must be above 0, momentum from 0 to 1.",
             title_, layer.epsilon, layer.momentum);
    }
    add("weight", Role::scale, {input_.channels}, 1);
    add("bias", Role::bias, {input_.channels});
    add("running_mean", Role::statistics, {input_.channels});
    add("running_var", Role::statistics, {input_.channels}, 1);
    return input_;
  }

  Shape operator()(const Add& /*layer*/) const {
    if (input_ == other_) return input_;
    refuse("{} cannot add a {} x {} x {} map to a {} x {} x {} one; give both paths one shape.",
           title_, input_.height, input_.width, input_.channels, other_.height, other_.width,
           other_.channels);
  }

  Shape operator()(const Spp& layer) const {
    check_range("number of levels", std::ssize(layer.levels), 1, limits::spp_levels);
    int64_t bins = 0;
    for (const int level : layer.levels) {
      check_range("level", level, 1, limits::spp_bins);
      bins += int64_t{level} * level;
    }
    check_range("number of outputs", bins * input_.channels, 1, limits::map);
    return {1, 1, static_cast<int>(bins * input_.channels)};
  }

  Shape operator()(const Dropout& layer) const {
    if (std::isnan(layer.rate) || layer.rate < 0 || layer.rate >= 1) {
      refuse("{} has rate {}; give one from 0 to below 1.", title_, layer.rate);
    }
    return input_;
  }

 private:
  void check_range(std::string_view what, int64_t value, int64_t least, int64_t most) const {
    if (value >= least && value <= most) return;
    refuse("{} has {} {}; it must be from {} to {}.", title_, what, value, least, most);
  }

  void check_groups(int groups, int channels, std::string_view side) const {
    check_range("groups", groups, 1, limits::channels);
    if (channels % groups == 0) return;
    refuse("{} cannot split its {} {} channels into {} equal groups; change one of the two.",
           title_, channels, side, groups);
  }

  [[noreturn]] void refuse_window(int window, int pad) const {
    throw MapTooSmall(fmt::format("{0} cannot fit its {1} x {1} window{2} into a {3} x {4} map.",
                                  title_, window, pad > 0 ? fmt::format(" (pad {})", pad) : "",
                                  input_.height, input_.width));
  }

  Shape slide(int channels, int kernel, int stride, int pad) const {
    check_range("channels", channels, 1, limits::channels);
    check_range("kernel", kernel, 1, limits::kernel);
    check_range("stride", stride, 1, limits::kernel);
    check_range("pad", pad, 0, kernel - 1);
    const auto windows = [&](int side) {
      if (side + 2 * pad < kernel) refuse_window(kernel, pad);
      return (side + 2 * pad - kernel) / stride + 1;
    };
    return within_limits({windows(input_.height), windows(input_.width), channels});
  }

  Shape within_limits(Shape output) const {
    if (std::max(output.height, output.width) > limits::side || output.elements() > limits::map) {
      refuse(
          "{} makes a {} x {} x {} map, past the limit of {} a side and {} in all; use a smaller "
          "size or fewer channels.",
          title_, output.height, output.width, output.channels, limits::side, limits::map);
    }
    return output;
  }

  /// Weights [outputs..., inputs...] and a bias [outputs...].
  void add_weights(const std::vector<int64_t>& outputs, const std::vector<int64_t>& inputs,
                   bool biased = true) {
    std::vector<int64_t> both = outputs;
    both.insert(both.end(), inputs.begin(), inputs.end());
    add("weight", Role::weights, std::move(both));
    if (biased) add("bias", Role::bias, outputs);
  }

  void add(std::string_view suffix, Role role, std::vector<int64_t> dimensions, float start = 0) {
    // In floating point, where the product cannot overflow.
    if (std::accumulate(dimensions.begin(), dimensions.end(), 1.0, std::multiplies<double>()) >
        static_cast<double>(limits::tensor)) {
      refuse(
          "{} needs {} weights, past the limit of {}; use a smaller size or width, or pool more.",
          title_, fmt::join(dimensions, " x "), limits::tensor);
    }
    parameters_.push_back({fmt::format("{}.{}", name_, suffix),
                           role,
                           std::move(dimensions),
                           {Distribution::Kind::constant, start}});
  }

  std::string name_;
  std::string title_;
  Shape input_;
  Shape other_;  ///< an Add's second input
  std::vector<Parameter> parameters_;
};

void check_inputs(const Graph& graph, const std::string& name, const Layer& layer,
                  const std::vector<int>& inputs) {
  const size_t wanted = std::holds_alternative<Add>(layer) ? 2 : 1;
  if (inputs.size() != wanted) {
    refuse("Layer {} of {} reads {} layer(s); give it {} in inputs.", name, graph.name,
           inputs.size(), wanted);
  }
  for (const int input : inputs) {
    if (input >= 0 && input < std::ssize(graph.nodes)) continue;
    refuse("Layer {} of {} reads a layer that does not come before it.", name, graph.name);
  }
  if (wanted == 2 && inputs[0] == inputs[1]) {
    refuse("Layer {} of {} adds {} to itself; give two different inputs.", name, graph.name,
           graph.nodes[inputs[0]].name);
  }
}

}  // namespace

int64_t Parameter::elements() const {
  return std::accumulate(dimensions.begin(), dimensions.end(), int64_t{1}, std::multiplies<>());
}

int64_t Graph::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters) {
    if (parameter.role != Role::statistics) count += parameter.elements();
  }
  return count;
}

int64_t Graph::multiply_adds(const Node& node) const {
  if (node.parameters.empty()) return 0;
  const Parameter& first = parameters[node.parameters.front()];
  if (first.role != Role::weights) return 0;
  const bool reused = std::holds_alternative<Convolution>(node.layer);
  return first.elements() * (reused ? node.shape.pixels() : 1);
}

int64_t Graph::multiply_adds() const {
  int64_t sum = 0;
  for (const Node& node : nodes) {
    if (__builtin_add_overflow(sum, multiply_adds(node), &sum)) return INT64_MAX;
  }
  return sum;
}

Node& Graph::append(std::string layer_name, const Layer& layer, std::vector<int> inputs) {
  if (std::ssize(nodes) >= limits::nodes) {
    refuse("{} has more than {} layers, which is the limit.", name, limits::nodes);
  }
  if (std::ranges::find(nodes, layer_name, &Node::name) != nodes.end()) {
    refuse("{} has two layers named {}; rename one.", name, layer_name);
  }
  if (inputs.empty()) inputs = {static_cast<int>(nodes.size()) - 1};
  check_inputs(*this, layer_name, layer, inputs);
  LayerSizer sizer(*this, layer_name, inputs);
  const Shape shape = std::visit(sizer, layer);
  Node node{std::move(layer_name), layer, std::move(inputs), shape, {}};
  for (Parameter& parameter : sizer.take_parameters()) {
    node.parameters.push_back(static_cast<int>(parameters.size()));
    parameters.push_back(std::move(parameter));
  }
  return nodes.emplace_back(std::move(node));
}

void Graph::check_connected() const {
  std::vector<bool> read(nodes.size());
  for (const Node& node : nodes) {
    for (const int input : node.inputs) read[input] = true;
  }
  for (size_t index = 0; index + 1 < nodes.size(); ++index) {
    if (read[index]) continue;
    refuse("Nothing in {} reads layer {}; remove it, or name it in a later layer's inputs.", name,
           nodes[index].name);
  }
}

Graph start_graph(std::string name, int height, int width, int channels) {
  if (std::min(height, width) < 1 || std::max(height, width) > limits::side) {
    refuse("{} cannot take {} x {} pixels; give a size from 1 to {}.", name, height, width,
           limits::side);
  }
  return {std::move(name), {{"input", Input{}, {}, {height, width, channels}, {}}}, {}};
}

}  // namespace rectifier::model
