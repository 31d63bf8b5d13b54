#include "reproduce/theory.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rectifier::reproduce {
namespace {

using namespace model;

/// What a stretch of the network multiplies a variance by.
struct Gain {
  double theory = 1;
  double low = 1;
  double high = 1;

  void scale(double factor) { *this = {theory * factor, low * factor, high * factor}; }
};

/// From one convolution's outputs to the next one's, and back.
struct Link {
  size_t node = 0;  ///< the later convolution
  Gain forward;
  Gain backward;
};

double variance_of(const Distribution& weights) {
  const double square = static_cast<double>(weights.scale) * weights.scale;
  return weights.kind == Distribution::Kind::uniform ? square / 3 : square;
}

/// The mean square of the largest of `count` independent standard normal values, once rectified.
double power_of_maximum(int count, double slope) {
  constexpr int slices = 1600;
  constexpr double slice = 0.01;
  double sum = 0;
  for (int index = 0; index < slices; ++index) {
    const double x = (index + 0.5 - slices / 2.0) * slice;
    const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
    const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
    sum +=
        std::pow(x > 0 ? x : slope * x, 2) * count * density * std::pow(below, count - 1) * slice;
  }
  return sum;
}

/// The pairs of an output and a tap of its window, along one side, that miss the padding.
double taps_inside(const Convolution& layer, int input, int output) {
  int taps = 0;
  for (int place = 0; place < output; ++place) {
    const int start = place * layer.stride - layer.pad;
    taps += std::min(start + layer.kernel, input) - std::max(start, 0);
  }
  return taps;
}

/// A max pool's window holds anything from equal values to independent ones. Either way one of them
/// gets the gradient, but the largest of independent ones is stronger, and more often positive.
void add_pool(Link& link, const Pool& pool, Shape input, Shape output, double slope) {
  const int count = pool.size * pool.size;
  const double passed = (1 + slope * slope) / 2;
  const double all_negative = std::pow(0.5, count);
  const double winners = static_cast<double>(output.pixels()) / static_cast<double>(input.pixels());
  link.forward.high *= power_of_maximum(count, slope) / passed;
  link.backward.low *= winners;
  link.backward.high *= winners * std::lerp(1, slope * slope, all_negative) / passed;
}

/// Padding costs the most where the map's edge is as strong as its middle.
void add_convolution(Link& link, const Convolution& layer, Shape input, Shape output,
                     double weight_variance) {
  const double taps = layer.kernel * layer.kernel;
  const double inside = taps_inside(layer, input.height, output.height) *
                        taps_inside(layer, input.width, output.width) / taps;
  link.forward.scale(taps * input.channels / layer.groups * weight_variance);
  link.backward.scale(taps * output.channels / layer.groups * weight_variance);
  link.forward.low *= inside / static_cast<double>(output.pixels());
  link.backward.low *= inside / static_cast<double>(input.pixels());
  link.backward.high /= layer.stride * layer.stride;
}

std::vector<Link> links_of(const Graph& graph) {
  std::vector<Link> links;
  Link link;
  double slope = 1;
  for (size_t index = 1; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.inputs != std::vector{static_cast<int>(index) - 1}) break;
    const Shape input = graph.nodes[index - 1].shape;
    const auto* activation = std::get_if<Activation>(&node.layer);
    const auto* pool = std::get_if<Pool>(&node.layer);
    if (const auto* layer = std::get_if<Convolution>(&node.layer)) {
      add_convolution(link, *layer, input, node.shape,
                      variance_of(graph.parameters[node.parameters.front()].start));
      links.push_back({index, link.forward, link.backward});
      link = {};
      slope = 1;
    } else if (activation != nullptr &&
               (activation->has_slope() || activation->kind == ActivationKind::relu)) {
      slope = activation->has_slope() ? activation->slope : 0;
      link.forward.scale((1 + slope * slope) / 2);
      link.backward.scale((1 + slope * slope) / 2);
    } else if (pool != nullptr && pool->kind == PoolKind::max) {
      add_pool(link, *pool, input, node.shape, slope);
    } else {
      break;
    }
  }
  return links;
}

void take_as_given(Variance& variance) {
  variance.theory = variance.allowed.low = variance.allowed.high = variance.measured;
}

void derive(Variance& next, const Variance& known, const Gain& gain) {
  next.theory = known.theory * gain.theory;
  next.allowed = {known.allowed.low * gain.low, known.allowed.high * gain.high};
}

}  // namespace

std::vector<LayerVariances> beside_theory(const Graph& graph, std::span<const LayerInfo> layers) {
  const std::vector<Link> links = links_of(graph);
  std::vector<LayerVariances> found;
  for (const Link& link : links) {
    const Signal signal = layers[link.node].signal.value();
    found.push_back({graph.nodes[link.node].name, {signal.forward}, {signal.backward}});
  }
  if (found.empty()) return found;
  take_as_given(found.front().forward);
  take_as_given(found.back().backward);
  for (size_t up = 1, down = found.size() - 1; down > 0; ++up, --down) {
    derive(found[up].forward, found[up - 1].forward, links[up].forward);
    derive(found[down - 1].backward, found[down].backward, links[down].backward);
  }
  return found;
}

int derived_layers(const Graph& graph) { return static_cast<int>(links_of(graph).size()); }

}  // namespace rectifier::reproduce
